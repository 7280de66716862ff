/* Results that upstream oneDNN cannot vouch for, worked out by hand, and counts of passes. */
#include "spy.h"
#include "support.h"

static Gpu gpu;

/* Runs a partition whose inputs hold 1, 2, 3 and so on, and gives its output `id`. */
#define RESULT(partition, id, ...) result(partition, id, PORTS(__VA_ARGS__))
static dnnl_memory_t result(Partition partition, size_t id, size_t count, const Logical *inputs) {
    if (!gpu.engine) gpu = open_gpu(dnnl_stream_in_order);
    Compiled compiled = compile(gpu.engine, partition);
    Tensor tensors[8], dst = ramp(&gpu, port(compiled, id), NAN, 0);
    for (size_t i = 0; i < count; i++) tensors[i] = ramp(&gpu, inputs[i], 1, 1);
    spy.launches = 0;
    run(&gpu, compiled, count, tensors, TENSORS(dst));
    return contents(&gpu, dst);
}

static Op stretch(Op op, int64_t size) {
    with_text(with_text(op, ATTR(mode), "linear"), ATTR(data_format), "NCX");
    return INTS(with_text(op, ATTR(coordinate_transformation_mode), "align_corners"), sizes, size);
}

TEST(interpolation_aligns_corners) {
    Logical src = F32(0, 1, 1, 3), diff = F32(2, 1, 1, 5);
    HOLDS(RESULT(FUSED(stretch(OP(interpolate, PORTS(src), PORTS(unknown(1))), 5)), 1, src), 1, 1.5,
          2, 2.5, 3);
    HOLDS(RESULT(FUSED(stretch(OP(interpolate, PORTS(src), PORTS(unknown(1))), 1)), 1, src), 1);
    Op backward = stretch(OP(interpolate_backward, PORTS(src, diff), PORTS(unknown(1))), 5);
    HOLDS(RESULT(FUSED(backward), 1, src, diff), 2, 6, 7);
}

TEST(a_mean_that_rounds_up_counts_padding_but_not_what_lies_past_it) {
    Logical src = F32(0, 1, 1, 4);
    Op pool = INTS(with_window(OP(avg_pool, PORTS(src), PORTS(unknown(1))), 2), kernel, 2);
    with_text(with_flag(INTS(pool, pads_begin, 1), ATTR(exclude_pad), 0), ATTR(rounding_type),
              "ceil");
    HOLDS(RESULT(FUSED(pool), 1, src), 0.5, 2.5, 4);
}

/* The mean is 1 and the variance 1, so the normalized src is 0 1 and diff_dst is 1 2. */
TEST(a_gradient_with_no_gamma_has_the_share_of_the_statistics) {
    Logical src = F32(0, 2, 1), diff = F32(1, 2, 1), mean = F32(2, 1), variance = F32(3, 1);
    Op op = OP(batch_norm_backward, PORTS(src, diff, mean, variance), PORTS(unknown(4)));
    HOLDS(RESULT(FUSED(with_float(op, ATTR(epsilon), 0)), 4, src, diff, mean, variance), -0.5,
          -0.5);
}

/* Four values that are 1.5 or 0.5 from their mean have a variance of 1.25. */
TEST(layer_normalization_spans_several_dims_with_any_strides) {
    Logical src = F32(0, 2, 2);
    src.layout.strides[0] = 1, src.layout.strides[1] = 2;
    Op op = INTS(OP(layer_norm, PORTS(src), PORTS(unknown(1))), begin_norm_axis, 0);
    with_float(with_flag(with_flag(op, ATTR(use_affine), 0), ATTR(keep_stats), 0), ATTR(epsilon),
               2.75);
    HOLDS(RESULT(FUSED(op), 1, src), -0.75, 0.25, -0.25, 0.75);
}

TEST(a_masked_row_follows_the_softmax_mode) {
    gpu = open_gpu(dnnl_stream_in_order);
    Logical src = F32(0, 1, 4), dst = F32(1, 1, 4);
    Op op = with_text(OP(softmax, PORTS(src), PORTS(dst)), ATTR(mode), "inf_as_zero");
    Compiled compiled = compile(gpu.engine, FUSED(op));
    Tensor result = ramp(&gpu, dst, NAN, 0);
    run(&gpu, compiled, TENSORS(ramp(&gpu, src, -INFINITY, 0)), TENSORS(result));
    HOLDS_ONLY(contents(&gpu, result), 0);
    run(&gpu, compiled, TENSORS(ramp(&gpu, src, 3, 0)), TENSORS(result));
    HOLDS_ONLY(contents(&gpu, result), 0.25);
}

