// Matmul: dense, with run-time dims, quantized in each way, and sparse.
#include "families/matmul.hpp"

namespace {

using Shape = MatmulShape;

Shape draw_shape(Case &c) {
    Shape s{};
    if (c.size == Size::small) {
        s.dst_batch.resize(c.cycle("batch", {0, 0, 0, 1, 1, 2, 3, 10}));
        for (int64_t &extent : s.dst_batch) extent = c.range(1, 3);
        Case::shrink(s.dst_batch, 24);
        for (int64_t *extent : {&s.m, &s.n, &s.k})
            *extent = c.pick({1, 2, 3, 8, 15, 16, 17, 33, 70});
        if (c.is_empty) *c.pick({&s.m, &s.m, &s.n, &s.k}) = 0;
    } else {
        enum { tiles, ragged, small_m, batched };
        const int kind = c.cycle("kind", {tiles, tiles, ragged, small_m, batched});
        const int64_t grown = c.size == Size::large ? c.pick({1, 4, 8}) : 1;
        s.m = c.pick({64, 65, 128, 129, 200, 257}) * grown;
        s.n = c.pick({64, 72, 128, 136, 256, 264}) * grown;
        s.k = c.pick({32, 64, 72, 128, 328, 1024, 4096});
        if (kind == ragged) s.n = c.pick({65, 129, 257, 250}), s.k = c.pick({65, 100, 127, 513});
        if (kind == small_m)
            s.m = c.pick({1, 1, 2, 7, 16}), s.k = c.pick({1024, 4096, 4104, 8192});
        if (kind == batched)
            s.dst_batch = c.pick({Dims{3}, Dims{2, 4}}), s.m /= grown, s.n /= grown;
        while (volume(s.dst_batch) * std::max<int64_t>(s.m, 32) * s.n * s.k > work_limit(c)) {
            int64_t &longest = s.k > 256 && kind != small_m ? s.k : s.m > s.n ? s.m : s.n;
            longest = std::max<int64_t>(longest / 16 * 8, 1);
        }
    }
    s.src_batch = s.weights_batch = s.dst_batch;
    for (size_t axis = 0; axis < s.dst_batch.size(); ++axis)
        if (c.one_in(3)) (c.one_in(3) ? s.src_batch : s.weights_batch)[axis] = 1;
    return s;
}

Layout operand_layout(Case &c, const char *name, int rank) {
    const int choice = c.cycle(name, 3);
    if (choice == 0) return Layout::transposed(rank);
    if (c.size == Size::small) return c.layout(rank, allow_any);
    if (choice == 1 || c.one_in(2)) return {};
    if (c.one_in(2)) return Layout::of(Layout::any);
    // Rows with a leading dimension, as a slice of a wider matrix has.
    Layout slice;
    slice.slack = joined(Dims(rank - 1, 0), {c.pick({8, 64, 3})});
    return slice;
}

// Masks of the last two axes.
int rows_mask(Case &c) { return 1 << (c[DST].rank() - 2); }
int columns_mask(Case &c) { return 1 << (c[DST].rank() - 1); }
int matrix_mask(Case &c) { return c.one_in(2) ? 3 * rows_mask(c) : 2 * columns_mask(c) - 1; }

void draw_attributes(Case &c) {
    draw_scales(c, columns_mask(c));
    if (is_integer(c[SRC].type)) {
        if (c.one_in(3)) add_zero_points(c, SRC, 0, c.pick({s32, s32, c[SRC].type}));
        if (c.one_in(3))
            add_zero_points(c, WEIGHTS, c.pick({0, columns_mask(c)}), c.pick({s32, s8}));
        if (c.one_in(3) && is_integer(c[DST].type)) add_zero_points(c, DST, 0);
    } else if (bits(c[SRC].type) > 8 && c[SRC].type != f64 && c.one_in(6)) {
        add_scales(c, c.pick({SRC, WEIGHTS, DST}), 0);
    }
    draw_post_ops(c, with_all);
}

void dense(Case &c) {
    const auto types = draw_types(c, Pass::forward, all_rows);
    add_matmul_tensors(c, draw_shape(c), types);
    draw_attributes(c);
}

void runtime_dims(Case &c) {
    const auto types = draw_types(c, Pass::forward, common_rows);
    const Shape s = draw_shape(c);
    add_matmul_tensors(c, s, types);
    draw_attributes(c);
    for (PostOp &op : c.attributes.post_ops)
        if (op.alg == dnnl_binary_select) op.alg = dnnl_binary_max;
    c.tensors.remove_if([](const Tensor &t) { return (t.arg & 0xff) == SRC_2; });
    const int m = rows_mask(c), n = columns_mask(c), open = c.cycle("open", {1, 1, 2, 4, 7, 15});
    int batch = 0;
    for (size_t axis = 0; axis < s.dst_batch.size() && open & 8; ++axis)
        if (s.src_batch[axis] == s.weights_batch[axis]) batch |= 1 << axis;
    c[SRC].runtime_mask = batch | (open & 1 ? m : 0) | (open & 4 ? n : 0);
    c[WEIGHTS].runtime_mask = batch | (open & 4 ? m : 0) | (open & 2 ? n : 0);
    c[DST].runtime_mask = batch | (open & 1 ? m : 0) | (open & 2 ? n : 0);
    for (Tensor &t : c.tensors) {
        const bool follows_dst = t.arg == BIAS || t.arg >= post_op_arg(0, 0);
        for (int axis = 0; follows_dst && axis < t.rank(); ++axis) {
            if (!(c[DST].runtime_mask >> axis & 1) || t.dims[axis] == 1) continue;
            if (t.arg == BIAS) t.runtime_mask |= 1 << axis;
            // A binary post-op's operand cannot have run-time dims.
            if ((t.arg & 0xff) == SRC_1) t.dims[axis] = 1, t.values.resize(t.size());
        }
        const bool is_operand = follows_dst || t.arg <= BIAS;
        if (is_operand && (!t.layout.is_dense_order() || t.arg == DST)) t.layout = {};
    }
}

Shape draw_grouped_shape(Case &c, int64_t group) {
    Shape s = draw_shape(c);
    s.k = group * (c.size == Size::small ? c.range(1, 3) : (s.k + group - 1) / group);
    if (s.dst_batch.size() > 2) s.src_batch = s.weights_batch = s.dst_batch = {2};
    return s;
}

void decompression(Case &c) {
    const Type src = c.cycle("src", {f32, bf16, f16});
    const Type weights = c.cycle(
        "weights type", {s8, u8, s4, u4, u4, src == f32 ? s8 : e4m3, src == f32 ? s4 : e2m1});
    c.attributes.fpmath = src == f32    ? c.pick({dnnl_fpmath_mode_strict, dnnl_fpmath_mode_bf16})
                          : src == bf16 ? dnnl_fpmath_mode_bf16
                                        : dnnl_fpmath_mode_f16;
    c.attributes.fpmath_on_integers = is_integer(weights);
    const int64_t group = c.pick({32, 32, 64, 128});
    add_matmul_tensors(c, draw_grouped_shape(c, group),
                       {src, weights, c.pick({src, f32}), c.pick({no_type, f32, src})});
    const int grain = c.cycle("grain", 4), mask = grain == 0   ? 0
                                                  : grain == 1 ? columns_mask(c)
                                                               : matrix_mask(c);
    const Dims groups = grain < 2 ? Dims() : Dims{group, 1};
    if (!c.one_in(8)) add_scales(c, WEIGHTS, mask, c.pick({f32, src}), groups);
    if (is_integer(weights) && c.one_in(2))
        add_zero_points(c, WEIGHTS, mask, mask ? c.pick({weights, weights, s8, s32}) : s32, groups);
    draw_post_ops(c, with_all);
}

// A language model that decodes: few rows, and weights that are read once, as they are stored.
void small_m(Case &c) {
    const Type src = c.cycle("src", {bf16, f16, bf16, f16, f32});
    const Type weights = c.cycle("weights type", {s4, u4, s8, u8, src, src == f32 ? s4 : e2m1, s4});
    const int64_t group = c.pick({32, 64, 128, 256});
    const bool is_grouped = weights != src && !c.one_in(4);
    Shape s{};
    s.m = c.cycle("rows", {1, 1, 3, 16, 16, 21});
    s.n = c.pick({48, 66, 130, 256}) * (c.size == Size::large ? 33 : 1);
    s.k = is_grouped ? 256 * c.range(1, 18) + group : c.pick({256, 1000, 2052, 4096});
    if (c.size == Size::small) s.m = s.m % 10, s.n = 18 + s.n % 4, s.k = 256 + s.k % 256;
    if (c.size != Size::large && c.one_in(4)) s.src_batch = s.weights_batch = s.dst_batch = {2};
    if (is_integer(weights)) {
        c.attributes.fpmath = src == f16 ? dnnl_fpmath_mode_f16 : dnnl_fpmath_mode_bf16;
        c.attributes.fpmath_on_integers = true;
    }
    add_matmul_tensors(c, s, {src, weights, c.pick({src, f32}), c.pick({no_type, f32})});
    c.is_beyond_upstream = true;
    if (!c.one_in(5)) {
        // Rows along K, which start aligned even where they end within a vector.
        c[WEIGHTS].layout = Layout::transposed(c[DST].rank());
        c[WEIGHTS].layout.slack = joined(Dims(s.dst_batch.size(), 0), {-s.k & 31, 0});
    }
    const int mask = is_grouped ? matrix_mask(c) : columns_mask(c);
    const Dims groups = is_grouped ? Dims{group, 1} : Dims();
    if (weights != src) add_scales(c, WEIGHTS, mask, c.pick({f32, src}), groups);
    if (is_integer(weights) && c.one_in(2))
        add_zero_points(c, WEIGHTS, mask, c.pick({weights, s8}), groups);
    draw_post_ops(c, with_all);
}

void add_precomputed_reductions(Case &c, int64_t group) {
    const int every_axis = 2 * columns_mask(c) - 1;
    Tensor &sums = add_quantization(
        c, {DNNL_ARG_ATTR_PRECOMPUTED_REDUCTIONS | SRC, every_axis, {1, group}}, s32);
    sums.values.assign(sums.size(), 0);
    for (int64_t i = 0; i < c[SRC].size(); ++i) sums.values[i / group] += c[SRC].values[i];
}

// Integer inputs with scales along K, as in a language model with dynamic quantization.
void grouped_integers(Case &c) {
    const int64_t group = c.pick({32, 64, 128});
    const Type weights = c.cycle("weights type", {s8, u8, s4, u4}), scales = c.float_type();
    add_matmul_tensors(c, draw_grouped_shape(c, group),
                       {c.pick({s8, u8}), weights, c.pick({f32, scales}), c.pick({no_type, f32})});
    if (c.one_in(3))
        add_scales(c, SRC, matrix_mask(c), scales, {1, std::max(c[SRC].dims.back(), group)});
    else
        add_scales(c, SRC, matrix_mask(c), scales, {1, group});
    add_scales(c, WEIGHTS, matrix_mask(c), scales, {group, 1});
    const int points = c.cycle("zero points", 4);
    if (points > 0) add_zero_points(c, WEIGHTS, matrix_mask(c), weights, {group, 1});
    if (points == 2) add_precomputed_reductions(c, group);
    if (points == 3) add_zero_points(c, SRC, matrix_mask(c), c[SRC].type, {1, group});
    draw_post_ops(c, with_all);
}

// Scales and zero points with any mask, and with groups along either axis of any tensor.
void any_masks(Case &c) {
    const Type inputs = c.cycle("inputs", {s8, u8, e4m3});
    Shape s = draw_shape(c);
    for (int64_t *extent : {&s.m, &s.n, &s.k}) *extent = (*extent / 32 + 1) * 32;
    add_matmul_tensors(
        c, s,
        {inputs, inputs == u8 ? s8 : inputs, c.pick({f32, bf16, s8}), c.pick({no_type, f32})});
    c.is_beyond_upstream = true;
    for (int arg : {SRC, WEIGHTS, DST})
        for (auto add : {add_scales, add_zero_points}) {
            if (c.one_in(3) || (add == add_zero_points && !is_integer(c[arg].type))) continue;
            const bool takes_groups = arg != DST || add == add_scales;
            const int mask = c.range(0, 2 * columns_mask(c) - 1);
            const auto group = [&](int axis_mask) {
                return takes_groups && mask & axis_mask ? c.pick({1, 16, 32}) : 1;
            };
            const Dims groups{group(rows_mask(c)), group(columns_mask(c))};
            add(c, arg, mask, add == add_scales ? f32 : s32, volume(groups) > 1 ? groups : Dims());
        }
}

// MXFP8, MXFP4 and NVFP4: block scales on both inputs, and computed ones for dst.
void microscaling(Case &c) {
    const Type type = c.cycle("inputs", {e4m3, e5m2, e2m1, e2m1});
    const bool mx = type != e2m1 || c.one_in(2), dynamic = c.cycle("dynamic", 2);
    const Type scales = mx ? e8m0 : e4m3;
    const int64_t group = mx ? 32 : 16;
    Shape s = draw_grouped_shape(c, group);
    if (dynamic) s.n = (s.n + group - 1) / group * group;
    add_matmul_tensors(c, s, {type, type, dynamic ? type : c.float_type(), c.pick({no_type, f32})});
    const int every_axis = 2 * columns_mask(c) - 1;
    add_scales(c, SRC, every_axis, scales, {1, group});
    add_scales(c, WEIGHTS, every_axis, scales, {group, 1});
    draw_post_ops(c, with_eltwise | with_binary);
    if (dynamic) add_dynamic_scales(c, every_axis, scales, {1, group});
}

// Tensor cores may keep fewer bits of these sums. On the grid, those are still enough.
void relaxed_fp8(Case &c) {
    c.attributes.accumulation =
        c.pick({dnnl_accumulation_mode_relaxed, dnnl_accumulation_mode_any});
    c.on_grid = c.cycle("exact", 4) != 0;
    add_matmul_tensors(
        c, draw_shape(c),
        {c.pick({e4m3, e5m2}), c.pick({e4m3, e5m2}), c.pick({f16, bf16}), c.pick({no_type, f32})});
    draw_attributes(c);
}

void training(Case &c) {
    const bool dropout = c.cycle("dropout", 3) > 0;
    const Type type = dropout ? c.float_type() : c.pick({bf16, f16, e5m2, e4m3});
    add_matmul_tensors(c, draw_shape(c), {type, type, type, c.pick({no_type, f32})});
    if (c[DST].layout.kind == Layout::any || !c[DST].layout.slack.empty()) c[DST].layout = {};
    if (dropout)
        add_dropout(c);
    else
        add_stochastic_rounding(c, c[DST]);
    draw_post_ops(c, with_eltwise | with_binary);
}

void sparse(Case &c) {
    const Type type = c.cycle("inputs", {f32, f32, f16});
    Shape s = draw_shape(c);
    s.src_batch = s.weights_batch = s.dst_batch = {};
    add_matmul_tensors(c, s, {type, type, type, no_type});
    c[SRC].layout = c[WEIGHTS].layout = c[DST].layout = {};
    const int variant = c.cycle("variant", 4);
    Tensor &operand = c[variant & 1 ? WEIGHTS : SRC];
    operand.layout = Layout::of(variant & 2 ? Layout::coo : Layout::csr);
    if (variant == 2 && c.one_in(2)) c[WEIGHTS].layout = Layout::transposed(2);
    c.meet_zeros = {variant & 1 ? SRC : WEIGHTS};
    const int sparsity = c.pick({2, 10, 50});
    for (double &value : operand.values)
        if (!c.one_in(sparsity)) value = 0;
}

const Family families[] = {
    {"matmul", 64, 33, dense},
    {"matmul_runtime_dims", 12, 4, runtime_dims},
    {"matmul_decompression", 14, 7, decompression},
    {"matmul_decode", 3, 14, small_m},
    {"matmul_grouped_integers", 8, 4, grouped_integers},
    {"matmul_any_masks", 6, 3, any_masks},
    {"matmul_microscaling", 8, 4, microscaling},
    {"matmul_relaxed_fp8", 1, 4, relaxed_fp8},
    {"matmul_training", 9, 3, training},
    {"matmul_sparse", 8, 2, sparse},
};

} // namespace

