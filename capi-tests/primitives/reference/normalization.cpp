#include "reference/normalization.hpp"

#include "reference/epilogue.hpp"

namespace {

constexpr int MEAN = DNNL_ARG_MEAN, VARIANCE = DNNL_ARG_VARIANCE, SCALE = DNNL_ARG_SCALE,
              SHIFT = DNNL_ARG_SHIFT;
constexpr unsigned with_relu = dnnl_fuse_norm_relu | dnnl_fuse_norm_add_relu;

// Statistics, and each element in their terms.
struct Standardized {
    Standardized(Case &c, const Normalization &n) {
        const Tensor &src = c[SRC];
        set = covering(n.sets, src.dims);
        channel = covering(masked(src.dims, 1 << n.channel_axis), src.dims);
        count = set.empty() ? 1 : src.size() / volume(n.sets);
        mean.resize(volume(n.sets));
        if (!(n.flags & dnnl_rms_norm))
            mean = given_or_average(c.find(MEAN), [&](size_t i) { return Num(src.values[i]); });
        // A kernel may fold the mean into the shift, so neither operand counts as exact.
        const auto centred = [&](size_t i) {
            return inexact(src.values[i]) - inexact(mean[set[i]]);
        };
        variance =
            given_or_average(c.find(VARIANCE), [&](size_t i) { return centred(i) * centred(i); });
        for (Num v : variance) inverse_deviation.push_back(1 / sqrt(v + n.epsilon));
        for (size_t i = 0; i < set.size(); ++i)
            values.push_back(centred(i) * inverse_deviation[set[i]]);
    }

    template <class Term> Nums average(Term term) const {
        std::vector<Sum> sums(mean.size());
        for (size_t i = 0; i < set.size(); ++i) sums[set[i]] += term(i);
        Nums averages;
        for (const Sum &sum : sums) averages.push_back(inexact(sum.total()) / count);
        return averages;
    }

    template <class Term> Nums given_or_average(const Tensor *given, Term term) const {
        return given && !given->is_output ? Nums(given->values.begin(), given->values.end())
                                          : average(term);
    }

    Dims set, channel;
    double count;
    Nums mean, variance, inverse_deviation, values;
};

Nums before_relu(Case &c, const Standardized &s) {
    const Tensor *scale = c.find(SCALE), *shift = c.find(SHIFT), *addend = c.find(SRC_1);
    Nums result = s.values;
    for (size_t i = 0; i < result.size(); ++i) {
        if (scale) result[i] = result[i] * scale->values[s.channel[i]];
        if (shift) result[i] = result[i] + shift->values[s.channel[i]];
        if (addend) result[i] = result[i] + addend->values[i];
    }
    return result;
}

void forward_reference(Case &c, const Normalization &n) {
    const Standardized s(c, n);
    Tensor &dst = c[DST];
    dst.want = before_relu(c, s);
    const Tensor *src_scale = c.find(SCALES | SRC);
    for (Num &value : dst.want) {
        if (n.flags & with_relu) value = max(value, 0);
        if (src_scale) value = value * src_scale->values[0];
    }
    if (Tensor *mean = c.find(MEAN)) mean->want = s.mean;
    if (Tensor *variance = c.find(VARIANCE)) variance->want = s.variance;
}

void backward_reference(Case &c, const Normalization &n) {
    const Standardized s(c, n);
    Nums slope(c[DIFF_DST].values.begin(), c[DIFF_DST].values.end());
    if (n.flags & with_relu) {
        const Nums output = before_relu(*c.forward, Standardized(*c.forward, n));
        for (size_t i = 0; i < slope.size(); ++i)
            slope[i] = choose(greater(output[i], 0), slope[i], 0);
    }
    if (Tensor *diff_addend = c.find(DNNL_ARG_DIFF_SRC_1)) diff_addend->want = slope;
    for (int arg : {DNNL_ARG_DIFF_SCALE, DNNL_ARG_DIFF_SHIFT}) {
        Tensor *gradient = c.find(arg);
        if (!gradient) continue;
        std::vector<Sum> sums(gradient->size());
        for (size_t i = 0; i < slope.size(); ++i)
            sums[s.channel[i]] += arg == DNNL_ARG_DIFF_SCALE ? slope[i] * s.values[i] : slope[i];
        for (const Sum &sum : sums) gradient->want.push_back(sum.total());
    }
    if (const Tensor *scale = c.find(SCALE))
        for (size_t i = 0; i < slope.size(); ++i) slope[i] = slope[i] * scale->values[s.channel[i]];
    const Nums through_mean = s.average([&](size_t i) { return slope[i]; });
    const Nums through_variance = s.average([&](size_t i) { return slope[i] * s.values[i]; });
    Nums &diff_src = c[DIFF_SRC].want;
    for (size_t i = 0; i < slope.size(); ++i) {
        Num total = slope[i];
        if (!(n.flags & dnnl_use_global_stats)) {
            if (!(n.flags & dnnl_rms_norm)) total = total - through_mean[s.set[i]];
            total = total - s.values[i] * through_variance[s.set[i]];
        }
        diff_src.push_back(total * s.inverse_deviation[s.set[i]]);
    }
}

} // namespace

