/* An execution's arguments are checked against its primitive before anything runs. */
#include "work.h"

static Gpu gpu;
static Job job;

static void set_up(void) {
    gpu = open_gpu(dnnl_stream_in_order);
    job = new_job(&gpu, &workloads[LINEAR], LIBRARY_BUFFER);
}

#define EXECUTE(...) dnnl_primitive_execute(job.primitive, gpu.stream, __VA_ARGS__)

static void check_untouched_and_usable(void) {
    OK(dnnl_stream_wait(gpu.stream));
    HOLDS_ONLY(job.dst, NAN);
    GIVES(&job, gpu.stream, 3);
}

TEST(missing_or_given_twice) {
    set_up();
    dnnl_memory_t without_storage;
    OK(dnnl_memory_create(&without_storage, VECTOR(1001), gpu.engine, DNNL_MEMORY_NONE));
    REFUSED(IA, EXECUTE(ARGS({DNNL_ARG_DST, job.dst})), "src");
    REFUSED(IA, EXECUTE(ARGS({DNNL_ARG_SRC, job.src})), "dst");
    REFUSED(IA, EXECUTE(SRC_DST(NULL, job.dst)), "src");
    REFUSED(IA, EXECUTE(SRC_DST(without_storage, job.dst)), "src");
    REFUSED(IA, EXECUTE(0, NULL), "src|dst");
    REFUSED(IA, EXECUTE(2, NULL), "args");
    REFUSED(IA, EXECUTE(-1, job.args), "args");
    REFUSED(IA, EXECUTE(ARGS(job.args[0], job.args[1], job.args[0])), "src.*twice|twice.*src");
    check_untouched_and_usable();
}

TEST(null_entries_and_unused_ids_are_ignored) {
    set_up();
    OK(EXECUTE(ARGS({DNNL_ARG_SRC, NULL}, job.args[1], {DNNL_ARG_WEIGHTS, job.src},
                    {DNNL_ARG_WEIGHTS, job.src}, {123456, job.src}, job.args[0])));
    OK(dnnl_stream_wait(gpu.stream));
    HOLDS_ONLY(job.dst, 3);
}

TEST(memory_of_another_shape_will_do_if_it_is_large_enough) {
    set_up();
    dnnl_memory_t dst = new_memory(&gpu, MATRIX(7, 143), LIBRARY_BUFFER);
    RUN(job.primitive, gpu.stream, SRC_DST(job.src, dst));
    HOLDS_ONLY(dst, 3);
}

TEST(on_another_engine) {
    set_up();
    Gpu other = open_own_context(0);
    dnnl_engine_t twin, cpu = cpu_engine();
    dnnl_stream_t stream;
    OK(dnnl_ocl_interop_engine_create(&twin, gpu.device, gpu.context));
    dnnl_engine_t engines[] = {other.engine, twin, cpu};
    for (size_t i = 0; i < COUNT(engines); i++) {
        OK(dnnl_stream_create(&stream, engines[i], dnnl_stream_in_order));
        REFUSED(IA, dnnl_primitive_execute(job.primitive, stream, job.count, job.args), "engine");
    }
    dnnl_memory_t host = host_memory(cpu, VECTOR(1001), DNNL_MEMORY_ALLOCATE);
    REFUSED(IA, EXECUTE(SRC_DST(host, job.dst)), "src");
    FOR_EACH_STORAGE(storage, &other) {
        REFUSED(IA, EXECUTE(SRC_DST(new_memory(&other, VECTOR(1001), storage), job.dst)), "src");
    }
    check_untouched_and_usable();
}

TEST(too_small) {
    set_up();
    FOR_EACH_STORAGE(storage, &gpu) {
        dnnl_memory_t small = new_memory(&gpu, VECTOR(1000), storage);
        REFUSED(IA, EXECUTE(SRC_DST(small, job.dst)), "src.*bytes|bytes.*src");
        REFUSED(IA, EXECUTE(SRC_DST(job.src, small)), "dst.*bytes|bytes.*dst");
    }
    check_untouched_and_usable();
}

/* A handle may be refused when it is attached or when it is used, but it must not be run on. */
static dnnl_status_t run_on(dnnl_ocl_interop_memory_kind_t kind, void *handle) {
    dnnl_memory_t src;
    dnnl_status_t status =
        dnnl_ocl_interop_memory_create(&src, VECTOR(1001), gpu.engine, kind, handle);
    return status == dnnl_success ? EXECUTE(SRC_DST(src, job.dst)) : status;
}

