#include "work.h"

static dnnl_primitive_desc_t linear_with(dnnl_engine_t engine, Desc desc, float alpha, Attr attr) {
    dnnl_primitive_desc_t pd;
    OK(dnnl_eltwise_forward_primitive_desc_create(&pd, engine, dnnl_forward_inference,
                                                  dnnl_eltwise_linear, desc, desc, alpha, 1, attr));
    return pd;
}

dnnl_primitive_desc_t linear_pd(dnnl_engine_t engine, Desc desc, float alpha) {
    return linear_with(engine, desc, alpha, NULL);
}

dnnl_primitive_desc_t add_pd(dnnl_engine_t engine, Desc desc) {
    dnnl_primitive_desc_t pd;
    OK(dnnl_binary_primitive_desc_create(&pd, engine, dnnl_binary_add, desc, desc, desc, NULL));
    return pd;
}

dnnl_primitive_desc_t reorder_pd(Desc src, dnnl_engine_t from, Desc dst, dnnl_engine_t to) {
    dnnl_primitive_desc_t pd;
    OK(dnnl_reorder_primitive_desc_create(&pd, src, from, dst, to, NULL));
    return pd;
}

dnnl_primitive_desc_t softmax_pd(dnnl_engine_t engine, Desc desc, Attr attr) {
    dnnl_primitive_desc_t pd;
    OK(dnnl_softmax_forward_primitive_desc_create(&pd, engine, dnnl_forward_inference,
                                                  dnnl_softmax_accurate, desc, desc, 1, attr));
    return pd;
}

dnnl_primitive_desc_t matmul_pd(dnnl_engine_t engine, Desc src, Desc weights, Desc dst, Attr attr) {
    dnnl_primitive_desc_t pd;
    OK(dnnl_matmul_primitive_desc_create(&pd, engine, src, weights, NULL, dst, attr));
    return pd;
}

dnnl_primitive_desc_t convolution_pd(dnnl_engine_t engine, Desc src, Desc weights, Desc dst,
                                     Attr attr) {
    const dnnl_dims_t ones = {1, 1}, zeros = {0};
    dnnl_primitive_desc_t pd;
    OK(dnnl_convolution_forward_primitive_desc_create(&pd, engine, dnnl_forward_inference,
                                                      dnnl_convolution_direct, src, weights, NULL,
                                                      dst, ones, zeros, zeros, zeros, attr));
    return pd;
}

dnnl_primitive_t new_primitive(dnnl_primitive_desc_t pd) {
    dnnl_primitive_t primitive;
    OK(dnnl_primitive_create(&primitive, pd));
    OK(dnnl_primitive_desc_destroy(pd));
    return primitive;
}

const char *implementation(const_dnnl_primitive_desc_t pd) {
    const char *name;
    OK(dnnl_primitive_desc_query(pd, dnnl_query_impl_info_str, 0, &name));
    return name;
}

dnnl_primitive_attr_t new_attr(void) {
    dnnl_primitive_attr_t attr;
    OK(dnnl_primitive_attr_create(&attr));
    return attr;
}

dnnl_primitive_attr_t user_scratchpad(void) {
    dnnl_primitive_attr_t attr = new_attr();
    OK(dnnl_primitive_attr_set_scratchpad_mode(attr, dnnl_scratchpad_mode_user));
    return attr;
}

static dnnl_primitive_desc_t linear(dnnl_engine_t engine, Attr attr) {
    return linear_with(engine, VECTOR(1001), 2, attr);
}

static dnnl_primitive_desc_t convolution(dnnl_engine_t engine, Attr attr) {
    return convolution_pd(engine, DESC(dnnl_f32, dnnl_nchw, 1, 8, 6, 6),
                          DESC(dnnl_f32, dnnl_oihw, 8, 8, 3, 3),
                          DESC(dnnl_f32, dnnl_nchw, 1, 8, 4, 4), attr);
}

static dnnl_primitive_desc_t long_sum(dnnl_engine_t engine, Attr attr) {
    return matmul_pd(engine, MATRIX(33, 8192), MATRIX(8192, 40), MATRIX(33, 40), attr);
}

