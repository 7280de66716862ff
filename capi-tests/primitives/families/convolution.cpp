// Convolution and deconvolution, in each direction.
#include "families/convolution.hpp"

#include "reference/epilogue.hpp"

namespace {

void add_axis(Windows &w, int64_t image, int64_t kernel, int64_t stride, int64_t dilation,
              int64_t left, int64_t right) {
    const int64_t reach = (kernel - 1) * (dilation + 1) + 1;
    w.image.push_back(std::max(image, reach - left - right));
    w.kernel.push_back(kernel);
    w.strides.push_back(stride);
    w.dilations.push_back(dilation);
    w.padding_l.push_back(left);
    w.padding_r.push_back(right);
}

Convolution draw_awkward(Case &c) {
    Convolution conv{c.pick({1, 2, 3}), c.cycle("groups", {1, 1, 1, 2, 3, 17}), 1, 1, {}};
    if (conv.groups < 17) conv.in = c.pick({1, 2, 3, 4, 8, 9, 16, 19});
    conv.out = conv.groups < 17 ? c.pick({1, 2, 5, 8, 16, 17}) : c.pick({1, 1, 2});
    const int axes = c.cycle("axes", {1, 2, 2, 3});
    for (int axis = 0; axis < axes; ++axis) {
        const int64_t kernel = c.pick({1, 2, 3, 3, axes < 3 ? 5 : 1}),
                      stride = c.pick({1, 1, 2, 3});
        const int64_t left = c.range(0, kernel - 1 + c.one_in(6));
        const int64_t right = c.one_in(2) ? left : c.range(1 - stride, kernel);
        add_axis(conv.windows, c.range(1, 24 / axes - 2), kernel, stride, c.pick({0, 0, 0, 1, 2}),
                 left, right);
    }
    if (c.is_empty) conv.batch = 0;
    return conv;
}

Convolution draw_model_layer(Case &c) {
    enum {
        pointwise,
        three_by_three,
        strided,
        first_layer,
        ragged,
        grouped,
        depthwise,
        other_rank
    };
    const int kind =
        c.cycle("layer", {pointwise, pointwise, three_by_three, three_by_three, strided,
                          first_layer, ragged, grouped, depthwise, other_rank});
    Convolution conv{c.by_size(0, c.pick({1, 2, 3}), c.pick({1, 8, 17, 32})),
                     1,
                     c.pick({16, 24, 64, 64, 72, 128, 256}),
                     c.pick({32, 40, 64, 128, 136, 264}),
                     {}};
    int64_t kernel = kind == pointwise ? 1 : 3, stride = 1, dilation = 0;
    if (kind == pointwise && c.size == Size::large) conv.in *= c.pick({1, 4});
    if (kind == three_by_three) dilation = c.pick({0, 0, 0, 1});
    if (kind == strided) kernel = c.pick({1, 2, 3, 3, 4}), stride = 2;
    if (kind == first_layer) conv.in = 3, kernel = c.pick({3, 7, 4}), stride = kernel == 4 ? 4 : 2;
    if (kind == ragged) conv.in = c.pick({13, 20, 65, 100}), conv.out = c.pick({7, 65, 129, 250});
    if (kind == grouped) conv.groups = c.pick({2, 4, 32}), conv.in = conv.out = 128 / conv.groups;
    if (kind == depthwise) {
        conv.groups = c.pick({24, 32, 67, 144}), conv.in = conv.out = 1;
        kernel = c.pick({3, 3, 5, 7}), stride = c.pick({1, 2});
    }
    const int axes = kind == other_rank ? c.pick({1, 3}) : 2;
    const int64_t side =
        axes == 1 ? c.pick({129, 300, 1000}) : c.pick({7, 14, 17, 28, 56}) * stride;
    const int64_t padding = kernel == stride ? 0 : (kernel - 1) / 2 * (dilation + 1);
    for (int axis = 0; axis < axes; ++axis)
        add_axis(conv.windows, side, kernel, stride, dilation, padding, padding);
    return conv;
}

// Layers with a side or a K too short for a tile, whose groups may start anywhere in a word.
Convolution draw_thin_layer(Case &c) {
    enum { depthwise, multiplier, narrow_groups, odd_groups, few_channels };
    const int kind = c.cycle("layer", {depthwise, multiplier, narrow_groups, depthwise, odd_groups,
                                       few_channels, narrow_groups});
    Convolution conv{c.by_size(0, c.pick({2, 3}), c.pick({7, 16})), c.pick({24, 32, 43}), 1, 1, {}};
    if (kind == multiplier) conv.out = c.pick({2, 2, 3});
    if (kind == narrow_groups) conv.groups = c.pick({4, 6}), conv.in = conv.out = c.pick({4, 8});
    if (kind == odd_groups) conv.groups = c.pick({2, 3}), conv.in = c.pick({5, 13}), conv.out = 19;
    if (kind == few_channels) conv.groups = 1, conv.in = c.pick({1, 3}), conv.out = 37;
    const int axes = c.pick({1, 2, 2, 2, 2, 3});
    const int64_t kernel = axes == 3 ? 3 : c.pick({2, 3, 3, 5, 7}), stride = c.pick({1, 1, 2}),
                  dilation = c.one_in(8), padding = (kernel - 1) / 2 * (dilation + 1);
    for (int axis = 0; axis < axes; ++axis) {
        const int64_t side = axes == 1 ? 301 : axes == 3 ? 8 : c.pick({13, 14, 16, 23});
        add_axis(conv.windows, side * c.by_size(1, 1, 2), kernel, stride, dilation, padding,
                 padding);
    }
    return conv;
}

Convolution draw_layer(Case &c) {
    if (c.family.find("thin_") == 0) return draw_thin_layer(c);
    return c.size == Size::small ? draw_awkward(c) : draw_model_layer(c);
}

Convolution draw_geometry(Case &c, const ContractionTypes &types) {
    Convolution conv = draw_layer(c);
    if (bits(types.src) == 4) conv.in += conv.in % 2, conv.out += conv.out % 2;
    Windows &w = conv.windows;
    // The second term bounds the matrix that the reference gathers.
    const auto work = [&] {
        return conv.batch * conv.groups *
               std::max<int64_t>(conv.in * conv.out, c.by_size(1, 8, 32)) * volume(w.image) *
               volume(w.kernel) / c.by_size<int64_t>(1, w.strides[0], w.strides[0]);
    };
    for (size_t turn = 0; turn < 40 && work() > work_limit(c); ++turn) {
        const size_t axis = turn % (w.image.size() + 1);
        if (axis == w.image.size())
            conv.batch = (conv.batch + 1) / 2;
        else if (w.image[axis] >= 2 * w.kernel[axis] * (w.dilations[axis] + 1))
            w.image[axis] = w.image[axis] * 2 / 3;
    }
    return conv;
}

Layout weights_layout(Case &c, int rank, bool grouped) {
    if (c.size == Size::small) return c.layout(rank, allow_any);
    const int choice = c.cycle("weights", 4);
    if (choice < 2) return choice ? Layout() : Layout::of(Layout::any);
    Dims channels = grouped ? Dims{0, 1} : Dims{0}, spatial;
    for (int axis = 2 + grouped; axis < rank; ++axis) spatial.push_back(axis);
    const Dims in{1 + grouped};
    return Layout::ordered(choice == 2 ? joined(joined(channels, spatial), in)
                                       : joined(joined(spatial, in), channels));
}

// Returns whether the weights have an axis for the groups.
bool add_tensors(Case &c, const Convolution &conv, const ContractionTypes &types) {
    const bool transposed = conv.weights_are_in_major, grouped = conv.groups > 1 || c.one_in(8);
    const Dims image = joined({conv.batch, conv.groups * conv.in}, conv.windows.image);
    const Dims features = joined({conv.batch, conv.groups * conv.out}, conv.windows.counts());
    Dims weights = transposed ? Dims{conv.in, conv.out} : Dims{conv.out, conv.in};
    weights = joined(joined(grouped ? Dims{conv.groups} : Dims{}, weights), conv.windows.kernel);
    const Dims &dst = transposed ? image : features;

    c.prop = c.forward_prop();
    c.alg = transposed
                ? dnnl_deconvolution_direct
                : c.pick({dnnl_convolution_direct, dnnl_convolution_direct, dnnl_convolution_auto});
    if (c.size == Size::small && c.cycle("winograd", 16) == 0)
        c.alg = transposed ? dnnl_deconvolution_winograd : dnnl_convolution_winograd;
    c.input(SRC, transposed ? features : image, types.src, allow_any);
    c.input(WEIGHTS, weights, types.weights, weights_layout(c, weights.size(), grouped));
    if (types.bias) c.input(BIAS, {dst[1]}, types.bias, allow_any);
    c.output(DST, dst, types.dst);
    c.reference = [&c, conv] {
        Tensor &out = c[DST];
        out.want = conv.weights_are_in_major ? conv.image(c, SRC) : conv.features(c, SRC);
        add_bias(c, out.want, out.dims, masked(out.dims, 2));
    };
    set_convolution_call(c, Pass::forward, conv.windows, transposed);
    return grouped;
}

template <bool transposed> void forward(Case &c) {
    const auto types = draw_types(c, Pass::forward, transposed ? common_rows : all_rows);
    Convolution conv = draw_geometry(c, types);
    conv.weights_are_in_major = transposed;
    const bool grouped = add_tensors(c, conv, types);
    draw_scales(c, grouped ? 3 : 1);
    draw_channel_zero_points(c);
    draw_post_ops(c, with_all);
}

void with_matmul_attributes(Case &c) {
    const auto types = draw_types_for_matmul_attributes(c);
    Convolution conv = draw_geometry(c, types);
    conv.weights_are_in_major = c.one_in(3);
    draw_matmul_attributes(c, add_tensors(c, conv, types) ? 3 : 1);
}

// Narrow groups may share a product, with zeros between them, and zero times infinity is NaN.
void groups_stay_apart(Case &c) {
    const bool is_backward = c.number & 1;
    const int64_t channels = c.number & 2 ? 16 : 4, side = 14;
    const Dims ones{1, 1}, dims{4, 128, side, side};
    const Convolution conv{dims[0],
                           dims[1] / channels,
                           channels,
                           channels,
                           {{side, side}, {3, 3}, ones, {0, 0}, ones, ones}};
    c.on_grid = true;
    add_plain_convolution(c, conv, is_backward ? Pass::backward_data : Pass::forward,
                          Layout::channels_last(4));
    c.fill(c[WEIGHTS], 0.25, 2);
    Values &given = c[is_backward ? DIFF_DST : SRC].values;
    given[(5 * side + 3) * side + 3] = INFINITY;
    given[(70 * side + 9) * side + 9] = NAN;
}

// A first layer's window is rounded up with zero weights, down and across.
void windows_stay_apart(Case &c) {
    const int64_t side = 23, stride = c.number ? 1 : 2;
    c.on_grid = true;
    add_plain_convolution(
        c, {2, 1, 3, 8, {{side, side}, {7, 7}, {stride, stride}, {0, 0}, {3, 3}, {3, 3}}},
        Pass::forward, Layout::channels_last(4));
    c.fill(c[WEIGHTS], 0.25, 2);
    c[SRC].values[10 * side + 10] = INFINITY;
    c[SRC].values[(4 * side + 13) * side + 13] = NAN;
}

// A box of positions may overhang diff_dst's edge, where the first taps still find some of src.
void taps_stay_apart(Case &c) {
    const int64_t side = 7;
    const Dims ones{1, 1};
    c.is_aligned = c.on_grid = true;
    add_plain_convolution(c, {9, 1, 64, 128, {{side, side}, {3, 3}, ones, {0, 0}, ones, ones}},
                          Pass::backward_weights, Layout::channels_last(4));
    c[DIFF_WEIGHTS].layout = Layout::channels_last(4);
    c.fill(c[DIFF_DST], 0.25, 2);
    c[SRC].values[(5 * side + 3) * side + side - 1] = INFINITY;
    c[SRC].values[(9 * side + side - 1) * side + 2] = NAN;
}

// What is packed in a way of its own for tensor cores: few channels, and narrow groups.
void packing(Case &c) {
    Convolution conv = draw_awkward(c);
    const bool is_grouped = c.cycle("narrow groups", 3) == 0;
    conv.batch = 2, conv.groups = is_grouped ? c.pick({2, 6, 9}) : 1;
    conv.in = c.pick({1 + is_grouped, 3, 4, 7}), conv.out = c.pick({2, 5, 8});
    if (c.one_in(2)) {
        conv.windows = {};
        for (int axis = c.range(1, 2); axis > 0; --axis) {
            const int64_t kernel = c.range(2, 8);
            add_axis(conv.windows, c.range(4, 15), kernel, c.range(1, 3), 0, c.range(0, kernel - 1),
                     c.range(0, kernel - 1));
        }
    }
    const Pass pass = c.cycle(
        "pass", {Pass::forward, Pass::forward, Pass::backward_data, Pass::backward_weights});
    add_plain_convolution(c, conv, pass, c.layout(2 + conv.windows.image.size()));
}

// What tensor cores take by a detour in a backward pass. emulated.cmake names them by number.
void detours(Case &c) {
    const struct {
        Pass pass;
        int64_t groups, in, out, kernel, stride;
        bool is_plain;
    } rows[] = {
        {Pass::backward_weights, 8, 16, 16, 3, 1, false}, // the diagonal of wide groups
        {Pass::backward_weights, 6, 10, 20, 3, 2, true},
        {Pass::backward_weights, 2, 61, 45, 3, 1, false}, // packed along the channels
        {Pass::backward_weights, 1, 64, 48, 2, 2, true},
        {Pass::backward_data, 1, 72, 64, 3, 2, true}, // phases go through scratch
        {Pass::backward_data, 2, 40, 64, 1, 2, true}, // and gaps between windows do not
        {Pass::backward_data, 1, 48, 64, 2, 3, true},
    };
    const auto [pass, groups, in, out, kernel, stride, is_plain] = rows[c.number];
    Convolution conv{3, groups, in, out, {}};
    for (int64_t side : {15, 16})
        add_axis(conv.windows, side, kernel, stride, 0, kernel / 2, (kernel - 1) / 2);
    c.is_aligned = c.on_grid = true;
    add_plain_convolution(c, conv, pass, is_plain ? Layout() : Layout::channels_last(4));
}

template <bool transposed, Pass pass> void backward(Case &c) {
    const auto types = draw_types(c, pass, transposed ? common_rows : all_rows);
    Convolution conv = draw_geometry(c, types);
    conv.weights_are_in_major = transposed;
    add_tensors(c.add_forward(), conv, hint_types(types));
    add_gradients(c, pass, types);
    c.alg = c.forward->alg;
    Tensor &gradient = c[pass == Pass::backward_data ? DIFF_SRC : DIFF_WEIGHTS];
    if (!transposed && bits(gradient.type) == 8 && c.one_in(2))
        add_stochastic_rounding(c, gradient);
    c.reference = [&c, &gradient, conv] {
        if (pass == Pass::backward_data)
            gradient.want = transposed ? conv.features(c, DIFF_DST) : conv.image(c, DIFF_DST);
        else
            gradient.want =
                transposed ? conv.weights(c, SRC, DIFF_DST) : conv.weights(c, DIFF_DST, SRC);
        sum_diff_bias(c);
    };
    set_convolution_call(c, pass, conv.windows, transposed);
}

const Family families[] = {
    {"convolution", 64, 30, forward<false>},
    {"convolution_backward_data", 16, 10, backward<false, Pass::backward_data>},
    {"convolution_backward_weights", 16, 10, backward<false, Pass::backward_weights>},
    {"convolution_attributes", 5, 0, with_matmul_attributes},
    {"convolution_packing", 1, 0, packing},
    {"convolution_windows_stay_apart", 2, windows_stay_apart},
    {"convolution_groups_stay_apart", 4, groups_stay_apart},
    {"convolution_taps_stay_apart", 1, taps_stay_apart},
    {"detours_of_convolution", 7, detours, "large"},
    {"thin_convolution", 0, 1, forward<false>},
    {"thin_convolution_backward_data", 0, 1, backward<false, Pass::backward_data>},
    {"thin_convolution_backward_weights", 0, 1, backward<false, Pass::backward_weights>},
    {"thin_deconvolution", 0, 1, forward<true>},
    {"deconvolution", 24, 6, forward<true>},
    {"deconvolution_backward_data", 8, 3, backward<true, Pass::backward_data>},
    {"deconvolution_backward_weights", 8, 3, backward<true, Pass::backward_weights>},
};

} // namespace