void set_matmul_call(Case &c) {
    c.create = [](const Call &x) {
        return dnnl_matmul_primitive_desc_create(x.pd, x.engine, x.md(SRC), x.md(WEIGHTS),
                                                 x.md(BIAS), x.md(DST), x.attr);
    };
}

void add_matmul_tensors(Case &c, Shape s, const ContractionTypes &types) {
    if (bits(types.weights) == 4 && !c.is_beyond_upstream) s.k += s.k % 2, s.n += s.n % 2;
    const Dims dst_dims = joined(s.dst_batch, {s.m, s.n});
    const int rank = dst_dims.size();
    c.input(SRC, joined(s.src_batch, {s.m, s.k}), types.src, operand_layout(c, "src", rank));
    c.input(WEIGHTS, joined(s.weights_batch, {s.k, s.n}), types.weights,
            operand_layout(c, "weights", rank));
    if (types.bias) {
        const bool usual = c.size != Size::small || c.one_in(2);
        c.input(BIAS, usual ? masked(dst_dims, 1 << (rank - 1)) : c.broadcast(dst_dims), types.bias,
                usual ? Layout() : c.layout(rank, allow_any));
    }
    c.output(DST, dst_dims, types.dst,
             c.size == Size::small ? c.layout(rank, allow_any) : Layout());
    set_matmul_call(c);
    c.reference = [&c, s] {
        const Contraction product(c, SRC, WEIGHTS);
        const Dims left = covering(s.src_batch, s.dst_batch),
                   right = covering(s.weights_batch, s.dst_batch);
        Tensor &dst = c[DST];
        dst.want.clear();
        for (size_t b = 0; b < left.size(); ++b) {
            const Nums part =
                product.multiply(product.left.values.data() + left[b] * s.m * s.k,
                                 product.right.values.data() + right[b] * s.k * s.n, s.m, s.n, s.k);
            dst.want.insert(dst.want.end(), part.begin(), part.end());
        }
        if (c.find(BIAS)) add_bias(c, dst.want, dst.dims, c[BIAS].dims);
    };
}
