// The main loop where tiles are copied through registers. A K tile is fetched while the one before
// it is multiplied, and then written to the other of two stages, which takes one barrier.
//
// BLOCK_OPERANDS has a bit for each operand that skips the stages, since Intel's block reads give its
// fragments. Both ways add the same terms in the same order.

enum {
    ROW_CHUNKS = K_BYTES / 16,
    // What a work-item holds of each tile, at most.
    A_HELD = (TILE_M * ROW_CHUNKS / 2 + GROUP_SIZE - 1) / GROUP_SIZE * 2,
    B_HELD = (TILE_N * ROW_CHUNKS / 2 + GROUP_SIZE - 1) / GROUP_SIZE * 2,
    POOL_BYTES = 2 * STAGE_BYTES,
};

typedef struct { uint4 a[A_HELD], b[B_HELD]; } Fetched;

INLINE TileCopy copy_of(const uint operand) {
    const TileCopy copy = {operand, operand == OPERAND_A ? TILE_M : TILE_N, ROW_CHUNKS, operand == OPERAND_A, is_k_major(operand)};
    return copy;
}

INLINE bool is_among(const uint operand, const uint blocks) { return blocks >> operand & 1; }

INLINE void fetch_operand(const Args *args, Work work, const uint operand, const uint blocks, index_t k_tile, uint4 *fetched) {
    const index_t side = operand == OPERAND_A ? work.m : work.n;
#if BLOCK_OPERANDS
    if (is_among(operand, blocks)) prefetch_blocks(copy_of(operand), operand_region(args, operand, work.batch), side, k_tile);
#endif
    if (!is_among(operand, blocks)) fetch_tile(args, copy_of(operand), work.batch, side, k_tile, fetched);
}

INLINE void fetch_k_tile(const Args *args, Work work, const uint blocks, index_t k_tile, Fetched *fetched) {
    fetch_operand(args, work, OPERAND_A, blocks, k_tile, fetched->a);
    fetch_operand(args, work, OPERAND_B, blocks, k_tile, fetched->b);
}

// The warp's fragment `i` of an operand.
INLINE void read_operand(const Args *args, Work work, const uint operand, const uint blocks, index_t k_tile, local_t stage,
                         const uint i, const uint slice, uint *words) {
    const bool is_a = operand == OPERAND_A;
    const uint first = is_a ? warp_row() : warp_column();
#if BLOCK_OPERANDS
    const index_t place = first + (is_a ? work.m * TILE_M + i * FRAGMENT_M : work.n * TILE_N + i * FRAGMENT_N);
    if (is_among(operand, blocks)) read_block(words, copy_of(operand), operand_region(args, operand, work.batch), place, k_tile * SLICES + slice);
#endif
    if (!is_among(operand, blocks)) read_fragment(words, is_a, stage + (is_a ? 0 : A_BYTES), ROW_CHUNKS, first, i, slice);
}

// Only B's fragments are all held at once.
INLINE void multiply_slice(const Args *args, Work work, const uint blocks, index_t k_tile, local_t stage, const uint slice, acc_t (*acc)[ROW_ACC]) {
    uint a[FRAGMENT_WORDS], b[FRAGMENTS_N][FRAGMENT_WORDS];
    EACH(j, FRAGMENTS_N) read_operand(args, work, OPERAND_B, blocks, k_tile, stage, j, slice, b[j]);
    UNROLL for (uint i = 0; i != FRAGMENTS_M; i++) {
        read_operand(args, work, OPERAND_A, blocks, k_tile, stage, i, slice, a);
        EACH(j, FRAGMENTS_N) mma(acc[i] + j * FRAGMENT_ACC, a, b[j]);
    }
}

INLINE void walk_k(const Args *args, Work work, const uint blocks, __local uint4 *pool, acc_t (*acc)[ROW_ACC]) {
    Fetched fetched;
    fetch_k_tile(args, work, blocks, work.k.begin, &fetched);
    EACH(i, FRAGMENTS_M) EACH(j, ROW_ACC) acc[i][j] = 0;
    ROLLED for (index_t k_tile = work.k.begin; k_tile < work.k.end; k_tile++) {
        __local uchar *const stage = (__local uchar *)pool + (uint)k_tile % 2 * STAGE_BYTES;
        if (!is_among(OPERAND_A, blocks)) stage_tile(copy_of(OPERAND_A), fetched.a, stage);
        if (!is_among(OPERAND_B, blocks)) stage_tile(copy_of(OPERAND_B), fetched.b, stage + A_BYTES);
        if (!is_among(OPERAND_A, blocks) || !is_among(OPERAND_B, blocks)) barrier(CLK_LOCAL_MEM_FENCE);
        fetch_k_tile(args, work, blocks, k_tile + 1, &fetched);
        EACH(slice, SLICES) multiply_slice(args, work, blocks, k_tile, local_address(stage), slice, acc);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void main_loop(const Args *args, Work work, __local uint4 *pool, acc_t (*acc)[ROW_ACC]) {
#if BLOCK_OPERANDS
    bool are_aligned = true;
    EACH(operand, 2) if (is_among(operand, BLOCK_OPERANDS)) are_aligned &= starts_on_line(operand_region(args, operand, work.batch));
    if (are_aligned) walk_k(args, work, BLOCK_OPERANDS, pool, acc);
    else
#endif
    walk_k(args, work, 0, pool, acc);
}