void set_convolution_call(Case &c, Pass pass, const Windows &w, bool transposed) {
    const Dims *strides = &c.parameter("strides", w.strides);
    const Dims *dilations = &c.parameter("dilations", w.dilations);
    const Dims *left = &c.parameter("padding_l", w.padding_l);
    const Dims *right = &c.parameter("padding_r", w.padding_r);
    c.meet_zeros = {WEIGHTS, DNNL_ARG_ATTR_POST_OP_DW | WEIGHTS};
    if (pass == Pass::backward_weights) c.meet_zeros = {transposed ? SRC : DIFF_DST};
    c.create = [=](const Call &x) {
        if (pass == Pass::forward)
            return (transposed ? dnnl_deconvolution_forward_primitive_desc_create
                               : dnnl_convolution_forward_primitive_desc_create)(
                x.pd, x.engine, x.prop, x.alg, x.md(SRC), x.md(WEIGHTS), x.md(BIAS), x.md(DST),
                strides->data(), dilations->data(), left->data(), right->data(), x.attr);
        if (pass == Pass::backward_data)
            return (transposed ? dnnl_deconvolution_backward_data_primitive_desc_create
                               : dnnl_convolution_backward_data_primitive_desc_create)(
                x.pd, x.engine, x.alg, x.md(DIFF_SRC), x.md(WEIGHTS), x.md(DIFF_DST),
                strides->data(), dilations->data(), left->data(), right->data(), x.hint, x.attr);
        return (transposed ? dnnl_deconvolution_backward_weights_primitive_desc_create
                           : dnnl_convolution_backward_weights_primitive_desc_create)(
            x.pd, x.engine, x.alg, x.md(SRC), x.md(DIFF_WEIGHTS), x.md(DIFF_BIAS), x.md(DIFF_DST),
            strides->data(), dilations->data(), left->data(), right->data(), x.hint, x.attr);
    };
}

void add_plain_convolution(Case &c, const Convolution &conv, Pass pass, const Layout &data) {
    const ContractionTypes types{bf16, bf16, bf16, no_type};
    Case &f = pass == Pass::forward ? c : c.add_forward();
    add_tensors(f, conv, types);
    for (Tensor &t : f.tensors) t.layout = t.arg == WEIGHTS ? Layout() : data;
    c.alg = f.alg = dnnl_convolution_direct;
    if (pass == Pass::forward) return;
    add_gradients(c, pass, types);
    set_convolution_call(c, pass, conv.windows, false);
    c.reference = [&c, conv, pass] {
        if (pass == Pass::backward_data)
            c[DIFF_SRC].want = conv.image(c, DIFF_DST);
        else
            c[DIFF_WEIGHTS].want = conv.weights(c, DIFF_DST, SRC);
    };
}
