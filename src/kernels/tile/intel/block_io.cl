// Intel's 2D block reads, which give XMX a fragment straight from a matrix in memory, with zeros past
// its edges. Every lane of a warp must pass the same arguments.

// A matrix as memory holds it: `height` rows of `width` bytes, `pitch` bytes apart.
typedef struct {
    __global uchar *base;
    int width, height, pitch;
} Region;

// Generated, for the operands whose widths and pitches suit block reads.
INLINE Region operand_region(const Args *args, const uint operand, index_t batch);

// A plan knows only that an operand starts on 16 bytes.
INLINE bool starts_on_line(Region region) { return (size_t)region.base % 64 == 0; }

// The fragment from `first` on along the side, at `slice` of K. A must be K-major.
INLINE void read_block(uint *words, const TileCopy copy, Region from, int first, int slice) {
    if (copy.is_a) {
        ushort rows[8];
        intel_sub_group_2d_block_read_16b_8r16x1c(from.base, from.width, from.height, from.pitch, (int2)(16 * slice, first), rows);
        vstore4(as_uint4(vload8(0, rows)), 0, words);
    } else if (copy.is_k_major) {
        intel_sub_group_2d_block_read_transpose_32b_16r8x1c(from.base, from.width, from.height, from.pitch, (int2)(8 * slice, first), words);
    } else {
        intel_sub_group_2d_block_read_transform_16b_16r16x1c(from.base, from.width, from.height, from.pitch, (int2)(first, 16 * slice), words);
    }
}

// Has the cache fetch a tile. The warps share its blocks, of 8 rows by 64 bytes. `side` and `k_tile`
// count tiles.
INLINE void prefetch_blocks(const TileCopy copy, Region from, int side, int k_tile) {
    enum { WARPS = GROUP_SIZE / LANES };
    const uint down = copy.is_k_major ? copy.side / 8 : copy.chunks, along = copy.is_k_major ? copy.chunks / 4 : copy.side / 32;
    const int2 corner = (copy.is_k_major ? (int2)(k_tile, side) : (int2)(side, k_tile)) * (int2)(along, down);
    EACH(i, (down * along + WARPS - 1) / WARPS) {
        const uint block = (i * WARPS + warp_id()) % (down * along);
        const int2 at = (corner + (int2)(block % along, block / along)) * (int2)(32, 8);
        intel_sub_group_2d_block_prefetch_16b_8r16x2c(from.base, from.width, from.height, from.pitch, at);
    }
}
