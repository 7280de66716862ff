// The back end for WMMA, the matrix instructions of Radeons. A lane has 8 words of a fragment on
// gfx11, and 4 on gfx12. An instruction takes 16 terms, which of bytes is half of a fragment.

#if OPERAND_BYTES == 1 && FRAGMENT_WORDS == 8
INLINE int4 typed(const uint *words) { return as_int4(vload4(0, words)); }
#elif OPERAND_BYTES == 1
INLINE int2 typed(const uint *words) { return as_int2(vload2(0, words)); }
#elif IS_BF16 && FRAGMENT_WORDS == 8
INLINE short16 typed(const uint *words) { return as_short16(vload8(0, words)); }
#elif IS_BF16
INLINE short8 typed(const uint *words) { return as_short8(vload4(0, words)); }
#elif FRAGMENT_WORDS == 8
INLINE half16 typed(const uint *words) { return as_half16(vload8(0, words)); }
#else
INLINE half8 typed(const uint *words) { return as_half8(vload4(0, words)); }
#endif

INLINE void mma(acc_t *acc, const uint *a, const uint *b) {
#if OPERAND_BYTES == 1
    UNROLL for (uint first = 0; first < FRAGMENT_WORDS; first += FRAGMENT_WORDS / 2)
        vstore8(MMA_INSTRUCTION(!IS_A_UNSIGNED, typed(a + first), !IS_B_UNSIGNED, typed(b + first), vload8(0, acc), false), 0, acc);
#else
    vstore8(MMA_INSTRUCTION(typed(a), typed(b), vload8(0, acc)), 0, acc);
#endif
}
