#include "reference/functions.hpp"

#include <stdexcept>

#include "harness/case.hpp"

namespace {

constexpr double gelu_cubic = 0.044715;
const double root_2_over_pi = std::sqrt(2 / M_PI);

dnnl_alg_kind_t from_src(dnnl_alg_kind_t alg) {
    switch (alg) {
    case dnnl_eltwise_relu_use_dst_for_bwd: return dnnl_eltwise_relu;
    case dnnl_eltwise_tanh_use_dst_for_bwd: return dnnl_eltwise_tanh;
    case dnnl_eltwise_elu_use_dst_for_bwd: return dnnl_eltwise_elu;
    case dnnl_eltwise_sqrt_use_dst_for_bwd: return dnnl_eltwise_sqrt;
    case dnnl_eltwise_logistic_use_dst_for_bwd: return dnnl_eltwise_logistic;
    case dnnl_eltwise_exp_use_dst_for_bwd: return dnnl_eltwise_exp;
    case dnnl_eltwise_clip_v2_use_dst_for_bwd: return dnnl_eltwise_clip_v2;
    default: return alg;
    }
}

// These two never raise e to a positive power, which could overflow.
Num logistic(Num x) {
    const Num small = exp(-abs(x));
    return (x.value >= 0 ? Num(1) : small) / (1 + small) + Num(0, x.error * small.value);
}
Num softplus(Num x) { return max(x, 0) + log(1 + exp(-abs(x))); }

Num gelu_tanh_factor(Num x) { return tanh(root_2_over_pi * x * (1 + gelu_cubic * x * x)); }
Num gelu_erf_factor(Num x) { return 0.5 * (1 + erf(x * M_SQRT1_2)); }
Num either(Num a, Num b) { return min(1, a + b); }

} // namespace

const std::vector<dnnl_alg_kind_t> &eltwise_algorithms() {
    static const auto all = [] {
        std::vector<dnnl_alg_kind_t> list;
        for (int alg = dnnl_eltwise_relu; alg <= dnnl_eltwise_hardswish; ++alg)
            list.push_back(dnnl_alg_kind_t(alg));
        for (int alg = dnnl_eltwise_relu_use_dst_for_bwd;
             alg <= dnnl_eltwise_clip_v2_use_dst_for_bwd; ++alg)
            list.push_back(dnnl_alg_kind_t(alg));
        return list;
    }();
    return all;
}

bool uses_dst_for_backward(dnnl_alg_kind_t alg) { return from_src(alg) != alg; }

Activation draw_activation(Case &c, dnnl_alg_kind_t alg) {
    switch (from_src(alg)) {
    case dnnl_eltwise_relu:
        return {alg, c.pick({0.f, 0.f, 0.1f, uses_dst_for_backward(alg) ? 2.f : -0.5f})};
    case dnnl_eltwise_elu: return {alg, c.pick({1.f, 0.3f})};
    case dnnl_eltwise_linear: return {alg, c.pick({2.f, -0.7f}), c.pick({0.f, 1.5f, -0.1f})};
    case dnnl_eltwise_soft_relu: return {alg, c.pick({1.f, -1.f, 2.5f})};
    case dnnl_eltwise_swish: return {alg, c.pick({1.f, 1.702f, -0.5f})};
    case dnnl_eltwise_hardsigmoid:
    case dnnl_eltwise_hardswish:
        return {alg, c.pick({1.f / 6, 0.25f, -0.5f}), c.pick({0.5f, 0.25f})};
    case dnnl_eltwise_clip:
    case dnnl_eltwise_clip_v2: return {alg, c.pick({0.f, -1.f, -0.3f}), c.pick({6.f, 1.f, 0.7f})};
    case dnnl_eltwise_exp: return {alg, 0, 0, -5, 5};
    case dnnl_eltwise_log:
    case dnnl_eltwise_sqrt: return {alg, 0, 0, 0.25, 20};
    case dnnl_eltwise_pow: {
        const float power = c.pick({2.f, 3.f, 1.f, 0.f, -1.f, 0.5f, 1.5f, -0.3f});
        const bool any_base = power >= 0 && power == std::floor(power);
        return {alg, c.pick({1.f, -0.5f}), power, any_base ? -4.f : 0.25f, 4};
    }
    default: return {alg};
    }
}

// At an infinity, a formula may give NaN where the function has a limit.
Num Activation::operator()(Num x) const {
    const Num y = formula(x);
    return std::isinf(x.value) && std::isnan(y.value) ? unknown : y;
}