TEST(a_handle_that_does_not_fit_its_descriptor) {
    set_up();
    cl_mem foreign = new_buffer(new_context(gpu.device), 4004);
    REFUSED(IA, run_on(dnnl_ocl_interop_buffer, foreign), "context");
    REFUSED(IA, run_on(dnnl_ocl_interop_buffer, new_buffer(gpu.context, 4000)), "bytes");
    if (has_storage(&gpu, DEVICE_USM)) {
        char *pointer = new_usm(&gpu, anydnn_usm_device, 4004);
        REFUSED(IA, run_on(dnnl_ocl_interop_usm, pointer + 4), "bytes");
    }
    check_untouched_and_usable();
}

TEST(what_the_attributes_ask_for_is_needed_too) {
    gpu = open_gpu(dnnl_stream_in_order);
    Desc desc = MATRIX(2, 2);
    dnnl_primitive_attr_t attr = new_attr();
    dnnl_post_ops_t post_ops;
    OK(dnnl_post_ops_create(&post_ops));
    OK(dnnl_post_ops_append_binary(post_ops, dnnl_binary_add, desc));
    OK(dnnl_primitive_attr_set_post_ops(attr, post_ops));
    OK(dnnl_primitive_attr_set_scales_mask(attr, DNNL_ARG_SRC, 0));
    job =
        job_for(&gpu, new_primitive(matmul_pd(gpu.engine, desc, desc, desc, attr)), LIBRARY_BUFFER);
    dnnl_exec_arg_t *tensor = job.args;
    dnnl_exec_arg_t scale = {DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC,
                             new_memory(&gpu, VECTOR(1), LIBRARY_BUFFER)};
    dnnl_exec_arg_t addend = {DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1, job.src};
    fill(scale.memory, 10);
    REFUSED(IA, EXECUTE(ARGS(tensor[0], tensor[1], tensor[2], addend)), "scale");
    REFUSED(IA, EXECUTE(ARGS(tensor[0], tensor[1], tensor[2], scale)), "post.op");
    RUN(job.primitive, gpu.stream, ARGS(tensor[0], tensor[1], tensor[2], scale, addend));
    HOLDS_ONLY(job.dst, 21);
}

/* Its descriptor says bytes, but it holds floats, and a GPU faults on one that is out of line. */
TEST(an_rnn_workspace_must_be_aligned_for_floats) {
    const Gpu gpu = open_gpu(dnnl_stream_in_order);
    if (!has_storage(&gpu, DEVICE_USM)) return;
    const Desc data = DESC(dnnl_f32, dnnl_tnc, 1, 1, 1);
    const Desc weights = DESC(dnnl_f32, dnnl_ldigo, 1, 1, 1, 1, 1);
    dnnl_primitive_desc_t pd;
    OK(dnnl_vanilla_rnn_forward_primitive_desc_create(
        &pd, gpu.engine, dnnl_forward_training, dnnl_eltwise_relu, dnnl_unidirectional_left2right,
        data, NULL, weights, weights, NULL, data, NULL, 0, 0, 0, NULL));
    const Desc bytes = dnnl_primitive_desc_query_md(pd, dnnl_query_workspace_md, 0);
    char *const block = new_usm(&gpu, anydnn_usm_device, dnnl_memory_desc_get_size(bytes) + 4);
    const dnnl_memory_t odd = usm_memory(&gpu, bytes, block + 1);
    const dnnl_memory_t even = usm_memory(&gpu, bytes, block + 4);
    const dnnl_memory_t src = new_memory(&gpu, data, LIBRARY_BUFFER);
    const dnnl_memory_t dst = new_memory(&gpu, data, LIBRARY_BUFFER);
    const dnnl_memory_t factor = new_memory(&gpu, weights, LIBRARY_BUFFER);
    const dnnl_primitive_t rnn = new_primitive(pd);
    fill(src, 2), fill(factor, 3);
#define WITH(workspace)                                                                            \
    ARGS({DNNL_ARG_SRC_LAYER, src}, {DNNL_ARG_WEIGHTS_LAYER, factor},                              \
         {DNNL_ARG_WEIGHTS_ITER, factor}, {DNNL_ARG_DST_LAYER, dst},                               \
         {DNNL_ARG_WORKSPACE, workspace})
    REFUSED(IA, dnnl_primitive_execute(rnn, gpu.stream, WITH(odd)), "aligned");
    RUN(rnn, gpu.stream, WITH(even));
    HOLDS_ONLY(dst, 6);
}
