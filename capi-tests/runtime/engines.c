/* Engines by index and from a caller's context. */
#include "work.h"

TEST(by_index) {
    const dnnl_engine_kind_t kinds[] = {dnnl_gpu, dnnl_cpu};
    dnnl_engine_t engine;
    for (size_t i = 0; i < COUNT(kinds); i++) {
        size_t count = dnnl_engine_get_count(kinds[i]);
        dnnl_engine_kind_t kind;
        CHECK(count > 0);
        OK(dnnl_engine_create(&engine, kinds[i], count - 1));
        OK(dnnl_engine_get_kind(engine, &kind));
        EQUAL(kind, kinds[i]);
        OK(dnnl_engine_destroy(engine));
        REFUSED(IA, dnnl_engine_create(&engine, kinds[i], count), text("%zu", count));
    }
    EQUAL(dnnl_engine_get_count(dnnl_any_engine), 0);
    REFUSED(IA, dnnl_engine_create(&engine, dnnl_any_engine, 0), "kind");
}

TEST(from_a_callers_context) {
    Gpu own = open_own_context(0), seen = with_stream(own.engine, dnnl_stream_in_order);
    dnnl_engine_kind_t kind;
    OK(dnnl_engine_get_kind(own.engine, &kind));
    EQUAL(kind, dnnl_gpu);
    CHECK(seen.device == own.device && seen.context == own.context);
    check_workload(&own, &workloads[LINEAR]);
    check_workload(&seen, &workloads[LINEAR]);
}

TEST(a_device_outside_the_context_is_refused) {
    cl_device_id device = first_device(), parts[1024];
    cl_context context = new_context(device);
    dnnl_engine_t engine;
    REFUSED(IA, dnnl_ocl_interop_engine_create(&engine, NULL, context), "device");
    REFUSED(IA, dnnl_ocl_interop_engine_create(&engine, device, NULL), "context");

    const cl_device_partition_property singly[] = {CL_DEVICE_PARTITION_EQUALLY, 1, 0};
    if (clCreateSubDevices(device, singly, COUNT(parts), parts, NULL) != CL_SUCCESS) {
        check_skip("the device cannot be split, so there is no second one");
    }
    REFUSED(IA, dnnl_ocl_interop_engine_create(&engine, parts[0], context), "context");
}

TEST(two_engines_on_one_context_share_memory) {
    Gpu first = open_own_context(0);
    dnnl_engine_t engine;
    OK(dnnl_ocl_interop_engine_create(&engine, first.device, first.context));
    Gpu second = with_stream(engine, dnnl_stream_in_order);
    dnnl_primitive_t primitive = new_primitive(workloads[LINEAR].describe(second.engine, NULL));
    FOR_EACH_STORAGE(storage, &first) {
        Job job = job_for(&first, primitive, storage);
        GIVES(&job, second.stream, 3);
    }
}

TEST(every_handle_knows_its_engine) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Job job = new_job(&gpu, &workloads[LINEAR], LIBRARY_BUFFER);
    const_dnnl_primitive_desc_t pd;
    dnnl_engine_t of_stream, of_memory, of_primitive;
    OK(dnnl_stream_get_engine(gpu.stream, &of_stream));
    OK(dnnl_memory_get_engine(job.src, &of_memory));
    OK(dnnl_primitive_get_primitive_desc(job.primitive, &pd));
    OK(dnnl_primitive_desc_query(pd, dnnl_query_engine, 0, &of_primitive));
    CHECK(of_stream == gpu.engine && of_memory == gpu.engine && of_primitive == gpu.engine);
}
