// GEMM on a synchronous matrix unit of any maker.
//
// A work-group owns a TILE_M x TILE_N tile, and each warp WARP_M x WARP_N of it. K tiles of K_BYTES
// pass through local memory, and each is multiplied in slices, a fragment deep. `main_loop` is that
// of `async_loop.cl` or of `register_loop.cl`, by the copies that the GPU has.
//
// Results leave through local memory, a row of fragments at a time, so that the epilogue works on
// vectors of DST_WIDTH.
// Edges: the copies give zeros past the operands, and the stores drop what is past dst.

enum {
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

// With NVIDIA's compiler the rows of fragments move up through the first: if one were picked by its
// number, it would keep all accumulators in memory. Intel's spills them if they move.
INLINE void stage_row(__local acc_t *staged, acc_t (*acc)[ROW_ACC], uint fragment) {
    if (PTX) {
        stage_accumulators(staged, STAGING_PITCH, acc[0], ROW_ACC);
        UNROLL for (uint i = 1; i < FRAGMENTS_M; i++) EACH(j, ROW_ACC) acc[i - 1][j] = acc[i][j];
    } else EACH(i, FRAGMENTS_M) if (i == fragment) stage_accumulators(staged, STAGING_PITCH, acc[i], ROW_ACC);
}

// The loop is rolled, so that a long epilogue is compiled once.
INLINE void epilogue(const Args *args, Work work, acc_t (*acc)[ROW_ACC], __local acc_t *staged) {
    ROLLED for (uint fragment = 0; fragment < FRAGMENTS_M; fragment++) {
        stage_row(staged, acc, fragment);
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
    __local uint4 pool[MAX(POOL_BYTES, STAGING_BYTES) / 16];
    Args args = ARGUMENTS;
    const Work work = work_at(&args, first_tile());
    if (!enter(&args, work)) return;
    acc_t acc[FRAGMENTS_M][ROW_ACC];
    main_loop(&args, work, pool, acc);
    epilogue(&args, work, acc, (__local acc_t *)pool + warp_id() * FRAGMENT_M * STAGING_PITCH);
}
