// The main loop where tiles are copied through registers. A K tile is fetched while the one before
// it is multiplied, and then written to the other of two stages, which takes one barrier.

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

INLINE void fetch_k_tile(const Args *args, Work work, index_t k_tile, Fetched *fetched) {
    fetch_tile(args, copy_of(OPERAND_A), work.batch, work.m, k_tile, fetched->a);
    fetch_tile(args, copy_of(OPERAND_B), work.batch, work.n, k_tile, fetched->b);
}

// Only B's fragments are all held at once.
INLINE void multiply_slice(acc_t (*acc)[ROW_ACC], local_t stage, const uint slice) {
    uint a[FRAGMENT_WORDS], b[FRAGMENTS_N][FRAGMENT_WORDS];
    EACH(j, FRAGMENTS_N) read_fragment(b[j], false, stage + A_BYTES, ROW_CHUNKS, warp_column(), j, slice);
    UNROLL for (uint i = 0; i != FRAGMENTS_M; i++) {
        read_fragment(a, true, stage, ROW_CHUNKS, warp_row(), i, slice);
        EACH(j, FRAGMENTS_N) mma(acc[i] + j * FRAGMENT_ACC, a, b[j]);
    }
}

INLINE void main_loop(const Args *args, Work work, __local uint4 *pool, acc_t (*acc)[ROW_ACC]) {
    Fetched fetched;
    fetch_k_tile(args, work, work.k.begin, &fetched);
    EACH(i, FRAGMENTS_M) EACH(j, ROW_ACC) acc[i][j] = 0;
    ROLLED for (index_t k_tile = work.k.begin; k_tile < work.k.end; k_tile++) {
        __local uchar *const stage = (__local uchar *)pool + (uint)k_tile % 2 * STAGE_BYTES;
        stage_tile(copy_of(OPERAND_A), fetched.a, stage);
        stage_tile(copy_of(OPERAND_B), fetched.b, stage + A_BYTES);
        barrier(CLK_LOCAL_MEM_FENCE);
        fetch_k_tile(args, work, k_tile + 1, &fetched);
        EACH(slice, SLICES) multiply_slice(acc, local_address(stage), slice);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}
