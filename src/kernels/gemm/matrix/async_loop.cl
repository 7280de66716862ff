// The main loop where copies are asynchronous. K tiles pass through a ring of STAGES stages. Each
// slice is read into registers while the one before it is multiplied. So a stage is refilled as
// soon as its last slice has been read, behind the K tile's one barrier.

// Three stages of the largest tile are all the 48 KiB that can be declared, yet the driver
// counts a byte of its own, ahead of the array, that nothing reads. So the stages take in the
// vector with that byte. Without it they would end in the rounding of the allocation, to 128
// bytes.
enum { POOL_BYTES = STAGES * STAGE_BYTES - DRIVER_BYTES };

typedef struct { uint a[FRAGMENTS_M][FRAGMENT_WORDS], b[FRAGMENTS_N][FRAGMENT_WORDS]; } Slice;

// A tile has a row for each place on its side, or, with 16-bit and 64-bit values only, for each k.
INLINE TileCopy copy_of(const uint operand) {
    const uint side = operand == OPERAND_A ? TILE_M : TILE_N, chunks = is_k_major(operand) ? K_BYTES / 16 : side * OPERAND_BYTES / 16;
    const TileCopy copy = {is_k_major(operand) ? side : K_BYTES / OPERAND_BYTES, chunks, GROUP_SIZE, MIN(chunks, 8)};
    return copy;
}

INLINE void copy_operand(const Args *args, const uint operand, index_t batch, index_t side, index_t k_tile, local_t tile) {
    const TileCopy copy = copy_of(operand);
    const index_t down = is_k_major(operand) ? side : k_tile, along = is_k_major(operand) ? k_tile : side;
    copy_tile(args, operand, copy, batch, down * copy.rows, along * copy.chunks, tile);
}

INLINE void copy_k_tile(const Args *args, Work work, index_t k_tile, local_t stage) {
    copy_operand(args, OPERAND_A, work.batch, work.m, k_tile, stage);
    copy_operand(args, OPERAND_B, work.batch, work.n, k_tile, stage + A_BYTES);
    copies_commit();
}

INLINE void load_slice(Slice *to, local_t stage, const uint slice) {
    EACH(i, FRAGMENTS_M) load_fragment(to->a[i], true, A_K_MAJOR, stage, copy_of(OPERAND_A).chunks, warp_row(), i, slice, SLICES);
    EACH(j, FRAGMENTS_N) load_fragment(to->b[j], false, B_K_MAJOR, stage + A_BYTES, copy_of(OPERAND_B).chunks, warp_column(), j, slice, SLICES);
}

INLINE void main_loop(const Args *args, Work work, __local uint4 *pool, acc_t (*acc)[ROW_ACC]) {
    Ring ring = ring_at(local_address(pool) & ~127u, STAGE_BYTES);
    ROLLED for (uint stage = 0; stage < STAGES; stage++) copy_k_tile(args, work, work.k.begin + stage, stage_address(&ring, stage));
    EACH(i, FRAGMENTS_M) EACH(j, ROW_ACC) acc[i][j] = 0;
    Slice slices[2];
    stages_wait(STAGES - 1);
    load_slice(&slices[0], current_stage(&ring), 0);
    ROLLED for (index_t k_tile = work.k.begin; k_tile < work.k.end; k_tile++) EACH(slice, SLICES) {
        const local_t spent = current_stage(&ring);
        if (slice == SLICES - 1) {
            stages_wait(STAGES - 2);
            ring_advance(&ring, 1);
        }
        load_slice(&slices[(slice + 1) % 2], current_stage(&ring), (slice + 1) % SLICES);
        if (slice == SLICES - 1) copy_k_tile(args, work, k_tile + STAGES, spent);
        // NVIDIA's compiler leaves a loop rolled if it ends in another whose test is `i < 1`.
        UNROLL for (uint i = 0; i != FRAGMENTS_M; i++)
            EACH(j, FRAGMENTS_N) mma(acc[i] + j * FRAGMENT_ACC, slices[slice % 2].a[i], slices[slice % 2].b[j]);
    }
    stages_wait(0);
}
