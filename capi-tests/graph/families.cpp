// Whole graphs: one op, the fusions, tangles of ops, and graphs that break one rule.
#include <utility>

#include "sketch.hpp"

namespace {

// Each is continuous and of modest slope, so that an error in its input stays small.
Id draw_follower(Sketch &s, Id src) {
    if (s.c.one_in(6)) return s.map(OP(multiply), {src, s.map(OP(sigmoid), {src})});
    if (s.c.one_in(2))
        return draw_unary(s,
                          s.c.pick({OP(abs), OP(clamp), OP(elu), OP(gelu), OP(hard_swish),
                                    OP(leaky_relu), OP(mish), OP(relu), OP(sigmoid), OP(tanh)}),
                          src);
    return draw_binary(
        s, s.c.pick({OP(add), OP(divide), OP(maximum), OP(minimum), OP(multiply), OP(subtract)}),
        src);
}

Id draw_chain(Sketch &s, Id src) {
    for (int count = s.c.range(1, 3); count > 0; --count) src = draw_follower(s, src);
    return src;
}

Id draw_dequantized(Sketch &s, const Dims &dims, int channel_axis, Type type) {
    const Id src = s.typed_input(dims, type, type == s8 ? -9 : 0, 9);
    return draw_quantization(s, OP(dequantize), src, channel_axis);
}

void draw_folded_convolution(Sketch &s, const Source &plain) {
    Id value = draw_convolution(s, OP(convolution), plain);
    Setting format = s.nodes.back().settings[0];
    for (const Setting &setting : s.nodes.back().settings)
        if (setting.name == ATTR(data_format)) format = setting;
    const Dims channels{format.text == "NCX" ? s.dims(value)[1] : s.dims(value).back()};
    const auto parameter = [&](double low) { return s.typed_input(channels, f32, low, 2); };
    if (s.nodes.back().inputs.size() == 2)
        value = s.map(OP(bias_add), {value, s.input(channels)}, {format});
    draw_chain(s, s.map(OP(batch_norm_inference),
                        {value, parameter(-2), parameter(-2), parameter(-2), parameter(0.5)},
                        {format, {ATTR(epsilon), 0.25}}));
}

void draw_quantized(Sketch &s, bool contracts) {
    s.type = f32;
    bool is_first = true;
    const Source source = [&](const Dims &dims, int channel_axis) {
        return draw_dequantized(s, dims, channel_axis, std::exchange(is_first, false) ? u8 : s8);
    };
    Id value;
    if (contracts) {
        value =
            s.c.one_in(2) ? draw_matmul(s, source) : draw_convolution(s, OP(convolution), source);
        if (s.c.one_in(2))
            value = s.map(OP(add), {value, draw_dequantized(s, s.dims(value), -1, s8)});
        value = s.map(OP(relu), {value});
    } else if (const int turn = s.c.number / fusion_count % 4; turn == 0) {
        value = draw_pooling(s, s.c.pick({OP(max_pool), OP(avg_pool)}), source);
    } else if (turn == 1) {
        value = draw_view(s, OP(static_transpose), source(s.shape(2, 4), -1));
    } else if (turn == 2) {
        const Ids sources{source({2, 3, 5}, -1), source({2, 4, 5}, 1), s.input({2, 1, 5})};
        value = s.add(OP(concat), sources, {2, 8, 5}, {{ATTR(axis), 1.0}});
    } else if (s.c.one_in(2)) {
        value = s.add(s.c.pick({OP(reduce_mean), OP(reduce_min)}), {source({3, 40}, -1)}, {3},
                      {{ATTR(axes), Dims{1}}});
    } else {
        value = s.add(OP(interpolate), {source({1, 4, 3}, -1)}, {1, 8, 3},
                      {{ATTR(mode), "linear"}, {ATTR(sizes), Dims{8}}});
    }
    draw_quantization(s, OP(quantize), value, -1);
}

void draw_gated_mlp(Sketch &s) {
    const int64_t rows = s.c.pick({1, 24}), narrow = 16, wide = 32, group = 8;
    const bool is_packed = s.c.one_in(2);
    const auto weights = [&](int64_t k, int64_t n) {
        if (!is_packed) return s.input({k, n}, -0.5, 0.5);
        const Ids inputs{s.typed_input({k, n}, u4, 0, 15), s.input({k / group, n}, 0.125, 0.125),
                         s.typed_input({k / group, n}, u8, 6, 9)};
        return s.map(OP(dynamic_dequantize), inputs,
                     {{ATTR(qtype), "per_group"}, {ATTR(group_shape), Dims{group, 1}}}, s.type);
    };
    const Id src = s.input({rows, narrow});
    const auto project = [&] {
        return s.add(OP(matmul), {src, weights(narrow, wide)}, {rows, wide}, {}, f32);
    };
    const Id first = project(), second = project();
    const auto [gate, up] = s.c.one_in(2) ? std::pair(first, second) : std::pair(second, first);
    const Id opened = s.c.one_in(2) ? s.map(OP(gelu), {gate})
                                    : s.map(OP(multiply), {gate, s.map(OP(sigmoid), {gate})});
    Id hidden = s.map(OP(multiply), {opened, up});
    if (s.type != f32) hidden = s.map(OP(type_cast), {hidden}, {}, s.type);
    s.add(OP(matmul), {hidden, weights(wide, narrow)}, {rows, narrow});
}

} // namespace

