#include "reference/normalization.hpp"

namespace {

// With no descriptor for the statistics, the library chooses their layout.
Md stat_md(const Call &x) { return x.md(DNNL_ARG_VARIANCE); }

Normalization add_forward_pass(Case &c, Type from, Type to) {
    Dims dims = c.shape_from(2);
    if (c.size != Size::small && !c.given) {
        const int64_t length = c.cycle("row", {64, 768, 1000, 1024, 4096, 4099, 16384});
        dims = {c.pick({1, 3}), c.by_size(0, 1 << 15, 1 << 20) / length + 1, length};
    }
    const int last = dims.size() - 1;
    Normalization n{masked(dims, ~(1 << last)), last, Dims(dims.begin(), dims.end() - 1),
                    draw_normalization_flags(c), draw_epsilon(c)};
    if (c.cycle("rms", 2) && !c.given) n.flags |= dnnl_rms_norm;
    n.scale_type = c.pick({f32, f32, bits(from) == 16 ? from : f32});
    n.stat_layout = c.pick({Layout(), Layout::of(Layout::any), c.layout(last)});
    if (!n.stat_layout.slack.empty() && c.is_empty) n.stat_layout = {};
    c.prop = c.forward_prop();
    const Tensor &src = c.input(
        SRC, dims, from, c.size == Size::small && c.one_in(3) ? c.layout(dims.size()) : Layout());
    c.maybe_in_place(
        c.output(DST, dims, to, c.one_in(2) ? src.layout : c.layout(dims.size(), allow_any)), src);
    if (c.size != Size::small && c[DST].layout.kind != Layout::any) c[DST].layout = {};
    add_normalization(c, n);
    c.create = [n](const Call &x) {
        return dnnl_layer_normalization_forward_primitive_desc_create_v2(
            x.pd, x.engine, x.prop, x.md(SRC), x.md(DST), stat_md(x), n.scale_type, n.epsilon,
            n.flags, x.attr);
    };
    return n;
}

void forward(Case &c) {
    const auto [from, to] = draw_normalization_types(c);
    const bool is_f64 = c.size == Size::small && c.cycle("f64", 12) == 0;
    add_forward_pass(c, is_f64 ? f64 : from, is_f64 ? f64 : to);
    draw_normalization_attributes(c);
}

void backward(Case &c) {
    const Type type = c.size == Size::small && c.cycle("f64", 12) == 0 ? f64 : c.float_type();
    const Normalization n = add_forward_pass(c.add_forward(), type, type);
    add_normalization_backward(c, n);
    c.create = [n](const Call &x) {
        return dnnl_layer_normalization_backward_primitive_desc_create_v2(
            x.pd, x.engine, x.prop, x.md(DIFF_SRC), x.md(DIFF_DST), x.md(SRC), stat_md(x),
            n.scale_type, n.scale_type, n.epsilon, n.flags, x.hint, x.attr);
    };
}

const Family families[] = {{"layer_normalization", 24, 7, forward},
                           {"layer_normalization_backward", 12, 4, backward}};

} // namespace
