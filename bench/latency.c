/* The times that are too short to take from Python. latency.py builds and runs it.

       latency PRIMITIVE SCALE

   It prints four times in microseconds: the process's first creation of the primitive, a creation
   from the primitive cache, an execution, and the OpenCL calls of that execution made bare. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "anydnn.h"
#include "oneapi/dnnl/dnnl_ocl.h"

enum { CALLS_PER_ROUND = 32, MIN_ROUNDS = 3, MAX_ROUNDS = 301, MAX_RECORDED = 256 };
static const double ENOUGH_MICROSECONDS = 5e4;

#define MUST(call) ((call) ? fail(#call) : (void)0)

static void fail(const char *what) {
    fprintf(stderr, "latency: %s failed: %s\n", what, anydnn_last_error());
    _exit(1);
}

static dnnl_engine_t engine;
static dnnl_stream_t stream;
static cl_command_queue queue;
static dnnl_memory_desc_t data, weights;
static dnnl_primitive_attr_t then_relu;
static dnnl_primitive_t primitive;
static dnnl_exec_arg_t args[] = {{DNNL_ARG_SRC, 0}, {DNNL_ARG_DST, 0}, {DNNL_ARG_WEIGHTS, 0}};

static dnnl_status_t relu(dnnl_primitive_desc_t *pd) {
    return dnnl_eltwise_forward_primitive_desc_create(pd, engine, dnnl_forward_inference,
                                                      dnnl_eltwise_relu, data, data, 0, 0, NULL);
}

static dnnl_status_t softmax(dnnl_primitive_desc_t *pd) {
    return dnnl_softmax_forward_primitive_desc_create(pd, engine, dnnl_forward_inference,
                                                      dnnl_softmax_accurate, data, data, 1, NULL);
}

static dnnl_status_t matmul(dnnl_primitive_desc_t *pd) {
    return dnnl_matmul_primitive_desc_create(pd, engine, data, weights, NULL, data, NULL);
}

static dnnl_status_t convolution(dnnl_primitive_desc_t *pd) {
    const dnnl_dims_t ones = {1, 1}, zeros = {0};
    return dnnl_convolution_forward_primitive_desc_create(
        pd, engine, dnnl_forward_inference, dnnl_convolution_direct, data, weights, NULL, data,
        ones, zeros, ones, ones, then_relu);
}

/* In bf16. SCALE multiplies the first dim of the data. */
static const struct {
    const char *name;
    dnnl_status_t (*describe)(dnnl_primitive_desc_t *);
    int rank;
    dnnl_format_tag_t layout;
    dnnl_dims_t data, weights;
} problems[] = {
    {"relu", relu, 2, dnnl_ab, {1000, 1024}, {1, 1}},
    {"softmax", softmax, 2, dnnl_ab, {1000, 1024}, {1, 1}},
    {"matmul", matmul, 2, dnnl_ab, {1000, 1024}, {1024, 1024}},
    {"convolution", convolution, 4, dnnl_nhwc, {10, 64, 56, 56}, {64, 64, 3, 3}},
}, *problem;

static void create(void) {
    dnnl_primitive_desc_t pd;
    MUST(dnnl_primitive_destroy(primitive));
    MUST(problem->describe(&pd));
    MUST(dnnl_primitive_create(&primitive, pd));
    MUST(dnnl_primitive_desc_destroy(pd));
}

static void execute(void) { MUST(dnnl_primitive_execute(primitive, stream, 3, args)); }

/* Sets an argument, or with no value launches. */
static struct Call {
    cl_kernel kernel;
    cl_uint index;
    size_t size, items, group_size;
    void *value;
} calls[MAX_RECORDED];
static int call_count;

static cl_int record(struct Call call) {
    if (call_count == MAX_RECORDED) return CL_OUT_OF_RESOURCES;
    calls[call_count++] = call;
    return CL_SUCCESS;
}

static cl_int record_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    return record((struct Call){kernel, index, size, .value = memcpy(malloc(size), value, size)});
}

static cl_int record_launch(cl_command_queue, cl_kernel kernel, cl_uint, const size_t *,
                            const size_t *items, const size_t *group_size, cl_uint,
                            const cl_event *, cl_event *) {
    return record((struct Call){kernel, .items = *items, .group_size = *group_size});
}

