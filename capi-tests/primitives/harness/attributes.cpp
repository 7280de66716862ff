#include "harness/case.hpp"
#include "oneapi/dnnl/dnnl_debug.h"
#include "reference/functions.hpp"

namespace {

constexpr int REDUCTIONS = DNNL_ARG_ATTR_PRECOMPUTED_REDUCTIONS, DW = DNNL_ARG_ATTR_POST_OP_DW;

void draw_eltwise(Case &c) {
    const auto alg = eltwise_algorithms()[c.range(0, eltwise_algorithms_from_src - 1)];
    const Activation activation = draw_activation(c, alg);
    if (std::isfinite(activation.low))
        add_eltwise(c, dnnl_eltwise_clip, activation.low, activation.high);
    add_eltwise(c, alg, activation.alpha, activation.beta);
}

void draw_binary(Case &c) {
    const Tensor &dst = c[DST];
    const int index = c.attributes.post_ops.size();
    const auto alg = c.one_in(2) ? c.pick({dnnl_binary_add, dnnl_binary_mul})
                                 : dnnl_alg_kind_t(c.range(dnnl_binary_add, dnnl_binary_select));
    const Dims dims = c.broadcast(dst.dims);
    const Layout layout =
        dims == dst.dims || c.one_in(4) ? c.layout(dst.rank(), allow_any) : Layout();
    Tensor &operand =
        add_binary(c, alg, dims, c.pick({f32, f32, f32, bf16, f16, s8, u8, s32}), layout);
    c.fill(operand, alg == dnnl_binary_div || operand.type == u8 ? 1 : -3, 3);
    if (alg == dnnl_binary_select) c.fill(c.input(post_op_arg(index, SRC_2), dst.dims, s8), -1, 1);
}

void draw_sum(Case &c) {
    const Type type = c[DST].type;
    const bool is_int8 = type == s8 || type == u8;
    add_sum(c, c.pick({1.f, 1.f, 0.5f, -1.3f}), is_int8 && c.one_in(3) ? c.range(-3, 3) : 0,
            is_int8 && c.one_in(3) ? c.pick({s8, u8}) : no_type);
}

void draw_prelu(Case &c) {
    const Tensor &dst = c[DST];
    PostOp op{dnnl_prelu};
    // The weights have a documented layout up to five axes.
    op.mask = dst.rank() > 5 ? 0 : c.pick({0, 2, 2, (1 << dst.rank()) - 1});
    c.input(post_op_arg(c.attributes.post_ops.size(), WEIGHTS), masked(dst.dims, op.mask), f32,
            Layout::channels_last(dst.rank()));
    c.attributes.post_ops.push_back(op);
}

// What models fuse: a residual or a per-channel factor, then an activation.
void draw_model_post_ops(Case &c, int kinds) {
    const Tensor &dst = c[DST];
    const int side = c.cycle("side operand", 6);
    if (side == 0 && kinds & with_sum) add_sum(c, 1);
    if (side == 1 && kinds & with_binary)
        add_binary(c, dnnl_binary_add, dst.dims, dst.type, dst.layout);
    if (side == 2 && kinds & with_binary)
        add_binary(c, dnnl_binary_mul, masked(dst.dims, 2), f32, {});
    const auto alg =
        c.cycle("activation",
                {dnnl_alg_kind_undef, dnnl_alg_kind_undef, dnnl_eltwise_relu, dnnl_eltwise_relu,
                 dnnl_eltwise_swish, dnnl_eltwise_gelu_tanh, dnnl_eltwise_gelu_erf});
    if (alg && kinds & with_eltwise) add_eltwise(c, alg, alg == dnnl_eltwise_swish);
}

Desc desc_of(const Tensor *tensor) {
    return tensor ? make_desc(tensor->declared_dims(), tensor->type, tensor->layout,
                              tensor->runtime_mask)
                  : Desc();
}

void append(Case &c, dnnl_post_ops_t list, int index) {
    const PostOp &op = c.attributes.post_ops[index];
    if (op.kind == dnnl_eltwise) {
        CALL(dnnl_post_ops_append_eltwise, list, op.alg, op.alpha, op.beta);
    } else if (op.kind == dnnl_sum) {
        CALL(dnnl_post_ops_append_sum, list, op.alpha, op.zero_point, op.type);
    } else if (op.kind == dnnl_prelu) {
        CALL(dnnl_post_ops_append_prelu, list, op.mask);
    } else if (op.kind == dnnl_convolution) {
        const Tensor *bias = c.find(DW | BIAS);
        CALL(dnnl_post_ops_append_dw, list, c[DW | WEIGHTS].type, bias ? bias->type : no_type,
             c[DST].type, op.window[0], op.window[1], op.window[2]);
    } else {
        const Desc operand = desc_of(c.find(post_op_arg(index, SRC_1)));
        const Desc condition = desc_of(c.find(post_op_arg(index, SRC_2)));
        if (condition.md)
            CALL(dnnl_post_ops_append_binary_v2, list, op.alg, operand.md.get(),
                 condition.md.get());
        else
            CALL(dnnl_post_ops_append_binary, list, op.alg, operand.md.get());
    }
}

void set_quantization(Case &c, dnnl_primitive_attr_t attr, const Quantization &q) {
    const Tensor &tensor = c[q.arg];
    const bool on_host = tensor.layout.kind == Layout::host_scalar;
    const int count = q.groups.size();
    const int64_t *groups = q.groups.data();
    if (q.arg & SCALES)
        CALL(dnnl_primitive_attr_set_scales_v3, attr, q.arg ^ SCALES, q.mask, count, groups,
             tensor.type, on_host, q.mode);
    else if (q.arg & ZERO_POINTS)
        CALL(dnnl_primitive_attr_set_zero_points_v2, attr, q.arg ^ ZERO_POINTS, q.mask, count,
             groups, tensor.type, on_host);
    else
        CALL(dnnl_primitive_attr_set_precomputed_reductions, attr, q.arg ^ REDUCTIONS, q.mask,
             count, groups, tensor.type);
}

void set_dropout(Case &c, dnnl_primitive_attr_t attr) {
    const Tensor &seed = c[DNNL_ARG_ATTR_DROPOUT_SEED];
    const Tensor *mask = c.find(DNNL_ARG_ATTR_DROPOUT_MASK);
    const Desc desc = mask ? desc_of(mask) : make_desc({}, u8, {});
    CALL(dnnl_primitive_attr_set_dropout_v2, attr, desc.md.get(), seed.type,
         c.find(DNNL_ARG_ATTR_DROPOUT_OFFSET) != nullptr, seed.layout.kind == Layout::host_scalar);
}

// Every primitive must take these, as it takes the other attributes' defaults.
void set_default_rnn_quantization(dnnl_primitive_attr_t attr) {
    const float one = 1;
    CALL(dnnl_primitive_attr_set_rnn_data_qparams, attr, 1, 0);
    CALL(dnnl_primitive_attr_set_rnn_weights_qparams, attr, 1, 0, &one);
    CALL(dnnl_primitive_attr_set_rnn_weights_projection_qparams, attr, 1, 0, &one);
}

} // namespace

