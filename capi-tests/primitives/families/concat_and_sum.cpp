// The two primitives that take a list of sources.
#include "reference/epilogue.hpp"

namespace {

constexpr int FIRST = DNNL_ARG_MULTIPLE_SRC;

int draw_count(Case &c) {
    return c.size == Size::small ? c.cycle("count", {1, 2, 2, 3, 5, 70}) : c.range(2, 3);
}

Type draw_type(Case &c) {
    return c.size == Size::small ? c.pick({f32, f32, f32, bf16, f16, s32, s8, u8}) : c.float_type();
}

// Without a descriptor, dst takes the first source's type and a layout of the library's choice.
bool draw_null_dst(Case &c) {
    const bool null =
        c[DST].layout.kind == Layout::any && c[DST].type == c[FIRST].type && c.one_in(2);
    if (null) c.notes += " null dst";
    return null;
}

std::vector<Md> source_mds(const Call &x, int count) {
    std::vector<Md> mds;
    for (int i = 0; i < count; ++i) mds.push_back(x.md(FIRST + i));
    return mds;
}

void concat(Case &c) {
    const int count = draw_count(c);
    Dims dims = c.shape(1, DNNL_MAX_NDIMS);
    if (count > 5) Case::shrink(dims, 100);
    const Dims &axis = c.parameter("axis", {c.range(0, dims.size() - 1)});
    const Type type = draw_type(c);
    const bool scaled = c.size == Size::small && c.cycle("scales", 3) == 0;
    const int64_t usual = dims[axis[0]];
    int64_t total = 0;
    for (int i = 0; i < count; ++i) {
        total += dims[axis[0]] = c.one_in(8) ? 0 : c.one_in(2) ? usual : c.range(1, usual + 1);
        c.input(FIRST + i, dims, type);
        if (scaled && c.one_in(2)) add_scales(c, FIRST + i, 0);
    }
    dims[axis[0]] = total;
    Tensor &dst = c.output(DST, dims, c.one_in(3) ? draw_type(c) : type);
    c.reference = [&c, &dst, &axis, count] {
        std::vector<Nums> sources;
        for (int i = 0; i < count; ++i) sources.push_back(dequantized(c, FIRST + i));
        for (int64_t outer = 0, end = volume(dst.dims, 0, axis[0]); outer < end; ++outer)
            for (const Nums &source : sources) {
                const int64_t run = source.size() / end;
                dst.want.insert(dst.want.end(), source.begin() + outer * run,
                                source.begin() + (outer + 1) * run);
            }
    };
    c.create = [&axis, count, null = draw_null_dst(c)](const Call &x) {
        return dnnl_concat_primitive_desc_create(x.pd, x.engine, null ? nullptr : x.md(DST), count,
                                                 axis[0], source_mds(x, count).data(), x.attr);
    };
}

void sum(Case &c) {
    const int count = draw_count(c);
    Dims dims = c.shape(1, DNNL_MAX_NDIMS);
    if (count > 5) Case::shrink(dims, 100);
    const Type type = draw_type(c);
    const bool mixed = c.cycle("mixed types", 3) == 0;
    std::vector<float> scales;
    for (int i = 0; i < count; ++i) {
        c.input(FIRST + i, dims, mixed ? draw_type(c) : type);
        scales.push_back(c.pick({1.f, 1.f, -0.5f, 0.3f}));
        c.note("scale", scales.back());
    }
    Tensor &dst = c.output(DST, dims, mixed ? draw_type(c) : type);
    c.maybe_in_place(dst, c[FIRST]);
    c.reference = [&c, &dst, scales] {
        std::vector<Sum> sums(dst.size());
        for (size_t source = 0; source < scales.size(); ++source) {
            const Values &values = c[FIRST + source].values;
            for (size_t i = 0; i < sums.size(); ++i) sums[i] += Num(scales[source]) * values[i];
        }
        for (const Sum &element : sums) dst.want.push_back(element.total());
    };
    c.create = [scales, count, null = draw_null_dst(c)](const Call &x) {
        return dnnl_sum_primitive_desc_create(x.pd, x.engine, null ? nullptr : x.md(DST), count,
                                              scales.data(), source_mds(x, count).data(), x.attr);
    };
}

const Family families[] = {{"concat", 12, 3, concat}, {"sum", 12, 3, sum}};

} // namespace
