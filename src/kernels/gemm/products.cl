// The multiply-adds of the portable GEMM.
//
// Most GPUs multiply integers of 32 bits several times as slowly as floats. So bytes are PACKED, four
// k in a word, for a dot product. Other small integers are multiplied as SHORT_FACTORS.

#if PACKED

INLINE int byte_at(uint word, const uint i, const bool is_signed) {
    return is_signed ? (char)(word >> 8 * i) : (uchar)(word >> 8 * i);
}

INLINE int multiply_add(int a, int b, int acc) {
#if PTX
    if (A_SIGNED && B_SIGNED) asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(acc) : "r"(a), "r"(b));
    else if (A_SIGNED) asm("dp4a.s32.u32 %0, %1, %2, %0;" : "+r"(acc) : "r"(a), "r"(b));
    else if (B_SIGNED) asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(acc) : "r"(a), "r"(b));
    else asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(acc) : "r"(a), "r"(b));
    return acc;
#elif AMD_GPU && defined(__AMDGCN__) && HAS_ANY_SIGNS
    return __builtin_amdgcn_sudot4(A_SIGNED, a, B_SIGNED, b, acc, false);
#elif AMD_GPU && defined(__AMDGCN__)
    return A_SIGNED ? __builtin_amdgcn_sdot4(a, b, acc, false) : __builtin_amdgcn_udot4(a, b, acc, false);
#elif defined(__opencl_c_integer_dot_product_input_4x8bit_packed)
    // These add in the same instruction, but they saturate, and a sum that overflows must wrap.
    const int start = MAY_OVERFLOW ? 0 : acc;
    const uint sum = A_SIGNED ? (B_SIGNED ? dot_acc_sat_4x8packed_ss_int(a, b, start) : dot_acc_sat_4x8packed_su_int(a, b, start))
                              : (B_SIGNED ? dot_acc_sat_4x8packed_us_int(a, b, start) : dot_acc_sat_4x8packed_uu_uint(a, b, start));
    return MAY_OVERFLOW ? acc + sum : sum;
#else
    // Some compilers have the extension's functions only in later versions of the language.
    int sum = 0;
    EACH(i, 4) sum += byte_at(a, i, A_SIGNED) * byte_at(b, i, B_SIGNED);
    return (uint)acc + sum;
#endif
}

// Where the instruction takes no mixed signs, an unsigned byte is FLIPPED: it becomes a signed one
// that is 128 less. Sums are then off by the other operand's products with this word, all -128.
enum { FLIP = (int)0x80808080 };

INLINE int pack(const int *bytes, const uint stride, const bool is_flipped) {
    uint word = 0;
    EACH(i, 4) word |= (bytes[i * stride] & 0xffu) << 8 * i;
    return is_flipped ? word ^ FLIP : word;
}

#elif SHORT_FACTORS

INLINE int multiply_add(int a, int b, int acc) {
    // Intel's compiler makes a whole multiply of `mad24`, and one instruction of this.
    if (INTEL_GPU) return (uint)acc + (short)a * (short)b;
    acc = mad24(a, b, acc);
#if AMD_GPU && defined(__AMDGCN__)
    // Or the compiler regroups the sums of a K tile, and keeps all of its products at once.
    __asm__("" : "+v"(acc));
#endif
    return acc;
}

#endif

INLINE acc4_t multiply_add4(acc_t a, acc4_t b, acc4_t acc) {
#if PACKED || SHORT_FACTORS
    return (acc4_t)(multiply_add(a, b.x, acc.x), multiply_add(a, b.y, acc.y), multiply_add(a, b.z, acc.z), multiply_add(a, b.w, acc.w));
#else
    return acc + a * b;
#endif
}
