/* A driver that fails costs one call, which says why. Everything works again afterwards. */
#include "spy.h"
#include "work.h"

static cl_int failure;
static int calls_to_pass, calls_to_fail;

static cl_int fail_in_turn(void) {
    if (calls_to_pass-- > 0) return CL_SUCCESS;
    return calls_to_fail-- > 0 ? failure : CL_SUCCESS;
}

static cl_int fail_buffer_in_turn(size_t size) {
    (void)size;
    return fail_in_turn();
}

static void fail_after(int passes, int fails, cl_int status) {
    calls_to_pass = passes, calls_to_fail = fails, failure = status;
}

static Gpu open_failing_builds(int fails, cl_int status) {
    setenv("ANYDNN_CACHE_DIR", "", 1);
    start_spying();
    /* On NVIDIA, an engine makes a build of its own. */
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    fail_after(0, fails, status);
    spy.before_build = fail_in_turn;
    return gpu;
}

static void refuse_one_kernel(void) {
    Gpu gpu = open_failing_builds(1, CL_BUILD_PROGRAM_FAILURE);
    const Workload *matmul = &workloads[BF16_MATMUL];
    const char *refused = implementation(matmul->describe(gpu.engine, NULL));
    check_workload(&gpu, matmul);
    CHECKF(strcmp(implementation(matmul->describe(gpu.engine, NULL)), refused),
           "%s is offered again", refused);
    check_workload(&gpu, matmul);
}

TEST(a_kernel_that_is_refused_gives_way_to_a_slower_one_with_one_warning) {
    Output output = in_child(refuse_one_kernel);
    LINES(1, output.err, "is passed over");
}

TEST(when_every_kernel_is_refused_creation_fails) {
    Gpu gpu = open_failing_builds(100, CL_BUILD_PROGRAM_FAILURE);
    dnnl_primitive_desc_t pd = workloads[LINEAR].describe(gpu.engine, NULL);
    dnnl_primitive_t primitive;
    REFUSED(dnnl_runtime_error, dnnl_primitive_create(&primitive, pd), "CL_BUILD_PROGRAM_FAILURE");
    calls_to_fail = 0;
    check_primitive(&gpu, new_primitive(pd), 3);
}

TEST(a_build_that_runs_out_of_memory_is_tried_again) {
    Gpu gpu = open_failing_builds(1, CL_OUT_OF_HOST_MEMORY);
    dnnl_primitive_desc_t pd = workloads[LINEAR].describe(gpu.engine, NULL);
    dnnl_primitive_t primitive;
    REFUSED(dnnl_out_of_memory, dnnl_primitive_create(&primitive, pd), "CL_OUT_OF_HOST_MEMORY");
    CHECK(!strcmp(implementation(workloads[LINEAR].describe(gpu.engine, NULL)), implementation(pd)));
    check_primitive(&gpu, new_primitive(pd), 3);
}

TEST(a_kernel_with_other_parameters_than_its_plan_is_never_launched) {
    start_spying();
    spy.extra_parameters = 1;
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    dnnl_primitive_desc_t pd = workloads[LINEAR].describe(gpu.engine, NULL);
    dnnl_primitive_t primitive;
    REFUSED(dnnl_runtime_error, dnnl_primitive_create(&primitive, pd), "parameters");
}

/* Fails each call of an execution in turn, on a stream that has no scratch yet, and gets no spare. */
static void check_each_call_can_fail(cl_int status, const char *cause) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    int failures = 0;
    OK(dnnl_set_primitive_cache_capacity(0));
    FOR_EACH_WORKLOAD(workload) {
        Job job = new_job(&gpu, workload, LIBRARY_BUFFER);
        for (unsigned flags = dnnl_stream_in_order; flags <= dnnl_stream_out_of_order; flags++) {
            for (int passes = 0, has_failed = 1; has_failed; passes++, failures += has_failed) {
                dnnl_stream_t stream = with_stream(gpu.engine, flags).stream;
                int buffers = spy.buffers;
                fail_after(passes, 1, status);
                dnnl_status_t got =
                    dnnl_primitive_execute(job.primitive, stream, job.count, job.args);
                has_failed = calls_to_fail < 1;
                calls_to_fail = 0;
                EQUAL(got, has_failed ? dnnl_out_of_memory : dnnl_success);
                if (has_failed) MENTIONS(anydnn_last_error(), cause);
                OK(dnnl_stream_wait(stream));
                GIVES(&job, stream, workload->result);
                OK(dnnl_stream_destroy(stream));
                EQUAL(spy.buffers, buffers);
            }
        }
    }
    CHECK(failures > 0);
}

TEST(any_launch_can_fail) {
    start_spying();
    spy.before_launch = fail_in_turn;
    check_each_call_can_fail(CL_OUT_OF_RESOURCES, "CL_OUT_OF_RESOURCES");
}

TEST(the_allocation_of_scratch_can_fail) {
    start_spying();
    spy.before_buffer = fail_buffer_in_turn;
    check_each_call_can_fail(CL_MEM_OBJECT_ALLOCATION_FAILURE, "ALLOCATION_FAILURE");
}

static cl_int fail_svm_in_turn(const char *call) {
    return strcmp(call, "clSVMAlloc") ? CL_SUCCESS : fail_in_turn();
}

TEST(svm_is_asked_for_again_before_it_is_out_of_memory) {
    start_spying();
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    if (has_intel_usm(gpu.device) || !has_storage(&gpu, LIBRARY_USM)) check_skip("it uses no SVM");
    spy.before_call = fail_svm_in_turn;
    dnnl_memory_t memory;
    fail_after(0, 100, CL_OUT_OF_RESOURCES);
    REFUSED(dnnl_out_of_memory,
            dnnl_ocl_interop_memory_create(&memory, VECTOR(2), gpu.engine, dnnl_ocl_interop_usm,
                                           DNNL_MEMORY_ALLOCATE),
            "clSVMAlloc");
    fail_after(0, 1, CL_OUT_OF_RESOURCES);
    new_memory(&gpu, VECTOR(2), LIBRARY_USM);
}
