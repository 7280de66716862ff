// Copies a tile of an operand into local memory, asynchronously and with its swizzle.

// From the matrix unit's back end.
INLINE void copy_chunk(local_t to, Chunk from);

// `copiers` neighbouring work-items share a tile, and `across` of them lie along a row.
typedef struct { uint rows, chunks, copiers, across; } TileCopy;

// One of a copier's chunks: where it is in the tile, and in the tile's local memory.
typedef struct {
    uint row, chunk, offset;
    bool exists;
} Share;

INLINE uint shares_of(const TileCopy copy) {
    const uint rows_at_once = copy.copiers / copy.across;
    return (copy.rows + rows_at_once - 1) / rows_at_once * (copy.chunks / copy.across);
}

// Only what moves a chunk within its eight rows is left to work out at run time.
INLINE Share share_of(const TileCopy copy, uint copier, const uint i) {
    const uint rows_at_once = copy.copiers / copy.across, passes = copy.chunks / copy.across;
    const uint down = i / passes * rows_at_once, along = i % passes * copy.across;
    const uint row = copier / copy.across, chunk = copier % copy.across;
    const uint offset = chunk_offset(row + down % 8, chunk, copy.chunks) + (down / 8 * 8 * copy.chunks + along) * 16;
    const Share share = {row + down, chunk + along, offset, down + rows_at_once <= copy.rows || row + down < copy.rows};
    return share;
}

INLINE Share share_at(const TileCopy copy, const uint i) { return share_of(copy, get_local_id(0) % copy.copiers, i); }

INLINE void copy_tile(const Args *args, const uint operand, const TileCopy copy, index_t batch, index_t first_row,
                      index_t first_chunk, local_t tile) {
    EACH(i, shares_of(copy)) {
        const Share share = share_at(copy, i);
        if (share.exists) copy_chunk(tile + share.offset, operand_chunk(args, operand, batch, first_row + share.row, first_chunk + share.chunk));
    }
}
