// Holds results against the reference, and a gradient's reference against finite differences.
#pragma once

#include "harness/case.hpp"

// The values that an element may have.
struct Interval {
    double low, high;
    bool allows_nan;

    bool contains(double x) const { return std::isnan(x) ? allows_nan : low <= x && x <= high; }
};
Interval allowed(const Tensor &output, Num want);

// Thrown for a case that could hardly fail.
struct Unbounded {
    std::string what;
};

class Checker {
public:
    // Computes the case's reference.
    explicit Checker(Case &c);
    // Throws unless every output's `got` is within the reference's bounds.
    void check_results();
    // Throws `Unbounded` if most of an output could be anything. Valid after `check_results`.
    void require_bounds() const;
    // An output's reference, attributes included. Valid after `check_results`.
    const Nums &want(const Tensor &output) const;

private:
    Case &case_;
    Nums dst_;
};

// Throws if the gradients in `want` are not those of the forward case's reference.
// Returns whether the case is one that can be checked so.
bool check_finite_differences(Case &backward);
