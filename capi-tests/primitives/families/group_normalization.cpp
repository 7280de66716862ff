#include "reference/normalization.hpp"

namespace {

Normalization add_forward_pass(Case &c, Type from, Type to) {
    Dims dims = c.shape_from(3);
    int64_t count = c.pick({1, 2, 3, 8});
    dims[1] = count * c.pick({1, 2, 5});
    if (c.size != Size::small) {
        const int64_t side = c.pick({8, 17, 32}) * c.by_size(0, 1, 3);
        count = c.pick({1, 32, 32});
        dims = {c.range(1, 2), c.pick({64, 96, c.by_size(0, 32, 320)}), side, side};
    }
    if (c.given) dims = c.given->dims, count = 32;
    const Dims &groups = c.parameter("groups", {count});
    Normalization n{
        masked(dims, 1), 1, {dims[0], count}, draw_normalization_flags(c), draw_epsilon(c)};
    n.sets[1] = count;
    c.prop = c.forward_prop();
    const Tensor &src = c.input(SRC, dims, from);
    c.maybe_in_place(c.output(DST, dims, to), src);
    add_normalization(c, n);
    c.create = [n, &groups](const Call &x) {
        return dnnl_group_normalization_forward_primitive_desc_create(
            x.pd, x.engine, x.prop, x.md(SRC), x.md(DST), groups[0], n.epsilon, n.flags, x.attr);
    };
    return n;
}

void forward(Case &c) {
    const auto [from, to] = draw_normalization_types(c);
    add_forward_pass(c, from, to);
    draw_normalization_attributes(c);
}

void backward(Case &c) {
    const Type type = c.float_type();
    const Normalization n = add_forward_pass(c.add_forward(), type, type);
    add_normalization_backward(c, n);
    c.create = [n, &groups = c.parameter("groups", {})](const Call &x) {
        return dnnl_group_normalization_backward_primitive_desc_create(
            x.pd, x.engine, x.prop, x.md(DIFF_SRC), x.md(DIFF_DST), x.md(SRC), groups[0], n.epsilon,
            n.flags, x.hint, x.attr);
    };
}

const Family families[] = {{"group_normalization", 16, 4, forward},
                           {"group_normalization_backward", 8, 3, backward}};

} // namespace
