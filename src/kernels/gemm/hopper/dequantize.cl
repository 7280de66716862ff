// What Hopper's GEMM does to quantized operands, within its main loop.
//
// With CONVERTS_A, a stage holds A as memory does, in 4 or 8 bits. Consumers convert it on its way
// through registers, and may take off a zero point and apply a scale there. Scales that would be
// rounded so are factors instead, of the sum of each group. Each consumer keeps two sets of tables
// for all these, of PERIOD K tiles each: one is written while the other is read.

enum {
    SLICE_K = 256 / B_BITS,
    // Of A in a stage.
    A_ROW_BYTES = A_K_MAJOR ? A_BLOCK_BYTES / 64 : 8 * A_BITS,
    A_SLICE_BYTES = SLICE_K * A_BITS / 8,
    GROUP_SLICES = TAPS * SLICES / K_TILE_GROUPS,
};

// The entries that a work-item has fetched, and the set that was last written.
typedef struct {
    RunBits rows[ROW_ENTRIES / A_RUN_LENGTH / WARPGROUP + 1], columns[COLUMN_ENTRIES / B_RUN_LENGTH / WARPGROUP + 1];
    uint set;
} Tables;

// Those of a K tile's first group: of the work-item's first row, and of the tile's first column.
typedef struct { __local const uint *rows, *columns; } Entries;

// For the PERIOD K tiles from the work's `k_tile` on.
INLINE void move_tables(const Args *args, const Consumer *consumer, Tables *tables, Work work, uint k_tile, const bool writes) {
    const Table rows = {PERIOD * K_TILE_GROUPS, OWN_ROWS, WARPGROUP}, columns = {PERIOD * K_TILE_GROUPS, TILE_N, WARPGROUP};
    const index_t group = (work.k.begin + k_tile) * K_TILE_GROUPS, own = own_block(consumer, work, 0) / OWN_BLOCKS;
    const Origin first_row = {work.batch, group, own * OWN_ROWS, work.n}, first_column = {work.batch, group, work.n * TILE_N, own};
    __local uint *const set = consumer->tables + tables->set * SET_WORDS;
    if (A_ENTRY_WORDS) move_entries(args, OPERAND_A, rows, first_row, tables->rows, writes, set);
    if (B_ENTRY_WORDS) move_entries(args, OPERAND_B, columns, first_column, tables->columns, writes, set + A_ENTRY_WORDS * ROW_ENTRIES);
}

INLINE void fetch_first_entries(const Args *args, const Consumer *consumer, Tables *tables, index_t tile) {
    if (SET_WORDS && tile < args->tiles) move_tables(args, consumer, tables, work_at(args, tile), 0, false);
}

// To be called for each of the work's `k_tiles` in turn.
INLINE Entries entries_at(const Args *args, const Consumer *consumer, Tables *tables, Work work, uint k_tile, uint k_tiles) {
    if (SET_WORDS && k_tile % PERIOD == 0) {
        tables->set ^= 1;
        move_tables(args, consumer, tables, work, k_tile, true);
        if (k_tile + PERIOD < k_tiles) move_tables(args, consumer, tables, work, k_tile + PERIOD, false);
        sync_consumer(consumer);
    }
    __local const uint *const set = consumer->tables + tables->set * SET_WORDS;
    const uint group = k_tile % PERIOD * K_TILE_GROUPS;
    const Entries entries = {set + group * OWN_ROWS + pair_row(consumer, 0), set + A_ENTRY_WORDS * ROW_ENTRIES + group * TILE_N};
    return entries;
}

// Of the work-item's two rows in a block, `side` is which.
INLINE uint row_word(Entries entries, const uint word, const uint group, const uint block, const uint side) {
    return entries.rows[word * ROW_ENTRIES + group * OWN_ROWS + block * 64 + block_row(0, 8 * side)];
}

INLINE uint load_narrow(local_t from, const uint bytes) {
    uint bits;
    if (bytes == 1) asm volatile("ld.shared.u8 %0, [%1];" : "=r"(bits) : "r"(from) : "memory");
    else asm volatile("ld.shared.u16 %0, [%1];" : "=r"(bits) : "r"(from) : "memory");
    return bits;
}