const Quantization *Attributes::find(int arg) const {
    for (const Quantization &q : quantizations)
        if (q.arg == arg) return &q;
    return nullptr;
}

std::string Attributes::describe() const {
    std::string result;
    if (fpmath) result += std::string(" fpmath=") + dnnl_fpmath_mode2str(fpmath);
    if (fpmath_on_integers) result += " fpmath-on-integers";
    if (accumulation)
        result += std::string(" accumulation=") + dnnl_accumulation_mode2str(accumulation);
    if (deterministic) result += " deterministic";
    if (user_scratchpad) result += " user-scratchpad";
    for (const Quantization &q : quantizations) {
        result += "\n    attribute " + arg_name(q.arg) + ": mask " + std::to_string(q.mask);
        if (!q.groups.empty()) result += ", groups " + text(q.groups);
        if (q.mode != dnnl_quantization_mode_static_sazp)
            result += std::string(", ") + dnnl_quantization_mode2str(q.mode);
    }
    for (size_t i = 0; i < post_ops.size(); ++i) {
        const PostOp &op = post_ops[i];
        result += "\n    post-op " + std::to_string(i) + ": " +
                  (op.alg ? dnnl_alg_kind2str(op.alg) : dnnl_prim_kind2str(op.kind));
        if (op.alpha || op.beta) result += " " + text(op.alpha) + " " + text(op.beta);
        if (op.zero_point) result += ", zero point " + std::to_string(op.zero_point);
        if (op.type) result += std::string(", as ") + dnnl_dt2str(op.type);
        if (op.kind == dnnl_prelu) result += ", mask " + std::to_string(op.mask);
        if (!op.window.empty()) result += ", kernel x stride x padding " + text(op.window);
    }
    return result;
}

