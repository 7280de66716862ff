// A map with one input that runs along y, while the output runs along x. A work-group reads a
// tile of that input in its own order into local memory, and then works in the output's order.
//
// A tensor whose own side is short and odd has no whole words along it. Its tile is then one FLAT
// piece of memory, which lies in local memory as it is.

enum { ALONG_Y, ALONG_X };

typedef struct { index_t outer, y, x; } Position;

// Generated. A vector along y is loaded into `shared`, and one along x is stored from there.
INLINE Position tile_position(const Args *args, index_t group);
INLINE void move_vector(const Args *args, const uint side, index_t outer, index_t across, index_t along, __local value_t *shared, uint pitch);

INLINE uint length_of(const uint side) { return side == ALONG_X ? SIDE_X : SIDE_Y; }
INLINE bool is_flat(const uint side) { return side == ALONG_X ? FLAT_X : FLAT_Y; }

// How far apart neighbours along a side are in local memory. An odd pitch, and a gap after every 32
// along either side, spread a warp's vectors over the banks.
INLINE uint pitch_along(const Args *args, const uint side) {
    if (FLAT_X || FLAT_Y) return is_flat(side) ? 1 : args->short_side;
    return side == ALONG_X ? PITCH : 1;
}

INLINE __local value_t *place_at(const Args *args, __local value_t *tile, uint x, uint y) {
    return tile + x * pitch_along(args, ALONG_X) + y * pitch_along(args, ALONG_Y) + (FLAT_X || FLAT_Y ? 0 : x / 32 + y / 32);
}

// Goes through the tile in vectors along `side`.
INLINE void move_tile(const Args *args, const uint side, Position at, __local value_t *tile) {
    const uint other = 1 - side, width = side == ALONG_X ? WIDTH_X : WIDTH_Y, vectors = length_of(side) / width;
    const index_t tile_along = side == ALONG_X ? at.x : at.y, tile_across = side == ALONG_X ? at.y : at.x;
    EACH(i, SIDE_X * SIDE_Y / width / GROUP_SIZE) {
        // The remainder shows the compiler which bits are zero.
        const uint vector = (uint)(get_local_id(0) % GROUP_SIZE) + i * GROUP_SIZE, along = vector % vectors * width, across = vector / vectors;
        if (is_flat(side)) {
            const uint flat_vectors = length_of(other) / width * args->short_side;
            if (vector < flat_vectors) move_vector(args, side, at.outer, 0, tile_across * flat_vectors + vector, tile + vector * width, 1);
        } else if (!is_flat(other) || across < args->short_side) {
            __local value_t *const first = side == ALONG_X ? place_at(args, tile, along, across) : place_at(args, tile, across, along);
            move_vector(args, side, at.outer, tile_across * length_of(other) + across, tile_along * vectors + vector % vectors,
                        first, pitch_along(args, side));
        }
    }
}

KERNEL transpose(PARAMETERS) {
    __local value_t tile[SIDE_X * (PITCH + 1)] __attribute__((aligned(16)));
    const Args args = ARGUMENTS;
    const Position at = tile_position(&args, group_id());
    move_tile(&args, ALONG_Y, at, tile);
    barrier(CLK_LOCAL_MEM_FENCE);
    move_tile(&args, ALONG_X, at, tile);
}
