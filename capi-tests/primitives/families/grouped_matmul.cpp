// Grouped matmul: a variable M, plain and quantized, and a variable K.
#include <algorithm>

#include "families/matmul.hpp"
#include "reference/epilogue.hpp"

namespace {

// A variable K has `total` in the place of `k`, and `k` in the place of M.
struct Shape {
    int64_t total, k, n;
    Dims ends;
};

// Where each group begins, and then where the last ends. A bad offset counts as the nearest good.
Dims bounds_of(const Shape &s) {
    Dims bounds{0};
    for (int64_t end : s.ends) bounds.push_back(std::clamp(end, bounds.back(), s.total));
    return bounds;
}

Dims draw_ends(Case &c, int64_t groups, int64_t total) {
    enum { whole, skewed, short_of_total, bad };
    const int kind = c.cycle("offsets", {whole, skewed, short_of_total, bad});
    Dims ends(groups);
    for (int64_t &end : ends) end = c.range(0, kind == skewed && !c.one_in(4) ? total / 8 : total);
    std::sort(ends.begin(), ends.end());
    if (kind != short_of_total) ends.back() = total;
    if (groups > 2 && c.one_in(2)) ends[1] = ends[0];
    for (int left = kind == bad ? 2 : 0; left > 0; --left)
        ends[c.range(groups / 2, groups - 1)] =
            c.pick<int64_t>({-1, INT32_MIN, 0, total / 4, total + 1, total + 999, INT32_MAX});
    return ends;
}

// K is a multiple of `granule`.
Shape draw_shape(Case &c, int64_t granule = 1) {
    Shape s{};
    int64_t groups = 0;
    if (c.size == Size::small) {
        groups = c.cycle("groups", {1, 2, 3, 7, 7, 300});
        s.total = c.cycle("total", {1, 2, 7, 33, 70, 70});
        for (int64_t *extent : {&s.k, &s.n}) *extent = c.pick({1, 2, 3, 8, 15, 16, 17, 33});
    } else {
        const int64_t grown = c.size == Size::large ? 4 : 1;
        groups = c.pick({3, 8, 20});
        s.total = c.cycle("total", {5, 40, 333, 700}) * grown;
        s.k = c.pick({64, 100, 136, 328}), s.n = c.pick({72, 129, 136, 264}) * grown;
    }
    s.k = (s.k + granule - 1) / granule * granule;
    s.ends = draw_ends(c, groups, s.total);
    return s;
}

void set_call(Case &c) {
    if (!library_is_anydnn()) throw Skip{"this build of upstream oneDNN lacks grouped memory"};
    set_matmul_call(c);
}

// The attributes' reference, with an operand of a value for each group spread over its rows.
Nums finished(Case &c, const Dims &bounds) {
    const std::list<Tensor> kept = c.tensors;
    const int64_t groups = bounds.size() - 1, total = c[DST].dims[0];
    for (Tensor &t : c.tensors) {
        if (t.arg < post_op_arg(0, 0) || t.layout.kind == Layout::grouped) continue;
        if (t.dims != Dims{groups, 1}) continue;
        Values rows(total, 1);
        for (int64_t g = 0; g < groups; ++g)
            std::fill(rows.begin() + bounds[g], rows.begin() + bounds[g + 1], t.values[g]);
        t.dims = {total, 1}, t.values = rows;
    }
    const Nums result = finish_dst(c);
    std::copy(kept.begin(), kept.end(), c.tensors.begin());
    return result;
}

void add_variable_m(Case &c, Shape s, const ContractionTypes &types, const Layout &weights) {
    set_call(c);
    if (bits(types.weights) == 4) s.k += s.k % 2, s.n += s.n % 2;
    const int64_t groups = s.ends.size();
    const Layout rows = Layout::in_groups(0, s.ends);
    c.input(SRC, {s.total, s.k}, types.src, rows);
    c.input(WEIGHTS, {groups, s.k, s.n}, types.weights, weights);
    if (types.bias) c.input(BIAS, {groups, s.n}, types.bias, Layout());
    c.fill(c.output(DST, {s.total, s.n}, types.dst, rows));
    c.want_is_final = true;
    c.reference = [&c, s, groups] {
        const Contraction product(c, SRC, WEIGHTS);
        const Dims bounds = bounds_of(s);
        const Tensor *bias = c.find(BIAS);
        Nums want;
        for (int64_t g = 0; g < groups; ++g) {
            const Nums part = product.multiply(product.left.values.data() + bounds[g] * s.k,
                                               product.right.values.data() + g * s.k * s.n,
                                               bounds[g + 1] - bounds[g], s.n, s.k);
            for (size_t i = 0; i < part.size(); ++i)
                want.push_back(bias ? part[i] + bias->values[g * s.n + i % s.n] : part[i]);
        }
        const size_t written = want.size();
        want.resize(c[DST].size(), 0);
        c[DST].want = want;
        want = finished(c, bounds);
        std::copy(c[DST].values.begin() + written, c[DST].values.end(), want.begin() + written);
        c[DST].want = want;
    };
}

void add_variable_k(Case &c, const Shape &s, Type type, Type dst) {
    set_call(c);
    c.input(SRC, {s.k, s.total}, type, Layout::in_groups(1, s.ends));
    c.input(WEIGHTS, {s.total, s.n}, type, Layout::in_groups(0, s.ends));
    c.output(DST, {int64_t(s.ends.size()), s.k, s.n}, dst, Layout());
    c.reference = [&c, s] {
        const Contraction product(c, SRC, WEIGHTS);
        const Dims bounds = bounds_of(s);
        Nums &want = c[DST].want = {};
        for (size_t g = 0; g < s.ends.size(); ++g) {
            Values columns;
            for (int64_t row = 0; row < s.k; ++row) {
                const auto first = product.left.values.begin() + row * s.total;
                columns.insert(columns.end(), first + bounds[g], first + bounds[g + 1]);
            }
            const Nums part =
                product.multiply(columns.data(), product.right.values.data() + bounds[g] * s.n, s.k,
                                 s.n, bounds[g + 1] - bounds[g]);
            want.insert(want.end(), part.begin(), part.end());
        }
    };
}

Layout draw_weights_layout(Case &c) {
    return c.cycle("weights", 2) ? Layout::transposed(3) : Layout();
}

// A gate, a router's weight for each row, or a scale for each group.
void draw_factors(Case &c) {
    const Dims dims = c[DST].dims;
    const Layout rows = c[DST].layout;
    if (c.one_in(2)) add_eltwise(c, c.pick({dnnl_eltwise_swish, dnnl_eltwise_relu}), 1);
    for (int left = c.cycle("factors", {0, 1, 1, 2}); left > 0; --left) {
        const int kind = c.range(0, 4);
        const Dims own = kind < 2 ? dims : Dims{kind < 4 ? dims[0] : int64_t(rows.ends.size()), 1};
        add_binary(c, dnnl_binary_mul, own, c.pick({f32, c[DST].type}), kind % 2 ? rows : Layout());
    }
}

void variable_m(Case &c) {
    const Type type = c.float_type();
    const ContractionTypes types{type, type, c.pick({type, type, f32}), c.pick({no_type, type})};
    const Shape shape = draw_shape(c);
    add_variable_m(c, shape, types, draw_weights_layout(c));
    draw_factors(c);
}

void add_weights_quantization(Case &c, Type scales, int64_t block, bool has_zero_points) {
    const Dims blocks = block ? Dims{block, 1} : Dims();
    add_scales(c, WEIGHTS, block ? 7 : 5, scales, blocks);
    if (has_zero_points) add_zero_points(c, WEIGHTS, block ? 7 : 5, c[WEIGHTS].type, blocks);
    if (is_integer(c[SRC].type) || !is_integer(c[WEIGHTS].type)) return;
    c.attributes.fpmath = c[SRC].type == f16 ? dnnl_fpmath_mode_f16 : dnnl_fpmath_mode_bf16;
    c.attributes.fpmath_on_integers = true;
}

void quantized(Case &c) {
    const Type src = c.cycle("src", {bf16, f16, f32, u8, s8, e4m3, e2m1});
    const bool is_narrow_real = src == e4m3 || src == e2m1;
    const Type weights = is_narrow_real ? src : c.pick({s8, u8, s4, u4}), dst = c.float_type();
    const int64_t block = c.cycle("block", {0, 32});
    add_variable_m(c, draw_shape(c, block ? block : 2),
                   {src, weights, dst, is_narrow_real || c.one_in(2) ? no_type : dst},
                   draw_weights_layout(c));
    const Type scales = is_narrow_real ? c.pick({f32, e8m0, e4m3}) : c.pick({f32, bf16, f16});
    add_weights_quantization(c, scales, block, is_integer(weights) && c.one_in(2));
    const Dims blocks = block ? Dims{1, block} : Dims();
    if (bits(src) <= 8) add_scales(c, SRC, block ? 3 : 1, scales, blocks);
    if (is_integer(src) && c.one_in(2))
        add_zero_points(c, SRC, block ? 3 : 1, c.pick({src, s32}), blocks);
    draw_factors(c);
}

void variable_k(Case &c) {
    const Type type = c.float_type();
    add_variable_k(c, draw_shape(c), type, c.pick({type, f32}));
}

// As tensor_cores.cpp: one problem for each path, which emulated.cmake and forced.cmake number.
void tensor_cores(Case &c) {
    enum { prefill, decode, gated, gradient, long_gradient, narrow_weights };
    const Shape many{700, 200, 264, {130, 130, 131, 460, 300, 524, 690}};
    const Shape few{21, 512, 200, {1, 1, 19, -5, 20, 99}};
    const Layout k_major = Layout::transposed(3);
    c.is_aligned = c.on_grid = true;
    if (c.number == prefill) add_variable_m(c, many, {bf16, bf16, bf16, f32}, k_major);
    if (c.number == decode) add_variable_m(c, few, {bf16, bf16, bf16, bf16}, k_major);
    if (c.number == gated) {
        add_variable_m(c, many, {f16, f16, f16, no_type}, Layout());
        add_binary(c, dnnl_binary_mul, c[DST].dims, f16, c[DST].layout);
        add_binary(c, dnnl_binary_mul, {many.total, 1}, f32, Layout());
        add_binary(c, dnnl_binary_mul, {int64_t(many.ends.size()), 1}, f32, Layout());
    }
    if (c.number == gradient) add_variable_k(c, many, bf16, bf16);
    if (c.number == long_gradient) add_variable_k(c, {4000, 64, 56, {70, 3990}}, f16, f32);
    if (c.number == narrow_weights) {
        add_variable_m(c, few, {f16, u4, f16, f16}, k_major);
        add_weights_quantization(c, f16, 128, true);
    }
}

const Family families[] = {
    {"grouped_matmul", 12, 8, variable_m},
    {"grouped_matmul_quantized", 14, 7, quantized},
    {"grouped_matmul_variable_k", 6, 4, variable_k},
    {"grouped_matmul_tensor_cores", 6, tensor_cores, "large"},
};

} // namespace
