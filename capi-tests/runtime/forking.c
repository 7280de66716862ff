/* A child that is forked once OpenCL is in use is told to spawn, and never hangs. */
#include <unistd.h>

#include "graph/support.h"
#include "work.h"

#define TOLD_TO_SPAWN(call) REFUSED(dnnl_runtime_error, call, "fork.*spawn")

static void start_anew(void) {
    dnnl_engine_t engine;
    float product;
    alarm(20);
    EQUAL(dnnl_engine_get_count(dnnl_gpu), 0);
    TOLD_TO_SPAWN(dnnl_engine_create(&engine, dnnl_gpu, 0));
    TOLD_TO_SPAWN(dnnl_sgemm('N', 'N', 1, 1, 1, 1, &(float){2}, 1, &(float){3}, 1, 0, &product, 1));
    /* What needs no device still works. */
    dnnl_memory_t memory = host_memory(cpu_engine(), VECTOR(3), DNNL_MEMORY_ALLOCATE);
    write_ramp(memory, 1, 1);
    HOLDS(memory, 1, 2, 3);
}

TEST(after_a_count) {
    CHECK(dnnl_engine_get_count(dnnl_gpu) > 0);
    in_child(start_anew);
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    check_workload(&gpu, &workloads[LINEAR]);
}

static Gpu gpu;
static Job job;
static dnnl_primitive_desc_t pd;
static Compiled compiled;
static Tensor tensor;

static void use_and_destroy_what_was_inherited(void) {
    dnnl_primitive_t primitive;
    dnnl_stream_t stream;
    dnnl_memory_t memory;
    void *pointer;
    alarm(20);
    TOLD_TO_SPAWN(dnnl_primitive_execute(job.primitive, gpu.stream, job.count, job.args));
    TOLD_TO_SPAWN(dnnl_graph_compiled_partition_execute(compiled, gpu.stream, TENSORS(tensor),
                                                        TENSORS(tensor)));
    TOLD_TO_SPAWN(dnnl_stream_wait(gpu.stream));
    TOLD_TO_SPAWN(dnnl_stream_create(&stream, gpu.engine, dnnl_stream_in_order));
    TOLD_TO_SPAWN(dnnl_primitive_create(&primitive, pd));
    TOLD_TO_SPAWN(dnnl_memory_create(&memory, VECTOR(1), gpu.engine, DNNL_MEMORY_ALLOCATE));
    TOLD_TO_SPAWN(dnnl_memory_map_data(job.src, &pointer));
    TOLD_TO_SPAWN(anydnn_usm_alloc(&pointer, gpu.engine, anydnn_usm_device, 4));
    destroy_tensors(&job);
    OK(dnnl_graph_tensor_destroy((dnnl_graph_tensor_t)tensor));
    OK(dnnl_graph_compiled_partition_destroy(compiled));
    OK(dnnl_primitive_destroy(job.primitive));
    OK(dnnl_primitive_desc_destroy(pd));
    close_gpu(&gpu);
    empty_primitive_cache();
}

TEST(with_work_queued) {
    gpu = open_gpu(dnnl_stream_in_order);
    need_storage(&gpu, LIBRARY_USM);
    pd = workloads[LINEAR].describe(gpu.engine, NULL);
    job = new_job(&gpu, &workloads[LINEAR], LIBRARY_USM);
    compiled = compile(gpu.engine, FUSED(OP(square, PORTS(F32(0, 4)), PORTS(F32(1, 4)))));
    tensor = ramp(&gpu, F32(0, 4), 1, 1);
    cl_event gate = closed_gate(gpu.context);
    OK(dnnl_ocl_interop_primitive_execute(job.primitive, gpu.stream, job.count, job.args, &gate, 1,
                                          NULL));
    in_child(use_and_destroy_what_was_inherited);
    open_gate(gate);
    OK(dnnl_stream_wait(gpu.stream));
    HOLDS_ONLY(job.dst, 3);
}
