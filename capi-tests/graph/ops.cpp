// Draws each kind of op, with the dims that its documentation gives its outputs.
#include <algorithm>

#include "graph.hpp"

namespace {

bool among(Kind kind, std::initializer_list<Kind> kinds) {
    return std::count(kinds.begin(), kinds.end(), kind);
}

// How an op lays out a batch of images.
struct Format {
    explicit Format(Graph &g) : is_last(g.c.one_in(2)) {}
    Setting setting() const { return {ATTR(data_format), is_last ? "NXC" : "NCX"}; }
    int axis(const Dims &dims) const { return is_last ? dims.size() - 1 : 1; }
    Dims dims(int64_t batch, int64_t channels, const Dims &spatial) const {
        return is_last ? joined(joined({batch}, spatial), {channels})
                       : joined({batch, channels}, spatial);
    }
    bool is_last;
};

// A window that slides over `wide`, and takes `narrow` places.
struct Window {
    Window(Graph &g, bool dilates, bool may_round_up, bool is_transposed) {
        const std::string mode = g.c.pick({"None", "None", "SAME_UPPER", "SAME_LOWER", "VALID"});
        const bool rounds_up = may_round_up && mode == "None" && g.c.one_in(2);
        Dims strides, dilations, left, right, added;
        for (int count = g.c.pick({1, 2, 2, 3}); count > 0; --count) {
            const int64_t taps = g.c.range(2, 3), stride = g.c.range(1, 2);
            const int64_t step = dilates ? g.c.range(1, 2) : 1, span = (taps - 1) * step + 1;
            const int64_t extent = span + g.c.range(1, 3);
            left.push_back(g.c.range(0, 1)), right.push_back(g.c.range(0, !rounds_up));
            const int64_t padding = mode == "None" ? left.back() + right.back() : 0;
            const int64_t room = extent + padding - span;
            const bool is_same = mode[0] == 'S';
            narrow.push_back(is_same ? (extent + stride - 1) / stride
                                     : (room + rounds_up * (stride - 1)) / stride + 1);
            wide.push_back(is_same && is_transposed ? narrow.back() * stride : extent);
            added.push_back(is_same ? 0 : room % stride);
            kernel.push_back(taps), strides.push_back(stride), dilations.push_back(step);
        }
        settings = {{ATTR(strides), strides},
                    {ATTR(pads_begin), left},
                    {ATTR(pads_end), right},
                    {ATTR(auto_pad), mode.c_str()}};
        if (dilates) settings.push_back({ATTR(dilations), dilations});
        if (rounds_up) settings.push_back({ATTR(rounding_type), "ceil"});
        if (is_transposed) settings.push_back({ATTR(output_padding), added});
    }
    Dims wide, narrow, kernel;
    Settings settings;
};

Id draw_normalization(Graph &g, Kind kind) {
    const Format format(g);
    const bool is_layer = among(kind, {OP(layer_norm), OP(layer_norm_backward), OP(rms_norm)});
    const int64_t groups = g.c.range(1, 3), channels = groups * g.c.pick({2, 3, 20});
    const Dims dims = is_layer ? joined(g.shape(1, 3), {channels})
                               : format.dims(2, channels, {g.c.range(2, 4), 3});
    const Dims statistics = is_layer                 ? Dims(dims.begin(), dims.end() - 1)
                            : kind == OP(group_norm) ? Dims{2, groups}
                                                     : Dims{channels};
    const auto parameter = [&] { return g.typed_input({channels}, f32, -2, 2); };
    const Id src = g.input(dims);
    // Without gamma, upstream leaves the statistics' share out of this gradient.
    const bool is_affine = kind == OP(batch_norm_backward) || !g.c.one_in(3), keeps = g.c.one_in(2);
    Node node{kind, {src}, {g.output(dims, g.type)}, {{ATTR(epsilon), 0.25}}};
    const auto reads = [&](const Ids &ids) {
        node.inputs.insert(node.inputs.end(), ids.begin(), ids.end());
    };
    const auto reads_statistics = [&] {
        reads({g.typed_input(statistics, f32, -1, 1), g.typed_input(statistics, f32, 0.5, 2)});
    };
    const auto writes = [&](int count, const Dims &own) {
        while (count--) node.outputs.push_back(g.output(own, f32));
    };
    if (!is_layer) node.settings.push_back(format.setting());
    if (kind == OP(group_norm)) node.settings.push_back({ATTR(groups), double(groups)});
    if (among(kind, {OP(layer_norm), OP(layer_norm_backward), OP(group_norm)}))
        node.settings.push_back({ATTR(use_affine), double(is_affine)});
    switch (kind) {
    case OP(batch_norm_inference): reads({parameter(), parameter()}), reads_statistics(); break;
    case OP(batch_norm_forward_training):
        reads_statistics(), writes(4, statistics);
        if (is_affine) reads({parameter(), parameter()});
        if (keeps) node.settings.push_back({ATTR(momentum), 0.875});
        break;
    case OP(batch_norm_backward):
    case OP(layer_norm_backward):
        reads({g.input(dims)}), reads_statistics();
        if (is_affine) reads({parameter()}), writes(2, {channels});
        if (is_affine && is_layer) reads({parameter()});
        break;
    case OP(rms_norm):
        if (is_affine) reads({parameter()});
        break;
    default:
        node.settings.push_back({ATTR(keep_stats), double(keeps)});
        if (is_affine) reads({parameter(), parameter()});
        writes(2 * keeps, statistics);
    }
    g.nodes.push_back(node);
    return node.outputs[0];
}

Id draw_interpolation(Graph &g, Kind kind) {
    const Format format(g);
    Dims from(g.c.range(1, 3)), to;
    const Values scales(from.size(), g.c.pick({0.5, 1.5, 2.0}));
    for (int64_t &dim : from) to.push_back((dim = 2 * g.c.range(1, 3)) * scales[0]);
    const Settings settings{format.setting(),
                            {ATTR(mode), g.c.pick({"nearest", "linear"})},
                            g.c.one_in(2) ? Setting(ATTR(sizes), to)
                                          : Setting(ATTR(scales), scales)};
    const Id src = g.input(format.dims(2, 3, from));
    if (kind == OP(interpolate)) return g.add(kind, {src}, format.dims(2, 3, to), settings);
    return g.map(kind, {src, g.input(format.dims(2, 3, to))}, settings);
}

Id draw_reduction(Graph &g, Kind kind) {
    const Dims dims = g.shape(2, 4);
    const bool keeps = g.c.one_in(2);
    const int64_t rank = dims.size(),
                  longest = std::max_element(dims.begin(), dims.end()) - dims.begin();
    Dims axes, left;
    for (int64_t axis = 0; axis < rank; ++axis) {
        const bool is_reduced = axis == longest || (kind != OP(reduce_prod) && g.c.one_in(3));
        if (is_reduced) axes.push_back(axis - rank * g.c.range(0, 1));
        if (!is_reduced || keeps) left.push_back(is_reduced ? 1 : dims[axis]);
    }
    const Id src = kind == OP(reduce_prod) ? g.input(dims, 0.75, 1.25) : g.input(dims);
    return g.add(kind, {src}, left, {{ATTR(axes), axes}, {ATTR(keep_dims), double(keeps)}});
}

Id draw_softmax(Graph &g, Kind kind) {
    Dims dims = g.shape(2, 4);
    const int axis = g.c.range(0, dims.size() - 1);
    const Settings settings{{ATTR(axis), double(axis - int(dims.size()) * g.c.range(0, 1))}};
    if (kind == OP(softmax_backward))
        return g.map(kind, {g.input(dims), g.input(dims, 0, 1)}, settings);
    if (kind == OP(log_softmax_backward))
        return g.map(kind, {g.input(dims), g.input(dims, -3, 0)}, settings);
    const Id dst = g.map(kind, {g.input(dims)}, settings);
    dims[axis] = 1;
    if (kind == OP(softmax) && g.c.one_in(2)) g.nodes.back().outputs.push_back(g.output(dims, f32));
    return dst;
}

// Ops with a parameter for each channel.
Id draw_channelwise(Graph &g, Kind kind) {
    const Format format(g);
    const Dims channels{g.c.range(2, 9)}, dims = format.dims(2, channels[0], g.shape(2, 3));
    const Id src = g.input(dims);
    if (kind == OP(bias_add_backward)) return g.add(kind, {src}, channels, {format.setting()});
    const Id dst = g.map(kind, {src, g.input(channels)}, {format.setting()});
    if (kind == OP(prelu_backward)) {
        g.nodes.back().inputs.push_back(g.input(dims));
        g.nodes.back().outputs.push_back(g.output(channels, g.type));
    }
    return dst;
}

} // namespace

