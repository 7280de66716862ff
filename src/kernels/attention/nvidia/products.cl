// Products of 16 x 16 elements by `mma.sync`, in 16 bits, in tf32, or with IS_SPLIT, as exact as in f32.
//
// A split number is a tf32 and the rest, and takes three products. Tensor cores truncate their sums,
// so each starts from zero and is added outside them.

// The fragments in 16 elements of K.
enum { PARTS = OPERAND_BYTES / 2 };

typedef uint Words[PARTS][4];
typedef struct { Words high, low; } Factor;

// Tensor cores ignore a tf32's lowest 13 bits, so half of its last place is added. `cvt.rna` takes
// more instructions for that.
INLINE uint nearest_tf32(uint bits) { return as_uint(fma(as_float(bits & 0xff800000), 0x1p-11f, as_float(bits))); }

INLINE float truncated(uint bits) { return as_float(bits & ~0x1fffu); }

// One factor is rounded, so that the product of the two rests, which is left out, has no bias.
INLINE Factor factor_of(Words words, const bool is_a) {
    Factor factor;
    EACH(part, PARTS) EACH(e, 4) {
        uint bits = words[part][e];
        // Or the compiler would keep both halves of all queries in registers.
        if (IS_SPLIT && is_a) asm volatile("" : "+r"(bits));
        const uint nearest = IS_TF32 && (is_a || !IS_SPLIT) ? nearest_tf32(bits) : bits;
        factor.high[part][e] = IS_SPLIT && is_a && isinf(as_float(nearest)) ? bits : nearest;
        if (IS_SPLIT) factor.low[part][e] = as_uint(as_float(bits) - truncated(factor.high[part][e])) + 0x1000;
    }
    return factor;
}

INLINE void multiply(float *acc, const Factor *a, const Factor *b) {
    if (!IS_SPLIT) {
        EACH(part, PARTS) mma(acc, a->high[part], b->high[part]);
        return;
    }
    float sums[FRAGMENT_ACC] = {0};
    EACH(part, PARTS) mma(sums, a->low[part], b->high[part]), mma(sums, a->high[part], b->low[part]);
    // An infinity times a rest would turn the product of the leading parts into NaN.
    EACH(i, FRAGMENT_ACC) sums[i] = isfinite(sums[i]) ? sums[i] : 0;
    EACH(part, PARTS) mma(sums, a->high[part], b->high[part]);
    EACH(i, FRAGMENT_ACC) acc[i] += sums[i];
}

// From a tile whose rows lie along K, and have `chunks` chunks.
INLINE void read_words(Words words, const bool is_a, local_t tile, const uint chunks, uint first, const uint i, const uint slice) {
    EACH(part, PARTS) load_raw_fragment(words[part], is_a, true, tile, chunks, first, i, PARTS * slice + part);
}

// In tf32, a lane's two neighbouring keys stand for terms that are four apart.
INLINE Factor weights_factor(const float *scores) {
    Words words;
    EACH(part, PARTS) EACH(e, 4)
        words[part][e] = IS_TF32 ? as_uint(scores[4 * part + e % 2 * 2 + e / 2]) : encode_pair(scores[2 * e], scores[2 * e + 1]);
    return factor_of(words, true);
}

// Fragment `i` of the channels, for a `slice` of 16 keys.
INLINE Factor values_factor(local_t tile, const uint chunks, const uint i, const uint slice) {
    Words words;
    if (!IS_TF32) load_raw_fragment(words[0], false, false, tile, chunks, 0, i, slice);
    else EACH(part, PARTS) EACH(e, 4) {
        const uint own = chunk_offset(lane_id() % 4 * 2 + e % 2, lane_id() / 16, chunks) + lane_id() / 4 % 4 * 4;
        load_local(&words[part][e], tile + (own ^ 32 * (2 * i + e / 2)) + (2 * slice + part) * 128 * chunks, 4);
    }
    return factor_of(words, false);
}
