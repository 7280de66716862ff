// A 1x1 convolution with a depthwise convolution fused behind it.
#include "families/convolution.hpp"
#include "reference/epilogue.hpp"

namespace {

constexpr int DW = DNNL_ARG_ATTR_POST_OP_DW;

void maybe_add_activation(Case &c) {
    if (c.one_in(2)) add_eltwise(c, c.pick({dnnl_eltwise_relu, dnnl_eltwise_clip}), 0, 6);
}

void draw(Case &c) {
    // Sums are exact on the grid, so the stored intermediate has one right value.
    c.on_grid = true;
    const Type type = c.cycle("type", {f32, f32, bf16, f16, u8, s8});
    const Type weights = is_integer(type) ? s8 : type;
    const Layout any = Layout::of(Layout::any);
    const int64_t batch = c.range(1, 2), in = c.pick({3, 8, 16}), channels = c.pick({5, 16, 32});
    const int64_t stride = c.cycle("stride", {1, 2});
    const Dims image{c.range(3, 9), c.range(3, 9)}, ones{1, 1}, zeros{0, 0};
    const int64_t kernel = c.cycle("kernel", {3, 3, 5});
    const Dims padding(2, kernel / 2);
    const Convolution first{batch, 1, in, channels, {image, ones, ones, zeros, zeros, zeros}};
    const Convolution second{batch,
                             channels,
                             1,
                             1,
                             {image, {kernel, kernel}, {stride, stride}, zeros, padding, padding}};
    const Dims between_dims = joined({batch, channels}, image);

    c.prop = dnnl_forward_inference;
    c.alg = dnnl_convolution_direct;
    c.input(SRC, joined({batch, in}, image), type, c.pick({any, Layout::channels_last(4)}));
    c.input(WEIGHTS, {channels, in, 1, 1}, weights, any);
    if (c.one_in(2)) c.input(BIAS, {channels}, f32, any);
    c.input(DW | WEIGHTS, {channels, 1, 1, kernel, kernel}, weights, any);
    if (c.one_in(2)) c.input(DW | BIAS, {channels}, f32, any);
    Tensor &dst =
        c.output(DST, joined({batch, channels}, second.windows.counts()), c.pick({type, f32}), any);
    maybe_add_activation(c);
    const size_t position = c.attributes.post_ops.size();
    c.attributes.post_ops.push_back({dnnl_convolution});
    c.attributes.post_ops.back().window = {kernel, stride, kernel / 2};
    maybe_add_activation(c);
    if (is_integer(type)) add_scales(c, WEIGHTS, 1), add_scales(c, DW | WEIGHTS, c.pick({0, 3}));

    c.reference = [=, &c, &dst] {
        Nums values = first.features(c, SRC);
        add_bias(c, values, between_dims, masked(between_dims, 2));
        apply_post_ops(c, values, between_dims, 0, position);
        c.input(DW | SRC, between_dims, type, Layout()).assign(values);
        dst.want = second.features(c, DW | SRC, DW | WEIGHTS);
        c.tensors.pop_back();
        add_bias(c, dst.want, dst.dims, masked(dst.dims, 2), DW | BIAS);
    };
    set_convolution_call(c, Pass::forward, first.windows, false);
    // The call describes the 1x1 convolution's own dst, and the query the fused one.
    c.create = [=, create = c.create](Call x) {
        const Desc intermediate = make_desc(between_dims, type, any);
        x.md = [&, md = x.md](int arg) { return arg == DST ? intermediate.md.get() : md(arg); };
        return create(x);
    };
}

const Family family("convolution_depthwise_post_op", 6, 0, draw);

} // namespace
