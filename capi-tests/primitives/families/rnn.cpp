#include "reference/rnn.hpp"

#include "families/reorder.hpp"
#include "oneapi/dnnl/dnnl_debug.h"

namespace {

void set_quantization(Case &c, const RnnQuantization &q, bool has_projection) {
    c.attributes.set_rnn_quantization = [=](dnnl_primitive_attr_t attr) {
        CALL(dnnl_primitive_attr_set_rnn_data_qparams, attr, q.scale, q.shift);
        CALL(dnnl_primitive_attr_set_rnn_weights_qparams, attr, q.weights.values.size(),
             q.weights.mask, q.weights.values.data());
        if (has_projection)
            CALL(dnnl_primitive_attr_set_rnn_weights_projection_qparams, attr,
                 q.projection.values.size(), q.projection.mask, q.projection.values.data());
    };
}

#define PLAIN(of) x.md(of(SRC)), x.md(of(SRC_ITER)), REST(of)
#define WITH_ATTENTION(of) x.md(of(SRC)), x.md(of(SRC_ITER)), x.md(of(ATTENTION)), REST(of)
#define REST(of)                                                                                   \
    x.md(of(WEIGHTS)), x.md(of(WEIGHTS_ITER)), x.md(of(BIAS)), x.md(of(DST)), x.md(of(DST_ITER))
#define LSTM(of)                                                                                   \
    x.md(of(SRC)), x.md(of(SRC_ITER)), x.md(of(SRC_ITER_C)), x.md(of(WEIGHTS)),                    \
        x.md(of(WEIGHTS_ITER)), x.md(of(PEEPHOLE)), x.md(of(PROJECTION)), x.md(of(BIAS)),          \
        x.md(of(DST)), x.md(of(DST_ITER)), x.md(of(DST_ITER_C))

dnnl_status_t create_forward(const Call &x, const Rnn &rnn, dnnl_rnn_direction_t direction) {
#define CREATE(cell, TENSORS)                                                                      \
    dnnl_##cell##_forward_primitive_desc_create(x.pd, x.engine, x.prop, direction, TENSORS(+), 0,  \
                                                x.attr)
    switch (rnn.cell) {
    case dnnl_vanilla_lstm: return CREATE(lstm, LSTM);
    case dnnl_vanilla_gru: return CREATE(gru, PLAIN);
    case dnnl_lbr_gru: return CREATE(lbr_gru, PLAIN);
    case dnnl_vanilla_augru: return CREATE(augru, WITH_ATTENTION);
    case dnnl_lbr_augru: return CREATE(lbr_augru, WITH_ATTENTION);
    default:
        return dnnl_vanilla_rnn_forward_primitive_desc_create(
            x.pd, x.engine, x.prop, x.alg, direction, PLAIN(+), 0, rnn.activation.alpha, 0, x.attr);
    }
#undef CREATE
}

dnnl_status_t create_backward(const Call &x, const Rnn &rnn, dnnl_rnn_direction_t direction,
                              unsigned flags) {
#define CREATE(cell, TENSORS)                                                                      \
    dnnl_##cell##_backward_primitive_desc_create(x.pd, x.engine, x.prop, direction, TENSORS(+),    \
                                                 TENSORS(diff), flags, x.hint, x.attr)
    switch (rnn.cell) {
    case dnnl_vanilla_lstm: return CREATE(lstm, LSTM);
    case dnnl_vanilla_gru: return CREATE(gru, PLAIN);
    case dnnl_lbr_gru: return CREATE(lbr_gru, PLAIN);
    case dnnl_vanilla_augru: return CREATE(augru, WITH_ATTENTION);
    case dnnl_lbr_augru: return CREATE(lbr_augru, WITH_ATTENTION);
    default:
        return dnnl_vanilla_rnn_backward_primitive_desc_create(
            x.pd, x.engine, x.prop, x.alg, direction, PLAIN(+), PLAIN(diff), flags,
            rnn.activation.alpha, 0, x.hint, x.attr);
    }