Id draw_unary(Graph &g, Kind kind, Id src) {
    Settings settings;
    if (among(kind, {OP(elu), OP(elu_backward), OP(leaky_relu), OP(hard_sigmoid),
                     OP(hard_sigmoid_backward)}))
        settings.push_back({ATTR(alpha), g.c.pick({0.25, 0.5})});
    if (among(kind, {OP(pow), OP(softplus), OP(softplus_backward), OP(hard_sigmoid),
                     OP(hard_sigmoid_backward)}))
        settings.push_back({ATTR(beta), g.c.pick({0.5, 2.0})});
    if (among(kind, {OP(clamp), OP(clamp_backward)}))
        settings = {{ATTR(min), -0.5}, {ATTR(max), 1.0}};
    if (among(kind, {OP(gelu), OP(gelu_backward)}))
        settings.push_back({ATTR(mode), g.c.pick({"gelu_erf", "gelu_tanh"})});
    const bool may_use_dst =
        among(kind, {OP(clamp_backward), OP(elu_backward), OP(relu_backward), OP(sigmoid_backward),
                     OP(sqrt_backward), OP(tanh_backward)});
    if (may_use_dst && !g.c.one_in(3)) settings.push_back({ATTR(use_dst), double(g.c.one_in(2))});
    const bool is_gradient =
        may_use_dst ||
        among(kind, {OP(abs_backward), OP(gelu_backward), OP(hard_sigmoid_backward),
                     OP(hard_swish_backward), OP(mish_backward), OP(softplus_backward)});
    return g.map(kind, is_gradient ? Ids{src, g.input(g.dims(src))} : Ids{src}, settings);
}

