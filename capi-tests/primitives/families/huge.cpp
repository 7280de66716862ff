// Tensors past 2^32 elements and 4 GiB, in each family of kernels. Each is a short one whose first
// positions repeat. Their count has an odd factor, so an offset that wraps lands on other values.
#include <algorithm>

#include "families/attention_case.hpp"
#include "families/convolution.hpp"
#include "families/matmul.hpp"
#include "families/reorder.hpp"

namespace {

struct Along {
    int arg, axis = 0;
};

// Repeats `period` positions of each tensor until the first is a little past both limits.
void stretch(Case &c, int64_t period, const std::vector<Along> &tensors) {
    const Tensor &lead = c[tensors[0].arg];
    const int64_t elements = lead.size() / lead.dims[tensors[0].axis] * period;
    const int64_t limit = (int64_t(1) << 32) * std::max(8 / bits(lead.type), 1);
    for (const auto [arg, axis] : tensors)
        if (Tensor *t = c.find(arg)) t->stretch = {axis, period, limit / elements * 101 / 100 + 2};
}

void fill_period(Tensor &t, double value) {
    const int64_t inner = volume(t.dims, t.stretch.axis + 1), extent = t.dims[t.stretch.axis];
    for (int64_t i = 0; i < t.size(); ++i)
        if (i / inner % extent < t.stretch.period) t.values[i] = value;
}

// For a sum along the long axis: only its last terms are not zero.
void stretch_sum(Case &c, int64_t period, const std::vector<Along> &tensors) {
    stretch(c, period, tensors);
    fill_period(c[tensors[0].arg], 0);
    c.has_vast_sum = true;
}

// An ordinary family draws the case. `period` rows repeat.
void like(Case &c, const char *family, const Given &given, int64_t period) {
    c.given = given;
    Family::named(family).draw(c);
    for (Tensor &t : c.tensors)
        if (t.layout.kind == Layout::any) t.layout = {};
    stretch(c, period, {{SRC}, {DST}, {DNNL_ARG_MEAN}, {DNNL_ARG_VARIANCE}});
}

void binary(Case &c) {
    const Dims dims = c.number ? Dims{4100 + 12} : Dims{37 + 2, 1004};
    const Tensor &src = c.input(SRC, dims, s8, Layout());
    const Tensor &term = c.input(SRC_1, masked(dims, 2), s8, Layout());
    Tensor &dst = c.output(DST, dims, s8, Layout());
    for (int64_t i = 0; i < src.size(); ++i)
        dst.want.push_back(src.values[i] + term.values[i % term.size()]);
    c.reference = [] {};
    c.create = [](const Call &x) {
        return dnnl_binary_primitive_desc_create(x.pd, x.engine, dnnl_binary_add, x.md(SRC),
                                                 x.md(SRC_1), x.md(DST), x.attr);
    };
    stretch(c, c.number ? 4100 : 37, {{SRC}, {DST}});
}

// Many small transposes, and one whose rows lie far apart.
void reorder(Case &c) {
    const Dims dims = c.number ? Dims{1040 + 16, 48} : Dims{3 + 1, 48, 8, 10};
    c.input(SRC, dims, s8, Layout());
    c.output(DST, dims, s8, c.number ? Layout::transposed(2) : Layout::channels_last(4));
    set_plain_reorder(c);
    stretch(c, c.number ? 1040 : 3, {{SRC}, {DST}});
}

// 2^21 rows of zeros, and then one that has a single finite value.
void softmax_rows(Case &c) {
    Tensor &src = c.input(SRC, {2, 1024}, f16, Layout()),
           &dst = c.output(DST, src.dims, f16, Layout());
    src.values.assign(1025, 0), src.values.resize(2048, -INFINITY);
    dst.want.assign(1024, 0x1p-10), dst.want.push_back(1), dst.want.resize(2048, 0);
    src.stretch = dst.stretch = {0, 1, 1 << 21};
    c.reference = [] {};
    c.create = [](const Call &x) {
        return dnnl_softmax_forward_primitive_desc_create(x.pd, x.engine, dnnl_forward_inference,
                                                          dnnl_softmax_accurate, x.md(SRC),
                                                          x.md(DST), 1, x.attr);
    };
}

// Of one axis, and down columns.
void reduction(Case &c) {
    const Tensor &src = c.input(SRC, c.number ? Dims{37 + 9, 48} : Dims{4100 + 100}, s8, Layout());
    Tensor &dst = c.output(DST, masked(src.dims, 2), s32, Layout());
    stretch_sum(c, c.number ? 37 : 4100, {{SRC}});
    dst.want.resize(dst.size());
    for (int64_t i = 0; i < src.size(); ++i) dst.want[i % dst.size()].value += src.values[i];
    c.reference = [] {};
    c.create = [](const Call &x) {
        return dnnl_reduction_primitive_desc_create(x.pd, x.engine, dnnl_reduction_sum, x.md(SRC),
                                                    x.md(DST), 0, 0, x.attr);
    };
}

void multiply(Case &c, const Dims &batch, int64_t m, int64_t n, int64_t k, ContractionTypes types,
              bool weights_lie_along_k) {
    c.on_grid = true;
    add_matmul_tensors(c, {batch, batch, batch, m, n, k}, types);
    for (Tensor &t : c.tensors) t.layout = {};
    if (weights_lie_along_k) c[WEIGHTS].layout = Layout::transposed(batch.size() + 2);
}

// Along m, n, the batch and k. The last has a dim past 2^31.
void matmul(Case &c) {
    const ContractionTypes halves{bf16, bf16, bf16, no_type};
    switch (c.number) {
    case 0: multiply(c, {}, 37 + 5, 72, 72, halves, false); return stretch(c, 37, {{SRC}, {DST}});
    case 1:
        multiply(c, {}, 72, 1000 + 24, 72, halves, false);
        return stretch(c, 1000, {{WEIGHTS, 1}, {DST, 1}});
    case 2:
        multiply(c, {3 + 1}, 80, 80, 80, {s8, s8, s8, no_type}, true);
        return stretch(c, 3, {{SRC}, {WEIGHTS}, {DST}});
    default:
        multiply(c, {}, 2, 2, 4112 + 208, {s8, s8, s32, no_type}, true);
        return stretch_sum(c, 4112, {{SRC, 1}, {WEIGHTS}});
    }
}

// Weights along k, the same in four bits with grouped scales, and weights along n.
void small_m(Case &c) {
    const bool is_quantized = c.number == 1;
    c.attributes.fpmath = dnnl_fpmath_mode_bf16, c.attributes.fpmath_on_integers = true;
    multiply(c, {}, 3, 296 + 8, 1024, {bf16, is_quantized ? s4 : bf16, f32, no_type}, c.number < 2);
    if (is_quantized) add_scales(c, WEIGHTS, 3, bf16, {128, 1}).layout = {};
    stretch(c, 296, {{WEIGHTS, 1}, {DST, 1}, {SCALES | WEIGHTS, 1}});
}

void convolution(Case &c) {
    enum { channels_last, channels_first, first_layer, backward_data, backward_weights };
    const int64_t kernel = c.number == first_layer ? 7 : 3, half = kernel / 2;
    const int64_t stride = c.number == channels_last ? 1 : 2;
    const Convolution conv{
        3 + 1,
        1,
        c.number == first_layer ? 3 : 32,
        32,
        {{16, 20}, {kernel, kernel}, {stride, stride}, {0, 0}, {half, half}, {half, half}}};
    const Pass pass = c.number == backward_data      ? Pass::backward_data
                      : c.number == backward_weights ? Pass::backward_weights
                                                     : Pass::forward;
    c.on_grid = true;
    add_plain_convolution(c, conv, pass,
                          c.number == channels_first ? Layout() : Layout::channels_last(4));
    if (c.number == first_layer) return stretch(c, 3, {{DST}, {SRC}});
    if (c.number == backward_data) return stretch(c, 3, {{DIFF_SRC}, {DIFF_DST}});
    if (c.number == backward_weights) return stretch_sum(c, 3, {{SRC}, {DIFF_DST}});
    stretch(c, 3, {{SRC}, {DST}});
}

// Along the queries, the batch, and keys of which a mask hides all but the last.
void attention(Case &c) {
    enum { queries, batch, keys };
    const int64_t batches = c.number == batch ? 3 + 1 : 1;
    const Dims of_queries{batches, 1, c.number == queries ? 37 + 5 : 3, 64},
        of_keys{batches, 1, c.number == queries ? 40 : 130, 64};
    c.input(QUERIES, of_queries, f16, Layout());
    c.input(KEYS, of_keys, f16, Layout());
    c.input(FACTOR, {1}, f32, Layout()).values = {0.125};
    Attention attention;
    if (c.number == keys) {
        c.input(MASK, {1, 1, 1, 130}, f32, Layout());
        attention.masks = {{Mask::added}};
    }
    c.output(DST, of_queries, f16, Layout());
    set_attention(c, attention);
    if (c.number == queries) return stretch(c, 37, {{QUERIES, 2}, {DST, 2}});
    if (c.number == batch) return stretch(c, 3, {{KEYS}, {QUERIES}, {DST}});
    stretch(c, 101, {{KEYS, 2}, {MASK, 3}});
    fill_period(c[MASK], -INFINITY);
}

const Family families[] = {
    {"attention_huge", 3, attention, "huge"},
    {"binary_huge", 2, binary, "huge"},
    {"convolution_huge", 5, convolution, "huge"},
    {"layer_normalization_huge", 1,
     [](Case &c) { like(c, "layer_normalization", {{7 + 2, 768}, dnnl_ab, bf16}, 7); }, "huge"},
    {"matmul_huge", 4, matmul, "huge"},
    {"matmul_decode_huge", 3, small_m, "huge"},
    {"pooling_huge", 1,
     [](Case &c) { like(c, "pooling", {{3 + 1, 48, 20, 20}, dnnl_acdb, bf16}, 3); }, "huge"},
    {"reduction_huge", 2, reduction, "huge"},
    {"reorder_huge", 2, reorder, "huge"},
    {"softmax_past_32_bits", 1, softmax_rows, "huge"},
    // Odd rows. Eight of them are whole vectors, so each period is summed in the same order.
    {"softmax_huge", 1, [](Case &c) { like(c, "softmax", {{8 + 2, 4099}, dnnl_ab, bf16}, 8); },
     "huge"},
};

} // namespace
