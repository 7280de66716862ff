// The back end for Turing's `mma.sync`. Fragments are those of later GPUs, but an instruction takes
// only 16 bytes of K, and of bytes only 8 rows.

INLINE uint tile_offset(const bool is_a, uint row, uint chunk, const uint chunks) { return chunk_offset(row, chunk, chunks); }

// The word of either operand that has half `k` of K, for half `side` of its side.
INLINE uint b_word(const uint side, const uint k) { return 2 * k + side; }

INLINE void read_fragment(uint *words, const bool is_a, local_t tile, const uint chunks, uint first, const uint i, const uint slice) {
    ldmatrix(words, tile + chunk_offset(first + lane_id() % 16, 2 * slice + lane_id() / 16, chunks) + i * 256 * chunks, false);
}

INLINE void mma(acc_t *acc, const uint *a, const uint *b) {
    EACH(k, 2) EACH(side, 2) {
        acc_t *const sums = acc + 4 * side;
#if OPERAND_BYTES == 1
        EACH(rows, 2) asm volatile("mma.sync.aligned." MMA_INSTRUCTION " {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+r"(sums[2 * rows]), "+r"(sums[2 * rows + 1]) : "r"(a[2 * k + rows]), "r"(b[2 * k + side]));
#else
        asm volatile("mma.sync.aligned." MMA_INSTRUCTION " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "r"(a[2 * k]), "r"(a[2 * k + 1]), "r"(b[2 * k + side]));
#endif
    }
}