#undef CREATE
}

bool is_factor(int arg) { return arg == WEIGHTS || arg == WEIGHTS_ITER || arg == PROJECTION; }

// Upstream takes few int8 problems, so every other case keeps to those.
bool suits_upstream_int8(const Case &c) { return c.family == "rnn_int8" && c.on_grid; }

// Upstream takes few layouts, so two cases in three keep to those.
bool has_usual_layouts(const Case &c) {
    return c.size != Size::small || suits_upstream_int8(c) || c.cycle("usual layouts", 3) != 0;
}

Layout draw_layout(Case &c, int arg, int rank) {
    if (!has_usual_layouts(c)) return c.layout(rank, allow_any);
    const bool is_sequence = rank == 3 && arg != ATTENTION && arg != diff(ATTENTION);
    if (is_sequence && !suits_upstream_int8(c) && c.cycle("ntc", 3) == 0)
        return Layout::ordered({1, 0, 2});
    const bool must_be_packed = is_factor(arg) && c.family == "rnn_int8";
    if (must_be_packed || (arg != SRC && c.cycle("any", 4) == 0)) return Layout::of(Layout::any);
    if (is_factor(arg) && c.forward)
        return Layout::ordered(rank == 5 ? Dims{0, 1, 3, 4, 2} : Dims{0, 1, 3, 2});
    return {};
}

// Never on a grid: no RNN's sums are exact.
void fill(Case &c, Tensor &t, double low, double high) {
    Values values(t.size());
    for (double &value : values) value = c.uniform(low, high);
    t.assign(values);
}

// Small enough that neither states nor the bounds on their errors grow from step to step.
double largest_weight(int64_t inputs) { return std::min(1.0, 3.0 / inputs); }

WeightScales draw_scales(Case &c, const Dims &dims) {
    const int outputs = dims.size() == 5 ? 0b11000 : 0b1000;
    WeightScales scales{c.cycle("scales", {outputs, outputs, 0}), {}};
    for (int64_t i = 0; i < volume(masked(dims, scales.mask)); ++i)
        scales.values.push_back(c.uniform(100, 200) / largest_weight(dims[2]));
    return scales;
}

void draw_data_quantization(Case &c, RnnQuantization &q, Type type) {
    q.scale = c.pick({63.f, 100.5f});
    q.shift = type == s8 ? 0 : c.pick({128.f, 128.f, 64.f});
    c.note("scale", q.scale);
    c.note("shift", q.shift);
}

struct Sizes {
    int64_t layers, directions, steps, batch, input, hidden, state, first_state;
};

// These repeat their batch on the device, and have cells whose step is one kernel on Hopper.
bool is_long(const Case &c) { return c.family == "rnn_waves" || c.family == "rnn_huge"; }

Sizes draw_sizes(Case &c, const Rnn &rnn, Type type, bool has_projection) {
    if (c.family == "rnn_huge") return {1, 1, 1, 3 + 1, 1040, 64, 64, 64};
    if (c.family == "rnn_waves") {
        // A row of 1168 bytes is more than a ring of stages holds, and ends within a stage.
        const int64_t state = 1168 * 8 / bits(type), hidden = has_projection ? 208 : state;
        // From four steps on, weights are copied to the layout that the step's kernel takes.
        return {1, 1, 4, 2, 64, hidden, state, state};
    }
    const int64_t directions = rnn.direction >= dnnl_bidirectional_concat ? 2 : 1;
    // Steps that are one launch each: on tensor cores, or for a sample or two as sums of rows.
    if (c.family == "rnn_cells_backward") return {1, directions, 4, 19, 48, 48, 48, 48};
    if (c.family == "rnn_cells") return {1, directions, 4, c.pick({1, 2}), 72, 72, 72, 72};
    const bool small = c.size == Size::small;
    const auto channels = [&] {
        return small ? c.pick({1, 2, 3, 5, 8, 17}) : c.pick({64, 72, c.by_size(0, 64, 128)});
    };
    Sizes s;
    s.layers = small ? c.cycle("layers", {1, 1, 2, 3}) : c.cycle("layers", {1, 2});
    s.directions = directions;
    // From five steps on, layers overlap, and from 33 on their chunks grow.
    s.steps = small ? c.cycle("steps", {1, 2, 3, 5, 6, 9, 37}) : 5;
    s.batch = c.is_empty ? 0 : small ? c.pick({1, 2, 3, 7}) : c.by_size(0, 9, 70);
    s.hidden = channels();
    s.state = has_projection ? channels() : s.hidden;
    s.input = s.layers > 1 ? s.state : channels();
    s.first_state = s.steps == 1 && rnn.gates() != 3 && c.one_in(2) ? channels() : s.state;
    return s;
}

