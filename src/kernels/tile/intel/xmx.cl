// The back end for Intel's XMX. A fragment is 8 rows of A, or LANES columns of B, by 32 bytes of K.
// A lane has a whole column of B, but only its own piece of each row of A.

// A's fragments lie whole, as a block read takes them.
INLINE uint tile_offset(const bool is_a, uint row, uint chunk, const uint chunks) {
    return is_a ? (row / 8 * chunks + chunk / 2 * 2) * 128 + row % 8 * 32 + chunk % 2 * 16 : chunk_offset(row, chunk, chunks);
}

INLINE void read_fragment(uint *words, const bool is_a, local_t tile, const uint chunks, uint first, const uint i, const uint slice) {
    const local_t block = tile + tile_offset(true, first + FRAGMENT_M * i, 2 * slice, chunks);
    if (!is_a) EACH(e, 2) vstore4(*(__local const uint4 *)(tile + chunk_offset(first + lane_id(), 2 * slice + e, chunks) + i * FRAGMENT_N * chunks * 16), e, words);
    else if (LANES == 8) vstore8(intel_sub_group_block_read8((__local const uint *)block), 0, words);
    else vstore4(as_uint4(intel_sub_group_block_read_us8((__local const ushort *)block)), 0, words);
}

// The types choose among the instruction's overloads. That for 16 lanes would build on a GPU with 8,
// and multiply nothing.
#if LANES == 8 && IS_A_UNSIGNED
INLINE uint8 typed_a(const uint *a) { return vload8(0, a); }
#elif LANES == 8
INLINE int8 typed_a(const uint *a) { return as_int8(vload8(0, a)); }
#elif IS_A_UNSIGNED
INLINE ushort8 typed_a(const uint *a) { return as_ushort8(vload4(0, a)); }
#else
INLINE short8 typed_a(const uint *a) { return as_short8(vload4(0, a)); }
#endif

#if IS_B_UNSIGNED
INLINE uint8 typed_b(const uint *b) { return vload8(0, b); }
#else
INLINE int8 typed_b(const uint *b) { return as_int8(vload8(0, b)); }
#endif

INLINE void mma(acc_t *acc, const uint *a, const uint *b) { vstore8(MMA_INSTRUCTION(typed_a(a), typed_b(b), vload8(0, acc)), 0, acc); }

// A lane has the whole of its column of accumulators.
INLINE float max_over_column(float own) { return own; }
INLINE float sum_over_column(float own) { return own; }

// Makes 16 rows of accumulators a fragment of B. `pairs` has the lane's own, narrowed two by two.
INLINE void rows_as_terms(uint *b, const uint *pairs) { EACH(e, 8) b[e] = pairs[e]; }
