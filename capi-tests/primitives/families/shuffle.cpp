#include "harness/case.hpp"

namespace {

// For each element of dst, the element of src that it takes.
Dims sources(const Dims &dims, int axis, int64_t group_size) {
    const int64_t stride = volume(dims, axis + 1), groups = dims[axis] / group_size;
    Dims result;
    for (int64_t i = 0, end = volume(dims); i < end; ++i) {
        const int64_t channel = i / stride % dims[axis];
        result.push_back(i + (channel % groups * group_size + channel / groups - channel) * stride);
    }
    return result;
}

void add_forward_pass(Case &c, Type type) {
    c.prop = c.forward_prop();
    Dims dims = c.shape(1 + c.is_empty, DNNL_MAX_NDIMS);
    const Dims &axis = c.parameter("axis", {c.range(c.is_empty, dims.size() - 1)});
    const Dims &group = c.parameter("group_size", {c.pick({1, 2, 3, 4})});
    dims[axis[0]] = (dims[axis[0]] / group[0] + 1) * group[0];
    Tensor &src = c.input(SRC, dims, type);
    Tensor &dst = c.output(DST, dims, type);
    c.reference = [&src, &dst, &axis, &group] {
        dst.want.clear();
        for (int64_t from : sources(src.dims, axis[0], group[0]))
            dst.want.push_back(src.values[from]);
    };
    c.create = [&axis, &group](const Call &x) {
        return dnnl_shuffle_forward_primitive_desc_create(x.pd, x.engine, x.prop, x.md(SRC),
                                                          x.md(DST), axis[0], group[0], x.attr);
    };
}

void forward(Case &c) { add_forward_pass(c, c.cycle("type", {f32, f32, bf16, f16, s32, s8, u8})); }

void backward(Case &c) {
    Case &f = c.add_forward();
    add_forward_pass(f, c.float_type());
    const Dims &axis = c.parameter("axis", {}), &group = c.parameter("group_size", {});
    Tensor &diff_dst = c.input(DIFF_DST, f[SRC].dims, f[SRC].type, allow_any);
    Tensor &diff_src = c.output(DIFF_SRC, diff_dst.dims, diff_dst.type);
    c.reference = [&diff_dst, &diff_src, &axis, &group] {
        const Dims from = sources(diff_dst.dims, axis[0], group[0]);
        diff_src.want.resize(from.size());
        for (size_t i = 0; i < from.size(); ++i) diff_src.want[from[i]] = diff_dst.values[i];
    };
    c.create = [&axis, &group](const Call &x) {
        return dnnl_shuffle_backward_primitive_desc_create(
            x.pd, x.engine, x.md(DIFF_SRC), x.md(DIFF_DST), axis[0], group[0], x.hint, x.attr);
    };
}

const Family families[] = {{"shuffle", 10, 2, forward}, {"shuffle_backward", 6, 1, backward}};

} // namespace
