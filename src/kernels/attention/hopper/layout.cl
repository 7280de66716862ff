// Attention on Hopper's tensor cores, for 16-bit operands: how its work and local memory are
// divided.
//
// The kernel is persistent and warp-specialized. One warp of the producer has TMA fill a ring of
// STAGES stages. With a softmax, those have a block of keys and one of values in turn. Without, as in
// a gradient, each has a block of all STREAMS. Each consumer owns 64 rows.
// Edges: TMA gives zeros past the keys, whose weights are then made zero.

enum {
    // A box has rows of 64 elements, and an operand has BOXES of them side by side.
    BOX_BYTES = BLOCK * 128,
    STREAM_BYTES = BOXES * BOX_BYTES,
    STAGE_BYTES = (HAS_SOFTMAX ? 1 : STREAMS) * STREAM_BYTES,
    // In a stage that has values.
    VALUE_BOXES = HAS_SOFTMAX ? CHANNELS / 64 : STREAMS * BOXES,
    QUERY_BOX_BYTES = 64 * 128,
    BUFFER_BYTES = GEMMS * BOXES * QUERY_BOX_BYTES,
    // With a softmax, a consumer has two buffers of queries, and its results leave through them.
    BUFFERS = HAS_SOFTMAX ? 2 : 1,
    WARP_BYTES = MAX(TABLE_BYTES + MASK_BYTES, HAS_SOFTMAX ? 0 : STAGING_BYTES),
    BUFFERS_START = STAGES * STAGE_BYTES,
    WARPS_START = BUFFERS_START + CONSUMERS * BUFFERS * BUFFER_BYTES,
    POOL_BYTES = WARPS_START + 4 * CONSUMERS * WARP_BYTES,
};

// Named barriers. Every consumer has one of each of the first two.
enum { OWN_BARRIER = 1, PINGPONG_BARRIER = 4, SCRUB_BARRIER = 7 };

// Of 16 elements each.
INLINE uint depth_slices(const uint gemm) { return gemm ? SECOND_SLICES : FIRST_SLICES; }
INLINE uint key_boxes(const uint gemm) { return (depth_slices(gemm) + 3) / 4; }

INLINE bool has_round(const Args *args, index_t round) { return zigzag_tile(round) < args->tiles; }

// With a softmax, whose iterations run on across tiles, one that sees nothing still takes a block.
INLINE Tile tile_of_round(const Args *args, index_t round) {
    Tile tile = tile_at(args, zigzag_tile(round));
    if (HAS_SOFTMAX) tile.blocks.end = max(tile.blocks.end, tile.blocks.begin + 1);
    return tile;
}
