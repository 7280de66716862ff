/* Compiles and executions work on a thread with a small stack. */
#include <pthread.h>

#include "graph/support.h"
#include "work.h"

enum { STACK_BYTES = 128 << 10 };

static Gpu gpu;

static void *open_and_call(void *body) {
    gpu = open_gpu(dnnl_stream_in_order);
    ((void (*)(void))body)();
    close_gpu(&gpu);
    return NULL;
}

static void on_small_stack(void (*body)(void)) {
    pthread_attr_t attributes;
    pthread_t thread;
    setenv("ANYDNN_CACHE_DIR", "", 1);
    EQUAL(pthread_attr_init(&attributes), 0);
    EQUAL(pthread_attr_setstacksize(&attributes, STACK_BYTES), 0);
    /* A large frame must not step over the guard into other memory. */
    EQUAL(pthread_attr_setguardsize(&attributes, 8 << 20), 0);
    EQUAL(pthread_create(&thread, &attributes, open_and_call, body), 0);
    pthread_join(thread, NULL);
}

/* Which thread runs a work-group is the driver's choice, so each job has several goes. */
enum { RUNS = 5 };

static Job large_matmul(void) {
    Desc desc = MATRIX(512, 512);
    return job_for(&gpu, new_primitive(matmul_pd(gpu.engine, desc, desc, desc, NULL)),
                   LIBRARY_BUFFER);
}

static void run_large_matmul(void) {
    Job job = large_matmul();
    for (int i = 0; i < RUNS; i++) GIVES(&job, gpu.stream, 512);
}

TEST(a_large_matmul) { on_small_stack(run_large_matmul); }

static void run_many_post_ops(void) {
    dnnl_primitive_attr_t attr = new_attr();
    dnnl_post_ops_t post_ops;
    OK(dnnl_post_ops_create(&post_ops));
    for (int i = 0; i < 32; i++)
        OK(dnnl_post_ops_append_eltwise(post_ops, dnnl_eltwise_linear, 1, 2));
    OK(dnnl_primitive_attr_set_post_ops(attr, post_ops));
    dnnl_primitive_desc_t pd =
        matmul_pd(gpu.engine, MATRIX(5, 7), MATRIX(7, 3), MATRIX(5, 3), attr);
    Job job = job_for(&gpu, new_primitive(pd), LIBRARY_BUFFER);
    for (int i = 0; i < RUNS; i++) GIVES(&job, gpu.stream, 7 + 64);
}

TEST(many_post_ops) { on_small_stack(run_many_post_ops); }

static void run_long_chain(void) {
    enum { LENGTH = 20 };
    need_storage(&gpu, LIBRARY_USM);
    Op ops[LENGTH];
    for (int i = 0; i < LENGTH; i++) ops[i] = OP(abs, PORTS(F32(i, 4)), PORTS(F32(i + 1, 4)));
    dnnl_graph_graph_t graph = new_graph(dnnl_gpu, LENGTH, ops);
    Compiled compiled = compile(gpu.engine, divide(graph, FUSION, 1)[0]);
    Tensor dst = ramp(&gpu, F32(LENGTH, 4), NAN, 0);
    run(&gpu, compiled, TENSORS(ramp(&gpu, F32(0, 4), -1, -1)), TENSORS(dst));
    HOLDS(contents(&gpu, dst), 1, 2, 3, 4);
}

TEST(a_graph) { on_small_stack(run_long_chain); }

static void run_sgemm(void) {
    enum { SIDE = 256 };
    static float ones[SIDE * SIDE], sums[SIDE * SIDE];
    for (size_t i = 0; i < COUNT(ones); i++) ones[i] = 1;
    OK(dnnl_sgemm('N', 'N', SIDE, SIDE, SIDE, 1, ones, SIDE, ones, SIDE, 0, sums, SIDE));
    HOLDS_ONLY(host_memory(cpu_engine(), MATRIX(SIDE, SIDE), sums), SIDE);
}

TEST(the_cpu_engine) { on_small_stack(run_sgemm); }
