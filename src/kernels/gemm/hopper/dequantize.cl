// What Hopper's GEMM does to quantized operands, within its main loop.
//
// With CONVERTS_A, a stage holds A as memory does, in 4 or 8 bits. Consumers convert it on its way
// through registers, and may take off a zero point and apply a scale there. Scales that would be
// rounded so are factors instead, of the sum of each group. All these come from tables.cl.

enum {
    SLICE_K = 256 / B_BITS,
    // Of A in a stage.
    A_ROW_BYTES = A_K_MAJOR ? A_BLOCK_BYTES / 64 : 8 * A_BITS,
    A_SLICE_BYTES = SLICE_K * A_BITS / 8,
    GROUP_SLICES = TAPS * SLICES / K_TILE_GROUPS,
};

INLINE Entries own_entries(const Consumer *consumer, Tables *tables, uint k_tile) {
    return entries_at(tables, k_tile, consumer->first_block * 64 + pair_row(consumer, 0));
}

// Of the work-item's two rows in a block, `side` is which.
INLINE uint row_word(Entries entries, const uint word, const uint group, const uint block, const uint side) {
    return entries.rows[word * ROW_ENTRIES + group * TILE_M + block * 64 + block_row(0, 8 * side)];
}

INLINE uint load_narrow(local_t from, const uint bytes) {
    uint bits;
    if (bytes == 1) asm volatile("ld.shared.u8 %0, [%1];" : "=r"(bits) : "r"(from) : "memory");
    else asm volatile("ld.shared.u16 %0, [%1];" : "=r"(bits) : "r"(from) : "memory");
    return bits;
}

// A slice of one block, as memory holds it, with the zero points and scales of the work-item's two
// rows. Of A's four registers, even ones are for the first row, and the last two lie further along K.
typedef struct { uint bits[4], minus_zero_points[2], scales[2]; } Loaded;

INLINE void load_k_major(const Consumer *consumer, local_t block, const uint i, uint *bits) {
    const local_t own = block + swizzle(pair_row(consumer, 0) * A_ROW_BYTES, A_ROW_BYTES) + lane_id() % 4 * (A_SLICE_BYTES / 8);
    EACH(e, 4) {
        const uint byte = (2 * i + e / 2) * (A_SLICE_BYTES / 2);
        bits[e] = load_narrow((own ^ byte / 16 * 16) + byte % 16 + e % 2 * 8 * A_ROW_BYTES, A_SLICE_BYTES / 8);
    }
}

// It takes 32 values of k, which are two slices of pairs. Each half of a word is for one k, and has
// the values of both rows. In 4 bits it has those of the next warp too.
INLINE void load_m_major(const Consumer *consumer, local_t block, const uint i, uint *bits) {
    const uint lane = lane_id(), k = B_BITS == 8 ? lane / 16 * 16 + lane % 8 / 2 * 4 + lane / 8 % 2 * 2 + lane % 2 : lane;
    ldmatrix(bits, block + swizzle(k * A_ROW_BYTES + consumer->warp % 4 * A_BITS / 8 * 16, A_ROW_BYTES) + i * SLICE_K * A_ROW_BYTES, true);
}

// Slice `i` of the stage takes its turn in the block's `ahead`, and keeps what it shares with the last.
INLINE void load_slice(const Consumer *consumer, local_t stage, Entries entries, const uint block, const uint i, Loaded *ahead) {
    const local_t start = stage + (consumer->first_block + block) * A_BLOCK_BYTES;
    Loaded *const loaded = ahead + i % STEP_SLICES;
    if (i > 0) *loaded = ahead[(i - 1) % STEP_SLICES];
    if (A_K_MAJOR) load_k_major(consumer, start, i, loaded->bits);
    else if (i * SLICE_K % 32 == 0) load_m_major(consumer, start, i, loaded->bits);
    if (i % GROUP_SLICES == 0) EACH(side, 2) {
        loaded->minus_zero_points[side] = HAS_ZERO_POINTS ? row_word(entries, 0, i / GROUP_SLICES, block, side) : 0;
        loaded->scales[side] = HAS_SCALES ? row_word(entries, HAS_ZERO_POINTS, i / GROUP_SLICES, block, side) : 0;
    }
}

