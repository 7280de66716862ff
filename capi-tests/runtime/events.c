/* dnnl_ocl_interop_primitive_execute takes and returns events, and never waits for the device. */
#include "work.h"

static cl_event start_after(const Job *job, const Gpu *gpu, int count, const cl_event *events) {
    cl_event done = (cl_event)job; /* Junk, which the call must replace. */
    OK(dnnl_ocl_interop_primitive_execute(job->primitive, gpu->stream, job->count, job->args,
                                          events, count, &done));
    return done;
}

static void finish(const Gpu *gpu, cl_event done) {
    CL(clFlush(gpu->queue));
    CL(clWaitForEvents(1, &done));
    CL(clReleaseEvent(done));
}

TEST(an_in_order_stream_returns_no_event) {
    Gpu gpus[] = {open_gpu(dnnl_stream_in_order), open_own_context(0)};
    for (size_t i = 0; i < COUNT(gpus); i++) {
        Job job = new_job(&gpus[i], &workloads[LINEAR], LIBRARY_BUFFER);
        CHECK(start_after(&job, &gpus[i], 0, NULL) == NULL);
        OK(dnnl_stream_wait(gpus[i].stream));
        HOLDS_ONLY(job.dst, 3);
    }
}

TEST(the_event_covers_every_step) {
    Gpu gpu = open_own_context(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    FOR_EACH_WORKLOAD(workload) {
        Job job = new_job(&gpu, workload, LIBRARY_BUFFER);
        finish(&gpu, start_after(&job, &gpu, 0, NULL));
        HOLDS_ONLY(job.dst, workload->result);
    }
}

TEST(events_chain_executions) {
    Gpu gpu = open_gpu(dnnl_stream_out_of_order);
    Desc desc = VECTOR(100003);
    dnnl_memory_t memory = new_memory(&gpu, desc, LIBRARY_BUFFER);
    Job job = {.primitive = new_primitive(linear_pd(gpu.engine, desc, 1))};
    add_argument(&job, DNNL_ARG_SRC, memory);
    add_argument(&job, DNNL_ARG_DST, memory);
    write_ramp(memory, 0, 1);
    cl_event last = start_after(&job, &gpu, 0, NULL);
    for (int i = 1; i < 50; i++) {
        cl_event next = start_after(&job, &gpu, 1, &last);
        CL(clReleaseEvent(last));
        last = next;
    }
    finish(&gpu, last);
    HOLDS_RAMP(memory, 50, 1);
}

/* Twice over, so that the second execution finds the first one's scratch busy. */
static void check_never_waits(const Gpu *gpu, const Job *job, float result) {
    cl_event gates[] = {closed_gate(gpu->context), closed_gate(gpu->context)};
    cl_event first = start_after(job, gpu, 2, gates);
    start_after(job, gpu, first != NULL, &first);
    CL(clSetUserEventStatus(gates[0], CL_COMPLETE));
    check_held_back(gpu->queue);
    open_gate(gates[1]);
    OK(dnnl_stream_wait(gpu->stream));
    HOLDS_ONLY(job->dst, result);
}

static void check_nothing_waits(unsigned stream_flags) {
    Gpu gpu = open_gpu(stream_flags);
    FOR_EACH_WORKLOAD(workload) {
        Job job = new_job(&gpu, workload, LIBRARY_BUFFER);
        check_never_waits(&gpu, &job, workload->result);
    }
    FOR_EACH_STORAGE(storage, &gpu) {
        Job job = new_job(&gpu, &workloads[LONG_SUM], storage);
        check_never_waits(&gpu, &job, workloads[LONG_SUM].result);
    }
}

TEST(execute_never_waits_in_order) { check_nothing_waits(dnnl_stream_in_order); }

TEST(execute_never_waits_out_of_order) { check_nothing_waits(dnnl_stream_out_of_order); }

/* In one of the two directions, scratch is outgrown while queued work still needs it. */
TEST(execute_never_waits_for_scratch_to_grow) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    for (int is_reversed = 0; is_reversed < 2; is_reversed++) {
        Gpu lane = with_stream(gpu.engine, dnnl_stream_in_order);
        Job jobs[WORKLOAD_COUNT];
        for (int i = 0; i < WORKLOAD_COUNT; i++) {
            jobs[i] = new_job(&gpu, &workloads[i], LIBRARY_BUFFER);
        }
        cl_event gate = closed_gate(gpu.context);
        for (int i = 0; i < WORKLOAD_COUNT; i++) {
            start_after(&jobs[is_reversed ? WORKLOAD_COUNT - 1 - i : i], &lane, 1, &gate);
        }
        open_gate(gate);
        OK(dnnl_stream_wait(lane.stream));
        FOR_EACH_WORKLOAD(workload) HOLDS_ONLY(jobs[workload - workloads].dst, workload->result);
    }
}

