// A map with one input that runs along y, while the output runs along x. A work-group reads a
// square of that input in its own order into local memory, and then works in the output's order.

KERNEL transpose(PARAMETERS) {
    // The odd pitch spreads a column over the banks.
    __local value_t tile[TILE][TILE + 1];
    const index_t number = get_group_id(0), outer = number / (TILES_X * TILES_Y);
    const index_t tile_x = number % TILES_X, tile_y = number / TILES_X % TILES_Y;
    const uint runs_y = TILE / LANES_Y, runs_x = TILE / LANES_X;

    UNROLL for (uint item = 0; item < TILE * runs_y / GROUP_SIZE; item++) {
        const uint run = get_local_id(0) + item * GROUP_SIZE, x = run / runs_y, run_y = run % runs_y;
        LOAD(outer, tile_x * TILE + x, tile_y * runs_y + run_y, tile[x][run_y * LANES_Y + lane]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (uint item = 0; item < TILE * runs_x / GROUP_SIZE; item++) {
        const uint run = get_local_id(0) + item * GROUP_SIZE, y = run / runs_x, run_x = run % runs_x;
        STORE(outer, tile_x * runs_x + run_x, tile_y * TILE + y, tile[run_x * LANES_X + lane][y]);
    }
}
