/* A small network runs again and again, and each time another of its OpenCL calls fails. The call
   of the library then gives the right status or gets by, a retry succeeds, the result is right,
   nothing is freed under queued work, and at the end nothing is held. */
#include <unistd.h>

#include "graph/support.h"
#include "hold.h"
#include "spy.h"
#include "work.h"

static const struct {
    cl_int code;
    const char *name;
    dnnl_status_t status;
} failures[] =
    {
        {CL_OUT_OF_HOST_MEMORY, "CL_OUT_OF_HOST_MEMORY", dnnl_out_of_memory},
        {CL_OUT_OF_RESOURCES, "CL_OUT_OF_RESOURCES", dnnl_out_of_memory},
        {CL_INVALID_OPERATION, "CL_INVALID_OPERATION", dnnl_runtime_error},
    },
  *failure;

/* The test's own calls neither count nor fail. */
static _Thread_local bool is_in_library;
static long calls, doomed, reported;
static const char *failed_call;

static cl_int fail_the_doomed(const char *call) {
    if (!is_in_library || ++calls != doomed) return release_on_wait(call);
    check_row("call %ld, %s, fails with %s", doomed, call, failure->name);
    failed_call = call;
    return failure->code;
}

static bool is_rightly_refused(dnnl_status_t status) {
    is_in_library = false;
    if (status == dnnl_success) return false;
    CHECKF(failed_call, "status %d, though the driver has not failed", status);
    EQUAL(status, failure->status);
    MENTIONS(anydnn_last_error(), failure->name);
    reported++;
    return true;
}

#define TRY(call)                                                                                  \
    if (failed_call = NULL, is_in_library = true, is_rightly_refused(call)) OK(call)

static void fail_each_call_of(void (*network)(void), bool needs_usm) {
    start_spying();
    spy.before_call = fail_the_doomed;
    spy.reuses_context = true;
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    if (needs_usm) need_storage(&gpu, LIBRARY_USM);
    close_gpu(&gpu);
    OK(dnnl_set_verbose(0));
    for (long turn = draw(COUNT(failures));; doomed++) {
        failure = &failures[(turn + doomed) % COUNT(failures)];
        calls = 0;
        network();
        ONLY_HELD(0, 0);
        if (doomed > calls) break;
    }
    CHECK(reported > 0);
    printf("%ld calls failed in turn, of which %ld gave a status\n", doomed - 1, reported);
}

static Gpu try_to_open(unsigned stream_flags) {
    Gpu gpu;
    TRY(dnnl_engine_create(&gpu.engine, dnnl_gpu, 0));
    TRY(dnnl_stream_create(&gpu.stream, gpu.engine, stream_flags));
    TRY(dnnl_ocl_interop_engine_get_context(gpu.engine, &gpu.context));
    TRY(dnnl_ocl_interop_stream_get_command_queue(gpu.stream, &gpu.queue));
    return gpu;
}

static dnnl_primitive_t try_to_create(dnnl_primitive_desc_t pd) {
    dnnl_primitive_t primitive;
    TRY(dnnl_primitive_create(&primitive, pd));
    TRY(dnnl_primitive_desc_destroy(pd));
    return primitive;
}

/* The sum is long, so that it is split and takes scratch. */
enum { ROWS = 33, DEPTH = 8192, WIDTH = 40 };

/* Its input differs from run to run, so that what an earlier run left cannot pass. */
static float input(void) { return doomed % 8 + 1; }

/* softmax(x w), where x comes from the host. Only x's first column and w's first element are not 0.
 */