// Upstream divides by zero on an empty batch. And it holds AUGRU to one layer and to
// left2right, which its documentation does not.
bool is_beyond_upstream(const Rnn &rnn, const Sizes &s) {
    const bool is_simple = s.layers == 1 && rnn.direction == dnnl_unidirectional_left2right;
    return s.batch == 0 || (rnn.has_attention() && !is_simple);
}

Rnn add_forward_pass(Case &c, Type type) {
    const bool is_int8 = is_integer(type);
    Rnn rnn{};
    rnn.cell =
        c.cycle("cell", {dnnl_vanilla_rnn, dnnl_vanilla_lstm, dnnl_vanilla_lstm, dnnl_vanilla_lstm,
                         dnnl_vanilla_gru, dnnl_lbr_gru, dnnl_vanilla_augru, dnnl_lbr_augru});
    if (suits_upstream_int8(c))
        rnn.cell = c.pick({dnnl_vanilla_lstm, dnnl_vanilla_lstm, dnnl_vanilla_gru});
    rnn.direction = dnnl_rnn_direction_t(1 + c.cycle("direction", 4));
    if (is_long(c)) rnn.cell = c.pick({dnnl_vanilla_lstm, dnnl_vanilla_lstm, dnnl_lbr_gru});
    if (is_long(c)) rnn.direction = dnnl_unidirectional_left2right;
    if (rnn.has_attention() && c.one_in(2)) rnn.direction = dnnl_unidirectional_left2right;
    const Dims &direction = c.parameter("direction", {rnn.direction});
    c.notes += std::string(" ") + dnnl_alg_kind2str(rnn.cell);
    c.prop = is_int8 || c.family == "rnn_huge" ? dnnl_forward_inference : c.forward_prop();
    if (rnn.cell == dnnl_vanilla_rnn) {
        c.alg = c.pick({dnnl_eltwise_relu, dnnl_eltwise_tanh, dnnl_eltwise_logistic});
        rnn.activation = {c.alg, c.alg == dnnl_eltwise_relu ? c.pick({0.f, 0.25f}) : 0};
    }
    const bool is_lstm = rnn.cell == dnnl_vanilla_lstm, has_projection = is_lstm && c.one_in(2);
    const Sizes s = draw_sizes(c, rnn, type, has_projection);
    if (is_int8) draw_data_quantization(c, rnn.quantization, type);

    // Bounds grow along a long sequence, and again on the way back.
    const double damping = s.steps > 9 || c.is_forward_of_backward() ? 0.5 : 1;
    const auto input = [&](int arg, const Dims &dims, Type of, double low = -1) {
        Tensor &t = c.input(arg, dims, of, draw_layout(c, arg, dims.size()));
        const double most = is_factor(arg) ? damping * largest_weight(dims[2]) : 1;
        if (is_integer(of))
            fill(c, t, lowest(of), highest(of));
        else
            fill(c, t, low * most, most);
        // With weights of 7 bits, upstream's pairs of products do not saturate.
        if (is_factor(arg) && suits_upstream_int8(c))
            for (double &value : t.values) value = std::trunc(value / 2);
    };
    const auto output = [&](int arg, const Dims &dims, Type of) {
        c.output(arg, dims, of, draw_layout(c, arg, dims.size()));
    };
    const auto stacked = [&](const Dims &inner) { return joined({s.layers, s.directions}, inner); };
    const Type weights = is_int8 ? s8 : type, real = bits(type) == 16 && c.one_in(2) ? type : f32;
    const Type state = is_int8 && c.one_in(2) ? f32 : type;
    const bool has_first = c.cycle("first state", 4) != 0, has_last = c.cycle("last state", 4) != 0;
    const int64_t halves = rnn.direction == dnnl_bidirectional_concat ? 2 : 1;

    input(SRC, {s.steps, s.batch, s.input}, type);
    if (has_first) input(SRC_ITER, stacked({s.batch, s.first_state}), state);
    if (has_first && is_lstm) input(SRC_ITER_C, stacked({s.batch, s.hidden}), real);
    if (rnn.has_attention()) input(ATTENTION, {s.steps, s.batch, 1}, is_int8 ? f32 : type, 0);
    input(WEIGHTS, stacked({s.input, rnn.gates(), s.hidden}), weights);
    input(WEIGHTS_ITER, stacked({s.first_state, rnn.gates(), s.hidden}), weights);
    if (is_lstm && c.one_in(2)) input(PEEPHOLE, stacked({3, s.hidden}), f32);
    if (has_projection) input(PROJECTION, stacked({s.hidden, s.state}), weights);
    if (c.cycle("bias", 8) != 0)
        input(BIAS, stacked({rnn.gates() + rnn.is_linear_before_reset(), s.hidden}), real);
    output(DST, {s.steps, s.batch, halves * s.state}, is_int8 && c.one_in(2) ? f32 : type);
    if (has_last) output(DST_ITER, stacked({s.batch, s.state}), state);
    if (has_last && is_lstm) output(DST_ITER_C, stacked({s.batch, s.hidden}), real);
    if (is_int8)
        rnn.quantization.weights =
            draw_scales(c, c[s.input > s.first_state ? WEIGHTS : WEIGHTS_ITER].dims);
    if (is_int8 && has_projection) rnn.quantization.projection = draw_scales(c, c[PROJECTION].dims);
    if (is_int8) set_quantization(c, rnn.quantization, has_projection);

    if (type == f32 && !c.is_forward_of_backward() && c.one_in(c.by_size(4, 2, 2)))
        c.attributes.fpmath = dnnl_fpmath_mode_tf32;
    c.is_beyond_upstream = is_beyond_upstream(rnn, s);
    c.want_is_final = true;
    c.reference = [&c, rnn] { rnn_reference(rnn, c); };
    c.create = [rnn, &direction](const Call &x) {
        return create_forward(x, rnn, dnnl_rnn_direction_t(direction[0]));
    };
    return rnn;
}

