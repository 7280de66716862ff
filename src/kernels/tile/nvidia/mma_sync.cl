// The back end for `mma.sync`. A fragment is 16 rows of A, or 16 columns of B, by 32 bytes of K.

// One instruction: a fragment of A by eight columns of B.
INLINE void mma_n8(acc_t *acc, const uint *a, const uint *b) {
#if OPERAND_BYTES == 8
    asm volatile("mma.sync.aligned." MMA_INSTRUCTION " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+d"(acc[0]), "+d"(acc[1]), "+d"(acc[2]), "+d"(acc[3])
        : "d"(as_double((uint2)(a[0], a[1]))), "d"(as_double((uint2)(a[2], a[3]))), "d"(as_double((uint2)(b[0], b[1]))));
#else
    asm volatile("mma.sync.aligned." MMA_INSTRUCTION " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : ACC_CONSTRAINT(acc[0]), ACC_CONSTRAINT(acc[1]), ACC_CONSTRAINT(acc[2]), ACC_CONSTRAINT(acc[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#endif
}

// The word of B that has half `k` of K, for half `side` of the columns.
INLINE uint b_word(const uint side, const uint k) { return 2 * side + k; }

INLINE void mma(acc_t *acc, const uint *a, const uint *b) {
    mma_n8(acc, a, b);
    mma_n8(acc + 4, a, b + 2);
}

// A lane has one k of two places, eight apart. A slice's four are chosen so that half a warp takes all
// the banks, whichever way the tile lies.
INLINE void load_doubles(uint *words, const bool is_k_major, local_t tile, const uint chunks, uint place, const uint slice, const uint slices) {
    const uint term = lane_id() % 4, k = 2 * term + (slice ^ term) % 2 + (slices > 2 ? 8 * (term / 2 ^ slice / 2) : 0);
    EACH(e, 2) {
        const uint own = place + 8 * e + lane_id() / 4;
        const uint offset = is_k_major ? chunk_offset(own, k / 2, chunks) + k % 2 * 8 : chunk_offset(k, own / 2, chunks) + own % 2 * 8;
        asm volatile("ld.shared.v2.b32 {%0, %1}, [%2];" : "=r"(words[2 * e]), "=r"(words[2 * e + 1]) : "r"(tile + offset) : "memory");
    }
}

// From a tile whose rows have `chunks` chunks: the warp's fragment `i` from `first` on along the
// tile's M or N, at `slice` of K. Only 16-bit tiles can have K down their rows.
INLINE void load_raw_fragment(uint *words, const bool is_a, const bool is_k_major, local_t tile, const uint chunks,
                              uint first, const uint i, const uint slice) {
    const uint lane = lane_id(), side_half = is_a ? lane / 8 % 2 : lane / 16, k_half = is_a ? lane / 16 : lane / 8 % 2;
    const uint own = is_k_major ? chunk_offset(first + 8 * side_half + lane % 8, k_half, chunks)
                                : chunk_offset(8 * k_half + lane % 8, first / 8 + side_half, chunks);
    const uint along = is_k_major ? slice : i, down = is_k_major ? i : slice;
    ldmatrix(words, tile + (own ^ 32 * along) + down * 256 * chunks, !is_k_major);
}

// The same for any type, in a tile of `slices` slices. 64-bit tiles too can have K down their rows.
INLINE void load_fragment(uint *words, const bool is_a, const bool is_k_major, local_t tile, const uint chunks,
                          uint first, const uint i, const uint slice, const uint slices) {
    if (OPERAND_BYTES == 8) load_doubles(words, is_k_major, tile, chunks, first + 16 * i, slice, slices);
    else load_raw_fragment(words, is_a, is_k_major, tile, chunks, first, i, slice);
    // The multiplication would truncate.
    if (IS_TF32) EACH(e, 4) asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(words[e]) : "f"(as_float(words[e])));
}
