/* Rules of OpenCL's that the drivers at hand would let the library break. */
#include "spy.h"
#include "work.h"

static Gpu open_spied(unsigned stream_flags) {
    start_spying();
    return open_gpu(stream_flags);
}

static Gpu open_portable(void) {
    Gpu gpu = open_spied(dnnl_stream_in_order);
    const char *tier;
    OK(anydnn_engine_get_kernel_tier(gpu.engine, &tier));
    if (strcmp(tier, "portable")) check_skip("NVIDIA's driver is not asked for a kernel's limits");
    return gpu;
}

TEST(a_kernel_that_cannot_have_the_devices_largest_work_group_is_planned_again) {
    close_gpu((Gpu[]){open_portable()});
    spy.fake_gpus = ~0u;
    spy.kernel_group_limit = 32;
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    const int families[] = {LINEAR, CONVOLUTION, LONG_ROWS};
    for (size_t i = 0; i < COUNT(families); i++) check_workload(&gpu, &workloads[families[i]]);
}

TEST(a_kernel_with_too_much_local_memory_is_never_launched) {
    spy.extra_local_bytes = 1 << 30;
    Gpu gpu = open_portable();
    dnnl_primitive_t primitive;
    dnnl_primitive_desc_t pd = workloads[LINEAR].describe(gpu.engine, NULL);
    REFUSED(dnnl_runtime_error, dnnl_primitive_create(&primitive, pd), "local memory");
}

TEST(a_buffer_is_mapped_once_however_many_memory_objects_map_it) {
    Gpu gpu = open_spied(dnnl_stream_in_order);
    dnnl_memory_t whole = new_memory(&gpu, VECTOR(3), LIBRARY_BUFFER), views[3];
    float *mapped[COUNT(views)];
    for (size_t i = 0; i < COUNT(views); i++) {
        OK(dnnl_memory_create(&views[i], VECTOR(3), gpu.engine, handle_of(whole)));
        OK(dnnl_memory_map_data(views[i], (void **)&mapped[i]));
    }
    for (size_t i = 0; i < COUNT(views); i++) {
        EQUAL(spy.maps, 1);
        mapped[i][i] = i + 1;
        if (i == 0) OK(dnnl_memory_unmap_data(views[i], mapped[i]));
        OK(dnnl_memory_destroy(views[i]));
    }
    EQUAL(spy.maps, 0);
    HOLDS(whole, 1, 2, 3);
}

static dnnl_memory_t pair_with(const Gpu *gpu, cl_mem_flags flags) {
    dnnl_memory_t memory;
    cl_mem buffer = clCreateBuffer(gpu->context, flags, 2 * sizeof(float), NULL, NULL);
    OK(dnnl_memory_create(&memory, VECTOR(2), gpu->engine, buffer));
    return memory;
}

TEST(a_map_asks_only_for_the_access_that_the_buffer_gives_the_host) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    dnnl_memory_t src = pair_with(&gpu, CL_MEM_HOST_WRITE_ONLY);
    dnnl_memory_t dst = pair_with(&gpu, CL_MEM_HOST_READ_ONLY);
    void *mapped;
    write_ramp(src, 1, 1);
    RUN(new_primitive(linear_pd(gpu.engine, VECTOR(2), 2)), gpu.stream, SRC_DST(src, dst));
    HOLDS(dst, 3, 5);
    REFUSED(IA, dnnl_memory_map_data(pair_with(&gpu, CL_MEM_HOST_NO_ACCESS), &mapped), "NO_ACCESS");
}

TEST(a_pointer_is_not_freed_under_its_map) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    need_storage(&gpu, LIBRARY_USM);
    dnnl_memory_t memory = new_memory(&gpu, VECTOR(2), LIBRARY_USM);
    void *mapped;
    OK(dnnl_memory_map_data(memory, &mapped));
    REFUSED(IA, dnnl_memory_set_data_handle(memory, DNNL_MEMORY_ALLOCATE), "while it is mapped");
    OK(dnnl_memory_unmap_data(memory, mapped));
    OK(dnnl_memory_set_data_handle(memory, DNNL_MEMORY_ALLOCATE));
}

static const char *last_call;

static cl_int note(const char *call) { return last_call = call, CL_SUCCESS; }

TEST(an_event_is_flushed_before_another_queue_can_be_given_it) {
    spy.before_call = note;
    Gpu gpu = open_spied(dnnl_stream_out_of_order);
    Job job = new_job(&gpu, &workloads[LINEAR], LIBRARY_BUFFER);
    cl_event end;
    OK(dnnl_ocl_interop_primitive_execute(job.primitive, gpu.stream, job.count, job.args, NULL, 0,
                                          &end));
    CHECKF(!strcmp(last_call, "clFlush"), "it ends with %s", last_call);
    CL(clWaitForEvents(1, &end));
}

static cl_int fail_the_second_launch(const char *call) {
    last_call = call;
    return !strcmp(call, "clEnqueueNDRangeKernel") && spy.launches == 2 ? CL_OUT_OF_RESOURCES : 0;
}

TEST(a_retry_out_of_order_cannot_overtake_the_steps_of_the_failure) {
    spy.before_call = fail_the_second_launch;
    Gpu gpu = open_spied(dnnl_stream_out_of_order);
    Job job = new_job(&gpu, &workloads[LONG_SUM], LIBRARY_BUFFER);
    STATUS(dnnl_out_of_memory,
           dnnl_primitive_execute(job.primitive, gpu.stream, job.count, job.args));
    CHECKF(!strcmp(last_call, "clEnqueueBarrierWithWaitList"), "it ends with %s", last_call);
    RUN(job.primitive, gpu.stream, job.count, job.args);
    HOLDS_ONLY(job.dst, 8192);
}
