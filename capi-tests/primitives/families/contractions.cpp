#include "families/contractions.hpp"

namespace {

Type draw_inputs(Case &c, Pass pass, Rows rows) {
    const bool quantized = pass == Pass::forward;
    const Type type =
        c.size == Size::small
            ? c.cycle("inputs", {f32, f32, f32, f32, bf16, bf16, f16, f16, s8, s8, u8, u8, e4m3,
                                 e5m2, e2m1, f64})
            : c.cycle("inputs", {bf16, bf16, bf16, bf16, f16, f16, f32, f32, s8, u8, e4m3});
    if (is_integer(type)) return quantized ? type : c.pick({f32, bf16});
    if (rows == common_rows && bits(type) != 16) return f32;
    return type == e2m1 && c.one_in(4) ? e3m0 : type;
}

void draw_math_modes(Case &c, Type inputs) {
    Attributes &a = c.attributes;
    if (inputs == f32 && c.one_in(c.by_size(4, 2, 2)))
        a.fpmath = c.pick({dnnl_fpmath_mode_tf32, dnnl_fpmath_mode_tf32, dnnl_fpmath_mode_bf16,
                           dnnl_fpmath_mode_f16, dnnl_fpmath_mode_any});
    if (c.size != Size::small || inputs == f64 || !c.one_in(8)) return;
    if (is_integer(inputs))
        a.accumulation = dnnl_accumulation_mode_s32;
    else
        a.accumulation =
            c.pick({dnnl_accumulation_mode_relaxed, dnnl_accumulation_mode_any,
                    inputs == f16 ? dnnl_accumulation_mode_f16 : dnnl_accumulation_mode_f32});
}

ContractionTypes draw_forward_types(Case &c, Type in) {
    if (is_integer(in))
        return {in, s8, c.pick({s8, u8, s32, f32, f32, bf16}),
                c.pick({f32, f32, s32, s8, u8, bf16})};
    if (in == f64) return {f64, f64, f64, f64};
    if (in == f32) return {f32, f32, f32, f32};
    if (bits(in) == 16) {
        const bool to_int8 = in == f16 && c.one_in(8);
        return {in, in, to_int8 ? c.pick({s8, u8}) : c.pick({in, in, in, f32}),
                to_int8 ? f32 : c.pick({in, f32})};
    }
    return {in, bits(in) == 8 ? c.pick({in, e4m3, e5m2}) : in, c.pick({in, f32, f32, f16, bf16}),
            f32};
}

enum Borrowed { weights_zero_points, decompression, dropout, stochastic_rounding, dynamic_scales };

Borrowed borrowed_attribute(const Case &c) { return Borrowed(c.cycle("attribute", 5)); }

} // namespace

ContractionTypes draw_types(Case &c, Pass pass, Rows rows) {
    const Type in = draw_inputs(c, pass, rows);
    draw_math_modes(c, in);
    ContractionTypes types{in, in, in, bits(in) < 16 ? f32 : in};
    if (pass == Pass::forward) types = draw_forward_types(c, in);
    if (pass == Pass::backward_data && bits(in) == 16) types.src = c.pick({in, in, f32});
    if (pass == Pass::backward_weights && bits(in) <= 16) {
        types.weights = c.pick({in, f32});
        types.bias = c.pick({types.bias, f32});
    }
    if (pass == Pass::backward_data || c.cycle("bias", 3) == 0) types.bias = no_type;
    // Sums of whole-range integers would only ever saturate.
    if (is_integer(in) && bits(types.dst) == 8 && c.cycle("scales", 4) == 0) c.on_grid = true;
    return types;
}

void draw_scales(Case &c, int weights_mask) {
    const Type src = c[SRC].type, dst = c[DST].type;
    if (bits(src) > 8 || c.cycle("scales", 4) == 0) return;
    if (!c.one_in(4)) add_scales(c, SRC, 0);
    if (!c.one_in(4)) add_scales(c, WEIGHTS, c.pick({0, weights_mask, weights_mask}));
    if (bits(dst) > 8 && !c.one_in(4)) return;
    // Large enough that most of a narrow dst stays in range.
    const double base = c.on_grid ? 2 : is_integer(src) ? 8 : 1.5;
    add_scales(c, DST, 0).assign(Values{base * (c.on_grid ? 1 : c.uniform(1, 2))});
}

void draw_channel_zero_points(Case &c) {
    if (!is_integer(c[SRC].type)) return;
    if (c.one_in(2)) add_zero_points(c, SRC, c.pick({0, 0, 2}));
    if (c.one_in(3) && is_integer(c[DST].type)) add_zero_points(c, DST, c.pick({0, 0, 2}));
}

ContractionTypes draw_types_for_matmul_attributes(Case &c) {
    const Type real = c.float_type(), bias = c.pick({no_type, f32});
    switch (borrowed_attribute(c)) {
    case weights_zero_points: return {c.pick({s8, u8}), c.pick({s8, u8}), c.pick({s32, f32}), bias};
    case decompression: return {real, c.pick({s8, u8}), real, bias};
    case dropout: return {real, real, real, bias};
    default: return {real, real, c.pick({e4m3, e5m2}), bias};
    }
}

void draw_matmul_attributes(Case &c, int weights_mask) {
    c.is_beyond_upstream = true;
    const Borrowed attribute = borrowed_attribute(c);
    if (attribute == decompression) add_scales(c, WEIGHTS, weights_mask);
    if (attribute <= decompression) add_zero_points(c, WEIGHTS, c.pick({0, weights_mask}));
    if (attribute == weights_zero_points) draw_channel_zero_points(c);
    if (attribute == dropout) add_dropout(c);
    if (attribute == stochastic_rounding) add_stochastic_rounding(c, c[DST]);
    if (attribute == dynamic_scales) add_dynamic_scales(c, c.pick({1, 3}), c.pick({e8m0, e4m3}));
}

int64_t work_limit(const Case &c) { return c.by_size(1 << 19, 1 << 25, 1 << 30); }

void add_gradients(Case &c, Pass pass, const ContractionTypes &types) {
    Case &f = *c.forward;
    if (pass == Pass::backward_data) {
        c.prop = dnnl_backward_data;
        c.output(DIFF_SRC, f[SRC].dims, types.src, f[SRC].layout);
        c.input(f[WEIGHTS]);
    } else {
        c.prop = dnnl_backward_weights;
        c.input(f[SRC]);
        c.output(DIFF_WEIGHTS, f[WEIGHTS].dims, types.weights, f[WEIGHTS].layout);
        if (types.bias) c.output(DIFF_BIAS, f[BIAS].dims, types.bias, f[BIAS].layout);
    }
    c.input(DIFF_DST, f[DST].dims, types.dst, f[DST].layout);
}

ContractionTypes hint_types(const ContractionTypes &backward) {
    return {backward.dst, backward.dst, backward.dst, backward.bias};
}