// These two give the four registers of slice `i` of a block: pairs, or four bytes, or the high halves
// of four bytes. Even ones are for the work-item's first row, and the last two lie further along K.
INLINE void load_k_major(const Consumer *consumer, local_t block, const uint i, uint *words) {
    const local_t own = block + swizzle(pair_row(consumer, 0) * A_ROW_BYTES, A_ROW_BYTES) + lane_id() % 4 * (A_SLICE_BYTES / 8);
    EACH(e, 4) {
        const uint byte = (2 * i + e / 2) * (A_SLICE_BYTES / 2);
        const uint bits = load_narrow((own ^ byte / 16 * 16) + byte % 16 + e % 2 * 8 * A_ROW_BYTES, A_SLICE_BYTES / 8);
        const uint spread = B_BITS == 8 ? pick_bytes(bits, 0, 0x1404) : 0;
        words[e] = B_BITS == 8 ? spread >> 4 | spread : convert_neighbours(format_of(OPERAND_A), bits);
    }
}

// Each half of what ldmatrix gives is for one k, and has the values of both rows. In 4 bits it has
// those of the next warp too. `loaded` holds 32 values of k, and stays from one slice to the next.
INLINE void load_m_major(const Consumer *consumer, local_t block, const uint i, const bool is_first, uint *loaded, uint *words) {
    const uint lane = lane_id(), warp = consumer->warp % 4, own_byte = A_BITS == 4 ? warp % 2 : 0;
    const uint k = B_BITS == 8 ? lane / 16 * 16 + lane % 8 / 2 * 4 + lane / 8 % 2 * 2 + lane % 2 : lane;
    const local_t own = block + swizzle(k * A_ROW_BYTES + warp * A_BITS / 8 * 16, A_ROW_BYTES);
    if (is_first || i * SLICE_K % 32 == 0) ldmatrix(loaded, own + i * SLICE_K / 32 * 32 * A_ROW_BYTES, true);
    EACH(e, 4) {
        if (B_BITS == 16) words[e] = convert_halves(format_of(OPERAND_A), loaded[i % 2 * 2 + e / 2] >> 8 * own_byte, e % 2);
        else if (A_BITS == 8) words[e] = pick_bytes(loaded[e / 2 * 2], loaded[e / 2 * 2 + 1], 0x6420 + e % 2 * 0x1111);
        else words[e] = pick_bytes(loaded[e / 2 * 2], loaded[e / 2 * 2 + 1], 0x6420 + own_byte * 0x1111) << (e % 2 ? 0 : 4);
    }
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

// A as wgmma takes it from registers, for `count` slices of one of the consumer's blocks.
INLINE void load_slices(const Consumer *consumer, local_t stage, Entries entries, const uint block, const uint first, const uint count,
                        uint (*words)[4]) {
    const local_t start = stage + (consumer->first_block + block) * A_BLOCK_BYTES;
    uint loaded[4], minus_zero_points[2] = {0}, scales[2] = {0};
    EACH(j, count) {
        const uint i = first + j;
        if (j == 0 || i % GROUP_SLICES == 0) EACH(side, 2) {
            if (HAS_ZERO_POINTS) minus_zero_points[side] = row_word(entries, 0, i / GROUP_SLICES, block, side);
            if (HAS_SCALES) scales[side] = row_word(entries, HAS_ZERO_POINTS, i / GROUP_SLICES, block, side);
        }
        if (A_K_MAJOR) load_k_major(consumer, start, i, words[j]);
        else load_m_major(consumer, start, i, j == 0, loaded, words[j]);
        EACH(e, 4) {
            if (B_BITS == 16) words[j][e] = dequantize_pair(words[j][e], minus_zero_points[e % 2], scales[e % 2]);
            else if (A_BITS == 4) words[j][e] = widen_nibbles(words[j][e], minus_zero_points[e % 2]);
        }
    }
}

// Adds a block's sums over one group to its totals.
INLINE void promote(Entries entries, const uint group, const uint block, const acc_t *sums, total_t *totals) {
    float rows[2] = {1, 1};
    if (HAS_ROW_FACTORS) EACH(side, 2) rows[side] = as_float(row_word(entries, A_ENTRY_WORDS - 1, group, block, side));
    EACH(i, BLOCK_ACC / 4) {
        const float2 columns = B_ENTRY_WORDS ? ((__local const float2 *)(entries.columns + group * TILE_N))[pair_column(2 * i)] : 1;
        EACH(e, 4) {
            const float sum = sums[4 * i + e], column = e % 2 ? columns.y : columns.x;
            totals[4 * i + e] = B_ENTRY_WORDS ? fma(sum * rows[e / 2], column, (float)totals[4 * i + e]) : fma(sum, rows[e / 2], (float)totals[4 * i + e]);
        }
    }
}