unsigned draw_normalization_flags(Case &c) {
    const unsigned both = dnnl_use_scale | dnnl_use_shift;
    const unsigned affine =
        c.size == Size::small
            ? c.cycle<unsigned>("affine", {0, dnnl_use_scale, dnnl_use_shift, both, both})
            : both;
    return affine | (c.cycle("global stats", 3) == 0 && !c.given ? dnnl_use_global_stats : 0);
}

float draw_epsilon(Case &c) { return c.pick({1e-5f, 1e-3f, 0.25f}); }

std::pair<Type, Type> draw_normalization_types(Case &c) {
    const Type usual = c.float_type();
    switch (c.size == Size::small ? c.cycle("types", 6) : -1) {
    case 0: return {usual, c.pick({f32, bf16, f16})};
    case 1: return {usual, c.pick({s8, u8})};
    case 2: return {c.pick({s8, u8}), c.pick({s8, u8, f32})};
    default: return {usual, usual};
    }
}

void draw_normalization_attributes(Case &c) {
    if (is_integer(c[SRC].type) && c.one_in(2)) add_scales(c, SRC, 0);
    if (is_integer(c[DST].type)) add_scales(c, DST, 0);
    if (c.size == Size::small) draw_post_ops(c, with_eltwise | with_binary);
}

void add_normalization(Case &c, const Normalization &n) {
    Tensor &src = c[SRC];
    c.note("flags", n.flags);
    c.note("epsilon", n.epsilon);
    c.computes_in_f32 = true; // the statistics are f32 whatever the data
    if (!is_integer(src.type) && c.one_in(3)) c.fill(src, 3, 7);
    for (int arg : {MEAN, VARIANCE}) {
        if (arg == MEAN && n.flags & dnnl_rms_norm) continue;
        if (n.flags & dnnl_use_global_stats)
            c.fill(c.input(arg, n.stat_dims, f32, n.stat_layout), arg == MEAN ? -1 : 0.25, 3);
        else if (c.prop == dnnl_forward_training)
            c.output(arg, n.stat_dims, f32, n.stat_layout);
    }
    const Dims channels{src.dims[n.channel_axis]};
    if (n.flags & dnnl_use_scale) c.input(SCALE, channels, n.scale_type, Layout());
    if (n.flags & dnnl_use_shift) c.input(SHIFT, channels, n.scale_type, Layout());
    if (n.flags & dnnl_fuse_norm_add_relu) c.input(SRC_1, src.dims, src.type, c[DST].layout);
    c.reference = [&c, n] { forward_reference(c, n); };
}

void add_normalization_backward(Case &c, const Normalization &n) {
    Case &f = *c.forward;
    const bool affine = n.flags & (dnnl_use_scale | dnnl_use_shift);
    c.prop = affine || c.one_in(2) ? dnnl_backward : dnnl_backward_data;
    c.computes_in_f32 = true;
    f.reference();
    const Tensor &src = c.input(f[SRC]);
    Tensor &diff_dst = c.input(DIFF_DST, src.dims, f[DST].type, allow_any);
    c.maybe_in_place(c.output(DIFF_SRC, src.dims, src.type), diff_dst);
    if (n.flags & dnnl_fuse_norm_add_relu)
        c.output(DNNL_ARG_DIFF_SRC_1, src.dims, diff_dst.type, diff_dst.layout);
    for (int arg : {MEAN, VARIANCE}) {
        if (!f.find(arg)) continue;
        Tensor &statistic = c.input(f[arg]);
        if (statistic.is_output) statistic.assign(f[arg].want);
        statistic.is_output = false;
    }
    if (f.find(SCALE))
        c.output(DNNL_ARG_DIFF_SCALE, c.input(f[SCALE]).dims, n.scale_type, Layout());
    if (f.find(SHIFT)) c.output(DNNL_ARG_DIFF_SHIFT, f[SHIFT].dims, n.scale_type, Layout());
    c.reference = [&c, n] { backward_reference(c, n); };
}