Id draw_binary(Graph &g, Kind kind, Id src) {
    const Dims dims = g.dims(src);
    Dims part = g.c.one_in(2) ? dims : g.c.broadcast(dims);
    while (!part.empty() && part[0] == 1 && g.c.one_in(2)) part.erase(part.begin());
    Ids inputs{src, g.typed_input(part, g.edges[src].type, kind == OP(divide) ? 0.5 : -2, 2)};
    if (kind != OP(divide) && g.c.one_in(3)) std::swap(inputs[0], inputs[1]);
    if (kind != OP(divide) && g.c.one_in(8)) inputs = {src, src};
    const Type type = kind == OP(greater_equal) ? dnnl_boolean : g.edges[src].type;
    if (kind == OP(select))
        inputs.insert(inputs.begin(), g.typed_input(g.c.broadcast(dims), dnnl_boolean, 0, 1));
    return g.add(kind, inputs, dims, {}, type);
}

Id draw_matmul(Graph &g, const Source &source) {
    const int64_t m = g.c.pick({1, 5, 40}), k = g.c.pick({3, 16, 64}), n = g.c.pick({2, 7, 32});
    const bool turns_a = g.c.one_in(3), turns_b = g.c.one_in(3);
    const Dims batch = g.c.pick<Dims>({{}, {}, {3}, {2, 3}});
    Dims a = joined(batch, turns_a ? Dims{k, m} : Dims{m, k}), dst = joined(batch, {m, n});
    Dims b =
        joined(g.c.one_in(2) ? Dims{} : g.c.broadcast(batch), turns_b ? Dims{n, k} : Dims{k, n});
    int channel_axis = b.size() - 1 - turns_b;
    if (batch.empty() && g.c.one_in(4))
        a = {k}, dst = {n};
    else if (g.c.one_in(8))
        b = {k}, dst.pop_back(), channel_axis = -1;
    Ids inputs{source(a, -1), source(b, channel_axis)};
    if (b.size() > 1 && g.c.one_in(2)) inputs.push_back(g.input({n}));
    return g.add(OP(matmul), inputs, dst,
                 {{ATTR(transpose_a), double(turns_a)}, {ATTR(transpose_b), double(turns_b)}});
}