void draw_post_ops(Case &c, int kinds) {
    if (c.is_forward_of_backward()) return;
    // Upstream takes more kinds than it documents, and then so must we.
    if (c.size == Size::small && kinds != with_all && c.cycle("other post-ops", 8) == 0)
        kinds = with_all;
    if (c[DST].shares_with) kinds &= ~with_sum;
    if (c.size != Size::small) return draw_model_post_ops(c, kinds);
    for (int left = c.cycle("post-ops", {0, 0, 1, 2, 4}); left > 0 && kinds;) {
        const int kind = kinds & 1 << c.range(0, 3);
        if (kind == with_eltwise) draw_eltwise(c);
        if (kind == with_binary) draw_binary(c);
        if (kind == with_sum) draw_sum(c);
        if (kind == with_prelu) draw_prelu(c);
        kinds &= ~(kind & with_sum);
        left -= kind != 0;
    }
}

void add_eltwise(Case &c, dnnl_alg_kind_t alg, float alpha, float beta) {
    c.attributes.post_ops.push_back({dnnl_eltwise, alg, alpha, beta});
}

Tensor &add_binary(Case &c, dnnl_alg_kind_t alg, const Dims &dims, Type type,
                   const Layout &layout) {
    c.attributes.post_ops.push_back({dnnl_binary, alg});
    return c.input(post_op_arg(c.attributes.post_ops.size() - 1, SRC_1), dims, type, layout);
}

void add_sum(Case &c, float scale, int zero_point, Type type) {
    c.attributes.post_ops.push_back({dnnl_sum, dnnl_alg_kind_undef, scale, 0, zero_point, type});
    c.fill(c[DST]);
}

Tensor &add_quantization(Case &c, const Quantization &q, Type type) {
    c.attributes.quantizations.push_back(q);
    Dims dims = masked(c[q.arg & ~(SCALES | ZERO_POINTS | REDUCTIONS)].dims, q.mask);
    for (size_t i = 0; i < q.groups.size(); ++i) {
        int64_t &extent = dims[dims.size() - q.groups.size() + i];
        extent = (extent + q.groups[i] - 1) / q.groups[i];
    }
    const Layout::Kind kind = q.mask == 0 && c.one_in(4)       ? Layout::host_scalar
                              : c.one_in(2) || bits(type) == 4 ? Layout::flat
                                                               : Layout::strided;
    return c.input(q.arg, dims, type, Layout::of(kind));
}

Tensor &add_scales(Case &c, int arg, int mask, Type type, const Dims &groups) {
    const Type scaled = c[arg].type;
    // Wide-ranged integers come back to about the range of the floating-point data.
    const double unit = !c.on_grid && is_integer(scaled) && bits(scaled) >= 8 ? 1. / 32 : 1;
    Tensor &scales = add_quantization(c, {SCALES | arg, mask, groups}, type);
    for (double &scale : scales.values)
        scale = round_to(type, unit * (c.on_grid ? c.pick({0.5, 1., 2.}) : c.uniform(0.5, 2)));
    return scales;
}

