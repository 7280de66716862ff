/* What is retained, what is released, and what may be destroyed while work is queued. */
#include "hold.h"
#include "oneapi/dnnl/dnnl_graph.h"
#include "spy.h"
#include "work.h"

static Gpu open_holding(unsigned stream_flags) {
    start_spying();
    spy.before_call = release_on_wait;
    return open_gpu(stream_flags);
}

static void check_freed_while_queued(unsigned stream_flags) {
    Gpu gpu = open_holding(stream_flags);
    Desc desc = MATRIX(4096, 1024);
    OK(dnnl_set_primitive_cache_capacity(0));
    FOR_EACH_STORAGE(storage, &gpu) {
        if (storage > DEVICE_USM) continue;
        dnnl_primitive_desc_t pd = softmax_pd(gpu.engine, desc, NULL);
        dnnl_primitive_t softmax;
        OK(dnnl_primitive_create(&softmax, pd));
        Job job = job_for(&gpu, softmax, storage);
        void *callers = storage == DEVICE_USM ? handle_of(job.src) : NULL;
        fill(job.src, 0);
        hold(&gpu);
        start(&job, gpu.stream);
        guard_work(&gpu);
        OK(dnnl_primitive_destroy(softmax));
        OK(dnnl_primitive_desc_destroy(pd));
        OK(dnnl_memory_destroy(job.src));
        OK(anydnn_usm_free(gpu.engine, callers));
        OK(dnnl_stream_wait(gpu.stream));
        end_hold();
        HOLDS_ONLY(job.dst, 1.f / 1024);
        OK(dnnl_memory_destroy(job.dst));
    }
}

TEST(objects_freed_while_queued_in_order) { check_freed_while_queued(dnnl_stream_in_order); }

TEST(objects_freed_while_queued_out_of_order) {
    check_freed_while_queued(dnnl_stream_out_of_order);
}

TEST(a_pointer_that_was_lent_outlasts_the_callers_own_work) {
    Gpu gpu = open_holding(dnnl_stream_in_order);
    need_storage(&gpu, LIBRARY_USM);
    dnnl_memory_t memory = new_memory(&gpu, VECTOR(100), LIBRARY_USM);
    CHECK(handle_of(memory));
    hold(&gpu);
    guard_work(&gpu);
    OK(dnnl_memory_destroy(memory));
    OK(dnnl_stream_wait(gpu.stream));
    end_hold();
    EQUAL(spy.svm_allocations, 0);
}

TEST(a_stream_destroyed_with_work_queued_leaves_it_to_finish) {
    Gpu gpu = open_own_context(0);
    Job job = new_job(&gpu, &workloads[LONG_SUM], LIBRARY_BUFFER);
    start(&job, gpu.stream);
    OK(dnnl_stream_destroy(gpu.stream));
    CL(clFinish(gpu.queue));
    HOLDS_ONLY(job.dst, 8192);
}

TEST(memory_keeps_its_engine_alive) {
    for (Storage storage = 0; storage <= LIBRARY_USM; storage++) {
        Gpu gpu = open_gpu(dnnl_stream_in_order);
        if (!has_storage(&gpu, storage)) continue;
        dnnl_memory_t memory = new_memory(&gpu, VECTOR(100), storage);
        dnnl_engine_t engine;
        dnnl_engine_kind_t kind;
        OK(dnnl_stream_destroy(gpu.stream));
        OK(dnnl_engine_destroy(gpu.engine));
        write_ramp(memory, 0, 1);
        HOLDS_RAMP(memory, 0, 1);
        OK(dnnl_memory_get_engine(memory, &engine));
        OK(dnnl_engine_get_kind(engine, &kind));
        EQUAL(kind, dnnl_gpu);
        OK(dnnl_memory_destroy(memory));
    }
}

