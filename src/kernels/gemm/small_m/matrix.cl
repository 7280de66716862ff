// One small-M GEMM: a work-group for each tile of `tile.cl`.

#if PTX >= 80
struct InFlight { uchar nothing; };

INLINE void copy_k_tile(const Args *args, Work work, index_t k_tile, InFlight *in_flight, local_t stage) {
    const TileCopy a = {TILE_M, A_CHUNKS, GROUP_SIZE, MIN(A_CHUNKS, GROUP_SIZE)};
    const TileCopy b = {B_K_MAJOR ? TILE_N : TILE_K, B_CHUNKS, GROUP_SIZE, B_CHUNKS};
    const index_t down = B_K_MAJOR ? work.n : k_tile, along = B_K_MAJOR ? k_tile : work.n;
    if (k_tile < work.k.end) {
        copy_tile(args, OPERAND_B, b, work.batch, down * b.rows, along * B_CHUNKS, stage);
        copy_tile(args, OPERAND_A, a, work.batch, work.m * TILE_M, k_tile * A_CHUNKS, stage + B_BYTES);
    }
    copies_commit();
}

INLINE void await_k_tile(const InFlight *in_flight, __local uchar *stage) { stages_wait(STAGES - 2); }
INLINE void await_copies(void) { stages_wait(0); }
#else
// Turing has no asynchronous copy. Its one K tile in flight stays in registers until it is awaited.
struct InFlight { uint4 a[TILE_M * A_CHUNKS / GROUP_SIZE + 1], b[B_BYTES / 16 / GROUP_SIZE + 1]; };

// Both tiles lie as memory holds them, so neither is turned.
INLINE TileCopy copy_of(const uint operand) {
    const TileCopy a = {OPERAND_A, TILE_M, A_CHUNKS, true, true}, b = {OPERAND_B, B_K_MAJOR ? TILE_N : TILE_K, B_CHUNKS, false, true};
    return operand == OPERAND_A ? a : b;
}

INLINE void copy_k_tile(const Args *args, Work work, index_t k_tile, InFlight *in_flight, local_t stage) {
    if (k_tile >= work.k.end) return;
    fetch_tile(args, copy_of(OPERAND_B), work.batch, B_K_MAJOR ? work.n : k_tile, B_K_MAJOR ? k_tile : work.n, in_flight->b);
    fetch_tile(args, copy_of(OPERAND_A), work.batch, work.m, k_tile, in_flight->a);
}

INLINE void await_k_tile(const InFlight *in_flight, __local uchar *stage) {
    stage_tile(copy_of(OPERAND_B), in_flight->b, stage);
    stage_tile(copy_of(OPERAND_A), in_flight->a, stage + B_BYTES);
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void await_copies(void) { barrier(CLK_LOCAL_MEM_FENCE); }
#endif

INLINE bool has_row(const Args *args, uint row) { return true; }

KERNEL small_m_matrix(PARAMETERS) {
    __local uchar pool[POOL_BYTES] __attribute__((aligned(128)));
    Args args = ARGUMENTS;
    const Work work = work_at(&args, first_tile());
    if (!enter(&args, work)) return;
    Fetched fetched = {0};
    InFlight in_flight = {0};
    move_tables(&args, work, work.k.begin, &fetched, false, 0);
    ROLLED for (uint stage = 0; stage < STAGES - 1; stage++)
        copy_k_tile(&args, work, work.k.begin + stage, &in_flight, local_address(pool) + stage * STAGE_BYTES);
#if JOINS_SPLITS
    // Tiles are numbered split by split.
    const index_t tile = first_tile() - work.split * args.tiles_in_split;
    const Joint joint = {args.joined_splits, tile, tile * args.joined_splits};
    open_count(count_at(&args, joint.count, joint.splits));
#else
    const Joint joint = {0};
#endif
    Early early = {0};
    start_results(&args, work, 0, 1, early);
    Accumulators acc[FRAGMENTS_N];
    multiply_k_tiles(&args, work, &in_flight, &fetched, pool, acc);
    epilogue(&args, work, 0, true, joint, acc, early, (__local float *)pool);
}
