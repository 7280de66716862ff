/* A profiling stream gives one time for each execution. */
#include <time.h>

#include "work.h"

static const unsigned PROFILING = dnnl_stream_in_order | dnnl_stream_profiling;

static int entry_count(dnnl_stream_t stream) {
    int count = -1;
    OK(dnnl_stream_wait(stream));
    /* The count does not depend on the kind. */
    OK(dnnl_query_profiling_data(stream, dnnl_profiling_data_kind_undef, &count, NULL));
    return count;
}

static uint64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static void check_entries(Gpu gpu) {
    EQUAL(entry_count(gpu.stream), 0);
    FOR_EACH_WORKLOAD(workload) {
        Job job = new_job(&gpu, workload, LIBRARY_BUFFER);
        uint64_t started = nanoseconds(), times[4] = {0};
        for (int i = 0; i < 3; i++) start(&job, gpu.stream);
        int count = entry_count(gpu.stream);
        uint64_t elapsed = nanoseconds() - started;
        EQUAL(count, 3);
        OK(dnnl_query_profiling_data(gpu.stream, dnnl_profiling_data_kind_time, &count, times));
        CHECK(times[0] > 0 && times[1] > 0 && times[2] > 0 && times[3] == 0);
        /* They are durations in nanoseconds, and none overlaps another. */
        CHECK(times[0] + times[1] + times[2] <= elapsed);
        HOLDS_ONLY(job.dst, workload->result);

        EQUAL(entry_count(gpu.stream), 3);
        OK(dnnl_reset_profiling(gpu.stream));
        EQUAL(entry_count(gpu.stream), 0);
    }
}

TEST(by_flag) { check_entries(open_gpu(PROFILING)); }

TEST(by_a_callers_queue) { check_entries(open_own_context(CL_QUEUE_PROFILING_ENABLE)); }

TEST(transfers_and_empty_executions_have_their_entry) {
    Gpu gpu = open_gpu(PROFILING);
    dnnl_engine_t cpu = cpu_engine();
    Desc desc = VECTOR(8), empty = VECTOR(0);
    dnnl_memory_t host = host_memory(cpu, desc, (float[8]){0});
    dnnl_memory_t device = new_memory(&gpu, desc, LIBRARY_BUFFER);
    dnnl_memory_t nothing = new_memory(&gpu, empty, LIBRARY_BUFFER);
    RUN(new_primitive(reorder_pd(desc, cpu, desc, gpu.engine)), gpu.stream, SRC_DST(host, device));
    RUN(new_primitive(linear_pd(gpu.engine, empty, 2)), gpu.stream, SRC_DST(nothing, nothing));
    int count = entry_count(gpu.stream);
    uint64_t times[2] = {UINT64_MAX, UINT64_MAX};
    EQUAL(count, 2);
    OK(dnnl_query_profiling_data(gpu.stream, dnnl_profiling_data_kind_time, &count, times));
    CHECK(times[0] < UINT64_MAX && times[1] < UINT64_MAX);
}

TEST(needs_the_flag_and_an_in_order_queue) {
    Gpu plain = open_gpu(dnnl_stream_in_order), profiled = open_gpu(PROFILING);
    dnnl_stream_t stream;
    int count;
    REFUSED(IA, dnnl_reset_profiling(plain.stream), "profil");
    REFUSED(IA,
            dnnl_query_profiling_data(plain.stream, dnnl_profiling_data_kind_time, &count, NULL),
            "profil");
    REFUSED(IA, dnnl_query_profiling_data(profiled.stream, 99, &count, (uint64_t[1]){0}), "kind");
    REFUSED(
        IA,
        dnnl_stream_create(&stream, plain.engine, dnnl_stream_out_of_order | dnnl_stream_profiling),
        "order");
}