Num Activation::formula(Num x) const {
    switch (from_src(alg)) {
    case dnnl_eltwise_relu: return choose(greater(x, 0), x, alpha * x);
    case dnnl_eltwise_tanh: return tanh(x);
    case dnnl_eltwise_elu: return choose(greater(x, 0), x, alpha * (exp(x) - 1));
    case dnnl_eltwise_square: return x * x;
    case dnnl_eltwise_abs: return abs(x);
    case dnnl_eltwise_sqrt: return sqrt(x);
    case dnnl_eltwise_linear: return alpha * x + beta;
    case dnnl_eltwise_soft_relu: return softplus(alpha * x) / alpha;
    case dnnl_eltwise_hardsigmoid: return max(0, min(1, alpha * x + beta));
    case dnnl_eltwise_hardswish: return x * max(0, min(1, alpha * x + beta));
    case dnnl_eltwise_logistic: return logistic(x);
    case dnnl_eltwise_exp: return exp(x);
    case dnnl_eltwise_gelu_tanh: return 0.5 * x * (1 + gelu_tanh_factor(x));
    case dnnl_eltwise_gelu_erf: return x * gelu_erf_factor(x);
    case dnnl_eltwise_swish: return x * logistic(alpha * x);
    case dnnl_eltwise_log: return log(x);
    case dnnl_eltwise_clip:
    case dnnl_eltwise_clip_v2: return max(alpha, min(beta, x));
    case dnnl_eltwise_pow: return alpha * pow(x, beta);
    case dnnl_eltwise_round:
        return between(std::nearbyint(x.value - x.error), std::nearbyint(x.value + x.error));
    case dnnl_eltwise_mish: return x * tanh(softplus(x));
    default: throw std::logic_error("not an eltwise algorithm");
    }
}

Num Activation::slope(Num x) const {
    if (!std::isfinite(x.value)) return unknown;
    const Num line = alpha * x + beta;
    const Num on_ramp = greater(line, 0) * greater(1, line);
    switch (alg) {
    case dnnl_eltwise_relu:
    case dnnl_eltwise_relu_use_dst_for_bwd: return choose(greater(x, 0), 1, alpha);
    case dnnl_eltwise_tanh: return 1 - tanh(x) * tanh(x);
    case dnnl_eltwise_tanh_use_dst_for_bwd: return 1 - x * x;
    case dnnl_eltwise_elu: return choose(greater(x, 0), 1, alpha * exp(x));
    case dnnl_eltwise_elu_use_dst_for_bwd: return choose(greater(x, 0), 1, x + alpha);
    case dnnl_eltwise_square: return 2 * x;
    case dnnl_eltwise_abs: return greater(x, 0) - greater(0, x);
    case dnnl_eltwise_sqrt: return 0.5 / sqrt(x);
    case dnnl_eltwise_sqrt_use_dst_for_bwd: return 0.5 / x;
    case dnnl_eltwise_linear: return alpha;
    case dnnl_eltwise_soft_relu: return logistic(alpha * x);
    case dnnl_eltwise_hardsigmoid: return on_ramp * alpha;
    case dnnl_eltwise_hardswish:
        return choose(on_ramp, 2 * alpha * x + beta, choose(greater(1, line), 0, 1));
    case dnnl_eltwise_logistic: return logistic(x) * (1 - logistic(x));
    case dnnl_eltwise_logistic_use_dst_for_bwd: return x * (1 - x);
    case dnnl_eltwise_exp: return exp(x);
    case dnnl_eltwise_exp_use_dst_for_bwd: return x;
    case dnnl_eltwise_gelu_tanh: {
        const Num t = gelu_tanh_factor(x);
        return 0.5 * (1 + t) * (1 + root_2_over_pi * x * (1 + 3 * gelu_cubic * x * x) * (1 - t));
    }
    case dnnl_eltwise_gelu_erf:
        return gelu_erf_factor(x) + 0.5 * root_2_over_pi * x * exp(-0.5 * x * x);
    case dnnl_eltwise_swish: {
        const Num gate = logistic(alpha * x);
        return gate * (1 + alpha * x * (1 - gate));
    }
    case dnnl_eltwise_log: return 1 / x;
    case dnnl_eltwise_clip: return greater(x, alpha) * (1 - greater(x, beta));
    case dnnl_eltwise_clip_v2:
    case dnnl_eltwise_clip_v2_use_dst_for_bwd: return greater(x, alpha) * greater(beta, x);
    case dnnl_eltwise_pow: return beta == 0 ? Num(0) : Num(alpha) * beta * pow(x, Num(beta) - 1);
    case dnnl_eltwise_mish: {
        const Num t = tanh(softplus(x));
        return t + x * logistic(x) * (1 - t * t);
    }
    default: throw std::logic_error("the algorithm has no gradient");
    }
}

// It lags by up to 6, and a weight is rescaled at most once in each block of 32 keys.
Num running_max(double row_max, int64_t length) {
    return {row_max, ulp() * (std::fabs(row_max) + 6 + 4 * (length / 32 + 1))};
}

Num binary(dnnl_alg_kind_t alg, Num a, Num b, double condition) {
    switch (alg) {
    case dnnl_binary_add: return a + b;
    case dnnl_binary_sub: return a - b;
    case dnnl_binary_mul: return a * b;
    case dnnl_binary_div: return a / b;
    case dnnl_binary_max: return max(a, b);
    case dnnl_binary_min: return min(a, b);
    case dnnl_binary_gt: return greater(a, b);
    case dnnl_binary_lt: return greater(b, a);
    case dnnl_binary_ge: return 1 - greater(b, a);
    case dnnl_binary_le: return 1 - greater(a, b);
    case dnnl_binary_ne: return either(greater(a, b), greater(b, a));
    case dnnl_binary_eq: return 1 - either(greater(a, b), greater(b, a));
    case dnnl_binary_select: return condition != 0 ? a : b;
    default: throw std::logic_error("not a binary algorithm");
    }
}
