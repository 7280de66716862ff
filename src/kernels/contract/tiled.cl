// dst[m][n] = sum over k of a[m][k] * b[k][n], on any GPU, in plain OpenCL C.
//
// A work-group owns a TILE_M x TILE_N tile and walks k by TILE_K. Each step's operands go through
// registers into one half of local memory while the other half is multiplied, so a step costs one
// barrier. A work-item owns ITEM_M x ITEM_N sums in 4 x 4 blocks that lie a whole row of
// work-items apart, so that neighbours read neighbouring vectors. It reads each term's operands
// while it multiplies the term before, also across the barrier.
// Edges: the loaders give zeros past the operands, and the stores drop what is past dst.

#define ITEMS_M (TILE_M / ITEM_M)
#define ITEMS_N (TILE_N / ITEM_N)
// In vectors. Padding keeps the transposing writes of a k-major operand off one another's banks.
#define PITCH(tile) (tile / 4 + 1)
#define B_START (TILE_K * PITCH(TILE_M))
#define HALF (B_START + TILE_K * PITCH(TILE_N))
#define RUNS(tile) ((tile * TILE_K / 4 + GROUP_SIZE - 1) / GROUP_SIZE)

// The work-item's runs of four in a tile: along k, or along the tile's own side.
#define EACH_RUN(tile, along_k, body)                                                         \
    UNROLL for (uint i = 0; i < RUNS(tile); i++) {                                            \
        const uint across = along_k ? TILE_K / 4 : tile / 4, down = i * GROUP_SIZE / across;  \
        const uint row = item / across, column = item % across;                               \
        if (down + GROUP_SIZE / across <= (along_k ? tile : TILE_K) || down + row < (along_k ? tile : TILE_K)) { body; } \
    }

#define FETCH(LOAD, held, tile, along_k, first, step)                                         \
    EACH_RUN(tile, along_k, LOAD(batch, along_k ? first + row + down : first / 4 + column,    \
                                 along_k ? (step) * (TILE_K / 4) + column : (step) * TILE_K + row + down, held[i]))

#define SHARE(block, held, tile, along_k)                                                     \
    EACH_RUN(tile, along_k,                                                                   \
        if (along_k) { EACH_LANE(4) ((__local sum_t *)(block + 4 * column * PITCH(tile)) + row)[4 * lane * PITCH(tile) + down] = held[i][lane]; } \
        else (block + (row * PITCH(tile) + column))[down * PITCH(tile)] = (sum4_t)(held[i][0], held[i][1], held[i][2], held[i][3]))

#define FETCH_STEP(step) {                                      \
    FETCH(LOAD_A, a_held, TILE_M, A_ALONG_K, first_row, step)   \
    FETCH(LOAD_B, b_held, TILE_N, B_ALONG_K, first_column, step) \
}

#define SHARE_STEP {                                            \
    SHARE(shared + filled, a_held, TILE_M, A_ALONG_K)           \
    SHARE(shared + filled + B_START, b_held, TILE_N, B_ALONG_K) \
    barrier(CLK_LOCAL_MEM_FENCE);                               \
}

#define READ_TERM(k) {                                                                                                        \
    UNROLL for (uint i = 0; i < ITEM_M / 4; i++) a[(k) % 2][i] = (shared + filled + y)[(k) * PITCH(TILE_M) + i * ITEMS_M];    \
    UNROLL for (uint j = 0; j < ITEM_N / 4; j++) b[(k) % 2][j] = (shared + filled + x)[B_START + (k) * PITCH(TILE_N) + j * ITEMS_N]; \
}

KERNEL tiled(PARAMETERS) {
    __local sum4_t shared[2 * HALF];
    Tile tile;
    LOCATE(tile, (index_t)get_group_id(0))
    const index_t batch = tile.batch, first_row = tile.m * TILE_M, first_column = tile.n * TILE_N;
    const index_t first_step = tile.part * PART_STEPS, end_step = min(first_step + PART_STEPS, STEPS);
    // Each 32 neighbours cover 4 x 8 blocks, and each four 2 x 2, which makes for the fewest reads.
    const uint item = get_local_id(0) % GROUP_SIZE, cluster = item / 32;
    const uint y = cluster / (ITEMS_N / 8) * 4 + item / 16 % 2 * 2 + item % 2, x = cluster % (ITEMS_N / 8) * 8 + item / 2 % 8;

    sum4_t sums[ITEM_M][ITEM_N / 4], a[2][ITEM_M / 4], b[2][ITEM_N / 4];
    UNROLL for (uint i = 0; i < ITEM_M; i++) UNROLL for (uint j = 0; j < ITEM_N / 4; j++) sums[i][j] = 0;
    sum_t a_held[RUNS(TILE_M)][4], b_held[RUNS(TILE_N)][4];
    uint filled = 0;
    FETCH_STEP(first_step)
    SHARE_STEP
    FETCH_STEP(min(first_step + 1, end_step - 1))
    READ_TERM(0)
    _Pragma("unroll 1") for (index_t step = first_step; step < end_step; step++) {
        UNROLL for (uint k = 0; k < TILE_K; k++) {
            if (k == TILE_K - 1) {
                filled = HALF - filled;
                SHARE_STEP
                FETCH_STEP(min(step + 2, end_step - 1))
            }
            READ_TERM((k + 1) % TILE_K)
            UNROLL for (uint i = 0; i < ITEM_M / 4; i++) UNROLL for (uint j = 0; j < ITEM_N / 4; j++) {
                sums[4 * i][j] += a[k % 2][i].x * b[k % 2][j];
                sums[4 * i + 1][j] += a[k % 2][i].y * b[k % 2][j];
                sums[4 * i + 2][j] += a[k % 2][i].z * b[k % 2][j];
                sums[4 * i + 3][j] += a[k % 2][i].w * b[k % 2][j];
            }
        }
    }

    // The rows move up through the first, so that the loop can be rolled: an epilogue may be long.
    _Pragma("unroll 1") for (uint row = 0; row < ITEM_M; row++) UNROLL for (uint j = 0; j < ITEM_N / 4; j++) {
        const sum_t run[4] = {sums[0][j].x, sums[0][j].y, sums[0][j].z, sums[0][j].w};
        STORE(tile.part, batch, first_row + (row / 4 * ITEMS_M + y) * 4 + row % 4, first_column / 4 + j * ITEMS_N + x, run);
        UNROLL for (uint i = 1; i < ITEM_M; i++) sums[i - 1][j] = sums[i][j];
    }
}
