// Converts narrow weights to the 16-bit type of the multiplication, exactly and in registers.

enum {
    ONE = IS_BF16 ? 0x3f80 : 0x3c00,
    // The power of two whose last place is 1.
    BASE = IS_BF16 ? 0x4300 : 0x6400,
    NEGATIVE = 0x8000,
};

// Generated: a pair, from the bits of two floats of B's own type.
INLINE uint convert_floats(uint low, uint high);

INLINE uint twice(const uint bits) { return bits * 0x10001u; }

// Ampere cannot add bf16 in any other way.
INLINE uint add_pairs(uint a, uint b) {
    if (IS_BF16) asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(twice(ONE)), "r"(b));
    else asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(twice(ONE)), "r"(b));
    return a;
}

// (word & mask) ^ flips in each half, which the compiler would make two instructions.
INLINE uint masked(uint word, uint mask, uint flips) {
    asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(word) : "r"(twice(mask)), "r"(twice(flips)));
    return word;
}

// Values `i` and `i + 16 / B_BITS` of a word of B, as a pair.
INLINE uint convert_pair(uint word, uint i) {
    word >>= i * B_BITS;
    if (B_BITS == 16) return word;
    if (!B_IS_INTEGER) return convert_floats(word & field_mask(B_BITS), word >> 16 & field_mask(B_BITS));
    if (B_BITS == 8 && IS_BF16) {
        // The mantissa holds seven bits. The eighth doubles BASE, from 128 to 256.
        const uint high = B_IS_SIGNED ? masked(word, 0x80, NEGATIVE | BASE)
                                      : add_pairs(masked(word, 0x80, BASE), twice(NEGATIVE | BASE | 0x80));
        return add_pairs(masked(word, 0x7f, BASE), high);
    }
    // The integer becomes the mantissa of BASE, with its sign bit flipped to make it positive.
    const uint offset = BASE | B_IS_SIGNED << (B_BITS - 1);
    return add_pairs(masked(word, field_mask(B_BITS), offset), twice(NEGATIVE | offset));
}