TEST(a_reorder_between_engines_never_waits) {
    Gpu gpu = open_gpu(dnnl_stream_out_of_order);
    dnnl_engine_t cpu = cpu_engine();
    Desc rows = MATRIX(2, 3), columns = DESC(dnnl_f32, dnnl_ba, 2, 3);
    dnnl_primitive_t up = new_primitive(reorder_pd(rows, cpu, columns, gpu.engine));
    dnnl_primitive_t down = new_primitive(reorder_pd(columns, gpu.engine, rows, cpu));
    FOR_EACH_STORAGE(storage, &gpu) {
        float in[6] = {0}, out[6] = {0};
        dnnl_memory_t src = host_memory(cpu, rows, in), dst = host_memory(cpu, rows, out);
        dnnl_memory_t middle = new_memory(&gpu, columns, storage);
        cl_event gate = closed_gate(gpu.context), sent, fetched;
        OK(dnnl_ocl_interop_primitive_execute(up, gpu.stream, SRC_DST(src, middle), &gate, 1,
                                              &sent));
        OK(dnnl_ocl_interop_primitive_execute(down, gpu.stream, SRC_DST(middle, dst), &sent, 1,
                                              &fetched));
        check_held_back(gpu.queue);
        CHECK(out[5] == 0);
        /* The source is ready only when the events say so. */
        for (int i = 0; i < 6; i++) in[i] = i + 1;
        open_gate(gate);
        finish(&gpu, fetched);
        HOLDS(dst, 1, 2, 3, 4, 5, 6);
    }
}

TEST(an_empty_execution_still_passes_its_events_on) {
    Gpu gpu = open_gpu(dnnl_stream_out_of_order);
    Desc desc = MATRIX(0, 5);
    Job job = {.primitive = new_primitive(linear_pd(gpu.engine, desc, 2))};
    add_argument(&job, DNNL_ARG_SRC, new_memory(&gpu, desc, LIBRARY_BUFFER));
    add_argument(&job, DNNL_ARG_DST, new_memory(&gpu, desc, LIBRARY_BUFFER));
    cl_event gate = closed_gate(gpu.context), done = start_after(&job, &gpu, 1, &gate);
    cl_int status;
    check_held_back(gpu.queue);
    CL(clGetEventInfo(done, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    CHECK(status > CL_COMPLETE);
    open_gate(gate);
    finish(&gpu, done);
}

TEST(the_returned_event_is_optional_and_bad_lists_are_refused) {
    Gpu gpu = open_gpu(dnnl_stream_out_of_order);
    Job job = new_job(&gpu, &workloads[LINEAR], LIBRARY_BUFFER);
    cl_event null_event = NULL;
#define EXECUTE(events, length)                                                                    \
    dnnl_ocl_interop_primitive_execute(job.primitive, gpu.stream, job.count, job.args, events,     \
                                       length, NULL)
    REFUSED(IA, EXECUTE(NULL, 1), "deps|event");
    REFUSED(IA, EXECUTE(&null_event, 1), "deps|event");
    REFUSED(IA, EXECUTE(&null_event, -1), "deps|event");
    OK(EXECUTE(NULL, 0));
    OK(dnnl_stream_wait(gpu.stream));
    HOLDS_ONLY(job.dst, 3);
}
