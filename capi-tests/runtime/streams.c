/* Streams in order and out of order, the library's or on a caller's queue. */
#include "spy.h"
#include "work.h"

static bool is_out_of_order(cl_command_queue queue) {
    cl_command_queue_properties properties;
    CL(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL));
    return properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
}

TEST(flags_choose_the_queues_order) {
    CHECK(!is_out_of_order(open_gpu(dnnl_stream_default_flags).queue));
    CHECK(is_out_of_order(open_gpu(dnnl_stream_out_of_order).queue));
}

TEST(in_order_executions_see_each_others_results) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Desc desc = VECTOR(100003);
    dnnl_primitive_t increment = new_primitive(linear_pd(gpu.engine, desc, 1));
    FOR_EACH_STORAGE(storage, &gpu) {
        dnnl_memory_t pair[] = {new_memory(&gpu, desc, storage), new_memory(&gpu, desc, storage)};
        write_ramp(pair[0], 0, 1);
        for (int i = 0; i < 50; i++) {
            OK(dnnl_primitive_execute(increment, gpu.stream,
                                      SRC_DST(pair[i % 2], pair[1 - i % 2])));
        }
        OK(dnnl_stream_wait(gpu.stream));
        HOLDS_RAMP(pair[0], 50, 1);
    }
}

/* Steps must stay in order, and executions that overlap must not share scratch. */
TEST(out_of_order_executions_do_not_disturb_each_other) {
    Gpu gpu = open_gpu(dnnl_stream_out_of_order);
    FOR_EACH_WORKLOAD(workload) {
        dnnl_primitive_t primitive = new_primitive(workload->describe(gpu.engine, NULL));
        Job jobs[4];
        for (int i = 0; i < 4; i++) jobs[i] = job_for(&gpu, primitive, LIBRARY_BUFFER);
        fill(jobs[1].src, NAN);
        fill(jobs[3].src, NAN);
        for (int i = 0; i < 4; i++) start(&jobs[i], gpu.stream);
        OK(dnnl_stream_wait(gpu.stream));
        for (int i = 0; i < 4; i++) HOLDS_ONLY(jobs[i].dst, i % 2 ? NAN : workload->result);
    }
}

TEST(a_callers_queue_orders_its_own_commands_around_ours) {
    Gpu gpu = open_own_context(0);
    cl_command_queue queue;
    OK(dnnl_ocl_interop_stream_get_command_queue(gpu.stream, &queue));
    CHECK(queue == gpu.queue);

    Job job = new_job(&gpu, &workloads[LINEAR], CALLER_BUFFER);
    float in = 20, out = 0;
    CL(clEnqueueWriteBuffer(queue, handle_of(job.src), CL_FALSE, 40, 4, &in, 0, NULL, NULL));
    start(&job, gpu.stream);
    CL(clEnqueueReadBuffer(queue, handle_of(job.dst), CL_TRUE, 40, 4, &out, 0, NULL, NULL));
    CHECK(out == 41);
}

TEST(all_work_goes_on_the_streams_queue) {
    start_spying();
    Gpu gpu = open_own_context(0);
    spy.expected_queue = gpu.queue;
    FOR_EACH_WORKLOAD(workload) {
        Job job = new_job(&gpu, workload, LIBRARY_BUFFER);
        spy.launches = spy.stray_launches = 0;
        start(&job, gpu.stream);
        CL(clFinish(gpu.queue));
        CHECK(spy.launches > 0);
        EQUAL(spy.stray_launches, 0);
        HOLDS_ONLY(job.dst, workload->result);
    }
}

TEST(a_queue_of_another_context_is_refused) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    dnnl_stream_t stream;
    cl_command_queue foreign = new_queue(new_context(gpu.device), 0);
    REFUSED(IA, dnnl_ocl_interop_stream_create(&stream, gpu.engine, foreign), "context");
    REFUSED(IA, dnnl_ocl_interop_stream_create(&stream, gpu.engine, NULL), "queue");
}
