/* Compiling and executing: ports, storage, scratch, events and the caches. */
#include "spy.h"
#include "support.h"

#define NEW(gpu, logical) ramp(gpu, logical, NAN, 0)

static Op relu(Logical src, Logical dst) { return OP(relu, PORTS(src), PORTS(dst)); }

/* Two stages, and so a temporary: tensor 0, which is 2x2, less the means of its columns. */
static Compiled centring(dnnl_engine_t engine) {
    Op mean = INTS(OP(reduce_mean, PORTS(F32(0, 2, 2)), PORTS(unknown(1))), axes, 0);
    return compile(engine,
                   FUSED(mean, OP(subtract, PORTS(F32(0, 2, 2), unknown(1)), PORTS(F32(2, 2, 2)))));
}

TEST(one_partition_compiles_for_many_shapes) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Partition partition = FUSED(OP(matmul, PORTS(unknown(0), unknown(1)), PORTS(unknown(2))),
                                relu(unknown(2), unknown(3)));
    Compiled compiled;
    for (int rows = 0; rows < 3; rows++) {
        /* In any order, and with a tensor that it does not know. */
        OK(try_compile(&compiled, gpu.engine, partition,
                       PORTS(F32(1, 3, 2), F32(9, 1), F32(0, rows, 3)), PORTS(unknown(3))));
        Logical dst = port(compiled, 3);
        CHECK(dst.ndims == 2 && dst.dims[0] == rows && dst.dims[1] == 2 &&
              dst.layout.strides[0] == 2);
        Tensor result = NEW(&gpu, dst);
        run(&gpu, compiled,
            TENSORS(ramp(&gpu, F32(1, 3, 2), 2, 0), NULL, ramp(&gpu, F32(0, rows, 3), 1, 0)),
            TENSORS(result));
        if (rows) HOLDS_ONLY(contents(&gpu, result), 6);
    }
    EQUAL(port(compiled, 77).data_type, dnnl_data_type_undef);
    REFUSED(dnnl_invalid_shape,
            try_compile(&compiled, gpu.engine, partition, PORTS(F32(0, 2, 3), F32(1, 4, 2)),
                        PORTS(unknown(3))),
            "op 2 .MatMul.*rows of 3");
    REFUSED(dnnl_invalid_shape,
            try_compile(&compiled, gpu.engine, partition, PORTS(F32(0, 2, 3), F32(1, 3, 2)),
                        PORTS(F32(3, 2, 5))),
            "op 3 .ReLU.*give 2x2");
    REFUSED(dnnl_invalid_shape,
            try_compile(&compiled, gpu.engine, partition, PORTS(F32(0, 2, 3), unknown(1)),
                        PORTS(unknown(3))),
            "tensor 1.*must be known");
    REFUSED(IA,
            try_compile(&compiled, gpu.engine, partition, PORTS(F32(0, 2, 3)), PORTS(unknown(3))),
            "tensor 1.*not among");
    REFUSED(IA,
            try_compile(&compiled, cpu_engine(), partition, PORTS(F32(0, 2, 3), F32(1, 3, 2)),
                        PORTS(unknown(3))),
            "not for a cpu");
    REFUSED(IA, dnnl_graph_compiled_partition_execute(compiled, gpu.stream, 0, NULL, 0, NULL),
            "nothing has been compiled");
    partition = FUSED(OP(wildcard, PORTS(F32(0, 1)), PORTS(F32(1, 1))));
    REFUSED(IA, try_compile(&compiled, gpu.engine, partition, PORTS(F32(0, 1)), PORTS(F32(1, 1))),
            "Wildcard.*caller");
}

TEST(only_an_input_may_have_strides_that_overlap) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Logical windows = F32(0, 3, 2), dst = F32(1, 3, 2);
    windows.layout.strides[0] = 1;
    Tensor result = NEW(&gpu, dst);
    run(&gpu, compile(gpu.engine, FUSED(relu(windows, dst))), TENSORS(ramp(&gpu, F32(0, 4), 1, 1)),
        TENSORS(result));
    HOLDS(contents(&gpu, result), 1, 2, 2, 3, 3, 4);
    Compiled compiled;
    REFUSED(
        dnnl_invalid_shape,
        try_compile(&compiled, gpu.engine, FUSED(relu(dst, windows)), PORTS(dst), PORTS(windows)),
        "overlap");
}

