#include "reference/normalization.hpp"

namespace {

Normalization add_forward_pass(Case &c, Type type) {
    Dims dims = c.shape_from(2);
    if (c.size != Size::small && !c.given) {
        const int64_t side = c.pick({7, 14, 28, 57});
        dims = {c.by_size(0, 4, 32), c.pick({3, 24, 64, 67, 256}), side, side};
        Case::shrink(dims, c.by_size(0, 1 << 17, 1 << 22));
    }
    Normalization n{masked(dims, 2), 1, {dims[1]}, draw_normalization_flags(c), draw_epsilon(c)};
    n.flags |= c.cycle<unsigned>("fusion", {0, 0, dnnl_fuse_norm_relu, dnnl_fuse_norm_add_relu});
    c.prop = type == s8 ? dnnl_forward_inference : c.forward_prop();
    if (type == s8) n.flags |= dnnl_use_global_stats;
    // An empty batch has no statistics to compute.
    if (c.is_empty) n.flags |= dnnl_use_global_stats;
    const Tensor &src = c.input(SRC, dims, type);
    c.maybe_in_place(c.output(DST, dims, type), src);
    add_normalization(c, n);
    c.create = [n](const Call &x) {
        return dnnl_batch_normalization_forward_primitive_desc_create(
            x.pd, x.engine, x.prop, x.md(SRC), x.md(DST), n.epsilon, n.flags, x.attr);
    };
    return n;
}

void forward(Case &c) {
    const Normalization n =
        add_forward_pass(c, c.cycle("s8", 8) == 0 && !c.given ? s8 : c.float_type());
    const bool fused = n.flags & (dnnl_fuse_norm_relu | dnnl_fuse_norm_add_relu);
    if (c.prop == dnnl_forward_inference && !fused && c.one_in(2))
        add_eltwise(c, dnnl_eltwise_relu, c.pick({0.f, 0.f, 0.1f}));
}

void backward(Case &c) {
    const Normalization n = add_forward_pass(c.add_forward(), c.float_type());
    add_normalization_backward(c, n);
    c.create = [n](const Call &x) {
        return dnnl_batch_normalization_backward_primitive_desc_create(
            x.pd, x.engine, x.prop, x.md(DIFF_SRC), x.md(DIFF_DST), x.md(SRC), n.epsilon, n.flags,
            x.hint, x.attr);
    };
}

const Family families[] = {{"batch_normalization", 20, 8, forward},
                           {"batch_normalization_backward", 12, 4, backward}};

} // namespace
