// A map with one input that runs along y, while the output runs along x. A work-group reads a
// tile of that input in its own order into local memory, and then works in the output's order.

// An odd pitch, and a gap after every 32 along either side, spread a warp's runs over the banks.
#define TILE_AT(x, y) tile[(x) * PITCH + (x) / 32 + (y) + (y) / 32]

KERNEL transpose(PARAMETERS) {
    __local value_t tile[SIDE_X * PITCH + SIDE_X / 32];
    const index_t number = get_group_id(0), outer = number / (TILES_X * TILES_Y);
    const index_t tile_x = number % TILES_X, tile_y = number / TILES_X % TILES_Y;
    // The remainder shows the compiler which bits are zero.
    const uint own = get_local_id(0) % GROUP_SIZE;
    const uint runs_y = SIDE_Y / LANES_Y, runs_x = SIDE_X / LANES_X;

    UNROLL for (uint item = 0; item < SIDE_X * runs_y / GROUP_SIZE; item++) {
        const uint run = own + item * GROUP_SIZE, x = run / runs_y, run_y = run % runs_y;
        LOAD(outer, tile_x * SIDE_X + x, tile_y * runs_y + run_y, (&TILE_AT(x, run_y * LANES_Y))[lane]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (uint item = 0; item < SIDE_Y * runs_x / GROUP_SIZE; item++) {
        const uint run = own + item * GROUP_SIZE, y = run / runs_x, run_x = run % runs_x;
        STORE(outer, tile_x * runs_x + run_x, tile_y * SIDE_Y + y, (&TILE_AT(run_x * LANES_X, y))[lane * PITCH]);
    }
}
