/* Small primitives with known results, to give the runtime something to run. */
#ifndef WORK_H
#define WORK_H

#include "gpu.h"

typedef const_dnnl_memory_desc_t Desc;
typedef const_dnnl_primitive_attr_t Attr;

/* dst = alpha * src + 1 */
dnnl_primitive_desc_t linear_pd(dnnl_engine_t engine, Desc desc, float alpha);
dnnl_primitive_desc_t add_pd(dnnl_engine_t engine, Desc desc);
dnnl_primitive_desc_t reorder_pd(Desc src, dnnl_engine_t from, Desc dst, dnnl_engine_t to);
dnnl_primitive_desc_t softmax_pd(dnnl_engine_t engine, Desc desc, Attr attr);
dnnl_primitive_desc_t matmul_pd(dnnl_engine_t engine, Desc src, Desc weights, Desc dst, Attr attr);
/* Stride 1, no padding. */
dnnl_primitive_desc_t convolution_pd(dnnl_engine_t engine, Desc src, Desc weights, Desc dst,
                                     Attr attr);

/* Destroys the descriptor, which a primitive must outlive. */
dnnl_primitive_t new_primitive(dnnl_primitive_desc_t pd);
const char *implementation(const_dnnl_primitive_desc_t pd);
dnnl_primitive_attr_t new_attr(void);
dnnl_primitive_attr_t user_scratchpad(void);

#define ARGS(...) COUNT(((dnnl_exec_arg_t[]){__VA_ARGS__})), ((dnnl_exec_arg_t[]){__VA_ARGS__})
#define SRC_DST(src, dst) ARGS({DNNL_ARG_SRC, src}, {DNNL_ARG_DST, dst})
/* Executes, then waits. */
#define RUN(primitive, stream, ...)                                                                \
    (OK(dnnl_primitive_execute(primitive, stream, __VA_ARGS__)), OK(dnnl_stream_wait(stream)))

/* A problem whose dst holds only `result` when its inputs hold only ones. Between them they reach
   plans of several steps, plans with scratch, and the tensor cores where there are any. */
typedef struct {
    const char *name;
    dnnl_primitive_desc_t (*describe)(dnnl_engine_t engine, Attr attr);
    float result;
} Workload;
enum {
    LINEAR,
    CONVOLUTION,
    LONG_SUM,
    BF16_MATMUL,
    BF16_CONVOLUTION,
    LONG_ROWS,
    STATISTICS,
    WORKLOAD_COUNT
};
extern const Workload workloads[WORKLOAD_COUNT];
#define FOR_EACH_WORKLOAD(workload)                                                                \
    for (const Workload *workload = workloads;                                                     \
         workload < workloads + WORKLOAD_COUNT && (check_row("%s", workload->name), true);         \
         workload++)

/* A primitive with all its tensors: ones in the inputs, junk in the outputs. */
typedef struct {
    dnnl_primitive_t primitive;
    dnnl_memory_t src, dst;
    int count;
    dnnl_exec_arg_t args[8];
} Job;
Job job_for(const Gpu *gpu, dnnl_primitive_t primitive, Storage storage);
Job new_job(const Gpu *gpu, const Workload *workload, Storage storage);
void add_argument(Job *job, int id, dnnl_memory_t memory);
void start(const Job *job, dnnl_stream_t stream);
void destroy_tensors(const Job *job);

/* Runs the job on fresh junk, and checks its result. */
#define GIVES(job, stream, result)                                                                 \
    (fill((job)->dst, NAN), start(job, stream), OK(dnnl_stream_wait(stream)),                      \
     HOLDS_ONLY((job)->dst, result))

/* Runs a primitive on ones, checks its result, and destroys it. */
void check_primitive(const Gpu *gpu, dnnl_primitive_t primitive, float result);
void check_workload(const Gpu *gpu, const Workload *workload);

#endif