TEST(dropout_scales_what_its_mask_keeps) {
    enum { LENGTH = 4096 };
    gpu = open_gpu(dnnl_stream_in_order);
    Logical src = F32(0, 64, 64), dst = F32(4, 64, 64), mask = TYPED(5, dnnl_u8, 64, 64);
    Logical settings[] = {host_scalar(1, dnnl_s64), host_scalar(2, dnnl_s64),
                          host_scalar(3, dnnl_f32)};
    void *values[] = {&(int64_t){7}, &(int64_t){0}, &(float){0.75}}, *handle;
    dnnl_graph_tensor_t scalars[3];
    for (int i = 0; i < 3; i++)
        OK(dnnl_graph_tensor_create_scalar(&scalars[i], &settings[i], values[i]));
    Op op = OP(dropout, PORTS(src, settings[0], settings[1], settings[2]), PORTS(dst, mask));
    Tensor result = ramp(&gpu, dst, NAN, 0), kept = ramp(&gpu, mask, 0, 0);
    run(&gpu, compile(gpu.engine, FUSED(op)),
        TENSORS(ramp(&gpu, src, 1, 1), scalars[0], scalars[1], scalars[2]), TENSORS(result, kept));
    uint8_t bytes[LENGTH];
    float want[LENGTH];
    int count = 0;
    OK(dnnl_graph_tensor_get_data_handle(kept, &handle));
    OK(anydnn_usm_memcpy(gpu.stream, bytes, handle, LENGTH));
    OK(dnnl_stream_wait(gpu.stream));
    for (int i = 0; i < LENGTH; i++) want[i] = bytes[i] * 4 * (i + 1), count += bytes[i];
    check_values(__FILE__, __LINE__, contents(&gpu, result), want, LENGTH);
    CHECKF(abs(count - LENGTH / 4) < 6 * 28, "%d are kept, which is six deviations out", count);
}

static Op scaled(Op op, float scale) { return with_float(op, ATTR(scales), scale); }

TEST(a_fusion_is_one_pass) {
    start_spying();
    Logical src = F32(0, 1, 1, 4), weights = F32(1, 1, 1, 1), one = F32(2, 1);
    Op convolution = INTS(
        with_window(OP(convolution, PORTS(src, weights, one), PORTS(unknown(3))), 1), dilations, 1);
    Op norm = OP(batch_norm_inference, PORTS(unknown(3), one, one, one, one), PORTS(unknown(4)));
    with_float(with_text(norm, ATTR(data_format), "NCX"), ATTR(epsilon), 3);
    Partition partition = FUSED(convolution, norm, OP(relu, PORTS(unknown(4)), PORTS(unknown(5))),
                                OP(subtract, PORTS(src, unknown(5)), PORTS(unknown(6))));
    HOLDS(RESULT(partition, 6, src, weights, one), -0.5, 0, 0.5, 1);
    EQUAL(spy.launches, 1);

    check_row("normalization");
    norm = with_float(OP(rms_norm, PORTS(src), PORTS(unknown(1))), ATTR(epsilon), 8.5);
    HOLDS(RESULT(FUSED(norm, OP(multiply, PORTS(unknown(1), src), PORTS(unknown(2)))), 2, src),
          0.25, 1, 2.25, 4);
    EQUAL(spy.launches, 1);

    // In aligned rows along the sum, as tensor cores read them. Others are copied there first.
    Logical bytes = TYPED(0, dnnl_u8, 1, 4, 16), packed = TYPED(5, dnnl_s8, 16, 16),
            dst = unknown(3);
    packed.layout.strides[0] = 1, packed.layout.strides[1] = 16;
    dst.data_type = dnnl_u8;
    for (int contracts = 0; contracts < 2; contracts++) {
        check_row(contracts ? "a quantized product" : "quantized pooling");
        Op op = contracts ? OP(matmul, PORTS(unknown(1), unknown(6)), PORTS(unknown(2)))
                          : INTS(with_window(OP(max_pool, PORTS(unknown(1)), PORTS(unknown(2))), 2),
                                 kernel, 2);
        Op ops[] = {scaled(OP(dequantize, PORTS(bytes), PORTS(unknown(1))), 2), op,
                    scaled(OP(quantize, PORTS(unknown(2)), PORTS(dst)), 4),
                    scaled(OP(dequantize, PORTS(packed), PORTS(unknown(6))), 2)};
        partition = divide(new_graph(dnnl_gpu, 3 + contracts, ops), FUSION, 1)[0];
        result(partition, 3, 1 + contracts, (Logical[]){bytes, packed});
        EQUAL(spy.launches, 1);
    }
}

