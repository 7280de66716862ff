// The back end for Turing's `mma.sync`. Fragments are those of later GPUs, but an instruction takes
// only 16 bytes of K, and of bytes only 8 rows.

INLINE uint tile_offset(const bool is_a, uint row, uint chunk, const uint chunks) { return chunk_offset(row, chunk, chunks); }

// The word of either operand that has half `k` of K, for half `side` of its side.
INLINE uint b_word(const uint side, const uint k) { return 2 * k + side; }

INLINE void read_fragment(uint *words, const bool is_a, local_t tile, const uint chunks, uint first, const uint i, const uint slice) {
    ldmatrix(words, tile + chunk_offset(first + lane_id() % 16, 2 * slice + lane_id() / 16, chunks) + i * 256 * chunks, false);
}

// Half of a fragment's K, by eight columns of B.
INLINE void mma_half(acc_t *acc, const uint *a, uint b) {
#if OPERAND_BYTES == 1
    EACH(rows, 2) asm volatile("mma.sync.aligned." MMA_INSTRUCTION " {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+r"(acc[2 * rows]), "+r"(acc[2 * rows + 1]) : "r"(a[rows]), "r"(b));
#else
    asm volatile("mma.sync.aligned." MMA_INSTRUCTION " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3]) : "r"(a[0]), "r"(a[1]), "r"(b));
#endif
}

// A fragment of A by eight columns of B.
INLINE void mma_n8(acc_t *acc, const uint *a, const uint *b) { EACH(k, 2) mma_half(acc, a + 2 * k, b[k]); }

INLINE void mma(acc_t *acc, const uint *a, const uint *b) { EACH(k, 2) EACH(side, 2) mma_half(acc + 4 * side, a + 2 * k, b[2 * k + side]); }
