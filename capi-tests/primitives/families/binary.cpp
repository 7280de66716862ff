#include "reference/epilogue.hpp"
#include "reference/functions.hpp"

namespace {

void draw(Case &c) {
    const bool small = c.size == Size::small;
    c.alg = small ? dnnl_alg_kind_t(dnnl_binary_add + c.cycle("alg", 13))
                  : c.cycle("alg", {dnnl_binary_add, dnnl_binary_mul});
    const bool select = c.alg == dnnl_binary_select, mixed = small && c.cycle("mixed types", 2);
    const auto type = [&] {
        return mixed ? c.pick({f32, f32, bf16, f16, s32, s8, u8}) : c.float_type();
    };
    const Dims dims = c.shape(1, DNNL_MAX_NDIMS);
    Dims left = dims, right = c.broadcast(dims);
    for (size_t axis = 0; axis < dims.size() && small && !select; ++axis)
        if (right[axis] > 1 && c.one_in(6)) left[axis] = 1;

    const bool is_scalar = small && c.cycle("host scalar", 12) == 0;
    if (is_scalar) left = dims, right = Dims(dims.size(), 1);
    c.is_beyond_upstream = is_scalar;

    Tensor &a = c.input(SRC, left, type());
    Tensor &b = c.input(SRC_1, right, type(),
                        right == dims || c.one_in(3) ? c.layout(dims.size(), allow_any) : Layout());
    if (is_scalar) b.layout = Layout::of(Layout::host_scalar);
    if (c.alg == dnnl_binary_div)
        for (double &divisor : b.values)
            if (std::fabs(divisor) < 0.25) divisor = 1;
    if (select) c.fill(c.input(SRC_2, dims, s8, a.layout), -1, 1);
    Tensor &dst = c.output(DST, dims, type());
    c.maybe_in_place(dst, a);
    for (int arg : {SRC, SRC_1})
        if (small && c.one_in(4)) add_scales(c, arg, 0);
    draw_post_ops(c, with_eltwise | with_binary | with_sum);

    c.reference = [&c, &a, &b, &dst, select] {
        const Nums x = dequantized(c, SRC), y = dequantized(c, SRC_1);
        const Dims from_x = covering(a.dims, dst.dims), from_y = covering(b.dims, dst.dims);
        const Values condition = select ? c[SRC_2].values : Values(dst.size());
        for (size_t i = 0; i < from_x.size(); ++i)
            dst.want.push_back(binary(c.alg, x[from_x[i]], y[from_y[i]], condition[i]));
    };
    c.create = [select](const Call &x) {
        if (select)
            return dnnl_binary_primitive_desc_create_v2(
                x.pd, x.engine, x.alg, x.md(SRC), x.md(SRC_1), x.md(SRC_2), x.md(DST), x.attr);
        return dnnl_binary_primitive_desc_create(x.pd, x.engine, x.alg, x.md(SRC), x.md(SRC_1),
                                                 x.md(DST), x.attr);
    };
}

const Family family("binary", 39, 8, draw);

} // namespace
