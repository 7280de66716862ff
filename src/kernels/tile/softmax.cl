// Online softmax: a row's weights are summed about the greatest score so far, and whatever was
// summed earlier is rescaled when that rises. Without HAS_SOFTMAX the scores are the weights.

typedef struct { float row_max, row_sum; } Softmax;

INLINE Softmax softmax_start(void) {
    const Softmax state = {HAS_SOFTMAX ? -INFINITY : 0, 0};
    return state;
}

// What is taken off a score before its exp. A row may have met only masked keys so far.
INLINE float softmax_base(Softmax state) { return state.row_max == -INFINITY ? 0 : state.row_max; }

INLINE float softmax_weight(Softmax state, float score) { return exp_real(score - softmax_base(state)); }

// Readies a row for scores of up to `block_max`, and gives the factor that rescales its
// accumulators. row_max stays until it is passed by `slack`, so that this is mostly 1.
INLINE float softmax_rescale(Softmax *state, float block_max, const float slack) {
    const bool rises = block_max > state->row_max + slack;
    const float rescale = rises ? exp_real(state->row_max - block_max) : 1;
    state->row_max = rises ? block_max : state->row_max;
    state->row_sum *= rescale;
    return rescale;
}

// Adds the state of another split of the keys. Gives the factors for its own accumulators and the
// other's.
INLINE float2 softmax_merge(Softmax *state, Softmax other) {
    const float rescale = softmax_rescale(state, other.row_max, 0), weight = softmax_weight(*state, other.row_max);
    state->row_sum += other.row_sum * weight;
    return (float2)(rescale, weight);
}

// A row's accumulators are stored times this. Where every key is masked, that gives zeros or NaN.
INLINE float softmax_inverse(Softmax state) {
    return !HAS_SOFTMAX ? 1 : INF_AS_ZERO && state.row_sum == 0 ? 0 : 1 / state.row_sum;
}

INLINE float softmax_logsumexp(Softmax state) {
    return state.row_sum != 0 ? state.row_max + log(state.row_sum) : INF_AS_ZERO ? 0 : NAN;
}

// A key with no weight in any row of a tile is unseen. Zeros take the place of its value, since a
// weight of zero would not cancel a NaN or an infinity there.
INLINE bool has_weight(float score) { return HAS_SOFTMAX ? score > -INFINITY : fabs(score) > 0; }