TEST(a_callers_objects_are_retained) {
    Gpu gpu = open_own_context(0);
    Job job = new_job(&gpu, &workloads[LINEAR], CALLER_BUFFER);
    CL(clReleaseCommandQueue(gpu.queue));
    CL(clReleaseContext(gpu.context));
    GIVES(&job, gpu.stream, 3);
    check_workload(&gpu, &workloads[CONVOLUTION]);
}

static cl_uint references(cl_mem buffer) {
    cl_uint count;
    CL(clGetMemObjectInfo(buffer, CL_MEM_REFERENCE_COUNT, sizeof count, &count, NULL));
    return count;
}

TEST(a_buffer_is_released_when_replaced_or_destroyed_and_getters_do_not_retain) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    cl_mem first = new_buffer(gpu.context, 16), second = new_buffer(gpu.context, 16), lent;
    dnnl_memory_t memory;
    OK(dnnl_memory_create(&memory, VECTOR(4), gpu.engine, first));
    OK(dnnl_ocl_interop_memory_get_mem_object(memory, &lent));
    CHECK(handle_of(memory) == lent);
    EQUAL(references(first), 2);
    OK(dnnl_memory_set_data_handle(memory, second));
    EQUAL(references(first), 1);
    EQUAL(references(second), 2);
    OK(dnnl_memory_destroy(memory));
    EQUAL(references(second), 1);
}

TEST(a_callers_usm_is_never_freed) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Desc desc = VECTOR(1 << 18);
    FOR_EACH_STORAGE(storage, &gpu) {
        if (storage <= LIBRARY_USM) continue;
        dnnl_memory_t memory = new_memory(&gpu, desc, storage);
        void *pointer = handle_of(memory);
        fill(memory, 7);
        OK(dnnl_memory_destroy(memory));
        new_memory(&gpu, desc, storage);
        HOLDS_ONLY(usm_memory(&gpu, desc, pointer), 7);
    }
}

TEST(the_last_destroy_leaves_only_what_the_primitive_cache_holds) {
    start_spying();
    for (cl_command_queue_properties order = 0; order <= 1; order++) {
        Gpu gpu = open_own_context(order ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0);
        FOR_EACH_WORKLOAD(workload) {
            for (Storage storage = 0; storage <= LIBRARY_USM; storage++) {
                if (!has_storage(&gpu, storage)) continue;
                Job job = new_job(&gpu, workload, storage);
                GIVES(&job, gpu.stream, workload->result);
                destroy_tensors(&job);
                OK(dnnl_primitive_destroy(job.primitive));
            }
        }
        CHECK(spy.programs > 0);
        close_gpu(&gpu);
        CHECK(spy.buffers == 0 && spy.svm_allocations == 0 && spy.events == 0 && spy.queues == 1);
        ONLY_HELD(1, 1);
        release_own_context(&gpu);
    }
}

TEST(cached_primitives_own_no_scratch_and_a_capacity_of_0_gives_their_programs_back) {
    start_spying();
    Gpu gpu = open_own_context(0);
    for (dnnl_dim_t height = 8; height <= 500; height++) {
        dnnl_primitive_desc_t pd =
            convolution_pd(gpu.engine, DESC(dnnl_f32, dnnl_nchw, 1, 16, height, 64),
                           DESC(dnnl_f32, dnnl_oihw, 16, 16, 3, 3),
                           DESC(dnnl_f32, dnnl_nchw, 1, 16, height - 2, 62), NULL);
        check_primitive(&gpu, new_primitive(pd), 144);
        CHECKF(spy.buffers <= 1, "there is more scratch than the stream's");
    }
    OK(dnnl_stream_destroy(gpu.stream));
    CHECK(spy.buffers <= 1 && spy.svm_allocations == 0 && spy.programs > 0);
    OK(dnnl_set_primitive_cache_capacity(0));
    OK(dnnl_graph_set_compiled_partition_cache_capacity(0));
    CHECK(spy.buffers == 0 && spy.programs == 0 && spy.kernels == 0);
    OK(dnnl_engine_destroy(gpu.engine));
    ONLY_HELD(1, 1);
    release_own_context(&gpu);
}
