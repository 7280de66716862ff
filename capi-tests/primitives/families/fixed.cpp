// Faults that libraries of this kind have had, each with its exact right result.
#include "families/fixed.hpp"

#include <array>

#include "families/convolution.hpp"
#include "families/matmul.hpp"
#include "families/reorder.hpp"

namespace {

Values repeated(const Values &pattern, int64_t count) {
    Values values;
    for (int64_t i = 0; i < count; ++i) values.push_back(pattern[i % pattern.size()]);
    return values;
}

void convolve(Case &c, Pass pass, const Dims &strides, const Dims &left, const Dims &right,
              bool transposed = false) {
    c.prop = dnnl_forward_inference;
    c.alg = transposed ? dnnl_deconvolution_direct : dnnl_convolution_direct;
    set_convolution_call(c, pass, {{}, {}, strides, Dims(strides.size(), 0), left, right},
                         transposed);
}

void add_hint(Case &c, int src, int weights, const Dims &strides, const Dims &padding) {
    Case &f = c.add_forward();
    f.input(SRC, c[src].dims, f32, Layout());
    f.input(WEIGHTS, c[weights].dims, f32, Layout());
    f.output(DST, c[DIFF_DST].dims, f32, Layout());
    convolve(f, Pass::forward, strides, padding, padding);
    f.prop = dnnl_forward_training;
}

void ordinary_geometry(Case &c) {
    Values plane;
    for (double x : {4, 8, 8, 4, 8, 8, 4, 8, 8, 4}) plane.insert(plane.end(), 3, x);
    expected(c, DIFF_SRC, {1, 8, 10, 3}, plane);
    given(c, WEIGHTS, {4, 8, 5, 1}, {1});
    given(c, DIFF_DST, {1, 4, 4, 3}, {1});
    add_hint(c, DIFF_SRC, WEIGHTS, {3, 1}, {2, 0});
    convolve(c, Pass::backward_data, {3, 1}, {2, 0}, {2, 0});
}

void depthwise_gradient(Case &c) {
    const int64_t groups = c.number + 1;
    given(c, SRC, {1, groups, 4, 4}, {1});
    given(c, DIFF_DST, {1, groups, 2, 2}, {1});
    expected(c, DIFF_WEIGHTS, {groups, 1, 1, 3, 3}, {1, 2, 2, 2, 4, 4, 2, 4, 4});
    add_hint(c, SRC, DIFF_WEIGHTS, {2, 2}, {1, 1});
    convolve(c, Pass::backward_weights, {2, 2}, {1, 1}, {1, 1});
}

void negative_padding(Case &c) {
    given(c, SRC, {1, 1, 2}, {1, 2});
    given(c, WEIGHTS, {1, 1, 2}, {1, 10});
    expected(c, DST, {1, 1, 6}, {1, 10, 0, 2, 20, 0});
    convolve(c, Pass::forward, {3}, {0}, {-1}, true);
}

void int8_borders(Case &c) {
    given(c, SRC, {1, 3, 6}, {-5}, s8, Layout::channels_last(3));
    given(c, WEIGHTS, {1, 3, 4}, {1}, s8);
    add_zero_points(c, SRC, 0).values = {3};
    expected(c, DST, {1, 1, 6}, {-72, -96, -96, -96, -72, -48}, s32);
    convolve(c, Pass::forward, {1}, {1}, {2});
}

void wide_integer_sum(Case &c) {
    const bool matmul = c.number == 0;
    c.upstream_fault = "passes integer sums through f32 in its reference implementations";
    given(c, SRC, matmul ? Dims{1, 1001} : Dims{1, 1001, 1, 1}, {255}, u8);
    given(c, WEIGHTS, matmul ? Dims{1001, 1} : Dims{1, 1001, 1, 1}, {127}, s8);
    expected(c, DST, Dims(c[SRC].rank(), 1), {32417385}, s32);
    if (matmul)
        set_matmul_call(c);
    else
        convolve(c, Pass::forward, {1, 1}, {0, 0}, {0, 0});
}

void side_operand_type(Case &c) {
    const Type types[] = {f32, bf16, f16};
    given(c, SRC, {3, 32}, {1});
    given(c, WEIGHTS, {32, 5}, {1});
    expected(c, DST, {3, 5}, {24});
    add_binary(c, dnnl_binary_mul, {1, 1}, types[c.number], {}).values = {0.75};
    set_matmul_call(c);
}

void f64_stays_wide(Case &c) {
    given(c, SRC, {1, 1}, {1 + 0x1p-40}, f64);
    given(c, WEIGHTS, {1, 1}, {1}, f64);
    expected(c, DST, {1, 1}, {2 + 0x1p-40}, f64);
    add_sum(c, 1);
    c[DST].values = {1};
    set_matmul_call(c);
}

// As with BLAS's beta, a scale of zero leaves dst unread.
void unscaled_sum(Case &c) {
    given(c, SRC, {3, 32}, {1});
    given(c, WEIGHTS, {32, 5}, {1});
    expected(c, DST, {3, 5}, {32});
    add_sum(c, 0);
    c[DST].values.assign(15, NAN);
    set_matmul_call(c);
    c.is_beyond_upstream = true;
}

// Infinity times 3 - 1 is not infinity times 3, less infinity.
void infinity_by_zero_point(Case &c) {
    const int64_t terms = c.number ? 16384 : 512;
    c.attributes.fpmath = dnnl_fpmath_mode_f16, c.attributes.fpmath_on_integers = true;
    given(c, SRC, {2, terms}, {1}, f16).values[5] = INFINITY;
    given(c, WEIGHTS, {terms, 32}, {3}, s8, Layout::transposed(2));
    add_zero_points(c, WEIGHTS, 0).values = {1};
    Values rows(32, INFINITY);
    rows.resize(64, 2 * terms);
    expected(c, DST, {2, 32}, rows);
    set_matmul_call(c);
}

void empty_matmul(Case &c) {
    const bool int8 = c.number & 2;
    const Layout layout = c.number & 1 ? Layout::transposed(2) : Layout();
    given(c, SRC, {0, 4}, {}, int8 ? u8 : f32, layout);
    given(c, WEIGHTS, {4, 3}, {1}, int8 ? s8 : f32, layout);
    expected(c, DST, {0, 3}, {}, int8 ? s32 : f32);
    set_matmul_call(c);
}

void empty_reorder(Case &c) {
    given(c, SRC, {0, 5, 2}, {});
    expected(c, DST, {0, 5, 2}, {}).layout = Layout::channels_last(3);
    set_plain_reorder(c);
}

void set_softmax_call(Case &c) {
    c.create = [](const Call &x) {
        return dnnl_softmax_forward_primitive_desc_create(x.pd, x.engine, dnnl_forward_inference,
                                                          x.alg, x.md(SRC), x.md(DST), 1, x.attr);
    };
}

void softmax_underflow(Case &c) {
    c.alg = c.number ? dnnl_softmax_log : dnnl_softmax_accurate;
    given(c, SRC, {1, 4}, {-1000, -1001, -1200, -INFINITY});
    expected(c, DST, {1, 4},
             c.number ? Values{-0.313262, -1.313262, -200.3133, -INFINITY}
                      : Values{0.731059, 0.268941, 0, 0},
             f32, fraction);
    set_softmax_call(c);
}

void softmax_masked_row(Case &c) {
    // Upstream's headers, which this is compiled against, do not name the algorithm.
    c.alg = dnnl_alg_kind_t(0x1002);
    given(c, SRC, {2, 2}, {-INFINITY, -INFINITY, -INFINITY, 3});
    expected(c, DST, {2, 2}, {0, 0, 0, 1});
    set_softmax_call(c);
}

void pooling_only_padding(Case &c) {
    const Type from = c.number < 3 ? s8 : f32, to = std::array{f32, f16, u8, s8}[c.number];
    given(c, SRC, {1, 1, 2}, {5, 6}, from);
    expected(c, DST, {1, 1, 3}, {lowest(to), 5, 6}, to);
    c.create = [](const Call &x) {
        const dnnl_dims_t one{1}, none{0};
        return dnnl_pooling_forward_primitive_desc_create(x.pd, x.engine, dnnl_forward_inference,
                                                          dnnl_pooling_max, x.md(SRC), x.md(DST),
                                                          one, one, none, one, none, x.attr);
    };
}

// Alone, then as a post-op of matmul and of binary.
void activation_extremes(Case &c) {
    const dnnl_alg_kind_t algs[] = {dnnl_eltwise_relu, dnnl_eltwise_gelu_erf,
                                    dnnl_eltwise_gelu_tanh, dnnl_eltwise_soft_relu};
    const auto alg = algs[c.number % 4];
    const float alpha = alg == dnnl_eltwise_soft_relu;
    const Values extremes{NAN, INFINITY, 1e30f, 200};
    given(c, SRC, {4, 1}, extremes);
    expected(c, DST, {4, 1}, extremes, f32, fraction);
    if (c.number < 4) {
        c.alg = alg;
        c.create = [alpha](const Call &x) {
            return dnnl_eltwise_forward_primitive_desc_create(
                x.pd, x.engine, dnnl_forward_inference, x.alg, x.md(SRC), x.md(DST), alpha, 0,
                x.attr);
        };
        return;
    }
    add_eltwise(c, alg, alpha);
    given(c, c.number < 8 ? WEIGHTS : SRC_1, {1, 1}, {1});
    if (c.number < 8) return set_matmul_call(c);
    c.create = [](const Call &x) {
        return dnnl_binary_primitive_desc_create(x.pd, x.engine, dnnl_binary_mul, x.md(SRC),
                                                 x.md(SRC_1), x.md(DST), x.attr);
    };
}

// Beside its root, the slope is lost if its line is rounded on the way.
void hardswish_gradient(Case &c) {
    Case &f = c.add_forward();
    f.input(SRC, {1}, f32, Layout());
    f.output(DST, {1}, f32, Layout());
    f.create = [](const Call &x) {
        return dnnl_eltwise_forward_primitive_desc_create(x.pd, x.engine, dnnl_forward_training,
                                                          dnnl_eltwise_hardswish, x.md(SRC),
                                                          x.md(DST), -0.5, 0.5, x.attr);
    };
    given(c, SRC, {1}, {0.5 - 0x1p-25});
    given(c, DIFF_DST, {1}, {1});
    expected(c, DIFF_SRC, {1}, {0x1p-25});
    c.create = [](const Call &x) {
        return dnnl_eltwise_backward_primitive_desc_create(x.pd, x.engine, dnnl_eltwise_hardswish,
                                                           x.md(DIFF_SRC), x.md(DIFF_DST),
                                                           x.md(SRC), -0.5, 0.5, x.hint, x.attr);
    };
}

// The forward pass gives exactly the statistics that the backward pass then takes.
void group_normalization_gradient(Case &c) {
    const Dims dims{1, 2, 2};
    const auto add_inputs = [&](Case &pass) {
        given(pass, SRC, dims, {-1, 1});
        given(pass, DNNL_ARG_SCALE, {2}, {1, 3});
    };
    Case &f = c.number ? c.add_forward() : c;
    add_inputs(f);
    expected(f, DST, dims, {-1, 1, -3, 3}, f32, fraction);
    expected(f, DNNL_ARG_MEAN, {1, 1}, {0});
    expected(f, DNNL_ARG_VARIANCE, {1, 1}, {1}, f32, fraction);
    f.create = [](const Call &x) {
        return dnnl_group_normalization_forward_primitive_desc_create(
            x.pd, x.engine, dnnl_forward_training, x.md(SRC), x.md(DST), 1, 0, dnnl_use_scale,
            x.attr);
    };
    if (c.number == 0) return;
    f.reference = nullptr;
    add_inputs(c);
    given(c, DNNL_ARG_MEAN, {1, 1}, {0});
    given(c, DNNL_ARG_VARIANCE, {1, 1}, {1});
    given(c, DIFF_DST, dims, {1, 0, 1, 2});
    expected(c, DIFF_SRC, dims, {-1, -3, 1, 3}, f32, fraction);
    expected(c, DNNL_ARG_DIFF_SCALE, {2}, {-1, 1}, f32, fraction);
    c.create = [](const Call &x) {
        return dnnl_group_normalization_backward_primitive_desc_create(
            x.pd, x.engine, dnnl_backward, x.md(DIFF_SRC), x.md(DIFF_DST), x.md(SRC), 1, 0,
            dnnl_use_scale, x.hint, x.attr);
    };
}

void reproducible(Case &c) {
    c.on_grid = false;
    c.executions = std::max(c.executions, 20);
    c.attributes.deterministic = c.number;
    c.input(SRC, {33, 8192}, f32, Layout());
    c.input(WEIGHTS, {8192, 40}, f32, Layout());
    c.output(DST, {33, 40}, f32, Layout());
    c.reference = [&c] {
        const Contraction product(c, SRC, WEIGHTS);
        c[DST].want =
            product.multiply(c[SRC].values.data(), c[WEIGHTS].values.data(), 33, 40, 8192);
    };
    set_matmul_call(c);
}

const Family families[] = {
    {"convolution_ordinary_geometry", 1, ordinary_geometry},
    {"convolution_depthwise_gradient", 40, depthwise_gradient},
    {"convolution_int8_borders", 1, int8_borders},
    {"deconvolution_negative_padding", 1, negative_padding},
    {"matmul_wide_integer_sum", 2, wide_integer_sum},
    {"matmul_side_operand_type", 3, side_operand_type},
    {"matmul_f64_stays_wide", 1, f64_stays_wide},
    {"matmul_sum_scaled_by_zero", 1, unscaled_sum},
    {"matmul_infinity_by_zero_point", 2, infinity_by_zero_point},
    {"matmul_empty", 4, empty_matmul},
    {"matmul_reproducible", 2, reproducible},
    {"reorder_empty", 1, empty_reorder},
    {"softmax_underflow", 2, softmax_underflow},
    {"softmax_masked_row", 1, softmax_masked_row},
    {"pooling_only_padding", 4, pooling_only_padding},
    {"eltwise_extremes", 12, activation_extremes},
    {"eltwise_hardswish_gradient", 1, hardswish_gradient},
    {"group_normalization_gradient", 2, group_normalization_gradient},
};

} // namespace

Tensor &given(Case &c, int arg, const Dims &dims, const Values &pattern, Type type,
              const Layout &layout) {
    Tensor &tensor = c.input(arg, dims, type, layout);
    tensor.assign(repeated(pattern, tensor.size()));
    return tensor;
}

Tensor &expected(Case &c, int arg, const Dims &dims, const Values &pattern, Type type,
                 double tolerance) {
    Tensor &tensor = c.output(arg, dims, type, Layout());
    for (double x : repeated(pattern, tensor.size()))
        tensor.want.push_back(std::isfinite(x) ? Num(x, tolerance * std::fabs(x)) : Num(x));
    c.want_is_final = true;
    c.reference = [] {};
    return tensor;
}