void forward(Case &c) { add_forward_pass(c, c.float_type()); }

void int8(Case &c) { add_forward_pass(c, c.on_grid ? u8 : c.pick({u8, s8})); }

void stretch_batch(Case &c, int64_t period, int64_t count) {
    for (Tensor &t : c.tensors) {
        if (t.arg >= WEIGHTS) continue;
        if (t.layout.kind == Layout::any) t.layout = {};
        t.stretch = {t.rank() - 2, period, count};
    }
}

void waves(Case &c) {
    add_forward_pass(c, c.cycle("type", {f16, bf16, f32, u8}));
    if (c[SRC].type == f32) c.attributes.fpmath = dnnl_fpmath_mode_tf32;
    stretch_batch(c, 2, c.cycle("batch", {2, 32, 35}));
}

// The input passes 2^32 elements.
void huge(Case &c) {
    add_forward_pass(c, f16);
    stretch_batch(c, 3, 1390001);
}

void backward(Case &c) {
    Case &f = c.add_forward();
    const Rnn rnn = add_forward_pass(f, f.float_type());
    c.prop = dnnl_backward;
    c.alg = f.alg;
    const bool overwrites = c.cycle("overwrite", 3) == 0;
    c.note("overwrite", overwrites);
    f.reference();
    for (const Tensor &primal : f.tensors) {
        Tensor &given = c.input(primal);
        given.is_output = false;
        if (primal.is_output) given.assign(primal.want);
        if (is_factor(primal.arg)) given.layout = draw_layout(c, primal.arg, primal.rank());

        const int arg = diff(primal.arg);
        Tensor &gradient = c.output(arg, primal.dims, f32, draw_layout(c, arg, primal.rank()));
        gradient.is_output = !primal.is_output;
        // Finite differences check the cases off the grid, whose gradients must start from zero.
        const double start = c.on_grid ? 1 : 0;
        if (primal.is_output) fill(c, gradient, -1, 1);
        if (arg >= DIFF_WEIGHTS && !overwrites) fill(c, gradient, -start, start);
    }
    c.reference = [&c, rnn] { rnn_reference(rnn, c); };
    c.create = [rnn, overwrites, &direction = c.parameter("direction", {})](const Call &x) {
        return create_backward(x, rnn, dnnl_rnn_direction_t(direction[0]),
                               overwrites ? dnnl_rnn_flags_diff_weights_overwrite : 0);
    };
}

