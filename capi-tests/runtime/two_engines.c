/* A reorder joins two GPU engines, on the stream of either. */
#include "work.h"

static void check_reorders(const Gpu *from, const Gpu *to) {
    Desc rows = MATRIX(2, 3);
    dnnl_memory_desc_t spaced;
    dnnl_primitive_desc_t pd;
    dnnl_primitive_attr_t attr = new_attr();
    OK(dnnl_memory_desc_create_with_strides(&spaced, DIMS(2, 3), dnnl_f32, (dnnl_dims_t){1, 3}));
    OK(dnnl_primitive_attr_set_scales_mask(attr, DNNL_ARG_SRC, 0));
    OK(dnnl_reorder_primitive_desc_create(&pd, rows, from->engine, spaced, to->engine, attr));
    dnnl_engine_t queried;
    OK(dnnl_primitive_desc_query(pd, dnnl_query_engine, 0, &queried));
    CHECK(queried == from->engine);
    dnnl_primitive_t reorder = new_primitive(pd);
    dnnl_primitive_t linear = new_primitive(linear_pd(from->engine, rows, 1));
    const Gpu *ends[] = {from, to};
    FOR_EACH_STORAGE(storage, from) {
        for (int end = 0; end < 2 && has_storage(to, storage); end++) {
            dnnl_memory_t src = new_memory(from, rows, storage),
                          dst = new_memory(to, spaced, storage);
            dnnl_memory_t scale = new_memory(ends[storage % 2], VECTOR(1), storage);
            write_ramp(src, 0, 1), fill(dst, -1), fill(scale, 10);
            OK(dnnl_primitive_execute(linear, from->stream, SRC_DST(src, src)));
            /* On src's own stream, the reorder follows that. */
            if (end) OK(dnnl_stream_wait(from->stream));
            RUN(reorder, ends[end]->stream,
                ARGS({DNNL_ARG_SRC, src}, {DNNL_ARG_DST, dst},
                     {DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC, scale}));
            HOLDS(dst, 10, 40, -1, 20, 50, -1, 30, 60, -1);
        }
    }
}

TEST(on_one_context) {
    Gpu from = open_gpu(dnnl_stream_in_order), to = open_gpu(dnnl_stream_in_order);
    check_reorders(&from, &to);
}

TEST(on_two_contexts) {
    Gpu from = open_gpu(dnnl_stream_in_order), to = open_own_context(0);
    check_reorders(&from, &to);
}

TEST(on_two_devices) {
    const size_t count = dnnl_engine_get_count(dnnl_gpu);
    if (count < 2) check_skip("there is only one device");
    dnnl_engine_t engines[2];
    OK(dnnl_engine_create(&engines[0], dnnl_gpu, 0));
    OK(dnnl_engine_create(&engines[1], dnnl_gpu, count - 1));
    Gpu from = with_stream(engines[0], dnnl_stream_in_order);
    Gpu to = with_stream(engines[1], dnnl_stream_in_order);
    check_reorders(&from, &to);
    check_reorders(&to, &from);
}

TEST(on_two_devices_of_one_context) {
    const cl_device_partition_property singly[] = {CL_DEVICE_PARTITION_EQUALLY, 1, 0};
    cl_device_id parts[1024];
    cl_uint count;
    if (clCreateSubDevices(first_device(), singly, COUNT(parts), parts, &count) || count < 2) {
        check_skip("the device cannot be split, so there is no second one");
    }
    cl_context context = clCreateContext(NULL, 2, parts, NULL, NULL, NULL);
    cl_device_id listed[2] = {0};
    CL(clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof listed, listed, NULL));
    if (!listed[1]) check_skip("the driver joins sub-devices into their parent");
    Gpu gpus[2];
    for (int i = 0; i < 2; i++) {
        OK(dnnl_ocl_interop_engine_create(&gpus[i].engine, parts[i], context));
        gpus[i] = with_stream(gpus[i].engine, dnnl_stream_in_order);
    }
    check_reorders(&gpus[0], &gpus[1]);
}

TEST(events_order_it_on_either_stream) {
    Gpu from = open_gpu(dnnl_stream_out_of_order);
    Gpu to = open_own_context(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    Desc desc = VECTOR(1001);
    dnnl_primitive_t reorder = new_primitive(reorder_pd(desc, from.engine, desc, to.engine));
    Job job = new_job(&from, &workloads[LINEAR], LIBRARY_BUFFER);
    dnnl_memory_t dst = new_memory(&to, desc, LIBRARY_BUFFER);
    cl_event made, moved;
    OK(dnnl_ocl_interop_primitive_execute(job.primitive, from.stream, job.count, job.args, NULL, 0,
                                          &made));
    OK(dnnl_ocl_interop_primitive_execute(reorder, from.stream, SRC_DST(job.dst, dst), &made, 1,
                                          &moved));
    CL(clEnqueueBarrierWithWaitList(from.queue, 1, &moved, NULL));
    CL(clWaitForEvents(1, &moved));
    HOLDS_ONLY(dst, 3);
    OK(dnnl_ocl_interop_primitive_execute(reorder, to.stream, SRC_DST(job.src, dst), NULL, 0,
                                          &moved));
    CL(clWaitForEvents(1, &moved));
    HOLDS_ONLY(dst, 1);
}

TEST(a_third_engine_and_a_short_source_are_refused) {
    Gpu from = open_gpu(dnnl_stream_in_order), to = open_own_context(0);
    Gpu third = open_gpu(dnnl_stream_in_order);
    Desc desc = VECTOR(4);
    dnnl_primitive_t reorder = new_primitive(reorder_pd(desc, from.engine, desc, to.engine));
    dnnl_memory_t src = new_memory(&from, desc, LIBRARY_BUFFER);
    dnnl_memory_t dst = new_memory(&to, desc, LIBRARY_BUFFER);
    dnnl_memory_t small = new_memory(&from, VECTOR(3), LIBRARY_BUFFER);
    REFUSED(IA, dnnl_primitive_execute(reorder, third.stream, SRC_DST(src, dst)), "stream");
    REFUSED(IA, dnnl_primitive_execute(reorder, from.stream, SRC_DST(src, src)), "dst.*engine");
    REFUSED(IA, dnnl_primitive_execute(reorder, from.stream, SRC_DST(small, dst)), "src.*bytes");
}
