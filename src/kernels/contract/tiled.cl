// dst[m][n] = sum over k of a[m][k] * b[k][n], in plain OpenCL C.
//
// A work-group owns a TILE_M x TILE_N tile and walks k by TILE_K. Each step's operands go through
// registers into one half of local memory while the other half is multiplied, so a step costs one
// barrier. A work-item owns ITEM_M x ITEM_N sums in 4 x 4 blocks that lie a whole row of
// work-items apart, so that neighbours read neighbouring vectors.
// Edges: the loaders give zeros past the operands, and the stores drop what is past dst.

#define ITEMS_M (TILE_M / ITEM_M)
#define ITEMS_N (TILE_N / ITEM_N)
// Padding keeps the transposing writes of a k-major operand off one another's banks.
#define PITCH(tile) (tile + 4)
#define RUNS(tile) ((tile * TILE_K / 4 + GROUP_SIZE - 1) / GROUP_SIZE)

// The work-item's runs of four in a tile: along k, or along the tile's own side.
#define EACH_RUN(tile, along_k, body)                                       \
    UNROLL for (uint i = 0; i < RUNS(tile); i++) {                          \
        const uint run = get_local_id(0) + i * GROUP_SIZE;                  \
        const uint across = along_k ? TILE_K / 4 : tile / 4;                \
        const uint side = along_k ? run / across : run % across;            \
        const uint depth = along_k ? run % across : run / across;           \
        if (tile * TILE_K / 4 % GROUP_SIZE == 0 || run < tile * TILE_K / 4) { body; } \
    }

#define FETCH(LOAD, held, tile, along_k, first, step)                       \
    EACH_RUN(tile, along_k, LOAD(batch, first / (along_k ? 1 : 4) + side,   \
                                 (step) * (TILE_K / (along_k ? 4 : 1)) + depth, held[i]))

#define SHARE(shared, held, tile, along_k)                                  \
    EACH_RUN(tile, along_k,                                                 \
        if (along_k) { EACH_LANE(4) ((__local sum_t *)shared)[(4 * depth + lane) * PITCH(tile) + side] = held[i][lane]; } \
        else shared[depth * PITCH(tile) / 4 + side] = (sum4_t)(held[i][0], held[i][1], held[i][2], held[i][3]))

#define FETCH_STEP(step)                                        \
    FETCH(LOAD_A, a_held, TILE_M, A_ALONG_K, first_row, step)   \
    FETCH(LOAD_B, b_held, TILE_N, B_ALONG_K, first_column, step)

#define SHARE_STEP(half_index)                                  \
    SHARE(a_shared[half_index], a_held, TILE_M, A_ALONG_K)      \
    SHARE(b_shared[half_index], b_held, TILE_N, B_ALONG_K)

// A GPU needs constant indices to keep sums in registers. A CPU gains a much shorter compile.
#if GPU
#define UNROLL_ON_GPU UNROLL
#else
#define UNROLL_ON_GPU _Pragma("unroll 1")
#endif

KERNEL tiled(PARAMETERS) {
    __local sum4_t a_shared[2][TILE_K * PITCH(TILE_M) / 4], b_shared[2][TILE_K * PITCH(TILE_N) / 4];
    const Tile tile = locate(get_group_id(0), TILES_M, TILES_N, BATCHES);
    const index_t batch = tile.batch, first_row = tile.m * TILE_M, first_column = tile.n * TILE_N;
    const index_t first_step = tile.part * PART_STEPS, end_step = min(first_step + PART_STEPS, STEPS);
    // Each 32 neighbours cover 4 x 8 blocks, which makes for the fewest distinct reads.
    const uint cluster = get_local_id(0) / 32, within = get_local_id(0) % 32;
    const uint y = cluster / (ITEMS_N / 8) * 4 + within / 8, x = cluster % (ITEMS_N / 8) * 8 + within % 8;

    sum4_t sums[ITEM_M][ITEM_N / 4];
    UNROLL for (uint i = 0; i < ITEM_M; i++) UNROLL for (uint j = 0; j < ITEM_N / 4; j++) sums[i][j] = 0;
    sum_t a_held[RUNS(TILE_M)][4], b_held[RUNS(TILE_N)][4];
    FETCH_STEP(first_step)
    for (index_t step = first_step; step < end_step; step++) {
        SHARE_STEP(step % 2)
        barrier(CLK_LOCAL_MEM_FENCE);
        if (step + 1 < end_step) { FETCH_STEP(step + 1) }
        UNROLL_ON_GPU for (uint k = 0; k < TILE_K; k++) {
            sum4_t b[ITEM_N / 4];
            UNROLL for (uint j = 0; j < ITEM_N / 4; j++) b[j] = b_shared[step % 2][k * PITCH(TILE_N) / 4 + j * ITEMS_N + x];
            UNROLL for (uint i = 0; i < ITEM_M / 4; i++) {
                const sum4_t a = a_shared[step % 2][k * PITCH(TILE_M) / 4 + i * ITEMS_M + y];
                UNROLL for (uint j = 0; j < ITEM_N / 4; j++) {
                    sums[4 * i][j] += a.x * b[j];
                    sums[4 * i + 1][j] += a.y * b[j];
                    sums[4 * i + 2][j] += a.z * b[j];
                    sums[4 * i + 3][j] += a.w * b[j];
                }
            }
        }
    }

    UNROLL_ON_GPU for (uint i = 0; i < ITEM_M; i++) UNROLL_ON_GPU for (uint j = 0; j < ITEM_N / 4; j++) {
        const sum_t run[4] = {sums[i][j].x, sums[i][j].y, sums[i][j].z, sums[i][j].w};
        STORE(tile.part, batch, first_row + (i / 4 * ITEMS_M + y) * 4 + i % 4, first_column / 4 + j * ITEMS_N + x, run);
    }
}