Id draw_convolution(Graph &g, Kind kind, const Source &source) {
    const bool is_transposed =
        kind >= OP(conv_transpose) && kind <= OP(conv_transpose_backward_weights);
    const Format format(g);
    Window window(g, true, false, among(kind, {OP(conv_transpose), OP(convolution_backward_data)}));
    const int64_t groups = g.c.pick({1, 1, 2, 3}), wide = g.c.pick({1, 3, 8}),
                  narrow = g.c.pick({1, 2, 8});
    Dims src = format.dims(2, groups * wide, window.wide),
         dst = format.dims(2, groups * narrow, window.narrow);
    if (is_transposed) std::swap(src, dst);
    const bool is_spatial_first = g.c.one_in(2);
    const Dims weights = is_spatial_first ? joined(window.kernel, {wide, groups * narrow})
                                          : joined({groups * narrow, wide}, window.kernel);
    const char *const names[2][2] = {{"OIX", "XIO"}, {"IOX", "XOI"}};
    Settings settings = window.settings;
    settings.insert(settings.end(),
                    {format.setting(),
                     {ATTR(groups), double(groups)},
                     {ATTR(weights_format), names[is_transposed][is_spatial_first]}});
    if (among(kind, {OP(convolution_backward_weights), OP(conv_transpose_backward_weights)})) {
        settings.push_back({ATTR(weights_shape), weights});
        return g.add(kind, {g.input(src), g.input(dst)}, weights, settings);
    }
    if (kind == OP(convolution_backward_data)) settings.push_back({ATTR(dst_shape), src});
    if (among(kind, {OP(convolution_backward_data), OP(conv_transpose_backward_data)}))
        return g.add(kind, {g.input(dst), g.input(weights)}, src, settings);
    const int outputs_axis = is_transposed ? -1 : is_spatial_first ? weights.size() - 1 : 0;
    Ids inputs{source(src, -1), source(weights, outputs_axis)};
    if (g.c.one_in(2)) inputs.push_back(g.input({dst[format.axis(dst)]}));
    return g.add(kind, inputs, dst, settings);
}

Id draw_pooling(Graph &g, Kind kind, const Source &source) {
    const bool is_max = among(kind, {OP(max_pool), OP(max_pool_backward)});
    const bool is_forward = among(kind, {OP(max_pool), OP(avg_pool)}), excludes = g.c.one_in(2);
    const Format format(g);
    const Window window(g, is_max, is_forward && (is_max || excludes), false);
    const Dims src = format.dims(2, 4, window.wide), dst = format.dims(2, 4, window.narrow);
    Settings settings = window.settings;
    settings.insert(settings.end(), {format.setting(), {ATTR(kernel), window.kernel}});
    if (!is_max) settings.push_back({ATTR(exclude_pad), double(excludes)});
    if (is_forward) return g.add(kind, {source(src, -1)}, dst, settings);
    if (is_max) return g.map(kind, {g.input(src), g.input(dst)}, settings);
    settings.push_back({ATTR(src_shape), src});
    return g.add(kind, {g.input(dst)}, src, settings);
}

Id draw_view(Graph &g, Kind kind, Id src) {
    Dims dims = g.dims(src), order = Layout::row_major(dims.size()).order;
    if (dims.size() < 2) return g.map(OP(reorder), {src});
    if (kind == OP(static_reshape)) {
        const Dims shape = g.c.one_in(2) ? Dims{0, -1} : Dims{-1, 1, dims.back()};
        dims = shape[0] ? Dims{volume(dims, 0, dims.size() - 1), 1, dims.back()}
                        : Dims{dims[0], volume(dims, 1)};
        return g.add(kind, {src}, dims, {{ATTR(shape), shape}, {ATTR(special_zero), 1.0}});
    }
    const int turn = g.c.range(1, dims.size() - 1);
    std::rotate(order.begin(), order.begin() + turn, order.end());
    return g.transpose(src, order);
}

