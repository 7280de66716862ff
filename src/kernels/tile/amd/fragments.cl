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