static void network(unsigned stream_flags, dnnl_ocl_interop_memory_kind_t kind) {
    Gpu gpu = try_to_open(stream_flags);
    dnnl_engine_t cpu = cpu_engine();
    Desc src = MATRIX(ROWS, DEPTH), weights = MATRIX(DEPTH, WIDTH), dst = MATRIX(ROWS, WIDTH);
    static float values[ROWS][DEPTH], *mapped;
    for (int row = 0; row < ROWS; row++) values[row][0] = input();
    dnnl_memory_t host = host_memory(cpu, src, values), x, w, scores, shares;
    TRY(dnnl_ocl_interop_memory_create(&x, src, gpu.engine, kind, DNNL_MEMORY_ALLOCATE));
    TRY(dnnl_ocl_interop_memory_create(&w, weights, gpu.engine, kind, DNNL_MEMORY_ALLOCATE));
    TRY(dnnl_ocl_interop_memory_create(&scores, dst, gpu.engine, kind, DNNL_MEMORY_ALLOCATE));
    TRY(dnnl_ocl_interop_memory_create(&shares, dst, gpu.engine, kind, DNNL_MEMORY_ALLOCATE));
    dnnl_primitive_t upload = try_to_create(reorder_pd(src, cpu, src, gpu.engine));
    dnnl_primitive_t matmul = try_to_create(matmul_pd(gpu.engine, src, weights, dst, NULL));
    dnnl_primitive_t softmax = try_to_create(softmax_pd(gpu.engine, dst, NULL));
    TRY(dnnl_memory_map_data(w, (void **)&mapped));
    memset(mapped, 0, DEPTH * WIDTH * sizeof(float));
    mapped[0] = 1;
    TRY(dnnl_memory_unmap_data(w, mapped));
    TRY(dnnl_primitive_execute(upload, gpu.stream, SRC_DST(host, x)));

    hold(&gpu);
    cl_event scored;
    TRY(dnnl_ocl_interop_primitive_execute(
        matmul, gpu.stream, ARGS({DNNL_ARG_SRC, x}, {DNNL_ARG_WEIGHTS, w}, {DNNL_ARG_DST, scores}),
        NULL, 0, &scored));
    TRY(dnnl_ocl_interop_primitive_execute(softmax, gpu.stream, SRC_DST(scores, shares), &scored,
                                           scored != NULL, NULL));
    guard_work(&gpu);
    if (scored) CL(clReleaseEvent(scored));
    TRY(dnnl_memory_destroy(w));
    TRY(dnnl_primitive_destroy(upload));
    TRY(dnnl_primitive_destroy(matmul));
    TRY(dnnl_primitive_destroy(softmax));
    if (kind == dnnl_ocl_interop_buffer) TRY(dnnl_stream_wait(gpu.stream));
    TRY(dnnl_stream_destroy(gpu.stream));
    TRY(dnnl_memory_destroy(x));
    TRY(dnnl_memory_destroy(scores));
    TRY(dnnl_engine_destroy(gpu.engine));
    end_hold();

    TRY(dnnl_memory_map_data(shares, (void **)&mapped));
    const double rest = 1 / (exp(input()) + WIDTH - 1);
    for (int i = 0; i < ROWS * WIDTH; i++) {
        double want = i % WIDTH ? rest : rest * exp(input());
        CHECKF(fabs(mapped[i] - want) <= 1e-5 * want, "element %d is %g", i, mapped[i]);
    }
    TRY(dnnl_memory_destroy(shares));
    TRY(dnnl_memory_destroy(host));
    TRY(dnnl_engine_destroy(cpu));
}

static void on_buffers(void) { network(dnnl_stream_in_order, dnnl_ocl_interop_buffer); }

TEST(of_a_network_on_buffers_in_order) { fail_each_call_of(on_buffers, false); }

static void on_pointers(void) { network(dnnl_stream_out_of_order, dnnl_ocl_interop_usm); }

TEST(of_a_network_on_pointers_out_of_order) { fail_each_call_of(on_pointers, true); }

/* A product with constant weights, which are rearranged at the first of two executions. */
static void graph(void) {
    Gpu gpu = try_to_open(dnnl_stream_in_order);
    Logical logicals[] = {F32(0, 1, 2), F32(1, 2, 2), F32(2, 1, 2)};
    logicals[1].property = dnnl_graph_tensor_property_constant;
    Partition partition = FUSED(OP(matmul, PORTS(logicals[0], logicals[1]), PORTS(logicals[2])));
    Compiled compiled;
    OK(dnnl_graph_set_constant_tensor_cache_capacity(dnnl_gpu, 1));
    TRY(dnnl_graph_compiled_partition_create(&compiled, partition));
    TRY(dnnl_graph_partition_compile(partition, compiled,
                                     LIST(const Logical *, logicals, logicals + 1),
                                     LIST(const Logical *, logicals + 2), gpu.engine));
    dnnl_graph_tensor_t tensors[3];
    void *pointer;
    float values[2] = {input()};
    for (int i = 0; i < 3; i++) {
        TRY(dnnl_graph_tensor_create(&tensors[i], &logicals[i], gpu.engine, DNNL_MEMORY_ALLOCATE));
        TRY(dnnl_graph_tensor_get_data_handle(tensors[i], &pointer));
        TRY(anydnn_usm_fill(gpu.stream, pointer, values, sizeof(float), i == 1 ? 16 : 8));
    }
    for (int run = 0; run < 2; run++) {
        TRY(dnnl_graph_compiled_partition_execute(
            compiled, gpu.stream, TENSORS(tensors[0], tensors[1]), TENSORS(tensors[2])));
        TRY(anydnn_usm_memcpy(gpu.stream, values, pointer, sizeof values));
        CHECK(values[0] == 2 * input() * input() && values[1] == values[0]);
    }
    for (int i = 0; i < 3; i++) TRY(dnnl_graph_tensor_destroy(tensors[i]));
    TRY(dnnl_graph_compiled_partition_destroy(compiled));
    TRY(dnnl_graph_partition_destroy(partition));
    TRY(dnnl_stream_destroy(gpu.stream));
    TRY(dnnl_engine_destroy(gpu.engine));
}

TEST(of_a_graph) { fail_each_call_of(graph, true); }

/* The others load their kernels from the disk cache. */
static void first_compile(void) {
    for (char **file = files_under(getenv("ANYDNN_CACHE_DIR")); *file; file++) unlink(*file);
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    check_primitive(&gpu, try_to_create(workloads[LINEAR].describe(gpu.engine, NULL)), 3);
    close_gpu(&gpu);
}

TEST(of_a_first_compile) {
    setenv("ANYDNN_CACHE_DIR", scratch_folder(), 1);
    fail_each_call_of(first_compile, false);
}
