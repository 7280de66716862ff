// Attention, and the gradients of its queries and keys, as one partition of a graph.
#pragma once

#include "harness/case.hpp"

// With DIFF_DST, LOG_TOTALS and SHARES, dst is a gradient. Without values, the keys stand for them.
constexpr int QUERIES = SRC, KEYS = SRC_1, VALUES = SRC_2, FACTOR = DNNL_ARG_SCALE,
              LOG_TOTALS = DNNL_ARG_MEAN, SHARES = DNNL_ARG_SHIFT;
// MASK is added to the scores, unless they are causal or IS_SEEN selects them: it then stands in
// for those that are masked. OFFSETS moves the diagonal.
constexpr int MASK = BIAS, IS_SEEN = DNNL_ARG_SRC_3, OFFSETS = DNNL_ARG_VARIANCE;
// One for each row of a cache of integers.
constexpr int ROW_SCALES = WEIGHTS;

struct Attention {
    bool is_causal = false, inf_as_zero = false;
    std::optional<int32_t> host_offset = {};
    bool scales_last = false;
    int gradient_of = QUERIES; // or KEYS
    // A TypeCast narrows the SoftMax's weights.
    bool casts_weights = false;
    // If not 0, scores have the queries' type, and weights are quantized in these steps.
    float weight_step = 0;

    // What the weights multiply.
    int mixed_arg(Case &c) const {
        if (!c.find(DIFF_DST)) return c.find(VALUES) ? VALUES : KEYS;
        return gradient_of == QUERIES ? KEYS : QUERIES;
    }
};

// For each score, whether a mask hides it.
std::vector<bool> hidden_scores(Case &c, Attention attention);

// Each takes the graph from the tensors that the case has.
void set_attention_graph(Case &c, Attention attention);
void set_attention_reference(Case &c, Attention attention);
