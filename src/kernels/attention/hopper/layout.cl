// Attention on Hopper's tensor cores, for 16-bit operands: how its work and local memory are
// divided.
//
// The kernel is persistent and warp-specialized. One warp of the producer has TMA fill a ring of
// STAGES stages with blocks of keys and of values. Each consumer owns 64 rows, and has two buffers
// for their queries. A gradient has no softmax, and may have two GEMMs: a stage or a buffer then
// holds the operands of both.
// Edges: TMA gives zeros past the keys, whose weights are then made zero.

enum {
    // A box has rows of 64 elements, and an operand has BOXES of them side by side.
    BOX_BYTES = BLOCK * 128,
    STAGE_BYTES = GEMMS * BOXES * BOX_BYTES,
    QUERY_BOX_BYTES = 64 * 128,
    BUFFER_BYTES = GEMMS * BOXES * QUERY_BOX_BYTES,
    POOL_BYTES = STAGES * STAGE_BYTES + 2 * CONSUMERS * BUFFER_BYTES,
    VALUE_BOXES = CHANNELS / 64,
};

// Each GEMM has a map of its keys.
enum { MAP_VALUES, MAP_KEYS };
// Named barriers. Every consumer has one of each of the first two.
enum { OWN_BARRIER = 1, PINGPONG_BARRIER = 4, SCRUB_BARRIER = 7 };

// Of 16 elements each.
INLINE uint depth_slices(const uint gemm) { return gemm ? SECOND_SLICES : FIRST_SLICES; }
INLINE uint key_boxes(const uint gemm) { return (depth_slices(gemm) + 3) / 4; }

INLINE bool has_round(const Args *args, index_t round) { return zigzag_tile(round) < args->tiles; }

// An empty split still takes one block, all of it masked.
INLINE Tile tile_of_round(const Args *args, index_t round) {
    Tile tile = tile_at(args, zigzag_tile(round));
    tile.blocks.end = max(tile.blocks.end, tile.blocks.begin + 1);
    return tile;
}
