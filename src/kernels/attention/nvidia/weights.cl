// From a block's raw scores to its weights, in the accumulators of NVIDIA's tensor cores.

// Generated: as `score_of`, for each output and with the bits of its inputs.
// It is shorter for a key that `is_in_range`.
INLINE float2 fetched_score(const Args *args, const uint is_in_range, index_t batch, index_t row, index_t key, float raw, float second_raw,
                            const uint *of_row, const uint *of_key, const uint *of_mask);

// A lane's scores and accumulators lie in two rows, its sides.
enum { SIDES = 2, SCORES = BLOCK / 2 };

// Of each GEMM, and then of each output.
typedef float Scores[2][SCORES];

// A fragment of a warp: 16 rows.
typedef struct {
    index_t batch, first;
    float scale;
    // The first 16 lanes have where each row's keys begin, and the others where they end.
    uint limit;
    uint inputs[SIDES][MAX(ROW_INPUTS, 1)];
    // Each row_sum is only the lane's share. In f32, `excess` is what its rounding has added.
    Softmax states[SIDES];
    float excess[SIDES];
} Rows;

INLINE uint side_of(const uint i) { return accumulator_row(0, i) / 8; }

INLINE index_t own_row(index_t first, const uint side) { return first + accumulator_row(lane_id(), 2 * side); }

// Rows past the last repeat it.
INLINE index_t real_row(const Args *args, index_t row) { return min(row, args->rows - 1); }

INLINE Rows rows_at(const Args *args, index_t batch, index_t first) {
    const index_t row = real_row(args, first + lane_id() % 16);
    const Range keys = seen_by_any(args, batch, row, row);
    Rows rows = {batch, first, score_scale(args, batch), lane_id() < 16 ? keys.begin : keys.end};
    EACH(side, SIDES) {
        if (ROW_INPUTS) fetch_row_inputs(args, batch, real_row(args, own_row(first, side)), rows.inputs[side]);
        rows.states[side] = softmax_start();
    }
    return rows;
}

// From a block's first key.
INLINE int distance_to_limit(const Rows *rows, index_t block) { return rows->limit - (uint)block * BLOCK; }
INLINE bool sees_all(const Rows *rows, index_t block) { return !ballot(lane_id() < 16 ? distance_to_limit(rows, block) > 0 : distance_to_limit(rows, block) < BLOCK); }

INLINE void apply_formula(const Args *args, const Rows *rows, const uint fragment, index_t block, local_t inputs, const bool is_in_range, Scores scores) {
    uint of_keys[4], of_mask[2];
    const index_t first = is_in_range ? rows->first : anew(rows->first);
    const uint lane = is_in_range && !MASK_BITS ? lane_id() : anew(lane_id());
    EACH(i, SCORES) {
        if (KEY_INPUTS && i % 4 == 0) read_key_inputs(of_keys, inputs, lane, i);
        if (MASK_BITS && i % 2 == 0) read_mask(of_mask, inputs, fragment, lane, i);
        const index_t key = block * BLOCK + accumulator_column(lane, 0) + accumulator_column(0, i);
        const float2 made = fetched_score(args, is_in_range, rows->batch, real_row(args, own_row(first, side_of(i))), min(key, args->keys - 1),
                                          scores[0][i], scores[GEMMS - 1][i], rows->inputs[side_of(i)], of_keys + i % 2 * KEY_INPUTS, of_mask + i % 2);
        scores[0][i] = made.x;
        if (OUTPUTS == 2) scores[1][i] = made.y;
    }
}

INLINE void mask_out_of_range(const Rows *rows, index_t block, Scores scores) {
    EACH(side, SIDES) {
        const uint row = own_row(0, side), own = accumulator_column(lane_id(), 0);
        const int begin = broadcast(distance_to_limit(rows, block), row) - own, end = broadcast(distance_to_limit(rows, block), 16 + row) - own;
        EACH(j, BLOCK / 8) EACH(e, 2) {
            const int column = accumulator_column(0, 4 * j + e);
            if ((HAS_KEY_BEGIN && column < begin) || column >= end) EACH(output, OUTPUTS) scores[output][4 * j + 2 * side + e] = HAS_SOFTMAX ? -INFINITY : 0;
        }
    }
}

