/* An execution that returns before its turn has read the host's values by then, unless earlier work
   is still to write them. */
#include "spy.h"
#include "work.h"

enum { LENGTH = 1000 };

static Gpu gpu;
static dnnl_engine_t cpu;
static dnnl_primitive_t up, down;
static float values[LENGTH];
static dnnl_memory_t host, device;

/* The driver makes a plain copy. With a post-op, though it changes no value, a kernel does. */
static bool takes_kernel;
#define FOR_EACH_WAY for (int way = 0; way < 2 && (takes_kernel = way, true); way++)

static dnnl_primitive_t copy(dnnl_engine_t from, dnnl_engine_t to) {
    dnnl_primitive_attr_t attr = new_attr();
    dnnl_post_ops_t post_ops;
    dnnl_primitive_desc_t pd;
    OK(dnnl_post_ops_create(&post_ops));
    if (takes_kernel) OK(dnnl_post_ops_append_eltwise(post_ops, dnnl_eltwise_linear, 1, 0));
    OK(dnnl_primitive_attr_set_post_ops(attr, post_ops));
    OK(dnnl_reorder_primitive_desc_create(&pd, VECTOR(LENGTH), from, VECTOR(LENGTH), to, attr));
    EQUAL(!strcmp(implementation(pd), "ocl:copy"), !takes_kernel);
    return new_primitive(pd);
}

static void set_up(unsigned stream_flags) {
    gpu = open_gpu(stream_flags);
    cpu = cpu_engine();
    up = copy(cpu, gpu.engine);
    down = copy(gpu.engine, cpu);
    host = host_memory(cpu, VECTOR(LENGTH), values);
    device = new_memory(&gpu, VECTOR(LENGTH), LIBRARY_BUFFER);
    fill(host, NAN);
}

static cl_event hold_queue(const Gpu *held) {
    cl_event gate = closed_gate(held->context);
    CL(clEnqueueBarrierWithWaitList(held->queue, 1, &gate, NULL));
    return gate;
}

static void release(cl_event gate) {
    check_held_back(gpu.queue);
    open_gate(gate);
    OK(dnnl_stream_wait(gpu.stream));
}

#define QUEUE(primitive, ...)                                                                      \
    OK(dnnl_ocl_interop_primitive_execute(primitive, gpu.stream, __VA_ARGS__))

static void check_array_can_be_reused(unsigned stream_flags) {
    set_up(stream_flags);
    FOR_EACH_STORAGE(storage, &gpu) {
        dnnl_memory_t first = new_memory(&gpu, VECTOR(LENGTH), storage);
        cl_event gate = hold_queue(&gpu);
        write_ramp(host, 1, 1);
        QUEUE(up, SRC_DST(host, first), NULL, 0, NULL);
        write_ramp(host, -1, -1);
        QUEUE(up, SRC_DST(host, device), NULL, 0, NULL);
        fill(host, NAN);
        release(gate);
        HOLDS_RAMP(first, 1, 1);
        HOLDS_RAMP(device, -1, -1);
    }
}

TEST(an_upload_takes_the_values_at_the_call_in_order) {
    FOR_EACH_WAY check_array_can_be_reused(dnnl_stream_in_order);
}

TEST(an_upload_takes_the_values_at_the_call_out_of_order) {
    FOR_EACH_WAY check_array_can_be_reused(dnnl_stream_out_of_order);
}

/* As in double buffering, where an upload must follow the last reader of its dst. */
TEST(so_does_one_that_waits_for_a_kernel_or_a_marker) {
    FOR_EACH_WAY {
        set_up(dnnl_stream_out_of_order);
        Job reader = new_job(&gpu, &workloads[LINEAR], LIBRARY_BUFFER);
        cl_event gate = closed_gate(gpu.context), events[2];
        QUEUE(reader.primitive, reader.count, reader.args, &gate, 1, &events[0]);
        CL(clEnqueueMarkerWithWaitList(gpu.queue, 1, &gate, &events[1]));
        write_ramp(host, 1, 1);
        QUEUE(up, SRC_DST(host, device), events, 2, NULL);
        fill(host, NAN);
        release(gate);
        HOLDS_RAMP(device, 1, 1);
    }
}

TEST(so_do_scales_and_host_scalars) {
    set_up(dnnl_stream_in_order);
    dnnl_primitive_attr_t attr = new_attr();
    dnnl_primitive_desc_t pd;
    dnnl_memory_desc_t scalar;
    dnnl_memory_t divisor, factor = host_memory(cpu, VECTOR(1), (float[]){6});
    OK(dnnl_primitive_attr_set_scales_mask(attr, DNNL_ARG_SRC, 0));
    OK(dnnl_primitive_attr_set_scales_v2(attr, DNNL_ARG_DST, 0, 0, NULL, dnnl_f32, true));
    OK(dnnl_reorder_primitive_desc_create(&pd, VECTOR(LENGTH), gpu.engine, VECTOR(LENGTH), cpu,
                                          attr));
    dnnl_primitive_t scaled = new_primitive(pd);
    OK(dnnl_memory_desc_create_host_scalar(&scalar, dnnl_f32));
    OK(dnnl_memory_create_host_scalar(&divisor, scalar, &(float){2}));
    write_ramp(device, 1, 1);
    cl_event gate = hold_queue(&gpu);
    QUEUE(scaled,
          ARGS({DNNL_ARG_SRC, device}, {DNNL_ARG_DST, host},
               {DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC, factor},
               {DNNL_ARG_ATTR_SCALES | DNNL_ARG_DST, divisor}),
          NULL, 0, NULL);
    fill(factor, NAN);
    OK(dnnl_memory_set_host_scalar_value(divisor, &(float){NAN}));
    release(gate);
    HOLDS_RAMP(host, 3, 3);
}

