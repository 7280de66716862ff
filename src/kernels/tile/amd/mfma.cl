// The back end for MFMA, the matrix instructions of AMD's data-centre GPUs.

#if OPERAND_BYTES == 1
INLINE int4 add_signed(int4 sums, uint2 a, uint2 b) {
#if INSTRUCTION_K_BYTES == 32
    return MMA_INSTRUCTION(as_long(a), as_long(b), sums, 0, 0, 0);
#else
    return MMA_INSTRUCTION(as_int(a.y), as_int(b.y), MMA_INSTRUCTION(as_int(a.x), as_int(b.x), sums, 0, 0, 0), 0, 0, 0);
#endif
}

// It takes only signed bytes. An unsigned one is its low seven bits, and twice half of its top bit.
INLINE void mma(acc_t *acc, const uint *a, const uint *b) {
    const uint2 split = vload2(0, IS_B_UNSIGNED ? b : a), top = split >> 1 & 0x40404040;
    int4 sums = vload4(0, acc);
    EACH(part, IS_A_UNSIGNED || IS_B_UNSIGNED ? 3 : 1) {
        const uint2 bytes = part == 0 ? split & 0x7f7f7f7f : top;
        sums = add_signed(sums, IS_A_UNSIGNED ? bytes : vload2(0, a), IS_B_UNSIGNED ? bytes : vload2(0, b));
    }
    vstore4(sums, 0, acc);
}
#elif IS_BF16
INLINE void mma(acc_t *acc, const uint *a, const uint *b) {
    vstore4(MMA_INSTRUCTION(as_short4(vload2(0, a)), as_short4(vload2(0, b)), vload4(0, acc), 0, 0, 0), 0, acc);
}
#elif INSTRUCTION_K_BYTES == 32
INLINE void mma(acc_t *acc, const uint *a, const uint *b) {
    vstore4(MMA_INSTRUCTION(as_half4(vload2(0, a)), as_half4(vload2(0, b)), vload4(0, acc), 0, 0, 0), 0, acc);
}
#else
// f16, by the instruction for f32.
INLINE void mma(acc_t *acc, const uint *a, const uint *b) {
    EACH(e, 4) vstore4(MMA_INSTRUCTION(decode_f16(field(a, e, 16)), decode_f16(field(b, e, 16)), vload4(0, acc), 0, 0, 0), 0, acc);
}
#endif