TEST(an_execution_checks_its_tensors) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Logical src = F32(0, 64), dst = F32(1, 64);
    Compiled compiled = compile(gpu.engine, FUSED(relu(src, dst)));
    Tensor result = NEW(&gpu, dst);
    dnnl_graph_tensor_t late;
    dnnl_engine_t engine;
    void *handle;
    OK(dnnl_graph_tensor_create(&late, &src, gpu.engine, DNNL_MEMORY_NONE));
    OK(dnnl_graph_tensor_get_engine(late, &engine));
    CHECK(engine == gpu.engine);
#define EXECUTE(...)                                                                               \
    dnnl_graph_compiled_partition_execute(compiled, gpu.stream, __VA_ARGS__, TENSORS(result))
    REFUSED(IA, EXECUTE(0, NULL), "input 0 is missing");
    REFUSED(IA, EXECUTE(TENSORS(late)), "no storage");
    REFUSED(IA, EXECUTE(TENSORS(NEW(&gpu, F32(0, 4)))), "too small");
    REFUSED(IA, EXECUTE(TENSORS(NEW(&gpu, TYPED(0, dnnl_s32, 64)))), "s32.*f32.*another type");
    Logical spread = src;
    spread.layout.strides[0] = 2;
    REFUSED(IA, EXECUTE(TENSORS(NEW(&gpu, spread))), "has the strides .*2.* passed for tensor 0");
    OK(dnnl_graph_tensor_get_data_handle(ramp(&gpu, src, 1, 1), &handle));
    OK(dnnl_graph_tensor_set_data_handle(late, handle));
    run(&gpu, compiled, TENSORS(late), TENSORS(result));
    HOLDS_RAMP(contents(&gpu, result), 1, 1);
}

TEST(a_host_scalar_is_copied_when_it_is_made) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Logical scale = host_scalar(1, dnnl_f32);
    Compiled compiled =
        compile(gpu.engine, FUSED(OP(multiply, PORTS(F32(0, 3), scale), PORTS(F32(2, 3)))));
    dnnl_graph_tensor_t scalar;
    float value = 4;
    OK(dnnl_graph_tensor_create_scalar(&scalar, &scale, &value));
    value = 5;
    Tensor result = NEW(&gpu, F32(2, 3));
    run(&gpu, compiled, TENSORS(ramp(&gpu, F32(0, 3), 1, 1), scalar), TENSORS(result));
    HOLDS(contents(&gpu, result), 4, 8, 12);
    REFUSED(IA, dnnl_graph_tensor_set_data_handle(scalar, &value), "host scalar");
    REFUSED(IA, dnnl_graph_tensor_create(&scalar, &scale, gpu.engine, &value), "host scalar");
}

static size_t overwritable_input(Compiled compiled) {
    size_t count;
    const dnnl_graph_inplace_pair_t *pairs;
    OK(dnnl_graph_compiled_partition_get_inplace_ports(compiled, &count, &pairs));
    return count ? pairs[0].input_id : SIZE_MAX;
}

TEST(a_sum_may_overwrite_its_addend_but_no_factor) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Logical a = F32(0, 8, 8), addend = F32(1, 8, 8), product = F32(2, 8, 8), sum = F32(3, 8, 8);
    Compiled compiled = compile(gpu.engine, FUSED(OP(matmul, PORTS(a, a), PORTS(product)),
                                                  OP(add, PORTS(product, a), PORTS(sum))));
    CHECK(overwritable_input(compiled) == SIZE_MAX);
    compiled = compile(gpu.engine, FUSED(OP(matmul, PORTS(a, a), PORTS(product)),
                                         OP(add, PORTS(product, addend), PORTS(sum))));
    EQUAL(overwritable_input(compiled), 1);
    Tensor both = ramp(&gpu, addend, 0, 1);
    run(&gpu, compiled, TENSORS(ramp(&gpu, a, 1, 0), both), TENSORS(both));
    HOLDS_RAMP(contents(&gpu, both), 8, 1);
}

static int loans, returns;
static bool is_out_of_memory;
static Gpu lender;

