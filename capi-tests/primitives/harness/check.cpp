#include "harness/check.hpp"

#include <algorithm>
#include <stdexcept>

#include "reference/epilogue.hpp"
#include "reference/random.hpp"

namespace {

std::string position(int64_t index, const Dims &dims) {
    std::string result;
    for (size_t axis = 0; axis < dims.size(); ++axis)
        result += (axis ? "," : "") + std::to_string(index / volume(dims, axis + 1) % dims[axis]);
    return "[" + result + "]";
}

// Rounding keeps the order of values, so the ends of an error's range give those of the result.
Num rounded_at_random(Case &c, const Tensor &t, size_t i, Num want) {
    if (!std::isfinite(want.value) || !std::isfinite(want.error)) return want;
    const int32_t seed = c[DNNL_ARG_ATTR_ROUNDING_SEED].values[0];
    const auto end = [&](double x, Round outwards) {
        return round_at_random(t.type, round_to(f32, x, outwards), t.offsets[i], seed);
    };
    return between(end(want.value - want.error, Round::down),
                   end(want.value + want.error, Round::up));
}

bool is_right(const Case &c, const Tensor &t, Num want, double got) {
    if (c.is_infected && !std::isfinite(want.value)) {
        if (c.may_stay_finite || std::isinf(want.error) || !has_nan(t.type) || t.type == e4m3)
            return true;
        // The reference may have lost its bounds, but the result must not have become finite.
        if (std::isfinite(got)) return false;
    }
    return allowed(t, want).contains(got);
}

void check_output(Case &c, const Tensor &t, const Nums &want) {
    if (want.size() != t.got.size() || int64_t(want.size()) != t.size())
        throw std::logic_error("the reference gives no " + arg_name(t.arg));
    int64_t wrong = 0;
    std::string examples;
    for (size_t i = 0; i < want.size(); ++i) {
        const Num right = t.stochastic ? rounded_at_random(c, t, i, want[i]) : want[i];
        if (is_right(c, t, right, t.got[i]) || ++wrong > 4) continue;
        examples += "\n      " + position(i, t.dims) + " = " + text(t.got[i]) + ", want " +
                    text(right.value) + " +- " + text(float(right.error));
    }
    if (wrong)
        throw std::runtime_error(arg_name(t.arg) + ": " + std::to_string(wrong) + " of " +
                                 std::to_string(want.size()) + " elements are wrong" + examples);
}

// The elements whose bound is not finite, or is over half of the output's largest value.
int64_t count_unbounded(const Case &c, const Tensor &t, const Nums &want) {
    // The data is of order 1, so a bound this small checks a result that is all but zero.
    double largest = 0x1p-9;
    for (Num x : want)
        if (std::isfinite(x.value))
            largest = std::fmax(largest, std::fabs(round_to(t.type, x.value)));
    return std::count_if(want.begin(), want.end(), [&](Num x) {
        if (!std::isfinite(x.value + x.error)) return is_right(c, t, x, 1);
        const Interval bounds = allowed(t, x);
        return bounds.high - bounds.low > largest;
    });
}

int primal_of(int gradient) {
    if (gradient == DNNL_ARG_DIFF_SCALE) return DNNL_ARG_SCALE;
    if (gradient == DNNL_ARG_DIFF_SHIFT) return DNNL_ARG_SHIFT;
    return gradient - (DIFF_SRC - SRC);
}

// The forward outputs, each weighted by its gradient: the function whose gradient is asked for.
Num loss(Case &backward) {
    Case &forward = *backward.forward;
    forward.reference();
    double sum = 0, magnitude = 0;
    for (const Tensor &weight : backward.tensors) {
        if (weight.is_output || weight.arg < DIFF_DST || weight.arg >= DIFF_WEIGHTS) continue;
        const Nums &output = forward[primal_of(weight.arg)].want;
        for (size_t i = 0; i < output.size(); ++i) {
            sum += weight.values[i] * output[i].value;
            magnitude +=
                std::fabs(weight.values[i]) * (std::fabs(output[i].value) + output[i].error);
        }
    }
    return {sum, 16 * epsilon(f64) * magnitude};
}

void check_gradient(Case &backward, const Tensor &gradient, Tensor &primal) {
    constexpr double step = 0x1p-20;
    const Values centre = primal.values;
    Values direction;
    double claimed = 0, bound = 0;
    for (Num element : gradient.want) {
        direction.push_back(backward.uniform(-1, 1));
        claimed += direction.back() * element.value;
        // The backward pass reads statistics and outputs that were rounded to f32.
        bound += element.error + 4 * epsilon(f32) * std::fabs(element.value);
    }
    const auto loss_at = [&](double distance) {
        for (size_t i = 0; i < centre.size(); ++i)
            primal.values[i] = centre[i] + distance * direction[i];
        return loss(backward);
    };
    const Num behind = loss_at(-step), ahead = loss_at(step), here = loss_at(0);
    const double left = (here.value - behind.value) / step,
                 right = (ahead.value - here.value) / step;
    // The two one-sided slopes differ by the curvature, or by any kink within the step.
    bound += std::fabs(right - left) + here.error / step;
    if (std::fabs((left + right) / 2 - claimed) > bound)
        throw std::runtime_error("the reference of " + arg_name(gradient.arg) + " has the slope " +
                                 text(claimed) + ", but finite differences give " +
                                 text((left + right) / 2) + " +- " + text(bound));
}

} // namespace

Interval allowed(const Tensor &t, Num want) {
    if (std::isnan(want.value) && want.error == 0) return {INFINITY, -INFINITY, true};
    if (std::isnan(want.value) || !std::isfinite(want.error)) return {-INFINITY, INFINITY, true};
    // Without a mantissa, e3m0 has no even neighbour to settle a tie.
    if (t.type == e3m0) want = inexact(want);
    const double low = want.value - want.error, high = want.value + want.error;
    // Past its range, e4m3 has only NaN.
    return {round_to(t.type, low), round_to(t.type, high),
            t.type == e4m3 && std::max(-low, high) > 464};
}

Checker::Checker(Case &c) : case_(c) {
    set_working_type(c.uses(f64) && !c.computes_in_f32 ? f64 : f32);
    c.reference();
}

void Checker::check_results() {
    const Tensor *dst = case_.find(DST);
    if (dst && dst->is_output && (dst_.empty() || dst_follows_results(case_)))
        dst_ = case_.want_is_final ? dst->want : finish_dst(case_);
    // Last first: dst is wrong whenever the statistics or scales behind it are.
    for (auto t = case_.tensors.rbegin(); t != case_.tensors.rend(); ++t)
        if (t->is_output) check_output(case_, *t, want(*t));
}

void Checker::require_bounds() const {
    for (const Tensor &t : case_.tensors)
        if (const int64_t count = t.is_output ? count_unbounded(case_, t, want(t)) : 0;
            2 * count > t.size())
            throw Unbounded{arg_name(t.arg) + ": " + text(count) + " of " + text(t.size()) +
                            " elements have no useful bound"};
}

const Nums &Checker::want(const Tensor &output) const {
    return output.arg == DST ? dst_ : output.want;
}

bool check_finite_differences(Case &backward) {
    if (!backward.forward || !backward.forward->reference || backward.on_grid ||
        backward.size != Size::small || backward.is_infected)
        return false;
    for (const Tensor &t : backward.tensors)
        if (t.type != f32 && t.type != f64) return false;
    for (const Tensor &t : backward.tensors)
        if (t.is_output) check_gradient(backward, t, (*backward.forward)[primal_of(t.arg)]);
    return true;
}
