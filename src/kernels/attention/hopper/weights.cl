// From a block's raw scores to its weights, in the registers of Hopper's attention.

enum { SCORES = BLOCK / 2 };

// Where a consumer is.
typedef struct {
    Tile tile;
    index_t round, block;
    // Every row of the tile sees the keys before this.
    index_t unmasked_keys;
    float scale;
} Cursor;

// It is never fused with a sum, so equal factors give equal bits.
INLINE float rounded_product(float a, float b) { asm("mul.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }

INLINE float max_of_side(const float *scores, const uint side) {
    float maxima[2] = {scores[2 * side], scores[2 * side + 1]};
    UNROLL for (uint j = 1; j < BLOCK / 8; j++) EACH(e, 2) maxima[e] = max_real(maxima[e], scores[4 * j + 2 * side + e]);
    return max_over_row(max_real(maxima[0], maxima[1]));
}

// With this slack the accumulators are seldom rescaled, and weights stay under 2^8, which f16
// holds.
INLINE float rescale_lazily(Softmax *state, float block_max) { return softmax_rescale(state, block_max, 5.5f); }

// The general way, which takes every score through its formula.
INLINE void compute_scores(const Args *args, const Consumer *consumer, const Cursor *at, float *scores, const float *seconds, const float past_keys) {
    EACH(i, SCORES) {
        const index_t row = min(own_row(consumer, at->tile, side_of(i)), args->rows - 1);
        const index_t key = at->block * BLOCK + accumulator_column(lane_id(), 0) + accumulator_column(0, i);
        scores[i] = score_of(args, at->tile.batch, row, min(key, args->keys - 1), scores[i], GEMMS == 2 ? seconds[i] : 0);
        if (key >= args->keys) scores[i] = past_keys;
    }
}

INLINE void mask_past_key_end(const Args *args, const Consumer *consumer, const Cursor *at, float *scores) {
    EACH(side, SIDES) {
        const index_t end = key_end(args, at->tile.batch, min(own_row(consumer, at->tile, side), args->rows - 1));
        const int left = end - at->block * BLOCK - accumulator_column(lane_id(), 0);
        EACH(j, BLOCK / 8) EACH(e, 2) if ((int)accumulator_column(0, 4 * j + e) >= left) scores[4 * j + 2 * side + e] = -INFINITY;
    }
}

// Where a score is only scaled, that and taking off row_max are one instruction.
INLINE void softmax_update(const Args *args, const Consumer *consumer, const Cursor *at, float *scores, const float *seconds,
                           Softmax *states, float *rescales) {
    float factor = at->scale * M_LOG2E_F, offsets[SIDES];
    if (at->scale > 0) {
        if ((at->block + 1) * BLOCK > at->unmasked_keys) mask_past_key_end(args, consumer, at, scores);
        EACH(side, SIDES) {
            rescales[side] = rescale_lazily(&states[side], rounded_product(max_of_side(scores, side), at->scale));
            offsets[side] = softmax_base(states[side]) * -M_LOG2E_F;
        }
        // From here on, rounding row_max in units of log 2 would move all weights too far from 1.
        if (ballot(fmax(fabs(offsets[0]), fabs(offsets[1])) > 0x1p20f)) {
            EACH(i, SCORES) scores[i] = rounded_product(scores[i], at->scale) - softmax_base(states[side_of(i)]);
            factor = M_LOG2E_F, offsets[0] = offsets[1] = 0;
        }
    } else {
        compute_scores(args, consumer, at, scores, seconds, -INFINITY);
        EACH(side, SIDES) rescales[side] = rescale_lazily(&states[side], max_of_side(scores, side));
        EACH(i, SCORES) scores[i] -= softmax_base(states[side_of(i)]);
        factor = M_LOG2E_F, offsets[0] = offsets[1] = 0;
    }
    EACH(i, SCORES) states[side_of(i)].row_sum += scores[i] = exp2_real(fma(scores[i], factor, offsets[side_of(i)]));
}

// Two n8 fragments of accumulators have the layout of one fragment of A.
INLINE void narrow_weights(uint (*weights)[4], float *scores) {
    fence_accumulators(scores, SCORES);
    EACH(i, SCORES / 2)
        weights[i / 4][i % 4] = IS_BF16 ? encode_two_bf16(scores[2 * i], scores[2 * i + 1]) : encode_two_f16(scores[2 * i], scores[2 * i + 1]);
}