static void *host_allocate(size_t size, size_t alignment) {
    return loans++, is_out_of_memory ? NULL : aligned_alloc(alignment, size + -size % alignment);
}

static void host_free(void *pointer) { returns++, free(pointer); }

static void *device_allocate(size_t size, size_t alignment, cl_device_id device,
                             cl_context context) {
    CHECK(alignment == 0 && device == lender.device && context == lender.context);
    return loans++, new_usm(&lender, anydnn_usm_device, size);
}

static void device_free(void *pointer, cl_device_id device, cl_context context, cl_event event) {
    CHECK(device == lender.device && context == lender.context);
    if (event) CL(clWaitForEvents(1, &event));
    returns++, OK(anydnn_usm_free(lender.engine, pointer));
}

TEST(a_host_allocator_serves_a_cpu_engine) {
    dnnl_graph_allocator_t allocator;
    dnnl_engine_t engine;
    dnnl_graph_tensor_t tensor;
    Logical five = F32(0, 5);
    OK(dnnl_graph_allocator_create(&allocator, host_allocate, host_free));
    OK(dnnl_graph_make_engine_with_allocator(&engine, dnnl_cpu, 0, allocator));
    OK(dnnl_graph_allocator_destroy(allocator));
    REFUSED(IA, dnnl_graph_allocator_destroy(NULL), "null");
    OK(dnnl_graph_tensor_create(&tensor, &five, engine, DNNL_MEMORY_ALLOCATE));
    CHECK(loans == 1 && returns == 0);
    OK(dnnl_graph_tensor_destroy(tensor));
    is_out_of_memory = true;
    REFUSED(dnnl_out_of_memory,
            dnnl_graph_tensor_create(&tensor, &five, engine, DNNL_MEMORY_ALLOCATE),
            "refused 20 bytes");
    EQUAL(returns, 1);
}

TEST(scratch_comes_from_the_caller_or_else_its_allocator) {
    lender = open_own_context(0);
    dnnl_graph_allocator_t allocator;
    dnnl_engine_t engines[2];
    uint8_t blob[1024];
    size_t size;
    OK(dnnl_graph_ocl_interop_allocator_create(&allocator, device_allocate, device_free));
    OK(dnnl_graph_ocl_interop_make_engine_with_allocator(&engines[0], lender.device, lender.context,
                                                         allocator));
    OK(dnnl_ocl_interop_engine_get_cache_blob(engines[0], &size, NULL));
    OK(dnnl_ocl_interop_engine_get_cache_blob(engines[0], &size, blob));
    OK(dnnl_graph_ocl_interop_make_engine_from_cache_blob_with_allocator(
        &engines[1], lender.device, lender.context, allocator, size, blob));
    for (int i = 0; i < 2; i++) {
        Gpu gpu = with_stream(engines[i], i ? dnnl_stream_out_of_order : dnnl_stream_in_order);
        Compiled compiled = centring(gpu.engine);
        Logical bytes;
        OK(dnnl_graph_compiled_partition_get_scratchpad_logical_tensor(compiled, &bytes));
        CHECK(bytes.data_type == dnnl_u8 && bytes.dims[0] > 0);
        loans = returns = 0;
        Tensor src = ramp(&gpu, F32(0, 2, 2), 1, 1), dst = NEW(&gpu, F32(2, 2, 2)),
               scratch = NEW(&gpu, bytes);
        OK(dnnl_graph_compiled_partition_execute_v2(compiled, gpu.stream, TENSORS(src),
                                                    TENSORS(dst), scratch));
        OK(dnnl_stream_wait(gpu.stream));
        CHECK(loans == 3 && returns == 0);
        HOLDS(contents(&gpu, dst), -1, -1, 1, 1);
        run(&gpu, compiled, TENSORS(ramp(&gpu, F32(0, 2, 2), 0, 2)), TENSORS(dst));
        CHECK(loans == 5 && returns == 1);
        HOLDS(contents(&gpu, dst), -2, -2, 2, 2);
    }
}