// Turns raw scores into scores, but for a factor that it returns.
INLINE float score_block(const Args *args, const Rows *rows, const uint fragment, index_t block, local_t inputs, Scores scores) {
    const bool is_usual = rows->scale > 0, leaves_scale = IS_SCALED && HAS_SOFTMAX;
    if (!is_usual) apply_formula(args, rows, fragment, block, inputs, false, scores);
    else if (!leaves_scale) apply_formula(args, rows, fragment, block, inputs, true, scores);
    if (!sees_all(rows, block)) mask_out_of_range(rows, block, scores);
    return leaves_scale && is_usual ? rows->scale : 1;
}

// It is never fused with a sum, so equal factors give equal bits.
INLINE float rounded_product(float a, float b) { asm("mul.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }

INLINE float max_of_side(const float *scores, const uint side) {
    float maxima[2] = {scores[2 * side], scores[2 * side + 1]};
    UNROLL for (uint j = 1; j < BLOCK / 8; j++) EACH(e, 2) maxima[e] = max_real(maxima[e], scores[4 * j + 2 * side + e]);
    return max_real(maxima[0], maxima[1]);
}

// From here on, rounding row_max in units of log 2 would put an error in row_sum that 16 bits show.
INLINE bool is_vast(const Softmax *states) { return fmax(fabs(softmax_base(states[0])), fabs(softmax_base(states[1]))) > 0x1p10f; }

// A lane has thousands of weights, and in f32 the small ones would be lost one by one.
INLINE void add_weights(Rows *rows, const float *weights) {
    float sums[SIDES];
    EACH(side, SIDES) sums[side] = OPERAND_BYTES == 4 ? -rows->excess[side] : rows->states[side].row_sum;
    EACH(i, SCORES) sums[side_of(i)] += weights[i];
    EACH(side, SIDES) {
        const float before = rows->states[side].row_sum, after = OPERAND_BYTES == 4 ? before + sums[side] : sums[side];
        rows->states[side].row_sum = after, rows->excess[side] = after - before - sums[side];
    }
}

// Turns scores, which `scale` has yet to multiply, into weights. In 16 bits, that and taking off row_max are
// one instruction. Returns whether the accumulators need `rescales`, which is seldom: lanes do not even
// compare their maxima until one has passed row_max by the slack.
INLINE bool softmax_update(Rows *rows, float *scores, float scale, float *rescales) {
    Softmax *const states = rows->states;
    // Weights stay under 2^8, which f16 holds.
    const float slack = 5.5f;
    float maxima[SIDES], factor = scale * M_LOG2E_F, unit = -M_LOG2E_F;
    EACH(side, SIDES) maxima[side] = rounded_product(max_of_side(scores, side), scale);
    const bool rises = ballot(maxima[0] > states[0].row_max + slack || maxima[1] > states[1].row_max + slack || is_vast(states));
    bool lowers_first = OPERAND_BYTES == 4;
    // Unused unless it rises, but ptxas needs a value on every path.
    EACH(side, SIDES) rescales[side] = 0;
    if (rises) {
        EACH(side, SIDES) rows->excess[side] *= rescales[side] = softmax_rescale(&states[side], max_over_row(maxima[side]), slack);
        lowers_first |= ballot(is_vast(states)) != 0;
    }
    if (lowers_first) {
        EACH(i, SCORES) scores[i] = rounded_product(scores[i], scale) - softmax_base(states[side_of(i)]);
        factor = M_LOG2E_F, unit = 0;
    }
    const float offsets[SIDES] = {softmax_base(states[0]) * unit, softmax_base(states[1]) * unit};
    EACH(i, SCORES) scores[i] = exp2_real(fma(scores[i], factor, offsets[side_of(i)]));
    add_weights(rows, scores);
    return rises;
}

INLINE void rescale_accumulators(float *acc, const float *rescales) { EACH(i, CHANNELS / 2) acc[i] *= rescales[side_of(i)]; }

INLINE uint encode_pair(float low, float high) { return IS_BF16 ? encode_two_bf16(low, high) : encode_two_f16(low, high); }

// Two n8 fragments of accumulators have the layout of one fragment of A.
INLINE void narrow_weights(uint (*weights)[4], const float *scores) {
    EACH(i, SCORES / 2) weights[i / 4][i % 4] = encode_pair(scores[2 * i], scores[2 * i + 1]);
}
