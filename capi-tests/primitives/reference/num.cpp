#include "reference/num.hpp"

#include <algorithm>
#include <cfloat>
#include <cstring>

namespace {

Type working_type = f32;

bool is_exact(Num a) {
    // The reference is f64 itself, so an f64 result counts as exact only when it is as short.
    return a.error == 0 && double(float(a.value)) == a.value;
}

// Whatever its operands' errors were, it is no number.
bool is_lost(Num a) { return std::isnan(a.value) && !std::isinf(a.error); }
const Num lost{NAN, NAN};

// A device may flush subnormal numbers to zero.
double flushed() { return working_type == f64 ? DBL_MIN : FLT_MIN; }

Num rounded(double value, double carried, double ulps) {
    if (std::isinf(value) && carried == 0) return value;
    return {value, carried + ulps * ulp() * (std::fabs(value) + carried) + flushed()};
}

template <class Function> Num monotonic(Function f, Num a, double ulps) {
    const double value = f(a.value);
    if (a.error == 0) return rounded(value, 0, ulps);
    if (is_lost(a) && std::isnan(value)) return lost;
    const double below = std::fabs(f(a.value - a.error) - value);
    const double above = std::fabs(f(a.value + a.error) - value);
    return rounded(value, std::isnan(below + above) ? INFINITY : std::max(below, above), ulps);
}

} // namespace

void set_working_type(Type type) { working_type = type; }

// For f64, the reference's own rounding counts as much as the library's.
double ulp() { return working_type == f64 ? 2 * DBL_EPSILON : FLT_EPSILON; }

Num operator-(Num a) { return {-a.value, a.error}; }

Num operator+(Num a, Num b) {
    const double value = a.value + b.value, carried = a.error + b.error;
    if (carried == 0 && std::isinf(value)) return value;
    if (is_exact(a) && is_exact(b) && is_exact(value)) return value;
    return {value, carried + ulp() * (std::fabs(a.value) + std::fabs(b.value) + carried)};
}

Num operator-(Num a, Num b) { return a + -b; }

Num operator*(Num a, Num b) {
    const double value = a.value * b.value;
    if (is_exact(a) && is_exact(b) && is_exact(value)) return value;
    const double carried =
        std::fabs(a.value) * b.error + std::fabs(b.value) * a.error + a.error * b.error;
    return rounded(value, carried, 1);
}

Num operator/(Num a, Num b) {
    if (is_exact(b) && granule(b.value) == std::fabs(b.value)) return a * (1 / b.value);
    if (is_lost(a) || is_lost(b)) return lost;
    const double value = a.value / b.value, least = std::fabs(b.value) - b.error;
    if (!(least > 0)) return {value, INFINITY};
    // 2.5 ulp for a reciprocal, and one for the product with it.
    return rounded(value, (a.error + std::fabs(value) * b.error) / least, 3.5);
}

Num exp(Num a) {
    if (a.value == -INFINITY) return 0;
    // As a power of two, the exponent is a rounded product.
    return monotonic([](double x) { return std::exp(x); }, inexact(a), 3);
}

Num log(Num a) {
    return monotonic([](double x) { return std::log(x); }, inexact(a), 3);
}
Num tanh(Num a) {
    return monotonic([](double x) { return std::tanh(x); }, a, 5);
}
Num erf(Num a) {
    return monotonic([](double x) { return std::erf(x); }, a, 16);
}

Num sqrt(Num a) {
    if (a.value + a.error < 0) return NAN;
    return monotonic([](double x) { return std::sqrt(std::max(x, 0.0)); }, a, 3);
}

Num pow(Num a, Num power) {
    const bool may_be_zero = a.error > 0 && a.error >= std::fabs(a.value);
    if (may_be_zero && power.value < 0) return {0, INFINITY};
    const auto f = [&](double x) { return std::pow(a.value < 0 ? x : std::fabs(x), power.value); };
    Num result = monotonic(f, a, 16);
    if (may_be_zero) result.error += std::fabs(result.value);
    if (a.value != 0)
        result.error += std::fabs(result.value * std::log(std::fabs(a.value))) * power.error;
    return result;
}

Num abs(Num a) { return {std::fabs(a.value), a.error}; }

Num max(Num a, Num b) {
    if (a.value - a.error >= b.value + b.error) return a;
    if (b.value - b.error >= a.value + a.error) return b;
    if (std::isnan(a.value) || std::isnan(b.value)) return std::isnan(a.value) ? a : b;
    if (std::isnan(a.value + a.error + b.value + b.error)) return unknown;
    return {std::max(a.value, b.value), std::max(a.error, b.error)};
}

Num min(Num a, Num b) { return -max(-a, -b); }

Num greater(Num a, Num b) {
    if (a.value - a.error > b.value + b.error) return 1;
    if (a.value + a.error <= b.value - b.error) return 0;
    return {a.value > b.value ? 1.0 : 0.0, 1};
}

Num choose(Num condition, Num yes, Num no) {
    const Num taken = condition.value ? yes : no, other = condition.value ? no : yes;
    if (condition.error == 0) return taken;
    return {taken.value, std::max(taken.error, std::fabs(other.value - taken.value) + other.error)};
}

Num between(double low, double high) {
    if (low == -INFINITY && high == INFINITY) return unknown;
    return low == high ? Num(low) : Num((low + high) / 2, (high - low) / 2);
}

Num converted(Num a) { return is_exact(a) || working_type == f64 ? a : inexact(a); }

Num inexact(Num a) {
    return std::isinf(a.value) ? a : Num(a.value, a.error + ulp() * std::fabs(a.value));
}

Num stored(Num a, Type type) {
    if (!std::isfinite(a.value + a.error))
        return has_nan(type) ? Num(round_to(type, a.value), a.error) : unknown;
    return between(round_to(type, a.value - a.error), round_to(type, a.value + a.error));
}

double granule(double x) {
    if (x == 0 || !std::isfinite(x)) return INFINITY;
    uint64_t code;
    std::memcpy(&code, &x, sizeof code);
    return std::ldexp(1, std::ilogb(x) - 52 + __builtin_ctzll(code | uint64_t(1) << 52));
}

double summation_error(int64_t count, double magnitude, double granule, double step) {
    if (magnitude * step <= granule) return 0;
    // `count` roundings at worst. Independent ones exceed 8 * sqrt(count) half-ulps with a
    // probability near exp(-32) (Hoeffding), and that keeps one lost term of a long sum visible.
    return std::min<double>(count, 4 * std::sqrt(count)) * step * magnitude;
}

void Sum::operator+=(Num term) {
    value_ += term.value;
    error_ += term.error;
    magnitude_ += std::fabs(term.value) + term.error;
    if (granule_ > 0) granule_ = term.error > 0 ? 0 : std::min(granule_, granule(term.value));
    ++count_;
}

Num Sum::total(double step) const {
    return {value_, error_ + summation_error(count_, magnitude_, granule_, step)};
}
