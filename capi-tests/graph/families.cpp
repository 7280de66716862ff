// Whole graphs: one op, the fusions, random DAGs, and graphs that break one rule.
#include <utility>

#include "graph.hpp"

namespace {

// Each is continuous and of modest slope, so that an error in its input stays small.
Id draw_follower(Graph &g, Id src) {
    if (g.c.one_in(6)) return g.map(OP(multiply), {src, g.map(OP(sigmoid), {src})});
    if (g.c.one_in(2))
        return draw_unary(g,
                          g.c.pick({OP(abs), OP(clamp), OP(elu), OP(gelu), OP(hard_swish),
                                    OP(leaky_relu), OP(mish), OP(relu), OP(sigmoid), OP(tanh)}),
                          src);
    return draw_binary(
        g, g.c.pick({OP(add), OP(divide), OP(maximum), OP(minimum), OP(multiply), OP(subtract)}),
        src);
}

Id draw_chain(Graph &g, Id src) {
    for (int count = g.c.range(1, 3); count > 0; --count) src = draw_follower(g, src);
    return src;
}

Id draw_dequantized(Graph &g, const Dims &dims, int channel_axis, Type type) {
    const Id src = g.typed_input(dims, type, type == s8 ? -9 : 0, 9);
    return draw_quantization(g, OP(dequantize), src, channel_axis);
}

void draw_folded_convolution(Graph &g, const Source &plain) {
    Id value = draw_convolution(g, OP(convolution), plain);
    Setting format = g.nodes.back().settings[0];
    for (const Setting &setting : g.nodes.back().settings)
        if (setting.name == ATTR(data_format)) format = setting;
    const Dims channels{format.text == "NCX" ? g.dims(value)[1] : g.dims(value).back()};
    const auto parameter = [&](double low) { return g.typed_input(channels, f32, low, 2); };
    if (g.nodes.back().inputs.size() == 2)
        value = g.map(OP(bias_add), {value, g.input(channels)}, {format});
    draw_chain(g, g.map(OP(batch_norm_inference),
                        {value, parameter(-2), parameter(-2), parameter(-2), parameter(0.5)},
                        {format, {ATTR(epsilon), 0.25}}));
}

void draw_quantized(Graph &g, bool contracts) {
    g.type = f32;
    bool is_first = true;
    const Source source = [&](const Dims &dims, int channel_axis) {
        return draw_dequantized(g, dims, channel_axis, std::exchange(is_first, false) ? u8 : s8);
    };
    Id value;
    if (contracts) {
        value =
            g.c.one_in(2) ? draw_matmul(g, source) : draw_convolution(g, OP(convolution), source);
        if (g.c.one_in(2))
            value = g.map(OP(add), {value, draw_dequantized(g, g.dims(value), -1, s8)});
        value = g.map(OP(relu), {value});
    } else if (const int turn = g.c.number / fusion_count % 4; turn == 0) {
        value = draw_pooling(g, g.c.pick({OP(max_pool), OP(avg_pool)}), source);
    } else if (turn == 1) {
        value = draw_view(g, OP(static_transpose), source(g.shape(2, 4), -1));
    } else if (turn == 2) {
        const Ids sources{source({2, 3, 5}, -1), source({2, 4, 5}, 1), g.input({2, 1, 5})};
        value = g.add(OP(concat), sources, {2, 8, 5}, {{ATTR(axis), 1.0}});
    } else if (g.c.one_in(2)) {
        value = g.add(g.c.pick({OP(reduce_mean), OP(reduce_min)}), {source({3, 40}, -1)}, {3},
                      {{ATTR(axes), Dims{1}}});
    } else {
        value = g.add(OP(interpolate), {source({1, 4, 3}, -1)}, {1, 8, 3},
                      {{ATTR(mode), "linear"}, {ATTR(sizes), Dims{8}}});
    }
    draw_quantization(g, OP(quantize), value, -1);
}

void draw_gated_mlp(Graph &g) {
    const int64_t rows = g.c.pick({1, 24}), narrow = 16, wide = 32, group = 8;
    const bool is_packed = g.c.one_in(2);
    const auto weights = [&](int64_t k, int64_t n) {
        if (!is_packed) return g.input({k, n}, -0.5, 0.5);
        const Ids inputs{g.typed_input({k, n}, u4, 0, 15), g.input({k / group, n}, 0.125, 0.125),
                         g.typed_input({k / group, n}, u8, 6, 9)};
        return g.map(OP(dynamic_dequantize), inputs,
                     {{ATTR(qtype), "per_group"}, {ATTR(group_shape), Dims{group, 1}}}, g.type);
    };
    const Id src = g.input({rows, narrow});
    const auto project = [&] {
        return g.add(OP(matmul), {src, weights(narrow, wide)}, {rows, wide}, {}, f32);
    };
    const Id first = project(), second = project();
    const auto [gate, up] = g.c.one_in(2) ? std::pair(first, second) : std::pair(second, first);
    const Id opened = g.c.one_in(2) ? g.map(OP(gelu), {gate})
                                    : g.map(OP(multiply), {gate, g.map(OP(sigmoid), {gate})});
    Id hidden = g.map(OP(multiply), {opened, up});
    if (g.type != f32) hidden = g.map(OP(type_cast), {hidden}, {}, g.type);
    g.add(OP(matmul), {hidden, weights(wide, narrow)}, {rows, narrow});
}

} // namespace

