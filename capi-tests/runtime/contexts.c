/* Engines by index share a context, and a context's kernels outlive its engines. */
#include <pthread.h>

#include "oneapi/dnnl/dnnl_graph_ocl.h"
#include "spy.h"
#include "work.h"

static atomic_int contexts_made;

static cl_int count_contexts(const char *call) {
    contexts_made += !strcmp(call, "clCreateContext");
    return CL_SUCCESS;
}

static void start_counting(void) {
    start_spying();
    spy.before_call = count_contexts;
}

static void *open_into(void *gpu) {
    *(Gpu *)gpu = open_gpu(dnnl_stream_in_order);
    return NULL;
}

TEST(engines_by_index_share_one_context) {
    start_counting();
    Gpu gpus[6];
    pthread_t threads[COUNT(gpus)];
    for (size_t i = 0; i < COUNT(gpus); i++) {
        EQUAL(pthread_create(&threads[i], NULL, open_into, &gpus[i]), 0);
    }
    for (size_t i = 0; i < COUNT(gpus); i++) pthread_join(threads[i], NULL);
    dnnl_primitive_t linear = new_primitive(workloads[LINEAR].describe(gpus[0].engine, NULL));
    for (size_t i = 1; i < COUNT(gpus); i++) {
        CHECK(gpus[i].engine != gpus[0].engine && gpus[i].context == gpus[0].context);
        check_primitive(&gpus[i], new_primitive(workloads[LINEAR].describe(gpus[i].engine, NULL)),
                        3);
    }
    Job job = job_for(&gpus[5], linear, LIBRARY_BUFFER);
    GIVES(&job, gpus[0].stream, 3);
    EQUAL(contexts_made, 1);
    EQUAL(spy.programs, 1);
}

static void *lend(size_t size, size_t alignment, cl_device_id device, cl_context context) {
    (void)size, (void)alignment, (void)device, (void)context;
    FAIL("nothing is allocated");
}

static void take_back(void *pointer, cl_device_id device, cl_context context, cl_event event) {
    (void)pointer, (void)device, (void)context, (void)event;
    FAIL("nothing is freed");
}

TEST(engines_that_follow_each_other_keep_nothing_for_each) {
    start_counting();
    dnnl_graph_allocator_t allocator;
    dnnl_engine_t engine;
    OK(dnnl_graph_ocl_interop_allocator_create(&allocator, lend, take_back));
    for (int i = 0; i < 100; i++) {
        OK(dnnl_graph_make_engine_with_allocator(&engine, dnnl_gpu, 0, allocator));
        OK(dnnl_engine_destroy(engine));
        OK(dnnl_engine_create(&engine, dnnl_gpu, 0));
        OK(dnnl_engine_destroy(engine));
        EQUAL(contexts_made, 1);
        EQUAL(spy.contexts, 1);
    }
    ONLY_HELD(0, 0);
}

static void run_on_new_engine(Gpu gpu) {
    OK(dnnl_ocl_interop_engine_create(&gpu.engine, gpu.device, gpu.context));
    OK(dnnl_ocl_interop_stream_create(&gpu.stream, gpu.engine, gpu.queue));
    check_workload(&gpu, &workloads[LINEAR]);
    close_gpu(&gpu);
}

static void make_an_engine_for_each_call(void) {
    start_spying();
    Gpu gpu = open_own_context(0);
    close_gpu(&gpu);
    for (int call = 0; call < 10; call++) run_on_new_engine(gpu);
    EQUAL(spy.programs, 1);
    ONLY_HELD(1, 1);
    release_own_context(&gpu);
}

TEST(a_new_engine_on_a_callers_context_finds_its_primitives_cached) {
    setenv("ONEDNN_VERBOSE", "profile_create", 1);
    Output output = in_child(make_an_engine_for_each_call);
    LINES(1, output.out, "create:cache_miss");
    LINES(9, output.out, "create:cache_hit");
}

TEST(only_the_latest_of_the_callers_contexts_stay) {
    start_spying();
    Gpu gpu = {.device = first_device()};
    empty_primitive_cache();
    for (int made = 1; made <= 5; made++) {
        gpu.context = new_context(gpu.device);
        gpu.queue = new_queue(gpu.context, 0);
        run_on_new_engine(gpu);
        CL(clReleaseCommandQueue(gpu.queue));
        CL(clReleaseContext(gpu.context));
        EQUAL(spy.contexts, made < 2 ? made : 2);
    }
    ONLY_HELD(0, 0);
}

TEST(a_callers_context_does_not_stay_without_primitives) {
    start_spying();
    Gpu gpu = open_own_context(0);
    const int contexts = spy.contexts;
    close_gpu(&gpu);
    cl_uint references;
    CL(clReleaseCommandQueue(gpu.queue));
    CL(clGetContextInfo(gpu.context, CL_CONTEXT_REFERENCE_COUNT, sizeof references, &references,
                        NULL));
    EQUAL(references, 1);
    CHECK(spy.contexts < contexts);
}

TEST(usm_goes_with_the_last_engine_though_the_context_stays) {
    start_spying();
    Gpu first = open_gpu(dnnl_stream_in_order), second = open_gpu(dnnl_stream_in_order);
    need_storage(&first, DEVICE_USM);
    new_usm(&first, anydnn_usm_device, 4096);
    close_gpu(&first);
    EQUAL(spy.svm_allocations, 1);
    close_gpu(&second);
    CHECK(spy.svm_allocations == 0 && spy.queues == 0 && spy.contexts == 1);
}
