// GEMM on a synchronous matrix unit, such as the tensor cores of Ampere and its successors.
//
// A work-group owns a TILE_M x TILE_N tile, and each warp WARP_M x WARP_N of it. K tiles of K_BYTES
// pass through a ring of STAGES stages. One is multiplied in slices, a fragment deep, and each
// slice is read into registers while the one before it is multiplied. So a stage is refilled as
// soon as its last slice has been read, behind the K tile's one barrier.
//
// Results leave through local memory, a row of fragments at a time, so that the epilogue works on
// vectors of DST_WIDTH.
// Edges: the copies give zeros past the operands, and the stores drop what is past dst.

enum {
    FRAGMENTS_M = WARP_M / FRAGMENT_M,
    FRAGMENTS_N = WARP_N / FRAGMENT_N,
    FRAGMENT_ACC = FRAGMENT_M * FRAGMENT_N / LANES,
    ROW_ACC = FRAGMENTS_N * FRAGMENT_ACC,
    SLICES = K_BYTES / FRAGMENT_K_BYTES,
    A_BYTES = TILE_M * K_BYTES,
    STAGE_BYTES = (TILE_M + TILE_N) * K_BYTES,
    // Padding keeps four rows of results off one another's banks.
    STAGING_PITCH = WARP_N + 8,
    STAGING_BYTES = GROUP_SIZE / LANES * FRAGMENT_M * STAGING_PITCH * sizeof(acc_t),
    ROW_VECTORS = WARP_N / DST_WIDTH,
    ROWS_APART = FRAGMENT_M / ROWS_AT_ONCE,
};

// Generated: the epilogue for a vector in each of ROWS_AT_ONCE rows of a row of fragments, so that
// their loads are all in flight together.
INLINE void store_rows(const Args *args, index_t split, index_t batch, index_t fragment, index_t row, index_t vector,
                       acc_t (*acc)[DST_WIDTH]);

typedef struct { uint a[FRAGMENTS_M][FRAGMENT_WORDS], b[FRAGMENTS_N][FRAGMENT_WORDS]; } Slice;

// Where a warp's own results start in the tile.
INLINE uint warp_row(void) { return warp_id() / (TILE_N / WARP_N) * WARP_M; }
INLINE uint warp_column(void) { return warp_id() % (TILE_N / WARP_N) * WARP_N; }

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

INLINE void main_loop(const Args *args, Work work, Ring ring, acc_t (*acc)[ROW_ACC]) {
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

// The loop is rolled, so that a long epilogue is compiled once. The rows of fragments move up
// through the first: if one were picked by its number, NVIDIA's compiler would keep all
// accumulators in memory.
INLINE void epilogue(const Args *args, Work work, acc_t (*acc)[ROW_ACC], __local acc_t *staged) {
    ROLLED for (uint fragment = 0; fragment < FRAGMENTS_M; fragment++) {
        stage_accumulators(staged, STAGING_PITCH, acc[0], ROW_ACC);
        UNROLL for (uint i = 1; i < FRAGMENTS_M; i++) EACH(j, ROW_ACC) acc[i - 1][j] = acc[i][j];
        sync_warp();
        ROLLED for (uint place = lane_id(); place < ROWS_APART * ROW_VECTORS; place += LANES) {
            const uint row = place / ROW_VECTORS, vector = place % ROW_VECTORS;
            acc_t results[ROWS_AT_ONCE][DST_WIDTH];
            EACH(i, ROWS_AT_ONCE) EACH(e, DST_WIDTH) results[i][e] = staged[(row + i * ROWS_APART) * STAGING_PITCH + vector * DST_WIDTH + e];
            store_rows(args, work.split, work.batch, (work.m * TILE_M + warp_row()) / FRAGMENT_M + fragment, row,
                       (work.n * TILE_N + warp_column()) / DST_WIDTH + vector, results);
        }
        sync_warp();
    }
}

KERNEL gemm_matrix(PARAMETERS) {
    // Three stages of the largest tile are all the 48 KiB that can be declared, yet the driver
    // counts a byte of its own, ahead of the array, that nothing reads. So the stages take in the
    // vector with that byte. Without it they would end in the rounding of the allocation, to 128
    // bytes.
    __local uint4 pool[MAX(STAGES * STAGE_BYTES - DRIVER_BYTES, STAGING_BYTES) / 16];
    Args args = ARGUMENTS;
    const Work work = work_at(&args, first_tile());
    if (!enter(&args, work)) return;
    acc_t acc[FRAGMENTS_M][ROW_ACC];
    main_loop(&args, work, ring_at(local_address(pool) & ~127u, STAGE_BYTES), acc);
    epilogue(&args, work, acc, (__local acc_t *)pool + warp_id() * FRAGMENT_M * STAGING_PITCH);
}