Id draw_quantization(Graph &g, Kind kind, Id src, int axis) {
    const int64_t count = axis < 0 ? 1 : g.dims(src)[axis];
    Settings settings{{ATTR(qtype), axis < 0 ? "per_tensor" : "per_channel"}};
    if (axis >= 0) settings.push_back({ATTR(axis), double(axis)});
    const Type type = among(kind, {OP(quantize), OP(dynamic_quantize)}) ? g.c.pick({s8, u8}) : f32;
    // Upstream takes only one zero point for weights, and none in s8 convolutions.
    const bool is_shifted = axis < 0 && (type == f32 ? g.edges[src].type : type) == u8;
    if (among(kind, {OP(dynamic_quantize), OP(dynamic_dequantize)})) {
        Ids inputs{src, g.typed_input({count}, f32, 0.125, 0.5)};
        if (is_shifted) inputs.push_back(g.typed_input({1}, s32, 1, 9));
        return g.map(kind, inputs, settings, type);
    }
    Values scales(count);
    for (double &scale : scales) scale = g.c.pick({0.125, 0.25, 0.5});
    settings.push_back({ATTR(scales), scales});
    settings.push_back({ATTR(zps), Dims(count, is_shifted * g.c.range(1, 9))});
    return g.map(kind, {src}, settings, type);
}

Id draw_op(Graph &g, Kind kind) {
    const Source plain = [&](const Dims &dims, int) { return g.input(dims); };
    const Dims dims = g.shape(1, 4);
    const int axis = g.c.range(0, dims.size() - 1), channel_axis = g.c.one_in(2) ? axis : -1;
    if (kind >= OP(convolution) && kind <= OP(conv_transpose_backward_weights))
        return draw_convolution(g, kind, plain);
    if (kind >= OP(reduce_l1) && kind <= OP(reduce_sum)) return draw_reduction(g, kind);
    if (among(kind, {OP(add), OP(divide), OP(greater_equal), OP(maximum), OP(minimum), OP(multiply),
                     OP(select), OP(squared_difference), OP(subtract)}))
        return draw_binary(g, kind, g.input(dims));
    if (among(kind, {OP(avg_pool), OP(avg_pool_backward), OP(max_pool), OP(max_pool_backward)}))
        return draw_pooling(g, kind, plain);
    if (among(kind,
              {OP(batch_norm_backward), OP(batch_norm_forward_training), OP(batch_norm_inference),
               OP(group_norm), OP(layer_norm), OP(layer_norm_backward), OP(rms_norm)}))
        return draw_normalization(g, kind);
    if (among(kind, {OP(bias_add), OP(bias_add_backward), OP(prelu), OP(prelu_backward)}))
        return draw_channelwise(g, kind);
    if (among(kind, {OP(softmax), OP(softmax_backward), OP(log_softmax), OP(log_softmax_backward)}))
        return draw_softmax(g, kind);
    if (among(kind, {OP(interpolate), OP(interpolate_backward)}))
        return draw_interpolation(g, kind);
    if (among(kind, {OP(static_reshape), OP(static_transpose)}))
        return draw_view(g, kind, g.input(g.shape(2, 4)));
    if (among(kind, {OP(quantize), OP(dynamic_quantize)}))
        return draw_quantization(g, kind, g.typed_input(dims, f32, -40, 40), channel_axis);
    if (among(kind, {OP(dequantize), OP(dynamic_dequantize)}))
        return draw_quantization(g, kind, g.typed_input(dims, g.c.pick({s8, u8}), 0, 100),
                                 channel_axis);
    if (among(kind, {OP(log), OP(pow), OP(reciprocal), OP(sqrt), OP(sqrt_backward)}))
        return draw_unary(g, kind, g.input(dims, 0.25, 3));
    switch (kind) {
    case OP(matmul): return draw_matmul(g, plain);
    case OP(gen_index): return g.map(kind, {g.input(dims)}, {{ATTR(axis), double(axis)}}, s32);
    case OP(type_cast): return g.map(kind, {g.input(dims)}, {}, g.type == f32 ? bf16 : f32);
    case OP(dropout): {
        const Id dst =
            g.map(kind, {g.input(dims), g.host_scalar(s64, g.c.range(1, 999)),
                         g.host_scalar(s64, g.c.range(1, 99)), g.host_scalar(f32, 0.25)});
        // The mask follows dst's memory.
        g.edges[dst].layout = Layout::row_major(dims.size()), g.edges[dst].hides_dims = false;
        return dst;
    }
    case OP(concat): {
        Dims other = dims, whole = dims;
        whole[axis] = 2 * dims[axis] + (other[axis] = g.c.range(1, 4));
        const Id twice = g.input(dims);
        return g.add(kind, {twice, g.input(other), twice}, whole, {{ATTR(axis), double(axis)}});
    }
    default: return draw_unary(g, kind, g.input(dims));
    }
}
