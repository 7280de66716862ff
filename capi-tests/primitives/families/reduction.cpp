#include "harness/case.hpp"

namespace {

Num reduce(dnnl_alg_kind_t alg, const Values &terms, float p, float eps) {
    if (alg == dnnl_reduction_max || alg == dnnl_reduction_min) {
        Num best = terms[0];
        for (double term : terms)
            best = alg == dnnl_reduction_max ? max(best, term) : min(best, term);
        return best;
    }
    if (alg == dnnl_reduction_mul) {
        Num product = 1;
        for (double term : terms) product = product * term;
        return product;
    }
    const bool is_norm = alg >= dnnl_reduction_norm_lp_max;
    Sum sum;
    for (double term : terms) sum += is_norm ? pow(std::fabs(term), p) : Num(term);
    if (!is_norm) return alg == dnnl_reduction_mean ? sum.total() / terms.size() : sum.total();
    const bool eps_is_floor =
        alg == dnnl_reduction_norm_lp_max || alg == dnnl_reduction_norm_lp_power_p_max;
    const Num power = eps_is_floor ? max(sum.total(), eps) : sum.total() + eps;
    return alg <= dnnl_reduction_norm_lp_sum ? pow(power, 1 / Num(p)) : power;
}

// Factors near 1, so that no order of multiplying them overflows.
void fill_factors(Case &c, Tensor &src, int64_t count) {
    for (double &value : src.values) {
        const double size = c.one_in(count / 3 + 1) ? 2
                            : c.on_grid             ? 1
                                                    : 1 + c.uniform(-1, 1) / count;
        value = round_to(src.type, src.type != u8 && c.one_in(4) ? -size : size);
    }
}

void draw(Case &c) {
    const bool small = c.size == Size::small;
    c.alg = small ? dnnl_alg_kind_t(dnnl_reduction_max + c.cycle("alg", 9))
                  : c.cycle("alg", {dnnl_reduction_sum, dnnl_reduction_mean, dnnl_reduction_max,
                                    dnnl_reduction_norm_lp_sum});
    const float p = c.pick({1.f, 2.f, 2.f, 2.5f}), eps = c.pick({0.f, 0.5f, 30.f});
    c.note("p", p);
    c.note("eps", eps);
    Dims dims = c.shape(1, DNNL_MAX_NDIMS);
    // At least one axis is reduced, and an empty one is kept.
    if (c.is_empty) dims.push_back(2), dims.resize(std::min<size_t>(dims.size(), DNNL_MAX_NDIMS));
    const int reduced = c.range(c.is_empty, dims.size() - 1);
    dims[reduced] = std::max<int64_t>(dims[reduced], 2);
    const Dims kept =
        masked(dims, (c.pick<int64_t>({0, -1, c.range(0, 4095)}) | c.is_empty) & ~(1 << reduced));

    const bool integers =
        small && c.alg < dnnl_reduction_norm_lp_max && c.cycle("integers", 3) == 0;
    Tensor &src = c.input(SRC, dims, integers ? c.pick({s8, u8}) : c.float_type());
    if (c.alg == dnnl_reduction_mul && src.size()) fill_factors(c, src, src.size() / volume(kept));
    Tensor &dst = c.output(DST, kept, c.pick({src.type, f32, integers ? s32 : src.type}));
    if (small) draw_post_ops(c, with_eltwise | with_binary | with_sum);

    c.reference = [&c, &src, &dst, p, eps] {
        const Dims target = covering(dst.dims, src.dims);
        std::vector<Values> terms(dst.size());
        for (size_t i = 0; i < target.size(); ++i) terms[target[i]].push_back(src.values[i]);
        for (const Values &list : terms) dst.want.push_back(reduce(c.alg, list, p, eps));
    };
    c.create = [p, eps](const Call &x) {
        return dnnl_reduction_primitive_desc_create(x.pd, x.engine, x.alg, x.md(SRC), x.md(DST), p,
                                                    eps, x.attr);
    };
}

const Family family("reduction", 27, 9, draw);

} // namespace
