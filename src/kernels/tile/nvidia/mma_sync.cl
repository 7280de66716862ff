// The back end for `mma.sync`. A fragment is 16 rows of A, or 16 columns of B, by 32 bytes of K.

enum { FRAGMENT_WORDS = 4 };

// One instruction: a fragment of A by eight columns of B.
INLINE void mma_n8(acc_t *acc, const uint *a, const uint *b) {
    asm volatile("mma.sync.aligned." MMA_INSTRUCTION " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : ACC_CONSTRAINT(acc[0]), ACC_CONSTRAINT(acc[1]), ACC_CONSTRAINT(acc[2]), ACC_CONSTRAINT(acc[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

INLINE void mma(acc_t *acc, const uint *a, const uint *b) {
    mma_n8(acc, a, b);
    mma_n8(acc + 4, a, b + 2);
}

// From a tile whose rows have `chunks` chunks: the warp's fragment `i` from `first` on along the
// tile's M or N, at its slice `slice` of K. Only 16-bit tiles can have K down their rows.
INLINE void load_fragment(uint *words, const bool is_a, const bool is_k_major, local_t tile, const uint chunks,
                          uint first, const uint i, const uint slice) {
    const uint lane = lane_id(), side_half = is_a ? lane / 8 % 2 : lane / 16, k_half = is_a ? lane / 16 : lane / 8 % 2;
    const uint own = is_k_major ? chunk_offset(first + 8 * side_half + lane % 8, k_half, chunks)
                                : chunk_offset(8 * k_half + lane % 8, first / 8 + side_half, chunks);
    const uint along = is_k_major ? slice : i, down = is_k_major ? i : slice;
    ldmatrix(words, tile + (own ^ 32 * along) + down * 256 * chunks, !is_k_major);
    // The multiplication would truncate.
    if (IS_TF32) EACH(e, 4) asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(words[e]) : "f"(as_float(words[e])));
}
