/* Gather and Scatter from C: bad input, bits that are only moved, and a Scatter in place. */
#include "spy.h"
#include "support.h"

#define S32(id, ...) TYPED(id, dnnl_s32, __VA_ARGS__)
#define GATHER(...) new_op(ANYDNN_GRAPH_OP_GATHER, __VA_ARGS__)
#define SCATTER(...) new_op(ANYDNN_GRAPH_OP_SCATTER, __VA_ARGS__)

static void *address_of(Tensor tensor) {
    void *address;
    return OK(dnnl_graph_tensor_get_data_handle(tensor, &address)), address;
}

static Tensor holding(const Gpu *gpu, Logical logical, const void *values) {
    size_t bytes;
    Tensor tensor = ramp(gpu, logical, 0, 0);
    OK(dnnl_graph_logical_tensor_get_mem_size(&logical, &bytes));
    OK(anydnn_usm_memcpy(gpu->stream, address_of(tensor), values, bytes));
    return tensor;
}

static Op reshape(Logical src, Logical dst) {
    Op op = OP(static_reshape, PORTS(src), PORTS(dst));
    return with_flag(with_ints(op, ATTR(shape), dst.ndims, dst.dims), ATTR(special_zero), 0);
}

TEST(bad_types_and_dims_are_named) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Logical data = F32(0, 4, 3), indices = S32(1, 2), dst = unknown(3);
    dnnl_graph_graph_t graph = new_graph(dnnl_gpu, 0, NULL);
    const struct {
        Op op;
        const char *cause;
    } malformed[] = {
        {GATHER(PORTS(data, TYPED(1, dnnl_s64, 2)), PORTS(dst)), "Gather.*input 1 is s64, not s32"},
        {GATHER(PORTS(TYPED(0, dnnl_s8, 4), indices), PORTS(dst)), "output 0 is f32, not s8"},
        {SCATTER(PORTS(data, indices), PORTS(dst)), "Scatter.*2 inputs, not 3"},
        {SCATTER(PORTS(data, indices, TYPED(2, dnnl_f16, 2, 3)), PORTS(dst)), "input 2 is f16"},
    };
    for (size_t i = 0; i < COUNT(malformed); i++)
        REFUSED(dnnl_invalid_graph_op, dnnl_graph_add_op(graph, malformed[i].op),
                malformed[i].cause);

    Compiled compiled;
    Partition partition = FUSED(INTS(GATHER(PORTS(data, indices), PORTS(dst)), axis, 2));
    REFUSED(dnnl_invalid_shape,
            try_compile(&compiled, gpu.engine, partition, PORTS(data, indices), PORTS(dst)),
            "Gather.*no axis 2 in 2 dims");
    partition = FUSED(SCATTER(PORTS(data, indices, F32(2, 3, 2)), PORTS(dst)));
    REFUSED(dnnl_invalid_shape,
            try_compile(&compiled, gpu.engine, partition, PORTS(data, indices, F32(2, 3, 2)),
                        PORTS(dst)),
            "Scatter.*input 2 .* must be 2x3");
}

TEST(infinities_and_nans_of_a_byte_keep_their_bits) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    uint8_t every[256], found[256];
    int32_t places[256];
    for (int i = 0; i < 256; i++) every[i] = i, places[i] = 255 - i;
    Logical data = TYPED(0, dnnl_f8_e5m2, 256), indices = S32(1, 256), dst = data;
    dst.id = 2;
    Tensor bytes = holding(&gpu, data, every), reversal = holding(&gpu, indices, places);
    const Partition partitions[] = {FUSED(GATHER(PORTS(data, indices), PORTS(dst))),
                                    FUSED(SCATTER(PORTS(data, indices, data), PORTS(dst)))};
    for (size_t turn = 0; turn < COUNT(partitions); turn++) {
        Tensor result = holding(&gpu, dst, every);
        run(&gpu, compile(gpu.engine, partitions[turn]), TENSORS(bytes, reversal), TENSORS(result));
        OK(anydnn_usm_memcpy(gpu.stream, found, address_of(result), sizeof found));
        for (int i = 0; i < 256; i++) EQUAL(found[i], 255 - i);
    }
}

static size_t pair_count(Compiled compiled) {
    size_t count;
    const dnnl_graph_inplace_pair_t *pairs;
    OK(dnnl_graph_compiled_partition_get_inplace_ports(compiled, &count, &pairs));
    CHECK(count == 0 || pairs[0].input_id == 0);
    return count;
}

TEST(a_scatter_in_place_does_not_copy_its_cache) {
    start_spying();
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Logical pages = F32(0, 2, 2, 2), slots = S32(2, 4), rows = F32(3, 4, 2), dst = F32(5, 2, 2, 2);
    Compiled compiled =
        compile(gpu.engine, FUSED(reshape(pages, F32(1, 4, 2)),
                                  SCATTER(PORTS(F32(1, 4, 2), slots, rows), PORTS(F32(4, 4, 2))),
                                  reshape(F32(4, 4, 2), dst)));
    EQUAL(pair_count(compiled), 1);
    Tensor cache = ramp(&gpu, pages, 0, 1), other = ramp(&gpu, dst, NAN, 0);
    Tensor places = holding(&gpu, slots, (int32_t[]){2, -1, 2, 4}),
           updates = ramp(&gpu, rows, 10, 1);
    /* One launch writes the rows, and another copies the cache. */
    const struct {
        Tensor result;
        int launches;
    } turns[] = {{other, 2}, {cache, 1}, {other, 2}};
    for (size_t i = 0; i < COUNT(turns); i++) {
        check_row("turn %zu", i);
        spy.launches = 0;
        run(&gpu, compiled, TENSORS(cache, places, updates), TENSORS(turns[i].result));
        EQUAL(spy.launches, turns[i].launches);
        HOLDS(contents(&gpu, turns[i].result), 0, 1, 2, 3, 14, 15, 6, 7);
    }
}

TEST(no_pair_is_offered_that_would_give_wrong_results) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Logical data = F32(0, 4, 4), indices = S32(1, 4), updates = F32(2, 4, 4), dst = F32(3, 4, 4);
    Logical turned = dst;
    turned.layout.strides[0] = 1, turned.layout.strides[1] = 4;
    const Op ops[] = {GATHER(PORTS(data, indices), PORTS(dst)),
                      SCATTER(PORTS(data, indices, data), PORTS(dst)),
                      SCATTER(PORTS(data, indices, updates), PORTS(turned))};
    for (size_t i = 0; i < COUNT(ops); i++) {
        check_row("op %zu", i);
        EQUAL(pair_count(compile(gpu.engine, FUSED(ops[i]))), 0);
    }
}

TEST(no_indices_leave_the_data_as_it_is) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Logical data = F32(0, 3), indices = S32(1, 0), updates = F32(2, 0), dst = F32(3, 3);
    Compiled compiled =
        compile(gpu.engine, FUSED(SCATTER(PORTS(data, indices, updates), PORTS(dst))));
    Tensor result = ramp(&gpu, dst, NAN, 0);
    Tensor no_indices = ramp(&gpu, S32(1, 1), 0, 0), no_updates = ramp(&gpu, F32(2, 1), 0, 0);
    run(&gpu, compiled, TENSORS(ramp(&gpu, data, 1, 1), no_indices, no_updates), TENSORS(result));
    run(&gpu, compiled, TENSORS(result, no_indices, no_updates), TENSORS(result));
    HOLDS(contents(&gpu, result), 1, 2, 3);
}
