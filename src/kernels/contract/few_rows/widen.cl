// `widen(word, i)` gives values `i` and `i + 16 / B_BITS` of a word of b, as a pair of 16-bit floats.

#if IS_BF16
#define TWO_ONES 0x3f803f80u
// The power of two whose last place is 1.
#define BASE 0x4300u
#define PAIR_TYPE "bf16x2"
#else
#define TWO_ONES 0x3c003c00u
#define BASE 0x6400u
#define PAIR_TYPE "f16x2"
#endif
#define NEGATIVE 0x8000u
#define TWICE(bits) ((bits) * 0x10001u)

// Ampere cannot add bf16 in any other way.
INLINE uint add_pairs(uint a, uint b) {
    asm("fma.rn." PAIR_TYPE " %0, %0, %1, %2;" : "+r"(a) : "r"(TWO_ONES), "r"(b));
    return a;
}

// (word & mask) ^ flips in each half, which the compiler would make two instructions.
INLINE uint masked(uint word, uint mask, uint flips) {
    asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(word) : "r"(TWICE(mask)), "r"(TWICE(flips)));
    return word;
}

INLINE uint widen(uint word, uint i) {
    word >>= i * B_BITS;
#if B_BITS == 16
    return word;
#elif !B_IS_INTEGER
    return ENCODE_PAIR(DECODE_B(word & FIELD_MASK(B_BITS)), DECODE_B(word >> 16 & FIELD_MASK(B_BITS)));
#elif B_BITS == 8 && IS_BF16
    // The mantissa holds seven bits. The eighth doubles BASE, from 128 to 256.
    const uint high = B_IS_SIGNED ? masked(word, 0x80, NEGATIVE | BASE)
                                  : add_pairs(masked(word, 0x80, BASE), TWICE(NEGATIVE | BASE | 0x80));
    return add_pairs(masked(word, 0x7f, BASE), high);
#else
    // The integer becomes the mantissa of BASE, with its sign bit flipped to make it positive.
    const uint offset = BASE | B_IS_SIGNED << (B_BITS - 1);
    return add_pairs(masked(word, FIELD_MASK(B_BITS), offset), TWICE(NEGATIVE | offset));
#endif
}

