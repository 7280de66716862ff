#include "families/reorder.hpp"

#include <array>

#include "reference/epilogue.hpp"

namespace {

Type draw_type(Case &c, const char *name) {
    if (c.size != Size::small) return c.cycle(name, {f32, f32, bf16, f16, s8, u8});
    return c.cycle(name, {f32, f32, f32, f32, f32, bf16, bf16, f16, s32, s8, s8, u8, e5m2, e4m3, s4,
                          u4, e2m1, e3m0, f64});
}

// Values past the range of either type, and ties of the narrower one.
void add_extremes(Case &c, Tensor &src, Type dst) {
    for (double &value : src.values) {
        if (!c.one_in(4)) continue;
        value = c.pick({value * 100, value / 1000, c.range(-9, 9) + 0.5, value * 3e4, 1e10, -1e10,
                        1 + epsilon(is_integer(dst) ? f16 : dst) * c.pick({0.5, 1.5})});
        if (!is_integer(dst) && bits(dst) >= 16 && bits(src.type) >= 16 && c.one_in(8))
            value = c.pick<double>({INFINITY, -INFINITY, is_integer(src.type) ? 0 : NAN});
        value = round_to(src.type,
                         is_integer(dst) && !is_integer(src.type)
                             ? std::fmax(lowest(src.type), std::fmin(value, highest(src.type)))
                             : value);
    }
}

void draw_quantization(Case &c) {
    const int rank = c[DST].rank();
    const int mask = c.pick({0, 0, 1, rank > 1 ? 2 : 1, rank > 1 ? 3 : 0});
    if (c.one_in(2)) add_scales(c, SRC, mask);
    if (c.one_in(2)) add_scales(c, DST, c.pick({0, mask}));
    for (int arg : {SRC, DST})
        if (is_integer(c[arg].type) && c.one_in(2)) add_zero_points(c, arg, 0);
}

// Weights that were quantized in groups along their rows.
void draw_grouped(Case &c) {
    const int64_t group = c.pick({32, 64});
    const Dims dims{group * c.range(1, 3), 2 * c.range(1, 9)};
    const Type type = c.pick({s8, u8, s4, u4});
    c.input(SRC, dims, type, c.pick({Layout(), Layout::transposed(2)}));
    c.output(DST, dims, c.float_type(), Layout());
    add_scales(c, SRC, 3, c.pick({f32, bf16, f16}), {group, 1});
    if (c.one_in(2)) add_zero_points(c, SRC, 3, c.pick({type, s8}), {group, 1});
}

// What only anyDNN's documentation lists.
void draw_extension(Case &c) {
    enum { post_ops, stochastic_rounding, dynamic_scales };
    const int kind = c.cycle("extension", 3);
    const Dims dims{c.range(1, 9), 32 * c.range(1, 3)};
    c.is_beyond_upstream = true;
    c.input(SRC, dims, c.float_type());
    Tensor &dst =
        c.output(DST, dims, kind == post_ops ? c.float_type() : c.pick({e4m3, e5m2, e2m1}), no_any);
    if (kind == post_ops) draw_post_ops(c, with_all);
    if (kind == stochastic_rounding) {
        dst.type = std::array{e4m3, e5m2, e2m1, f16, bf16, s8}[c.number / 3 % 6];
        add_stochastic_rounding(c, dst);
    }
    if (kind == dynamic_scales)
        add_dynamic_scales(c, 3, c.pick({e8m0, e4m3}), {1, c.pick({16, 32})});
}

void draw_general(Case &c, int variant) {
    Dims dims = c.shape(1, DNNL_MAX_NDIMS);
    const int rank = dims.size();
    Type from = draw_type(c, "src"), to = draw_type(c, "dst");
    if (c.one_in(4)) to = from;
    if (c.size == Size::small && c.cycle("rare types", 24) == 0) {
        from = c.pick({e8m0, s64, f32});
        to = from == f32 ? s64 : c.pick({from, f32});
    }
    if (bits(from) == 4 || bits(to) == 4) {
        int64_t &extent = dims[c.range(0, rank - 1)];
        extent += extent % 2;
    }
    Tensor &src = c.input(SRC, dims, from);
    const Layout usual = c.pick({Layout(), Layout::channels_last(rank), Layout::transposed(rank)});
    Tensor &dst = c.output(DST, dims, to, c.one_in(2) ? usual : c.layout(rank));
    if (c.one_in(2) && bits(to) > 4 && bits(from) > 4) std::swap(src.layout, dst.layout);
    if (from == e8m0 || from == s64 || to == s64) return;

    if (variant < 3) return add_extremes(c, src, to);
    // A four-bit source takes scales only in groups.
    if (variant < 6 && bits(from) > 4) draw_quantization(c);
    if (variant == 5 || variant == 6) add_sum(c, c.pick({1.f, 0.5f, -1.3f}));
    if (variant == 7 && bits(from) > 4 && bits(to) > 4 && src.layout.is_dense_order() &&
        dst.layout.is_dense_order())
        src.runtime_mask = dst.runtime_mask = c.range(1, (1 << rank) - 1);
}

void set_call_and_reference(Case &c) {
    c.computes_in_f32 = c[SRC].type != f64 || c[DST].type != f64;
    c.reference = [&c] {
        Tensor &dst = c[DST];
        dst.want = dequantized(c, SRC);
        // A conversion may pass through f32, which a copy may not.
        if (c[SRC].type != dst.type)
            for (Num &value : dst.want) {
                // It may also saturate there, at the last f32 that an s32 holds.
                if (dst.type == s32 && value.value >= highest(s32)) value = highest(s32);
                if (!std::isnan(value.value)) value = converted(value);
            }
    };
    set_reorder_call(c);
}

void reorder(Case &c) {
    const int variant = c.cycle("variant", c.size == Size::small ? 9 : 4);
    variant == 8 ? draw_grouped(c) : draw_general(c, variant);
    set_call_and_reference(c);
}

void with_extension(Case &c) {
    draw_extension(c);
    set_call_and_reference(c);
}

const Family families[] = {{"reorder", 72, 12, reorder},
                           {"reorder_attributes", 18, 0, with_extension}};

} // namespace

void set_reorder_call(Case &c) {
    c.create = [](const Call &x) {
        return dnnl_reorder_primitive_desc_create(x.pd, x.md(SRC), x.engine, x.md(DST), x.engine,
                                                  x.attr);
    };
}

void set_plain_reorder(Case &c) {
    c.reference = [&c] { c[DST].want.assign(c[SRC].values.begin(), c[SRC].values.end()); };
    set_reorder_call(c);
}