TEST(an_upload_gets_what_a_queued_download_brings) {
    FOR_EACH_WAY {
        set_up(dnnl_stream_in_order);
        dnnl_memory_t back = new_memory(&gpu, VECTOR(LENGTH), LIBRARY_BUFFER);
        write_ramp(device, 1, 1);
        cl_event gate = hold_queue(&gpu);
        QUEUE(down, SRC_DST(device, host), NULL, 0, NULL);
        QUEUE(up, SRC_DST(host, back), NULL, 0, NULL);
        release(gate);
        HOLDS_RAMP(back, 1, 1);
    }
}

TEST(an_upload_gets_what_its_deps_write) {
    FOR_EACH_WAY {
        set_up(dnnl_stream_out_of_order);
        dnnl_memory_t back = new_memory(&gpu, VECTOR(LENGTH), LIBRARY_BUFFER);
        write_ramp(device, 1, 1);
        cl_event gate = closed_gate(gpu.context), read;
        CL(clEnqueueReadBuffer(gpu.queue, handle_of(device), CL_FALSE, 0, sizeof values, values, 1,
                               &gate, &read));
        QUEUE(up, SRC_DST(host, back), &read, 1, NULL);
        release(gate);
        HOLDS_RAMP(back, 1, 1);
    }
}

static bool is_held;

static void check_nothing_is_held(void) { CHECK(!is_held); }

TEST(host_usm_that_is_freed_stays_for_a_queued_download) {
    start_spying();
    /* A CPU would have the kernels write to the host. */
    spy.fake_gpus = ~0u;
    spy.before_free = check_nothing_is_held;
    FOR_EACH_WAY {
        set_up(dnnl_stream_in_order);
        need_storage(&gpu, HOST_USM);
        /* Its queue is never lent, so only the library's own work can hold a free back. */
        dnnl_stream_t stream;
        OK(dnnl_stream_create(&stream, gpu.engine, dnnl_stream_in_order));
        void *block = new_usm(&gpu, anydnn_usm_host, sizeof values);
        cl_event gate = closed_gate(gpu.context);
        OK(dnnl_stream_destroy(gpu.stream));
        OK(dnnl_ocl_interop_primitive_execute(
            down, stream, SRC_DST(device, host_memory(cpu, VECTOR(LENGTH), block)), &gate, 1, NULL));
        is_held = true;
        OK(anydnn_usm_free(gpu.engine, block));
        is_held = false;
        open_gate(gate);
        OK(dnnl_stream_wait(stream));
        EQUAL(spy.svm_allocations + spy.maps, 0);
        OK(dnnl_stream_destroy(stream));
    }
}

/* Each row of a u4 tensor is three elements from one reorder and five from another. */
enum { ROWS = 64 };
static uint8_t packed[ROWS][4];

typedef struct {
    Gpu gpu;
    Job job;
} Side;

static void set_up_sides(Side sides[2]) {
    start_spying();
    /* A CPU would have the kernels write to the host. */
    spy.fake_gpus = ~0u;
    cpu = cpu_engine();
    for (int i = 0; i < 2; i++) {
        const dnnl_dim_t columns = i ? 5 : 3;
        Side *side = &sides[i];
        dnnl_memory_desc_t part;
        OK(dnnl_memory_desc_create_submemory(&part, DESC(dnnl_u4, dnnl_ab, ROWS, 8),
                                             (dnnl_dims_t){ROWS, columns},
                                             (dnnl_dims_t){0, 3 * i}));
        side->gpu = open_gpu(dnnl_stream_in_order);
        dnnl_memory_t src = new_memory(&side->gpu, MATRIX(ROWS, columns), LIBRARY_BUFFER);
        fill(src, i + 1);
        side->job = (Job){.primitive = new_primitive(
                              reorder_pd(MATRIX(ROWS, columns), side->gpu.engine, part, cpu))};
        add_argument(&side->job, DNNL_ARG_SRC, src);
        add_argument(&side->job, DNNL_ARG_DST, host_memory(cpu, part, packed));
    }
}

static void check_both_sides_and_clear(void) {
    for (int row = 0; row < ROWS; row++) {
        CHECKF(!memcmp(packed[row], "\x11\x21\x22\x22", 4), "row %d has %#x", row, packed[row][1]);
    }
    memset(packed, 0, sizeof packed);
}

static Side sides[2];

/* Runs the other side whole, once this one has sent the old bytes to the device. */
static cl_int interleave(void) {
    spy.before_launch = NULL;
    OK(dnnl_stream_wait(sides[1].gpu.stream));
    CL(clFinish(sides[0].gpu.queue));
    start(&sides[1].job, sides[1].gpu.stream);
    return CL_SUCCESS;
}

TEST(downloads_that_share_bytes_keep_each_others_halves) {
    set_up_sides(sides);
    spy.before_launch = interleave;
    start(&sides[0].job, sides[0].gpu.stream);
    check_both_sides_and_clear();

    for (int round = 0; round < 10; round++) {
        cl_event gate = closed_gate(sides[0].gpu.context);
        for (Side *side = sides; side < sides + 2; side++) {
            OK(dnnl_ocl_interop_primitive_execute(side->job.primitive, side->gpu.stream,
                                                  side->job.count, side->job.args, &gate, 1, NULL));
        }
        open_gate(gate);
        for (Side *side = sides; side < sides + 2; side++) OK(dnnl_stream_wait(side->gpu.stream));
        check_both_sides_and_clear();
    }
}
