// Inner product: a convolution whose one window is the whole image.
#include "families/contractions.hpp"

namespace {

Convolution draw_geometry(Case &c) {
    Convolution conv{
        c.pick({1, 2, 7, 16}), 1, c.pick({1, 3, 8, 17, 64}), c.pick({1, 5, 16, 33}), {}};
    Dims image(c.size == Size::small ? c.cycle("axes", {0, 0, 1, 2, 3})
                                     : c.cycle("axes", {0, 0, 0, 2}));
    for (int64_t &extent : image) extent = c.range(1, 4);
    if (c.size != Size::small) {
        conv.batch = c.pick({1, 4, 32, 65, 128, 257});
        conv.in = c.pick({64, 200, 512, 2048, 1001});
        conv.out = c.pick({10, 64, 136, 1000}) * c.by_size(0, 1, 2);
        while (conv.batch * conv.in * std::max<int64_t>(conv.out, 32) * volume(image) >
               work_limit(c))
            conv.in /= 2;
    }
    if (c.is_empty) conv.batch = 0;
    const Dims zeros(image.size(), 0);
    conv.windows = {image, image, Dims(image.size(), 1), zeros, zeros, zeros};
    return conv;
}

void add_tensors(Case &c, const Convolution &conv, const ContractionTypes &types) {
    c.prop = c.forward_prop();
    c.input(SRC, joined({conv.batch, conv.in}, conv.windows.image), types.src, allow_any);
    Tensor &weights =
        c.input(WEIGHTS, joined({conv.out, conv.in}, conv.windows.image), types.weights, allow_any);
    if (weights.rank() == 2 && c.one_in(3)) weights.layout = Layout::transposed(2);
    if (types.bias) c.input(BIAS, {conv.out}, types.bias, allow_any);
    Tensor &dst = c.output(DST, {conv.batch, conv.out}, types.dst);
    c.reference = [&c, &dst, conv] {
        dst.want = conv.features(c, SRC);
        add_bias(c, dst.want, dst.dims, {1, conv.out});
    };
    c.create = [](const Call &x) {
        return dnnl_inner_product_forward_primitive_desc_create(
            x.pd, x.engine, x.prop, x.md(SRC), x.md(WEIGHTS), x.md(BIAS), x.md(DST), x.attr);
    };
}

void forward(Case &c) {
    const auto types = draw_types(c, Pass::forward, common_rows);
    add_tensors(c, draw_geometry(c), types);
    draw_scales(c, 1);
    draw_post_ops(c, with_all);
}

void with_matmul_attributes(Case &c) {
    const auto types = draw_types_for_matmul_attributes(c);
    add_tensors(c, draw_geometry(c), types);
    draw_matmul_attributes(c, 1);
}

Convolution add_backward(Case &c, Pass pass) {
    const auto types = draw_types(c, pass, common_rows);
    const Convolution conv = draw_geometry(c);
    add_tensors(c.add_forward(), conv, hint_types(types));
    add_gradients(c, pass, types);
    return conv;
}

void backward_data(Case &c) {
    const Convolution conv = add_backward(c, Pass::backward_data);
    c.reference = [&c, conv] {
        // Tap t of the one window is position t, so this is a product over the channels alone.
        const Contraction product(c, DIFF_DST, WEIGHTS);
        c[DIFF_SRC].want =
            product.multiply(product.left.values.data(), product.right.values.data(), conv.batch,
                             conv.in * volume(conv.windows.image), conv.out);
    };
    c.create = [](const Call &x) {
        return dnnl_inner_product_backward_data_primitive_desc_create(
            x.pd, x.engine, x.md(DIFF_SRC), x.md(WEIGHTS), x.md(DIFF_DST), x.hint, x.attr);
    };
}

void backward_weights(Case &c) {
    const Convolution conv = add_backward(c, Pass::backward_weights);
    c.reference = [&c, conv] {
        c[DIFF_WEIGHTS].want = conv.weights(c, DIFF_DST, SRC);
        sum_diff_bias(c);
    };
    c.create = [](const Call &x) {
        return dnnl_inner_product_backward_weights_primitive_desc_create(
            x.pd, x.engine, x.md(SRC), x.md(DIFF_WEIGHTS), x.md(DIFF_BIAS), x.md(DIFF_DST), x.hint,
            x.attr);
    };
}

const Family families[] = {
    {"inner_product", 24, 8, forward},
    {"inner_product_attributes", 5, 0, with_matmul_attributes},
    {"inner_product_backward_data", 8, 3, backward_data},
    {"inner_product_backward_weights", 8, 3, backward_weights},
};

} // namespace
