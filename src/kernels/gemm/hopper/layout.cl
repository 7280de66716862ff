// GEMM on Hopper's tensor cores: how its work and its local memory are divided.
//
// Rows come in blocks of up to 64, columns in blocks of BLOCK_N, and K in tiles of 128 bytes: one
// swizzle row. Each block is a box of its tensor, so TMA's zeros past a tensor's edge are its
// padding and edge handling, and a convolution's taps are shifted boxes. Where a K tile
// has TAPS taps, they share a taller box of A, and each has its own of B. An A that is narrower than
// B has taps too: boxes of B that follow one another along K, so that A's rows can be long.
//
// A, dst and the residual may have blocks of 16 channels. A box then has all its positions of one
// such slice, and then those of the next. See slices.rs.
//
// The kernel is persistent and warp-specialized. Its first warpgroup is the producer, which fills a
// ring of STAGES stages. Each other one is a consumer, and multiplies OWN_BLOCKS row blocks by the
// tile's columns. Consumers share one tile, or with PING_PONG each has its own, and stores it while
// the other multiplies.
//
// The epilogue works in subtiles of one row block by SUBTILE_N columns. The last of a column block
// ends where the block does, and may repeat columns. A residual, which is a tensor that the
// epilogue reads in dst's shape, comes through the ring after the last K tile, a column of subtiles
// at a time.
//
// With two STRANDS, the second half of a tile has the same columns as the first, of a twin of B. Each of
// one or two OUTPUTS then has half a tile's subtiles, and both halves' sums go into them.
//
// With several PARTS, the column blocks are those of one product of A, and then those of the next. Each
// part has its own B, dst and epilogue, whose generated functions count blocks from its first.

enum {
    SHARERS = PING_PONG ? 1 : CONSUMERS,
    BLOCKS_M = SHARERS * OWN_BLOCKS,
    TILE_M = BLOCKS_M * 64,
    TILE_N = BLOCKS_N * BLOCK_N,
    // A work-item's accumulators for one row block.
    BLOCK_ACC = TILE_N / 2,

    BLOCK_SUBTILES = (BLOCK_N + SUBTILE_N - 1) / SUBTILE_N,
    STRAND_BLOCKS = BLOCKS_N / STRANDS,
    SUBTILES_N = STRAND_BLOCKS * BLOCK_SUBTILES,
    SUBTILES = OUTPUTS * OWN_BLOCKS * SUBTILES_N,
    RESIDUAL_STAGES = HAS_RESIDUAL * SUBTILES_N,

    BLOCK_BYTES = 64 * 128,
    A_BYTES = BLOCKS_M * A_BLOCK_BYTES,
    B_TAP_BYTES = TILE_N * 128,
    STAGE_BYTES = A_BYTES + TAPS * B_TAP_BYTES,
    DST_ROW_BYTES = SUBTILE_N * DST_BITS / 8,
    SUBTILE_BYTES = 64 * DST_ROW_BYTES,
    // One set of tables. See tables.cl.
    ROW_ENTRIES = PERIOD * K_TILE_GROUPS * TILE_M,
    COLUMN_ENTRIES = PERIOD * K_TILE_GROUPS * TILE_N,
    SET_WORDS = A_ENTRY_WORDS * ROW_ENTRIES + B_ENTRY_WORDS * COLUMN_ENTRIES,
    // The pool has the stages, the buffers of results, the values of the columns, and the tables
    // with their barriers.
    BUFFERS_START = STAGES * STAGE_BYTES,
    COLUMNS_START = BUFFERS_START + CONSUMERS * STORE_BUFFERS * SUBTILE_BYTES,
    TABLES_START = COLUMNS_START + CONSUMERS * COLUMN_VALUES * TILE_N * 4,
    POOL_BYTES = TABLES_START + (SET_WORDS ? 2 * (SET_WORDS * 4 + 16) : 0),
};

// TMA is slow to make rows of zeros, so a matrix's last block may have a shorter box. So may a segment's.
enum { MAP_A, MAP_B, MAP_DST, MAP_RESIDUAL, MAP_SHORT_A, MAP_SHORT_B, MAP_SECOND_B, MAP_SECOND_DST, MAP_THIRD_B, MAP_THIRD_DST };
// Named barriers. Of the last two there is one for every consumer.
enum { MAPS_BARRIER, START_BARRIER, OWN_BARRIER, PINGPONG_BARRIER = OWN_BARRIER + 3 };

// Generated: the box of one map, which takes no notice of the indices that are not its tensor's.
INLINE Box box_at(const Args *args, const uint map, index_t split, index_t batch, index_t block_m, index_t half_m,
                  index_t block_n, index_t column, index_t k_tile, index_t tap);

// MAP_B or MAP_DST, for another part, strand or output.
INLINE uint nth_map(const uint map, uint number) { return number == 0 ? map : map - MAP_B + (number == 1 ? MAP_SECOND_B : MAP_THIRD_B); }

// A column block's part, and which of that part's blocks it is.
typedef struct {
    uint part;
    index_t block;
} InPart;

INLINE InPart in_part(const Args *args, index_t block) {
    const uint part = PARTS > 2 && block >= args->third_part ? 2 : PARTS > 1 && block >= args->second_part;
    const InPart found = {part, block - (part == 2 ? args->third_part : part == 1 ? args->second_part : 0)};
    return found;
}

// The rows of an operand's last block, where that has the shorter box. Else zero.
INLINE uint short_rows(const Args *args, uint map) {
    return map == MAP_A ? HAS_SHORT_A ? args->short_rows_a : 0 : HAS_SHORT_B ? args->short_rows_b : 0;
}

// The column block that is the tile's block `i`, of either strand.
INLINE index_t column_block(Work work, uint i) { return work.n * STRAND_BLOCKS + i % STRAND_BLOCKS; }

// The column block of the tile's column `j` of subtiles, and where that starts in it.
INLINE index_t subtile_block(Work work, index_t j) { return work.n * STRAND_BLOCKS + j / BLOCK_SUBTILES; }
INLINE uint subtile_column(uint j) { return j % BLOCK_SUBTILES < BLOCK_SUBTILES - 1 ? j % BLOCK_SUBTILES * SUBTILE_N : BLOCK_N - SUBTILE_N; }

// Whether any of a block is in the work's matrices.
INLINE bool has_block_m(const Args *args, Work work, index_t block) {
    return SEGMENTED == ALONG_M ? block * 64 < length_along(work, ALONG_M, 0) : block < args->blocks_m;
}
INLINE bool has_block_n(const Args *args, Work work, index_t block) {
    return SEGMENTED == ALONG_N ? block * BLOCK_N < length_along(work, ALONG_N, 0) : block < args->blocks_n;
}

// Whether the shorter box has all of a block of A or of B.
INLINE bool is_short(const Args *args, const uint map, Work work, index_t block) {
    const uint side = map == MAP_A ? ALONG_M : ALONG_N, rows = short_rows(args, map);
    if (SEGMENTED == side) return rows != 0 && length_along(work, side, 0) <= block * (map == MAP_A ? 64 : BLOCK_N) + rows;
    return rows != 0 && block == (map == MAP_A ? args->blocks_m : args->blocks_n) - 1;
}

INLINE uint k_tiles_of(const Args *args, Work work) { return SPLITS_K ? work.k.end - work.k.begin : args->k_tiles; }

INLINE bool is_last_tile(const Args *args, index_t tile) { return next_tile(tile) >= args->tiles; }
