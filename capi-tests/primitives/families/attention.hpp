// Attention, or its gradients, as one partition of a graph. Tensors are (batch, heads, rows,
// depth).
#pragma once

#include "harness/case.hpp"

// Without values, the keys stand for them. LOG_TOTALS is an output of the forward pass, if any.
constexpr int QUERIES = SRC, KEYS = SRC_1, VALUES = SRC_2, FACTOR = DNNL_ARG_SCALE,
              LOG_TOTALS = DNNL_ARG_MEAN;
// A backward pass has DIFF_DST, and any of these outputs. It reads each row's sum of DST * DIFF_DST
// as SHARES, or else works that out.
constexpr int DIFF_QUERIES = DIFF_SRC, DIFF_KEYS = DNNL_ARG_DIFF_SRC_1,
              DIFF_VALUES = DNNL_ARG_DIFF_SRC_2, SHARES = DNNL_ARG_SHIFT;
// The tensors of an `added` and of a `selected` mask.
constexpr int MASK = BIAS, IS_SEEN = DNNL_ARG_SRC_3;
// With it, KEYS and VALUES are (pages, tokens, heads, depth), and so are SCALES | KEYS and
// SCALES | VALUES, which have a scale for each row of an 8-bit cache.
constexpr int BLOCK_TABLE = WEIGHTS;
// Where a mask keeps its fill and its limits, if on the device.
constexpr int fill_arg(size_t mask) { return DNNL_ARG_MULTIPLE_SRC + 2 * mask; }
constexpr int limit_arg(size_t mask) { return fill_arg(mask) + 1; }

struct Mask {
    enum Kind {
        causal,        // sees key <= query + limit
        window,        // sees key >= query + limit
        lengths,       // sees key < limit
        query_lengths, // sees query < limit
        selected,
        added,
    };
    // How the graph writes `low <= high + x`.
    enum Comparison { x_on_high, x_on_low, difference, in_two_steps };
    enum Form { selects_seen, selects_hidden, adds_selected };

    Kind kind;
    // One, or one for each sequence. With none, the limit is 0 and the graph has no such tensor.
    Dims limits = {};
    Comparison comparison = x_on_high;
    Form form = selects_seen;
    // What hidden scores become, or what is added to them.
    double fill = -INFINITY;
    // Its fill, and a single limit, are host scalars.
    bool is_on_host = false;
};

struct Attention {
    std::vector<Mask> masks = {};
    bool inf_as_zero = false;
    // How many of the masks come before FACTOR.
    size_t unscaled_masks = 0;
    // A TypeCast narrows the SoftMax's weights.
    bool casts_weights = false;
    // If not 0, scores have the queries' type, and weights are quantized in these steps.
    float weight_step = 0;
    // Of an 8-bit cache that has no tensors of scales.
    float cache_scale = 0x1p-4;
};

// Each takes the graph from the tensors that the case has. The first adds those of the masks'
// fills and limits.
void set_attention_graph(Case &c, const Attention &attention);
void set_attention_reference(Case &c, const Attention &attention);

Dims score_dims(Case &c);
// For each row of the keys or the values, where it lies in its tensor: -1 if nowhere.
Dims stored_rows(Case &c);
// For each of those rows, whether any query sees it.
std::vector<bool> seen_rows(Case &c, const Attention &attention);