Tensor &add_zero_points(Case &c, int arg, int mask, Type type, const Dims &groups) {
    const Type shifted = c[arg].type;
    Tensor &points = add_quantization(c, {ZERO_POINTS | arg, mask, groups}, type);
    const double limit = c.on_grid ? 3 : 130;
    c.fill(points, std::fmax(-limit, std::fmax(lowest(type), lowest(shifted))),
           std::fmin(limit, std::fmin(highest(type), highest(shifted))));
    return points;
}

void add_dropout(Case &c) {
    const Tensor &dst = c[DST];
    const Layout scalar = c.one_in(3) ? Layout::of(Layout::host_scalar) : Layout();
    c.input(DNNL_ARG_ATTR_DROPOUT_PROBABILITY, {1}, f32, scalar)
        .assign(Values{c.pick({0.5, 0.25, 0.1, 0.9, 0., 1.})});
    c.fill(c.input(DNNL_ARG_ATTR_DROPOUT_SEED, {1}, c.pick({s32, s64}), scalar), 1, 1 << 30);
    if (c.one_in(2)) c.fill(c.input(DNNL_ARG_ATTR_DROPOUT_OFFSET, {1}, s64, scalar), 0, 1 << 20);
    if (!c.one_in(4)) c.output(DNNL_ARG_ATTR_DROPOUT_MASK, dst.dims, u8, dst.layout);
}

void maybe_add_dropout(Case &c) {
    const Tensor &dst = c[DST];
    if (c.size != Size::small || c.cycle("dropout", 8) != 0 || c.prop != dnnl_forward_training ||
        is_integer(dst.type) || !dst.layout.is_dense_order())
        return;
    add_dropout(c);
}

void add_stochastic_rounding(Case &c, Tensor &output) {
    output.stochastic = true;
    c.fill(c.input(DNNL_ARG_ATTR_ROUNDING_SEED, {1}, s32, Layout()), 1, 1 << 30);
}

void add_dynamic_scales(Case &c, int mask, Type type, const Dims &groups) {
    const auto mode =
        type == e8m0 ? dnnl_quantization_mode_dynamic_mx : dnnl_quantization_mode_dynamic_fp;
    Tensor &computed = add_quantization(c, {SCALES | DST, mask, groups, mode}, type);
    computed.is_output = true;
    computed.values.clear();
}

Attr make_packing_attr(const Case &c) {
    dnnl_primitive_attr_t attr = nullptr;
    CALL(dnnl_primitive_attr_create, &attr);
    const Attr owner(attr, dnnl_primitive_attr_destroy);
    if (c.number % 3 == 1) set_default_rnn_quantization(attr);
    c.attributes.set_rnn_quantization(attr);
    return owner;
}

Attr make_attr(Case &c) {
    const Attributes &a = c.attributes;
    const Attr owner = make_packing_attr(c);
    const dnnl_primitive_attr_t attr = owner.get();

    dnnl_post_ops_t list = nullptr;
    CALL(dnnl_post_ops_create, &list);
    const std::shared_ptr<dnnl_post_ops> list_owner(list, dnnl_post_ops_destroy);
    for (size_t i = 0; i < a.post_ops.size(); ++i) append(c, list, i);
    CALL(dnnl_primitive_attr_set_post_ops, attr, list);

    for (const Quantization &q : a.quantizations) set_quantization(c, attr, q);
    if (c.find(DNNL_ARG_ATTR_DROPOUT_SEED)) set_dropout(c, attr);
    for (const Tensor &tensor : c.tensors)
        if (tensor.stochastic)
            CALL(dnnl_primitive_attr_set_rounding, attr, tensor.arg, dnnl_rounding_mode_stochastic);
    CALL(dnnl_primitive_attr_set_fpmath_mode_v2, attr, a.fpmath, a.fpmath_on_integers);
    CALL(dnnl_primitive_attr_set_accumulation_mode, attr, a.accumulation);
    CALL(dnnl_primitive_attr_set_deterministic, attr, a.deterministic);
    if (a.user_scratchpad)
        CALL(dnnl_primitive_attr_set_scratchpad_mode, attr, dnnl_scratchpad_mode_user);
    return owner;
}