void draw_single(Graph &g) {
    const Kind kind = Kind(g.c.number % kind_count);
    if (kind == OP(end) || kind == OP(wildcard)) throw Skip{"the caller runs it"};
    draw_op(g, kind);
}

void draw_fusion(Graph &g) {
    const Source plain = [&](const Dims &dims, int) { return g.input(dims); };
    switch (g.c.number % fusion_count) {
    case 0: return (void)draw_chain(g, draw_matmul(g, plain));
    case 1: return draw_folded_convolution(g, plain);
    case 2: return (void)draw_chain(g, draw_convolution(g, OP(conv_transpose), plain));
    case 3: return draw_quantized(g, true);
    case 4: return draw_quantized(g, false);
    case 5:
        return (void)draw_chain(
            g, draw_op(g, g.c.pick({OP(layer_norm), OP(group_norm), OP(rms_norm)})));
    case 6: return draw_gated_mlp(g);
    case 7:
        return (void)draw_chain(g, draw_op(g, g.c.pick({OP(softmax), OP(max_pool), OP(reduce_mean),
                                                        OP(interpolate), OP(add)})));
    default:
        draw_view(g, OP(static_reshape), draw_view(g, OP(static_transpose), draw_matmul(g, plain)));
    }
}

// Any op may read any earlier tensor, so values are shared, and some are read by nothing.
void draw_random_dag(Graph &g) {
    g.type = f32, g.max_partitions = SIZE_MAX;
    const Dims square{6, 6};
    Ids made{g.input(square, -1, 1), g.input(square, -1, 1)};
    const auto earlier = [&] {
        return made[g.c.range(made.size() - std::min<size_t>(made.size(), 4), made.size() - 1)];
    };
    for (int count = g.c.range(4, 9); count > 0; --count) {
        const Id a = earlier(), b = earlier();
        switch (g.c.range(0, 7)) {
        case 0: made.push_back(g.map(OP(tanh), {g.map(OP(matmul), {a, b})})); break;
        case 1: made.push_back(g.map(OP(softmax), {a})); break;
        case 2: made.push_back(draw_view(g, OP(static_transpose), a)); break;
        case 3:
            made.push_back(g.map(OP(subtract),
                                 {b, g.add(OP(reduce_mean), {a}, {6}, {{ATTR(axes), Dims{0}}})}));
            break;
        case 4: made.push_back(g.map(OP(sigmoid), {a})); break;
        case 5: g.add(OP(concat), {g.map(OP(relu), {a}), b}, {12, 6}, {{ATTR(axis), 0.0}}); break;
        default: made.push_back(g.map(g.c.pick({OP(add), OP(maximum), OP(subtract)}), {a, b}));
        }
    }
    // The order in which ops are added must not matter.
    for (size_t i = g.nodes.size(); i > 1; --i)
        std::swap(g.nodes[i - 1], g.nodes[g.c.range(0, i - 1)]);
}

void draw_malformed(Graph &g) {
    g.type = f32;
    const Id dst =
        draw_op(g, g.c.pick({OP(convolution), OP(hard_sigmoid), OP(clamp), OP(static_transpose)}));
    const Id last = g.map(OP(relu), {dst});
    Node &node = g.nodes[0];
    switch (g.c.number % fault_count) {
    case 0: node.settings.erase(node.settings.begin()); break;
    case 1: node.settings.push_back({ATTR(momentum), 0.5}); break;
    case 2: node.inputs.insert(node.inputs.end(), 3, node.inputs[0]); break;
    case 3: g.edges[node.inputs[0]].type = s32; break;
    case 4: node.inputs[0] = last; break;
    case 5:
        g.edges[last].id = node.inputs[0], g.edges[last].dims.push_back(2),
        g.edges[last].hides_dims = false;
        break;
    case 6: node.settings.push_back({ATTR(data_format), "NHWC"}); break;
    default: g.nodes.pop_back(); g.edges[dst].dims[0] += 1, g.edges[dst].hides_dims = false;
    }
}
