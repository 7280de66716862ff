// Copies a tile of an operand into local memory by way of registers, on GPUs that have no
// asynchronous copy. There it always has a row for each place on its side, and K along the rows, so
// a 16-bit operand that memory holds the other way is turned on its way in.

// From the matrix unit's back end: where a chunk is in a tile whose rows have `chunks` of them.
INLINE uint tile_offset(const bool is_a, uint row, uint chunk, const uint chunks);

// `side` rows of `chunks` chunks. The whole work-group shares them.
typedef struct {
    uint operand, side, chunks;
    bool is_a, is_k_major;
} TileCopy;

// What a work-item moves at once: a chunk of a K-major operand, or else the chunks of two
// neighbouring k, which make a word for each of eight rows.
typedef struct {
    uint down, along;
    bool exists;
} Share;

INLINE uint share_chunks(const TileCopy copy) { return copy.is_k_major ? 1 : 2; }
INLINE uint shares_of(const TileCopy copy) { return (copy.side * copy.chunks / share_chunks(copy) + GROUP_SIZE - 1) / GROUP_SIZE; }

// Chunks that are to be turned go in twos: more side by side would write to the same banks.
INLINE Share share_at(const TileCopy copy, const uint i) {
    const uint count = copy.side * copy.chunks / share_chunks(copy), pairs = 4 * copy.chunks;
    const uint own = i * GROUP_SIZE + get_local_id(0) % GROUP_SIZE;
    const Share k_major = {own / copy.chunks, own % copy.chunks, own < count};
    const Share turned = {own / 2 % pairs * 2, own / 2 / pairs * 2 + own % 2, own < count};
    return copy.is_k_major ? k_major : turned;
}

// A ragged chunk may end with its allocation, so nothing past it is read.
INLINE uint4 read_chunk(Chunk from) {
    if (!from.is_inside) return 0;
    if (!from.is_ragged || from.bytes == 16) return *(__global const uint4 *)from.address;
    uint4 words = 0;
    ROLLED for (uint left = from.bytes; left > 0; left--)
        words = words << 8 | (uint4)(from.address[left - 1], words.xyz >> 24);
    return words;
}

// `side` and `k_tile` count tiles.
INLINE void fetch_tile(const Args *args, const TileCopy copy, index_t batch, index_t side, index_t k_tile, uint4 *fetched) {
    const index_t first_row = copy.is_k_major ? side * copy.side : k_tile * copy.chunks * 8;
    const index_t first_chunk = copy.is_k_major ? k_tile * copy.chunks : side * (copy.side / 8);
    EACH(i, shares_of(copy)) EACH(j, share_chunks(copy)) {
        const Share share = share_at(copy, i);
        if (share.exists) fetched[i * share_chunks(copy) + j] =
            read_chunk(operand_chunk(args, copy.operand, batch, first_row + share.down + j, first_chunk + share.along));
    }
}

INLINE void stage_turned(const TileCopy copy, Share share, uint4 even, uint4 odd, __local uchar *tile) {
    const uint4 low = (even & 0xffff) | odd << 16, high = even >> 16 | (odd & 0xffff0000);
    const uint words[] = {low.x, high.x, low.y, high.y, low.z, high.z, low.w, high.w};
    EACH(e, 8) *(__local uint *)(tile + tile_offset(copy.is_a, 8 * share.along + e, share.down / 8, copy.chunks) + share.down % 8 * 2) = words[e];
}

INLINE void stage_tile(const TileCopy copy, const uint4 *fetched, __local uchar *tile) {
    EACH(i, shares_of(copy)) {
        const Share share = share_at(copy, i);
        if (!share.exists) continue;
        if (copy.is_k_major) *(__local uint4 *)(tile + tile_offset(copy.is_a, share.down, share.along, copy.chunks)) = fetched[i];
        else stage_turned(copy, share, fetched[2 * i], fetched[2 * i + 1], tile);
    }
}