TEST(a_cl_mem_in_place_of_a_pointer_is_refused) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    need_storage(&gpu, LIBRARY_USM);
    Logical row = F32(0, 64);
    dnnl_graph_tensor_t tensor;
    dnnl_memory_t memory;
    cl_mem buffer = new_buffer(gpu.context, 64 * sizeof(float));
    REFUSED(IA, dnnl_graph_tensor_create(&tensor, &row, gpu.engine, buffer), "is a cl_mem");
    OK(dnnl_graph_tensor_create(&tensor, &row, gpu.engine, driver_usm(&gpu, 64 * sizeof(float))));
    REFUSED(IA, dnnl_graph_tensor_set_data_handle(tensor, buffer), "is a cl_mem");
    REFUSED(IA,
            dnnl_ocl_interop_memory_create(&memory, VECTOR(64), gpu.engine, dnnl_ocl_interop_usm,
                                           buffer),
            "is a cl_mem");
}

static Logical narrow(size_t id) {
    Logical made = unknown(id);
    return made.data_type = dnnl_bf16, made;
}

/* Both factors are ones, dequantized to `scale` and cast to bf16, in which 257 is 256. */
TEST(a_product_sees_the_cast_after_a_dequantize) {
    start_spying();
    gpu = open_gpu(dnnl_stream_in_order);
    Logical src = TYPED(0, dnnl_u8, 4, 16), weights = TYPED(3, dnnl_s8, 16, 16),
            dst = F32(6, 4, 16);
    weights.layout.strides[0] = 1, weights.layout.strides[1] = 16;
    Tensor ones[] = {ramp(&gpu, src, 0, 0), ramp(&gpu, weights, 0, 0)};
    for (int i = 0; i < 2; i++) {
        void *handle;
        OK(dnnl_graph_tensor_get_data_handle(ones[i], &handle));
        OK(anydnn_usm_fill(gpu.stream, handle, &(uint8_t){1}, 1, i ? 256 : 64));
    }
    for (int steps = 256; steps <= 257; steps++) {
        check_row("a scale of %d / 256", steps);
        Compiled compiled =
            compile(gpu.engine,
                    FUSED(scaled(OP(dequantize, PORTS(src), PORTS(unknown(1))), steps / 256.f),
                          OP(type_cast, PORTS(unknown(1)), PORTS(narrow(2))),
                          scaled(OP(dequantize, PORTS(weights), PORTS(unknown(4))), steps / 256.f),
                          OP(type_cast, PORTS(unknown(4)), PORTS(narrow(5))),
                          OP(matmul, PORTS(narrow(2), narrow(5)), PORTS(dst))));
        Tensor result = ramp(&gpu, dst, NAN, 0);
        spy.launches = 0;
        run(&gpu, compiled, COUNT(ones), ones, TENSORS(result));
        if (steps == 256) EQUAL(spy.launches, 1);
        HOLDS_ONLY(contents(&gpu, result), 16);
    }
}

/* Mesa's rusticl would leave both casts out. */
TEST(a_fused_cast_to_f16_and_back_rounds) {
    Logical src = F32(0, 3), half = TYPED(2, dnnl_f16, 3);
    Partition casts = FUSED(OP(reciprocal, PORTS(src), PORTS(F32(1, 3))),
                            OP(type_cast, PORTS(F32(1, 3)), PORTS(half)),
                            OP(type_cast, PORTS(half), PORTS(F32(3, 3))));
    HOLDS(RESULT(casts, 3, src), 1, 0.5, 1365 / 4096.);
}