TEST(a_pool_can_use_the_context_after_the_engine_is_gone) {
    start_spying();
    dnnl_graph_allocator_t allocator;
    dnnl_engine_t engine;
    OK(dnnl_graph_ocl_interop_allocator_create(&allocator, device_allocate, device_free));
    OK(dnnl_graph_make_engine_with_allocator(&engine, dnnl_gpu, 0, allocator));
    OK(dnnl_engine_destroy(engine));
    OK(dnnl_graph_set_compiled_partition_cache_capacity(0));
    EQUAL(spy.contexts, 1);
    OK(dnnl_set_primitive_cache_capacity(0));
    EQUAL(spy.contexts, 0);
}

TEST(an_execution_follows_its_events_and_outlives_its_objects) {
    Gpu gpu = open_own_context(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    Compiled compiled = centring(gpu.engine);
    Tensor src = ramp(&gpu, F32(0, 2, 2), 1, 1), between = NEW(&gpu, F32(2, 2, 2)),
           dst = NEW(&gpu, F32(2, 2, 2));
    cl_event gate = closed_gate(gpu.context), first, second;
    OK(dnnl_graph_ocl_interop_compiled_partition_execute(compiled, gpu.stream, TENSORS(src),
                                                         TENSORS(between), &gate, 1, &first));
    OK(dnnl_graph_ocl_interop_compiled_partition_execute_v2(
        compiled, gpu.stream, TENSORS(between), TENSORS(dst), NULL, &first, 1, &second));
    OK(dnnl_graph_compiled_partition_destroy(compiled));
    OK(dnnl_graph_tensor_destroy((dnnl_graph_tensor_t)src));
    check_held_back(gpu.queue);
    open_gate(gate);
    CL(clWaitForEvents(1, &second));
    HOLDS(contents(&gpu, dst), -1, -1, 1, 1);
}

TEST(the_caches_do_not_mix_up_engines) {
    Gpu gpus[] = {open_own_context(0), open_own_context(0)};
    Partition partition = FUSED(relu(F32(0, 1, 2), F32(1, 1, 2)));
    Compiled compiled[] = {compile(gpus[0].engine, partition), compile(gpus[1].engine, partition)};
    for (int turn = 1; turn <= 3; turn++) {
        const Gpu *gpu = &gpus[turn % 2];
        Tensor src = ramp(gpu, F32(0, 1, 2), -1, 3), dst = NEW(gpu, F32(1, 1, 2));
        run(gpu, compiled[turn % 2], TENSORS(src), TENSORS(dst));
        dnnl_memory_t result = contents(gpu, dst);
        HOLDS(result, 0, 2);
        if (turn != 2) continue;
        OK(dnnl_memory_destroy(result));
        OK(dnnl_graph_tensor_destroy((dnnl_graph_tensor_t)src));
        OK(dnnl_graph_tensor_destroy((dnnl_graph_tensor_t)dst));
        OK(dnnl_graph_compiled_partition_destroy(compiled[0]));
        close_gpu(gpu);
        release_own_context(gpu);
    }
}

TEST(constant_weights_are_rearranged_once_while_there_is_room) {
    start_spying();
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Logical src = F32(0, 1, 2), weights = F32(1, 2, 2), dst = F32(2, 1, 2);
    weights.property = dnnl_graph_tensor_property_constant;
    OK(dnnl_graph_set_constant_tensor_cache_capacity(dnnl_gpu, 1));
    Compiled compiled = compile(gpu.engine, FUSED(OP(matmul, PORTS(src, weights), PORTS(dst))));
    Tensor ones = ramp(&gpu, src, 1, 0), result = NEW(&gpu, dst);
    Tensor sets[] = {ramp(&gpu, weights, 0, 1), ramp(&gpu, weights, 1, 1)};
    const struct {
        int set, has_room, launches;
    } turns[] = {{0, 1, 2}, {0, 1, 1}, {1, 1, 2}, {0, 1, 1}, {0, 0, 2}, {0, 0, 2}};
    for (size_t i = 0; i < COUNT(turns); i++) {
        check_row("turn %zu", i);
        if (!turns[i].has_room) OK(dnnl_graph_set_constant_tensor_cache_capacity(dnnl_gpu, 0));
        spy.launches = 0;
        run(&gpu, compiled, TENSORS(ones, sets[turns[i].set]), TENSORS(result));
        EQUAL(spy.launches, turns[i].launches);
        HOLDS_RAMP(contents(&gpu, result), 2 + 2 * turns[i].set, 2);
    }
}