// The reorders that make an int8 RNN's tensors, all under one set of attributes.
void reorder(Case &c) {
    enum Kind { sequence, states, weights, projection };
    const Kind kind = c.cycle("kind", {sequence, states, weights, weights, projection});
    const int64_t wide = c.pick({5, 16, 150}), narrow = c.pick({2, 3, 7});
    const Dims dims = kind == sequence  ? Dims{3, narrow, wide}
                      : kind == weights ? Dims{2, 1, narrow, 4, wide}
                                        : Dims{1, 2, narrow, wide};
    const bool is_data = kind == sequence || kind == states;
    const Type type = is_data ? c.pick({u8, u8, s8}) : s8;
    RnnQuantization q;
    draw_data_quantization(c, q, is_data ? type : u8);
    if (!is_data) (kind == weights ? q.weights : q.projection) = draw_scales(c, dims);
    Tensor &src = c.input(SRC, dims, f32, draw_layout(c, SRC, dims.size()));
    Tensor &dst = c.output(DST, dims, type,
                           kind == projection ? Layout::ordered({0, 1, 3, 2})
                           : kind == weights  ? c.layout(5)
                                              : Layout());
    if (src.layout.kind == Layout::any) src.layout = {};
    const double most = is_data ? 2.5 : largest_weight(narrow);
    fill(c, src, -most, most);
    c.reference = [&src, &dst, q, kind, is_data] {
        const Values scales = is_data
                                  ? Values(src.size(), q.scale)
                                  : (kind == weights ? q.weights : q.projection).spread(src.dims);
        for (size_t i = 0; i < scales.size(); ++i)
            dst.want.push_back(Num(src.values[i]) * scales[i] + (is_data ? q.shift : 0));
    };
    set_quantization(c, q, true);
    set_reorder_call(c);
}

const Family families[] = {{"rnn", 16, 3, forward},        {"rnn_backward", 8, 2, backward},
                           {"rnn_huge", 1, huge, "huge"},  {"rnn_int8", 8, 1, int8},
                           {"rnn_reorder", 5, 0, reorder}, {"rnn_waves", 12, waves, "large"},
                           {"rnn_cells", 8, forward, "large"},
                           {"rnn_cells_backward", 8, backward, "large"}};

} // namespace