void draw_single(Sketch &s) {
    const Kind kind = Kind(s.c.number % kind_count);
    if (kind == OP(end) || kind == OP(wildcard)) throw Skip{"the caller runs it"};
    draw_op(s, kind);
}

void draw_fusion(Sketch &s) {
    const Source plain = [&](const Dims &dims, int) { return s.input(dims); };
    switch (s.c.number % fusion_count) {
    case 0: return (void)draw_chain(s, draw_matmul(s, plain));
    case 1: return draw_folded_convolution(s, plain);
    case 2: return (void)draw_chain(s, draw_convolution(s, OP(conv_transpose), plain));
    case 3: return draw_quantized(s, true);
    case 4: return draw_quantized(s, false);
    case 5:
        return (void)draw_chain(
            s, draw_op(s, s.c.pick({OP(layer_norm), OP(group_norm), OP(rms_norm)})));
    case 6: return draw_gated_mlp(s);
    case 7:
        return (void)draw_chain(s, draw_op(s, s.c.pick({OP(softmax), OP(max_pool), OP(reduce_mean),
                                                        OP(interpolate), OP(add)})));
    default:
        draw_view(s, OP(static_reshape), draw_view(s, OP(static_transpose), draw_matmul(s, plain)));
    }
}

// Any op may read any earlier tensor, so values are shared, and some are read by nothing.
void draw_tangle(Sketch &s) {
    s.type = f32, s.most_partitions = SIZE_MAX;
    const Dims square{6, 6};
    Ids made{s.input(square, -1, 1), s.input(square, -1, 1)};
    const auto earlier = [&] {
        return made[s.c.range(made.size() - std::min<size_t>(made.size(), 4), made.size() - 1)];
    };
    for (int count = s.c.range(4, 9); count > 0; --count) {
        const Id a = earlier(), b = earlier();
        switch (s.c.range(0, 7)) {
        case 0: made.push_back(s.map(OP(tanh), {s.map(OP(matmul), {a, b})})); break;
        case 1: made.push_back(s.map(OP(softmax), {a})); break;
        case 2: made.push_back(draw_view(s, OP(static_transpose), a)); break;
        case 3:
            made.push_back(s.map(OP(subtract),
                                 {b, s.add(OP(reduce_mean), {a}, {6}, {{ATTR(axes), Dims{0}}})}));
            break;
        case 4: made.push_back(s.map(OP(sigmoid), {a})); break;
        case 5: s.add(OP(concat), {s.map(OP(relu), {a}), b}, {12, 6}, {{ATTR(axis), 0.0}}); break;
        default: made.push_back(s.map(s.c.pick({OP(add), OP(maximum), OP(subtract)}), {a, b}));
        }
    }
    // The order in which ops are added must not matter.
    for (size_t i = s.nodes.size(); i > 1; --i)
        std::swap(s.nodes[i - 1], s.nodes[s.c.range(0, i - 1)]);
}

void draw_malformed(Sketch &s) {
    s.type = f32;
    const Id dst =
        draw_op(s, s.c.pick({OP(convolution), OP(hard_sigmoid), OP(clamp), OP(static_transpose)}));
    const Id last = s.map(OP(relu), {dst});
    Node &node = s.nodes[0];
    switch (s.c.number % fault_count) {
    case 0: node.settings.erase(node.settings.begin()); break;
    case 1: node.settings.push_back({ATTR(momentum), 0.5}); break;
    case 2: node.inputs.insert(node.inputs.end(), 3, node.inputs[0]); break;
    case 3: s.edges[node.inputs[0]].type = s32; break;
    case 4: node.inputs[0] = last; break;
    case 5:
        s.edges[last].id = node.inputs[0], s.edges[last].dims.push_back(2),
        s.edges[last].hides_dims = false;
        break;
    case 6: node.settings.push_back({ATTR(data_format), "NHWC"}); break;
    default: s.nodes.pop_back(); s.edges[dst].dims[0] += 1, s.edges[dst].hides_dims = false;
    }
}
