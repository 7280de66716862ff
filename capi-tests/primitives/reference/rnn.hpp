// Recurrent networks, one cell and one sample at a time.
#pragma once

#include "harness/case.hpp"
#include "reference/functions.hpp"

constexpr int SRC_ITER = DNNL_ARG_SRC_ITER, SRC_ITER_C = DNNL_ARG_SRC_ITER_C,
              DST_ITER = DNNL_ARG_DST_ITER, DST_ITER_C = DNNL_ARG_DST_ITER_C,
              ATTENTION = DNNL_ARG_AUGRU_ATTENTION, WEIGHTS_ITER = DNNL_ARG_WEIGHTS_ITER,
              PEEPHOLE = DNNL_ARG_WEIGHTS_PEEPHOLE, PROJECTION = DNNL_ARG_WEIGHTS_PROJECTION;
constexpr int diff(int arg) { return arg + (DIFF_SRC - SRC); }

struct WeightScales {
    int mask = 0;
    std::vector<float> values{1};

    // One for each element of weights of these dims.
    Values spread(const Dims &dims) const;
};

// Integer data is `scale * value + shift`, and integer weights are `scales * value`.
struct RnnQuantization {
    float scale = 1, shift = 0;
    WeightScales weights, projection;
};

struct Rnn {
    dnnl_alg_kind_t cell;
    dnnl_rnn_direction_t direction;
    Activation activation{dnnl_alg_kind_undef};
    RnnQuantization quantization;

    bool has_attention() const { return cell == dnnl_vanilla_augru || cell == dnnl_lbr_augru; }
    bool is_linear_before_reset() const { return cell == dnnl_lbr_gru || cell == dnnl_lbr_augru; }
    int gates() const { return cell == dnnl_vanilla_rnn ? 1 : cell == dnnl_vanilla_lstm ? 4 : 3; }
};

// Sets `want` of each output of a forward or a backward case. A gradient adds to its `values`.
void rnn_reference(const Rnn &rnn, Case &c);
