// On AMD's GPUs, a fragment is 16 rows of A, or 16 columns of B, by 32 bytes of K. The lanes 16 apart
// divide a row, or on gfx11 all hold the whole of it. The hardware may number a lane's terms in another
// order, which is the same for A and B.

#pragma OPENCL EXTENSION cl_khr_fp16 : enable

INLINE uint tile_offset(const bool is_a, uint row, uint chunk, const uint chunks) { return chunk_offset(row, chunk, chunks); }

INLINE void read_fragment(uint *words, const bool is_a, local_t tile, const uint chunks, uint first, const uint i, const uint slice) {
    const uint row = first + lane_id() % 16, byte = lane_id() / 16 * FRAGMENT_WORDS * 4 % 32;
    const local_t rows = tile + i * 256 * chunks;
    if (FRAGMENT_WORDS == 2) vstore2(*(__local const uint2 *)(rows + chunk_offset(row, 2 * slice + byte / 16, chunks) + byte % 16), 0, words);
    EACH(e, FRAGMENT_WORDS / 4) vstore4(*(__local const uint4 *)(rows + chunk_offset(row, 2 * slice + byte / 16 + e, chunks)), e, words);
}

INLINE uint shuffle_xor(uint value, const uint distance) { return __builtin_amdgcn_ds_bpermute(4 * (lane_id() ^ distance), value); }

// These two give their result to each of the lanes that share a column of accumulators.
INLINE float max_over_column(float own) {
    UNROLL for (uint distance = 16; distance < LANES; distance *= 2) own = fmax(own, as_float(shuffle_xor(as_uint(own), distance)));
    return own;
}

INLINE float sum_over_column(float own) {
    UNROLL for (uint distance = 16; distance < LANES; distance *= 2) own += as_float(shuffle_xor(as_uint(own), distance));
    return own;
}

// Makes 16 rows of accumulators a fragment of B. `pairs` has the lane's own, narrowed two by two. On
// gfx11 those are the even rows or the odd ones, and it needs both.
INLINE void rows_as_terms(uint *b, const uint *pairs) {
    if (FRAGMENT_WORDS < 8) EACH(e, FRAGMENT_WORDS) b[e] = pairs[e];
    else EACH(e, FRAGMENT_WORDS / 2) {
        const uint other = shuffle_xor(pairs[e], 16), even = lane_id() < 16 ? pairs[e] : other, odd = lane_id() < 16 ? other : pairs[e];
        b[2 * e] = (even & 0xffff) | odd << 16, b[2 * e + 1] = even >> 16 | (odd & 0xffff0000);
    }
}
