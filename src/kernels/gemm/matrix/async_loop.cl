// The main loop where copies are asynchronous. K tiles pass through a ring of STAGES stages. Each
// slice is read into registers while the one before it is multiplied. So a stage is refilled as
// soon as its last slice has been read, behind the K tile's one barrier.

// Three stages of the largest tiles are all of 48 KiB, of which the driver takes 16 bytes. With
// IS_SHORT, the first stage lacks its first chunk. That chunk of each K tile is then copied a tile later
// than the rest, and takes turns between its places in the two other stages.
enum { POOL_BYTES = STAGES * STAGE_BYTES + (IS_SHORT ? -16 : 112) };

typedef struct { uint a[FRAGMENTS_M][FRAGMENT_WORDS], b[FRAGMENTS_N][FRAGMENT_WORDS]; } Slice;

// A tile has a row for each place on its side, or, with 16-bit and 64-bit values only, for each k.
INLINE TileCopy copy_of(const uint operand) {
    const uint side = operand == OPERAND_A ? TILE_M : TILE_N, chunks = is_k_major(operand) ? K_BYTES / 16 : side * OPERAND_BYTES / 16;
    const TileCopy copy = {is_k_major(operand) ? side : K_BYTES / OPERAND_BYTES, chunks, GROUP_SIZE, MIN(chunks, 8)};
    return copy;
}

INLINE Chunk tile_chunk(const Args *args, const uint operand, Work work, index_t k_tile, uint row, uint chunk) {
    const index_t side = operand == OPERAND_A ? work.m : work.n;
    const index_t down = is_k_major(operand) ? side : k_tile, along = is_k_major(operand) ? k_tile : side;
    return operand_chunk(args, operand, work.batch, down * copy_of(operand).rows + row, along * copy_of(operand).chunks + chunk);
}

INLINE local_t late_chunk_place(const Ring *ring, index_t k_tile) { return stage_address(ring, 1 + k_tile % 2); }

INLINE void copy_operand(const Args *args, const uint operand, Work work, index_t k_tile, local_t tile) {
    EACH(i, shares_of(copy_of(operand))) {
        const Share share = share_at(copy_of(operand), i);
        const bool is_late = IS_SHORT && operand == OPERAND_A && i == 0 && get_local_id(0) == 0;
        if (share.exists && !is_late) copy_chunk(tile + share.offset, tile_chunk(args, operand, work, k_tile, share.row, share.chunk));
    }
}

// It is a group of its own, ahead of the next K tile's.
INLINE void copy_late_chunk(const Args *args, Work work, index_t k_tile, const Ring *ring) {
    if (get_local_id(0) == 0) copy_chunk(late_chunk_place(ring, k_tile), tile_chunk(args, OPERAND_A, work, k_tile, 0, 0));
    copies_commit();
}

INLINE void copy_k_tile(const Args *args, Work work, index_t k_tile, local_t stage) {
    copy_operand(args, OPERAND_A, work, k_tile, stage);
    copy_operand(args, OPERAND_B, work, k_tile, stage + A_BYTES);
    copies_commit();
}

// A lane names one chunk to `ldmatrix`.
INLINE void load_slice(Slice *to, const Ring *ring, index_t k_tile, const uint slice) {
    const local_t stage = current_stage(ring), first = IS_SHORT && slice == 0 && lane_id() + warp_row() == 0 ? late_chunk_place(ring, k_tile) : stage;
    EACH(i, FRAGMENTS_M) load_fragment(to->a[i], true, A_K_MAJOR, i == 0 ? first : stage, copy_of(OPERAND_A).chunks, warp_row(), i, slice, SLICES);
    EACH(j, FRAGMENTS_N) load_fragment(to->b[j], false, B_K_MAJOR, stage + A_BYTES, copy_of(OPERAND_B).chunks, warp_column(), j, slice, SLICES);
}

INLINE void main_loop(const Args *args, Work work, __local uint4 *pool, acc_t (*acc)[ROW_ACC]) {
    Ring ring = ring_at(IS_SHORT ? local_address(pool) - 16 : (local_address(pool) + 127) & ~127u, STAGE_BYTES);
    ROLLED for (uint stage = 0; stage < STAGES; stage++) {
        if (IS_SHORT && stage > 0) copy_late_chunk(args, work, work.k.begin + stage - 1, &ring);
        copy_k_tile(args, work, work.k.begin + stage, stage_address(&ring, stage));
    }
    EACH(i, FRAGMENTS_M) EACH(j, ROW_ACC) acc[i][j] = 0;
    Slice slices[2];
    stages_wait(IS_SHORT ? STAGES : STAGES - 1);
    load_slice(&slices[0], &ring, work.k.begin, 0);
    ROLLED for (index_t k_tile = work.k.begin; k_tile < work.k.end; k_tile++) EACH(slice, SLICES) {
        const local_t spent = current_stage(&ring);
        if (slice == SLICES - 1) {
            stages_wait(STAGES - 2);
            ring_advance(&ring, 1);
            if (IS_SHORT) copy_late_chunk(args, work, k_tile + STAGES - 1, &ring);
        }
        load_slice(&slices[(slice + 1) % 2], &ring, k_tile + 1, (slice + 1) % SLICES);
        if (slice == SLICES - 1) copy_k_tile(args, work, k_tile + STAGES, spent);
        // NVIDIA's compiler leaves a loop rolled if it ends in another whose test is `i < 1`.
        UNROLL for (uint i = 0; i != FRAGMENTS_M; i++)
            EACH(j, FRAGMENTS_N) mma(acc[i] + j * FRAGMENT_ACC, slices[slice % 2].a[i], slices[slice % 2].b[j]);
    }
    stages_wait(0);
}
