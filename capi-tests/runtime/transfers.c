/* A reorder between the host and a device that changes no byte is the driver's copy. */
#include "spy.h"
#include "work.h"

static Gpu gpu;
static dnnl_engine_t cpu;

static void set_up(unsigned stream_flags) {
    start_spying();
    gpu = open_gpu(stream_flags);
    cpu = cpu_engine();
}

static dnnl_primitive_t copy(Desc src, dnnl_engine_t from, Desc dst, dnnl_engine_t to) {
    dnnl_primitive_desc_t pd = reorder_pd(src, from, dst, to);
    CHECKF(!strcmp(implementation(pd), "ocl:copy"), "it is %s", implementation(pd));
    return new_primitive(pd);
}

static Desc rows_of(Desc whole, dnnl_dim_t first, dnnl_dim_t count, dnnl_dim_t columns) {
    dnnl_memory_desc_t part;
    OK(dnnl_memory_desc_create_submemory(&part, whole, (dnnl_dims_t){count, columns},
                                         (dnnl_dims_t){first, 0}));
    return part;
}

/* Rows 1 and 2 go up to rows 2 and 3 of `device`, and from there down to rows 0 and 1. */
static void check_round_trip(dnnl_memory_t device, bool is_mappable) {
    Desc whole = MATRIX(4, 2), there = rows_of(whole, 2, 2, 2);
    float values[] = {0, 1, 2, 3, 4, 5, 6, 7};
    dnnl_memory_t host = host_memory(cpu, whole, values);
    if (is_mappable) fill(device, -1);
    int programs = spy.sources + spy.binaries, launches = spy.launches;
    RUN(copy(rows_of(whole, 1, 2, 2), cpu, there, gpu.engine), gpu.stream, SRC_DST(host, device));
    RUN(copy(there, gpu.engine, rows_of(whole, 0, 2, 2), cpu), gpu.stream, SRC_DST(device, host));
    CHECK(spy.sources + spy.binaries == programs && spy.launches == launches);
    if (is_mappable) HOLDS(device, -1, -1, -1, -1, 2, 3, 4, 5);
    HOLDS(host, 2, 3, 4, 5, 4, 5, 6, 7);
}

TEST(it_compiles_and_launches_nothing_on_any_storage) {
    set_up(dnnl_stream_in_order);
    for (unsigned flags = dnnl_stream_in_order; flags <= dnnl_stream_out_of_order; flags++) {
        gpu = with_stream(gpu.engine, flags);
        FOR_EACH_STORAGE(storage, &gpu) {
            check_round_trip(new_memory(&gpu, MATRIX(4, 2), storage), true);
        }
    }
}

TEST(nor_on_a_buffer_that_is_closed_to_the_host) {
    set_up(dnnl_stream_out_of_order);
    const cl_mem_flags limits[] = {CL_MEM_HOST_NO_ACCESS, CL_MEM_HOST_READ_ONLY,
                                   CL_MEM_HOST_WRITE_ONLY};
    for (size_t i = 0; i < COUNT(limits); i++) {
        dnnl_memory_t device;
        cl_mem buffer = clCreateBuffer(gpu.context, limits[i], 32, NULL, NULL);
        OK(dnnl_memory_create(&device, MATRIX(4, 2), gpu.engine, buffer));
        check_round_trip(device, false);
    }
}

TEST(both_ends_may_be_one_block_of_host_usm) {
    set_up(dnnl_stream_in_order);
    need_storage(&gpu, HOST_USM);
    dnnl_memory_t device = new_memory(&gpu, VECTOR(4), HOST_USM);
    dnnl_memory_t host = host_memory(cpu, VECTOR(4), handle_of(device));
    write_ramp(host, 1, 1);
    RUN(copy(VECTOR(4), cpu, VECTOR(4), gpu.engine), gpu.stream, SRC_DST(host, device));
    RUN(copy(VECTOR(4), gpu.engine, VECTOR(4), cpu), gpu.stream, SRC_DST(device, host));
    HOLDS_RAMP(host, 1, 1);
}

TEST(anything_but_the_same_run_of_whole_bytes_takes_a_kernel) {
    set_up(dnnl_stream_in_order);
    Desc padded = DESC(dnnl_f32, dnnl_aBc8b, 2, 3, 2), nibbles = DESC(dnnl_u4, dnnl_ab, 1, 4);
    const struct {
        const char *why;
        Desc src, dst;
    } rows[] = {
        {"another type", MATRIX(4, 2), DESC(dnnl_s32, dnnl_ab, 4, 2)},
        {"another order", MATRIX(4, 2), DESC(dnnl_f32, dnnl_ba, 4, 2)},
        {"gaps, which are not its to write", rows_of(MATRIX(4, 3), 0, 4, 2),
         rows_of(MATRIX(4, 3), 0, 4, 2)},
        {"padding, which it must zero", padded, padded},
        {"half a byte", rows_of(nibbles, 0, 1, 3), rows_of(nibbles, 0, 1, 3)},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *name = implementation(reorder_pd(rows[i].src, cpu, rows[i].dst, gpu.engine));
        CHECKF(!strstr(name, "copy"), "%s is copied", rows[i].why);
    }
    Desc blocked = DESC(dnnl_f32, dnnl_aBc8b, 2, 16, 2);
    copy(blocked, cpu, blocked, gpu.engine);
    copy(MATRIX(1, 4), cpu, DESC(dnnl_f32, dnnl_ba, 1, 4), gpu.engine);
}

TEST(a_profiling_stream_times_it) {
    set_up(dnnl_stream_in_order | dnnl_stream_profiling);
    Desc desc = VECTOR(1 << 20);
    RUN(copy(desc, cpu, desc, gpu.engine), gpu.stream,
        SRC_DST(host_memory(cpu, desc, calloc(4, 1 << 20)), new_memory(&gpu, desc, LIBRARY_BUFFER)));
    int count = 0;
    uint64_t time = 0;
    OK(dnnl_query_profiling_data(gpu.stream, dnnl_profiling_data_kind_time, &count, NULL));
    EQUAL(count, 1);
    OK(dnnl_query_profiling_data(gpu.stream, dnnl_profiling_data_kind_time, &count, &time));
    CHECK(time > 0);
}