/* Every OpenCL object starts with its driver's table of functions, which is lent to us. */
static void record_an_execution(void) {
    cl_icd_dispatch *table = *(cl_icd_dispatch **)queue;
    uintptr_t page = (uintptr_t)table & -(uintptr_t)sysconf(_SC_PAGESIZE);
    uintptr_t end = (uintptr_t)(&table->clEnqueueNDRangeKernel + 1);
    MUST(mprotect((void *)page, end - page, PROT_READ | PROT_WRITE));
    __auto_type set_argument = table->clSetKernelArg;
    __auto_type launch = table->clEnqueueNDRangeKernel;
    table->clSetKernelArg = record_argument;
    table->clEnqueueNDRangeKernel = record_launch;
    execute();
    table->clSetKernelArg = set_argument;
    table->clEnqueueNDRangeKernel = launch;
    if (!call_count) fail("recording the OpenCL calls");
}

static void replay(void) {
    for (const struct Call *call = calls; call < calls + call_count; call++) {
        MUST(call->value ? clSetKernelArg(call->kernel, call->index, call->size, call->value)
                         : clEnqueueNDRangeKernel(queue, call->kernel, 1, NULL, &call->items,
                                                  &call->group_size, 0, NULL, NULL));
    }
}

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static double time_of(void (*action)(void), int count) {
    double start = microseconds();
    for (int i = 0; i < count; i++) action();
    return (microseconds() - start) / count;
}

static int compare(const void *a, const void *b) {
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

/* The actions take turns, each on an idle queue. A round is too short to fill the queue, and its
   first call, which wakes the driver, is not timed. */
static void print_medians(void (*const actions[])(void), int count) {
    double times[count][MAX_ROUNDS], end = microseconds() + ENOUGH_MICROSECONDS;
    int rounds = 0;
    for (; rounds < MIN_ROUNDS || (rounds < MAX_ROUNDS && microseconds() < end); rounds++) {
        for (int i = 0; i < count; i++) {
            actions[i]();
            times[i][rounds] = time_of(actions[i], CALLS_PER_ROUND);
            MUST(dnnl_stream_wait(stream));
        }
    }
    for (int i = 0; i < count; i++) {
        qsort(times[i], rounds, sizeof(double), compare);
        printf(" %.3f", times[i][rounds / 2]);
    }
}

static void describe_tensors(double scale) {
    dnnl_dims_t dims;
    dnnl_post_ops_t post_ops;
    memcpy(dims, problem->data, sizeof dims);
    dims[0] = dims[0] * scale < 1 ? 1 : dims[0] * scale;
    MUST(dnnl_memory_desc_create_with_tag(&data, problem->rank, dims, dnnl_bf16, problem->layout));
    MUST(dnnl_memory_desc_create_with_tag(&weights, problem->rank, problem->weights, dnnl_bf16,
                                          problem->layout));
    MUST(dnnl_post_ops_create(&post_ops));
    MUST(dnnl_post_ops_append_eltwise(post_ops, dnnl_eltwise_relu, 0, 0));
    MUST(dnnl_primitive_attr_create(&then_relu));
    MUST(dnnl_primitive_attr_set_post_ops(then_relu, post_ops));
}

int main(int argc, char **argv) {
    for (size_t i = 0; argc == 3 && i < sizeof problems / sizeof *problems; i++) {
        if (!strcmp(argv[1], problems[i].name)) problem = &problems[i];
    }
    if (!problem) return fputs("usage: latency relu|softmax|matmul|convolution SCALE\n", stderr), 2;
    MUST(dnnl_engine_create(&engine, dnnl_gpu, 0));
    MUST(dnnl_stream_create(&stream, engine, dnnl_stream_in_order));
    MUST(dnnl_ocl_interop_stream_get_command_queue(stream, &queue));
    describe_tensors(atof(argv[2]));
    printf("%.3f", time_of(create, 1));
    print_medians((void (*[])(void)){create}, 1);

    for (int i = 0; i < 3; i++) {
        dnnl_memory_desc_t desc = args[i].arg == DNNL_ARG_WEIGHTS ? weights : data;
        MUST(dnnl_memory_create(&args[i].memory, desc, engine, DNNL_MEMORY_ALLOCATE));
    }
    execute();
    record_an_execution();
    MUST(dnnl_stream_wait(stream));
    print_medians((void (*[])(void)){execute, replay}, 2);
    puts("");
}