// Register `e` of slice `i`: a pair, or four bytes, or the high halves of four bytes.
INLINE uint gather_values(const Consumer *consumer, const uint *bits, const uint i, const uint e) {
    const uint own_byte = A_BITS == 4 ? consumer->warp % 2 : 0;
    if (B_BITS == 16) return A_K_MAJOR ? convert_neighbours(format_of(OPERAND_A), bits[e])
                                       : convert_halves(format_of(OPERAND_A), bits[i % 2 * 2 + e / 2] >> 8 * own_byte, e % 2);
    if (A_K_MAJOR) {
        const uint spread = pick_bytes(bits[e], 0, 0x1404);
        return spread >> 4 | spread;
    }
    const uint bytes = pick_bytes(bits[e / 2 * 2], bits[e / 2 * 2 + 1], 0x6420 + (A_BITS == 4 ? own_byte : e % 2) * 0x1111);
    return A_BITS == 4 && e % 2 == 0 ? bytes << 4 : bytes;
}

// From the high halves of four bytes. Each is lifted by 128, so that none borrows from the next.
INLINE uint widen_nibbles(uint word, uint minus_zero_points) {
    if (IS_SIXTEENFOLD) return word & 0xf0f0f0f0;
    const uint positive = masked(word >> 4, 0x0f0f0f0f, A_IS_SIGNED * 0x08080808);
    if (!A_IS_SIGNED && !HAS_ZERO_POINTS) return positive;
    return (positive + (A_IS_SIGNED ? 0x78787878 : 0x80808080) + minus_zero_points) ^ 0x80808080;
}

INLINE uint dequantize_pair(uint pair, uint minus_zero_point, uint scale) {
    if (!DEQUANTIZES_IN_F32) {
        if (HAS_ZERO_POINTS) pair = add_pairs(pair, minus_zero_point);
        return HAS_SCALES ? multiply_pairs(pair, scale) : pair;
    }
    float values[2];
    EACH(e, 2) {
        values[e] = IS_BF16 ? decode_bf16(pair >> 16 * e) : decode_f16(pair >> 16 * e);
        if (HAS_ZERO_POINTS) values[e] += as_float(minus_zero_point);
        if (HAS_SCALES) values[e] *= as_float(scale);
    }
    return IS_BF16 ? encode_two_bf16(values[0], values[1]) : encode_two_f16(values[0], values[1]);
}

// Gives slice `i` of a block as wgmma takes it from registers, and loads one of the next step in its
// place.
INLINE void take_slice(const Consumer *consumer, local_t stage, Entries entries, const uint block, const uint i, Loaded *ahead, uint *words) {
    if (i == 0) EACH(j, STEP_SLICES) load_slice(consumer, stage, entries, block, j, ahead);
    const Loaded *const loaded = ahead + i % STEP_SLICES;
    EACH(e, 4) {
        const uint values = gather_values(consumer, loaded->bits, i, e), minus_zero_point = loaded->minus_zero_points[e % 2];
        words[e] = B_BITS == 16 ? dequantize_pair(values, minus_zero_point, loaded->scales[e % 2])
                 : A_BITS == 4  ? widen_nibbles(values, minus_zero_point) : values;
    }
    if (i + STEP_SLICES < TAPS * SLICES) load_slice(consumer, stage, entries, block, i + STEP_SLICES, ahead);
}

// What multiplies a block's sums over one group. The first are read while those are still being made.
enum { EARLY_COLUMNS = MIN(BLOCK_ACC / 4, 4) };
typedef struct {
    float rows[2];
    float2 columns[EARLY_COLUMNS];
} Factors;

INLINE float2 column_factors(Entries entries, const uint group, const uint i) {
    return B_ENTRY_WORDS ? ((__local const float2 *)(entries.columns + group * TILE_N))[pair_column(2 * i)] : 1;
}

INLINE void load_factors(Entries entries, const uint group, const uint block, Factors *factors) {
    EACH(side, 2) factors->rows[side] = HAS_ROW_FACTORS ? as_float(row_word(entries, A_ENTRY_WORDS - 1, group, block, side)) : 1;
    EACH(i, EARLY_COLUMNS) factors->columns[i] = column_factors(entries, group, i);
}

// Adds those sums to the block's totals.
INLINE void promote(Entries entries, const uint group, const Factors *factors, const acc_t *sums, total_t *totals) {
    const float *const rows = factors->rows;
    EACH(i, BLOCK_ACC / 4) {
        const float2 columns = i < EARLY_COLUMNS ? factors->columns[i % EARLY_COLUMNS] : column_factors(entries, group, i);
        EACH(e, 4) {
            const float sum = sums[4 * i + e], column = e % 2 ? columns.y : columns.x;
            totals[4 * i + e] = B_ENTRY_WORDS ? fma(sum * rows[e / 2], column, (float)totals[4 * i + e]) : fma(sum, rows[e / 2], (float)totals[4 * i + e]);
        }
    }
}