static dnnl_primitive_desc_t bf16_matmul(dnnl_engine_t engine, Attr attr) {
    return matmul_pd(engine, DESC(dnnl_bf16, dnnl_ab, 256, 128), DESC(dnnl_bf16, dnnl_ab, 128, 256),
                     DESC(dnnl_bf16, dnnl_ab, 256, 256), attr);
}

static dnnl_primitive_desc_t bf16_convolution(dnnl_engine_t engine, Attr attr) {
    return convolution_pd(engine, DESC(dnnl_bf16, dnnl_nchw, 2, 64, 12, 12),
                          DESC(dnnl_bf16, dnnl_oihw, 64, 64, 3, 3),
                          DESC(dnnl_bf16, dnnl_nchw, 2, 64, 10, 10), attr);
}

static dnnl_primitive_desc_t long_rows(dnnl_engine_t engine, Attr attr) {
    return softmax_pd(engine, MATRIX(2, 65536), attr);
}

static dnnl_primitive_desc_t statistics(dnnl_engine_t engine, Attr attr) {
    Desc desc = DESC(dnnl_f32, dnnl_nchw, 8, 4, 32, 32);
    dnnl_primitive_desc_t pd;
    OK(dnnl_batch_normalization_forward_primitive_desc_create(&pd, engine, dnnl_forward_training,
                                                              desc, desc, 1, dnnl_use_shift, attr));
    return pd;
}

const Workload workloads[WORKLOAD_COUNT] = {
    [LINEAR] = {"linear", linear, 3},
    [CONVOLUTION] = {"convolution", convolution, 72},
    [LONG_SUM] = {"matmul with a long sum", long_sum, 8192},
    [BF16_MATMUL] = {"bf16 matmul", bf16_matmul, 128},
    [BF16_CONVOLUTION] = {"bf16 convolution in plain layouts", bf16_convolution, 576},
    [LONG_ROWS] = {"softmax of long rows", long_rows, 1.f / 65536},
    [STATISTICS] = {"batch normalization with statistics", statistics, 1},
};

void add_argument(Job *job, int id, dnnl_memory_t memory) {
    CHECK(job->count < (int)COUNT(job->args));
    job->args[job->count++] = (dnnl_exec_arg_t){id, memory};
}

Job job_for(const Gpu *gpu, dnnl_primitive_t primitive, Storage storage) {
    static const struct {
        int id;
        bool is_input;
    } tensors[] = {
        {DNNL_ARG_SRC, true},   {DNNL_ARG_WEIGHTS, true},   {DNNL_ARG_SHIFT, true},
        {DNNL_ARG_MEAN, false}, {DNNL_ARG_VARIANCE, false}, {DNNL_ARG_DST, false},
    };
    const_dnnl_primitive_desc_t pd;
    OK(dnnl_primitive_get_primitive_desc(primitive, &pd));
    Job job = {.primitive = primitive};
    for (size_t i = 0; i < COUNT(tensors); i++) {
        Desc desc = dnnl_primitive_desc_query_md(pd, dnnl_query_exec_arg_md, tensors[i].id);
        if (dnnl_memory_desc_get_size(desc) == 0) continue;
        dnnl_memory_t memory = new_memory(gpu, desc, storage);
        if (tensors[i].is_input) fill(memory, 1);
        add_argument(&job, tensors[i].id, memory);
    }
    job.src = job.args[0].memory;
    job.dst = job.args[job.count - 1].memory;
    return job;
}

Job new_job(const Gpu *gpu, const Workload *workload, Storage storage) {
    return job_for(gpu, new_primitive(workload->describe(gpu->engine, NULL)), storage);
}

void start(const Job *job, dnnl_stream_t stream) {
    OK(dnnl_primitive_execute(job->primitive, stream, job->count, job->args));
}

void destroy_tensors(const Job *job) {
    for (int i = 0; i < job->count; i++) OK(dnnl_memory_destroy(job->args[i].memory));
}

void check_primitive(const Gpu *gpu, dnnl_primitive_t primitive, float result) {
    Job job = job_for(gpu, primitive, LIBRARY_BUFFER);
    GIVES(&job, gpu->stream, result);
    destroy_tensors(&job);
    OK(dnnl_primitive_destroy(primitive));
}

void check_workload(const Gpu *gpu, const Workload *workload) {
    check_primitive(gpu, new_primitive(workload->describe(gpu->engine, NULL)), workload->result);
}
