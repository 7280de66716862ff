// A map with one input that runs along y, while the output runs along x. A work-group reads a
// tile of that input in its own order into local memory, and then works in the output's order.
//
// A tensor whose own side is SHORT and odd has no whole words along it. Its tile is then one FLAT
// piece of memory, which lies in local memory as it is.

#if FLAT_Y || FLAT_X
#define STEP_X (FLAT_Y ? SHORT : 1)
#define STEP_Y (FLAT_X ? SHORT : 1)
#define GAPS(x, y) 0
#else
// An odd pitch, and a gap after every 32 along either side, spread a warp's runs over the banks.
#define STEP_X PITCH
#define STEP_Y 1
#define GAPS(x, y) ((x) / 32 + (y) / 32)
#endif

// Goes through the tile in runs along the side `a`, and across the side `b`.
#define EACH_RUN(body, a, A, b, B)                                                                         \
    UNROLL for (uint item = 0; item < SIDE_X * SIDE_Y / LANES_##A / GROUP_SIZE; item++) {                  \
        const uint run = own + item * GROUP_SIZE, runs = SIDE_##A / LANES_##A;                             \
        const uint a = run % runs * LANES_##A, b = run / runs, flat_runs = SIDE_##B / LANES_##A * SHORT;   \
        if (FLAT_##A) {                                                                                    \
            if (run < flat_runs) body(outer, 0, tile_##b * flat_runs + run, tile[run * LANES_##A + lane]); \
        } else if (!FLAT_##B || b < SHORT) {                                                               \
            __local value_t *const first = tile + x * STEP_X + y * STEP_Y + GAPS(x, y);                    \
            body(outer, tile_##b * SIDE_##B + b, tile_##a * runs + run % runs, first[lane * STEP_##A]);    \
        }                                                                                                  \
    }

KERNEL transpose(PARAMETERS) {
    __local value_t tile[SIDE_X * (PITCH + 1)] __attribute__((aligned(16)));
    // The remainder shows the compiler which bits are zero.
    const uint own = get_local_id(0) % GROUP_SIZE;
    index_t outer, tile_y, tile_x;
    LOCATE(get_group_id(0))
    EACH_RUN(LOAD, y, Y, x, X)
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_RUN(STORE, x, X, y, Y)
}
