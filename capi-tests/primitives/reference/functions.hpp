// The eltwise and binary algorithms, as primitives and as post-ops.
#pragma once

#include "reference/num.hpp"

class Case;

// Those that take their gradient from dst come last.
const std::vector<dnnl_alg_kind_t> &eltwise_algorithms();
constexpr int eltwise_algorithms_from_src = 21;
bool uses_dst_for_backward(dnnl_alg_kind_t alg);

struct Activation {
    dnnl_alg_kind_t alg;
    float alpha = 0, beta = 0;
    // Inputs that give a finite result, where not all do.
    float low = -INFINITY, high = INFINITY;

    Num operator()(Num x) const;
    Num formula(Num x) const;
    // The derivative, from src or from dst as the algorithm has it.
    Num slope(Num data) const;
};
Activation draw_activation(Case &c, dnnl_alg_kind_t alg);

// What an online softmax subtracts from a row of `length` whose maximum is `row_max`.
Num running_max(double row_max, int64_t length);

Num binary(dnnl_alg_kind_t alg, Num a, Num b, double condition = 0);
