// How the warps of `matrix.cl` divide a tile, and what a stage holds.

enum {
    FRAGMENTS_M = WARP_M / FRAGMENT_M,
    FRAGMENTS_N = WARP_N / FRAGMENT_N,
    ROW_ACC = FRAGMENTS_N * FRAGMENT_ACC,
    SLICES = K_BYTES / FRAGMENT_K_BYTES,
    A_BYTES = TILE_M * K_BYTES,
    STAGE_BYTES = (TILE_M + TILE_N) * K_BYTES,
};

// Where a warp's own results start in the tile.
INLINE uint warp_row(void) { return warp_id() / (TILE_N / WARP_N) * WARP_M; }
INLINE uint warp_column(void) { return warp_id() % (TILE_N / WARP_N) * WARP_N; }
