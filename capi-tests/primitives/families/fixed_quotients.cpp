// Quotients and statistics that are exact when division and square roots round correctly.
#include "families/fixed.hpp"
#include "families/matmul.hpp"
#include "families/reorder.hpp"

namespace {

template <class Make> Values table(int64_t count, Make make) {
    Values values;
    for (int64_t i = 0; i < count; ++i) values.push_back(make(i));
    return values;
}

void set_binary_call(Case &c, dnnl_alg_kind_t alg) {
    c.alg = alg;
    c.create = [](const Call &x) {
        return dnnl_binary_primitive_desc_create(x.pd, x.engine, x.alg, x.md(SRC), x.md(SRC_1),
                                                 x.md(DST), x.attr);
    };
}

// Kernels with narrow results divide in a way of their own, so each case has both kinds.
Type result_type(const Case &c) { return c.number % 2 ? f16 : f32; }

void whole_quotients(Case &c) {
    const Dims dims{101, 999};
    const auto a = [](int64_t i) { return i / 999 * 10 - 500; };
    const auto b = [](int64_t i) { return i % 999 + 1; };
    given(c, SRC, dims, table(volume(dims), [&](int64_t i) { return a(i) * b(i); }));
    given(c, SRC_1, dims, table(999, b));
    expected(c, DST, dims, table(volume(dims), a), result_type(c));
    set_binary_call(c, dnnl_binary_div);
}

// Taking the true quotient away leaves an error in its last bit for any type to show.
void rounded_quotients(Case &c) {
    const int64_t count = 1 << 15;
    const auto draw = [&](int64_t) { return std::ldexp(c.uniform(-2, 2), c.range(-40, 40)); };
    const Values a = given(c, SRC, {count}, table(count, draw)).values;
    const Values b = given(c, SRC_1, {count}, table(count, draw)).values;
    expected(c, DST, {count}, {1}, result_type(c));
    add_binary(c, dnnl_binary_eq, {count}, f32, {}).assign(table(count, [&](int64_t i) {
        return a[i] / b[i];
    }));
    set_binary_call(c, dnnl_binary_div);
}

void extreme_quotients(Case &c) {
    const double inf = INFINITY;
    given(c, SRC, {10}, {1, -1, 0, 0, 1, inf, inf, 0x3p126, 0x3p-126, 0x1p100});
    given(c, SRC_1, {10}, {0, 0, 0, -3, inf, -3, inf, 0x1p127, 0x1p-126, 0x1p-100});
    expected(c, DST, {10}, {inf, -inf, NAN, 0, 0, -inf, NAN, 1.5, 3, inf}, result_type(c));
    set_binary_call(c, dnnl_binary_div);
}

// A reorder, then products that reach each tier's epilogue.
void quantized_ties(Case &c) {
    const double scale = c.number % 2 ? 7 : 41;
    const int64_t rows = c.number < 4 ? 256 : 8, columns = 256;
    const auto tie = [](int64_t i) { return i % 254 - 126.5; };
    const Values scaled = table(columns, [&](int64_t i) { return scale * tie(i); });
    c.upstream_fault = "multiplies by the reciprocal of dst's scale";
    expected(c, DST, {rows, columns}, table(columns, [&](int64_t i) { return std::rint(tie(i)); }),
             s8);
    add_scales(c, DST, 0).values = {scale};
    if (c.number < 2) {
        given(c, SRC, {rows, columns}, scaled);
        set_plain_reorder(c);
        c.reference = [] {};
        return;
    }
    given(c, SRC, {rows, 256}, {1}, s8);
    given(c, WEIGHTS, {256, columns}, {0}, s8, Layout::transposed(2));
    given(c, BIAS, {1, columns}, scaled);
    set_matmul_call(c);
}

void whole_roots(Case &c) {
    c.alg = dnnl_eltwise_sqrt;
    given(c, SRC, {4096}, table(4096, [](int64_t i) { return i * i; }));
    expected(c, DST, {4096}, table(4096, [](int64_t i) { return i; }));
    c.create = [](const Call &x) {
        return dnnl_eltwise_forward_primitive_desc_create(
            x.pd, x.engine, dnnl_forward_inference, x.alg, x.md(SRC), x.md(DST), 0, 0, x.attr);
    };
}

// Each set of values that shares its statistics is constant. The lengths reach a row in registers,
// one that is read in chunks, and one that is split. Only whole numbers have exact sums.
void constant_sets(Case &c) {
    enum { layer, group, batch };
    const int kind = c.number % 3, variant = c.number / 3;
    const int64_t length = Dims{300, 300, 20001, 300007, 30001, 300007}[variant];
    const int64_t sets = variant < 2 ? 64 : 2;
    const Type type = variant == 5 ? bf16 : variant > 2 ? f16 : f32;
    const Values levels = table(sets, [&](int64_t) {
        return round_to(type, variant ? c.uniform(1000, 1200) : c.range(1000, 1200));
    });
    const Dims dims{1, sets, length}, stat_dims = kind == batch ? Dims{sets} : Dims{1, sets};
    const Layout layout = kind == batch ? Layout::channels_last(3) : Layout();
    c.upstream_fault = "rounds the sum of a constant row, and normalizes what that leaves";
    given(c, SRC, dims, table(volume(dims), [&](int64_t i) { return levels[i / length]; }), type,
          layout);
    expected(c, DST, dims, {0}, type).layout = layout;
    expected(c, DNNL_ARG_MEAN, stat_dims, levels);
    expected(c, DNNL_ARG_VARIANCE, stat_dims, {0});
    c.create = [=](const Call &x) {
        const dnnl_prop_kind_t prop = dnnl_forward_training;
        const Md src = x.md(SRC), dst = x.md(DST);
        if (kind == layer)
            return dnnl_layer_normalization_forward_primitive_desc_create(
                x.pd, x.engine, prop, src, dst, x.md(DNNL_ARG_MEAN), 1e-12, 0, x.attr);
        if (kind == group)
            return dnnl_group_normalization_forward_primitive_desc_create(
                x.pd, x.engine, prop, src, dst, sets, 1e-12, 0, x.attr);
        return dnnl_batch_normalization_forward_primitive_desc_create(x.pd, x.engine, prop, src,
                                                                      dst, 1e-12, 0, x.attr);
    };
}

// One value is an ulp off, and is normalized to 447. With no variance, that would be 4,000,000.
void nearly_constant_set(Case &c) {
    const Dims dims{1, 200000};
    given(c, SRC, dims, table(dims[1], [](int64_t i) { return i == 777 ? 1020 : 1024; }), bf16);
    expected(c, DST, dims, {1}, bf16);
    add_binary(c, dnnl_binary_gt, {1, 1}, f32, {}).assign(Values{-500});
    c.create = [](const Call &x) {
        return dnnl_layer_normalization_forward_primitive_desc_create(
            x.pd, x.engine, dnnl_forward_inference, x.md(SRC), x.md(DST), nullptr, 1e-12, 0,
            x.attr);
    };
}

// With the variance n^2, a src of 1 gives the float that is nearest to 1 / n.
void inverse_deviations(Case &c) {
    const int64_t count = 4000;
    given(c, SRC, {1, count}, {1});
    given(c, DNNL_ARG_MEAN, {count}, {0});
    given(c, DNNL_ARG_VARIANCE, {count}, table(count, [](int64_t i) { return ++i, i * i; }));
    expected(c, DST, {1, count}, table(count, [](int64_t i) { return 1. / (i + 1); }));
    c.create = [](const Call &x) {
        return dnnl_batch_normalization_forward_primitive_desc_create(
            x.pd, x.engine, dnnl_forward_inference, x.md(SRC), x.md(DST), 0, dnnl_use_global_stats,
            x.attr);
    };
}

const Family families[] = {
    {"binary_whole_quotients", 2, whole_quotients},
    {"binary_rounded_quotients", 2, rounded_quotients},
    {"binary_extreme_quotients", 2, extreme_quotients},
    {"quantized_ties", 6, quantized_ties},
    {"eltwise_whole_roots", 1, whole_roots},
    {"normalization_constant_sets", 18, constant_sets},
    {"normalization_nearly_constant_set", 1, nearly_constant_set},
    {"normalization_inverse_deviations", 1, inverse_deviations},
};

} // namespace
