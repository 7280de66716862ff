/* Every failing call leaves a sentence, for its own thread. */
#include <pthread.h>

#include "work.h"

static void *fail_elsewhere(void *unused) {
    CHECK(!strcmp(anydnn_last_error(), ""));
    STATUS(IA, dnnl_set_verbose(99));
    MENTIONS(anydnn_last_error(), "99");
    return unused;
}

TEST(the_sentence_belongs_to_the_thread) {
    CHECK(!strcmp(anydnn_last_error(), ""));
    STATUS(IA, dnnl_set_primitive_cache_capacity(-42));
    const char *sentence = anydnn_last_error();
    pthread_t thread;
    EQUAL(pthread_create(&thread, NULL, fail_elsewhere, NULL), 0);
    pthread_join(thread, NULL);
    MENTIONS(sentence, "-42");
    /* Wrappers clean up before they read it. */
    OK(dnnl_memory_desc_destroy(VECTOR(1)));
    MENTIONS(anydnn_last_error(), "-42");
}

TEST(destroying_null_succeeds) {
    OK(dnnl_engine_destroy(NULL));
    OK(dnnl_stream_destroy(NULL));
    OK(dnnl_memory_destroy(NULL));
    OK(dnnl_primitive_destroy(NULL));
    OK(dnnl_primitive_desc_destroy(NULL));
}

TEST(null_pointers_are_named_and_harm_nothing) {
    Gpu gpu = open_gpu(dnnl_stream_in_order | dnnl_stream_profiling);
    Job job = new_job(&gpu, &workloads[LINEAR], LIBRARY_BUFFER);
    dnnl_primitive_desc_t pd = workloads[LINEAR].describe(gpu.engine, NULL);
    Desc desc = VECTOR(1);
    /* Stands for each output that is not the pointer under test. */
    uint64_t room = 0;
    void *out = &room;
#define NULL_IS_REFUSED(call) (REFUSED(IA, call, "null"), EQUAL(room, 0))
    NULL_IS_REFUSED(dnnl_engine_create(NULL, dnnl_gpu, 0));
    NULL_IS_REFUSED(dnnl_engine_get_kind(NULL, out));
    NULL_IS_REFUSED(dnnl_engine_get_kind(gpu.engine, NULL));
    NULL_IS_REFUSED(dnnl_stream_create(NULL, gpu.engine, dnnl_stream_in_order));
    NULL_IS_REFUSED(dnnl_stream_create(out, NULL, dnnl_stream_in_order));
    NULL_IS_REFUSED(dnnl_stream_get_engine(NULL, out));
    NULL_IS_REFUSED(dnnl_stream_get_engine(gpu.stream, NULL));
    NULL_IS_REFUSED(dnnl_stream_wait(NULL));
    NULL_IS_REFUSED(dnnl_reset_profiling(NULL));
    NULL_IS_REFUSED(
        dnnl_query_profiling_data(gpu.stream, dnnl_profiling_data_kind_time, NULL, NULL));
    NULL_IS_REFUSED(dnnl_memory_create(NULL, desc, gpu.engine, NULL));
    NULL_IS_REFUSED(dnnl_memory_create(out, desc, NULL, NULL));
    NULL_IS_REFUSED(dnnl_memory_create_v2(out, desc, gpu.engine, 1, NULL));
    NULL_IS_REFUSED(dnnl_memory_get_memory_desc(NULL, out));
    NULL_IS_REFUSED(dnnl_memory_get_engine(job.src, NULL));
    NULL_IS_REFUSED(dnnl_memory_get_data_handle(job.src, NULL));
    NULL_IS_REFUSED(dnnl_memory_set_data_handle(NULL, NULL));
    NULL_IS_REFUSED(dnnl_memory_map_data(NULL, out));
    NULL_IS_REFUSED(dnnl_memory_map_data(job.src, NULL));
    NULL_IS_REFUSED(dnnl_memory_unmap_data(NULL, out));
    NULL_IS_REFUSED(dnnl_primitive_create(NULL, pd));
    NULL_IS_REFUSED(dnnl_primitive_create(out, NULL));
    NULL_IS_REFUSED(dnnl_primitive_get_primitive_desc(job.primitive, NULL));
    NULL_IS_REFUSED(dnnl_primitive_get_cache_blob(job.primitive, NULL, NULL));
    NULL_IS_REFUSED(dnnl_primitive_execute(NULL, gpu.stream, job.count, job.args));
    NULL_IS_REFUSED(dnnl_primitive_execute(job.primitive, NULL, job.count, job.args));
    NULL_IS_REFUSED(dnnl_get_primitive_cache_capacity(NULL));
    NULL_IS_REFUSED(dnnl_ocl_interop_engine_create(NULL, gpu.device, gpu.context));
    NULL_IS_REFUSED(dnnl_ocl_interop_engine_get_cache_blob_id(NULL, out, NULL));
    NULL_IS_REFUSED(dnnl_ocl_interop_engine_get_cache_blob(gpu.engine, NULL, NULL));
    NULL_IS_REFUSED(dnnl_ocl_interop_engine_get_context(gpu.engine, NULL));
    NULL_IS_REFUSED(dnnl_ocl_interop_get_device(NULL, out));
    NULL_IS_REFUSED(dnnl_ocl_interop_stream_get_command_queue(gpu.stream, NULL));
    NULL_IS_REFUSED(dnnl_ocl_interop_memory_get_memory_kind(job.src, NULL));
    NULL_IS_REFUSED(dnnl_ocl_interop_memory_get_mem_object(job.src, NULL));
    NULL_IS_REFUSED(anydnn_usm_is_supported(gpu.engine, anydnn_usm_device, NULL));
    NULL_IS_REFUSED(anydnn_usm_alloc(NULL, gpu.engine, anydnn_usm_device, 8));
    NULL_IS_REFUSED(anydnn_usm_alloc(out, NULL, anydnn_usm_device, 8));
    NULL_IS_REFUSED(anydnn_usm_memcpy(NULL, out, "x", 1));
    NULL_IS_REFUSED(anydnn_usm_fill(gpu.stream, out, NULL, 1, 1));
    NULL_IS_REFUSED(anydnn_usm_get_pointer_kind(gpu.engine, out, NULL));
    NULL_IS_REFUSED(anydnn_engine_get_device_name(gpu.engine, NULL));
    GIVES(&job, gpu.stream, 3);
}
