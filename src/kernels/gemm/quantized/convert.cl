// Converts narrow values to the 16-bit type of the multiplication, exactly and in registers. A pair
// is a word with a value of that type in each half.

enum {
    MANTISSA_BITS = IS_BF16 ? 7 : 10,
    EXPONENT_BIAS = IS_BF16 ? 127 : 15,
    ONE = EXPONENT_BIAS << MANTISSA_BITS,
    // The power of two whose last place is 1.
    BASE = (EXPONENT_BIAS + MANTISSA_BITS) << MANTISSA_BITS,
    NEGATIVE = 0x8000,
};

// How memory holds an operand. An integer has no exponent.
typedef struct {
    uint bits, exponent_bits;
    bool is_signed;
} Format;

INLINE Format format_of(const uint operand) {
    const Format a = {A_BITS, A_EXPONENT_BITS, A_IS_SIGNED}, b = {B_BITS, B_EXPONENT_BITS, B_IS_SIGNED};
    return operand == OPERAND_A ? a : b;
}

INLINE uint twice(const uint bits) { return bits * 0x10001u; }

// Results get registers of their own here. NVIDIA's assembler runs wgmma one at a time if an operand's
// register was also written while an earlier one was in flight.

// Ampere has no other arithmetic in bf16.
INLINE uint fma_pairs(uint a, uint b, uint c, const bool is_bf16) {
    uint result;
    if (is_bf16) asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
    else asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
    return result;
}
INLINE uint add_pairs(uint a, uint b) { return fma_pairs(a, twice(ONE), b, IS_BF16); }
INLINE uint multiply_pairs(uint a, uint b) { return fma_pairs(a, b, twice(NEGATIVE), IS_BF16); }

// (word & mask) ^ flips, which the compiler would make two instructions.
INLINE uint masked(uint word, uint mask, uint flips) {
    uint result;
    asm("lop3.b32 %0, %1, %2, %3, 0x6a;" : "=r"(result) : "r"(word), "r"(mask), "r"(flips));
    return result;
}

INLINE uint shifted_left(uint word, const int distance) { return distance < 0 ? word >> -distance : word << distance; }

INLINE uint pair_from_f16(uint pair) { return IS_BF16 ? encode_two_bf16(decode_f16(pair), decode_f16(pair >> 16)) : pair; }

INLINE uint pair_from_e4m3_bytes(uint bytes) { return pair_from_f16(f16_pair_from_e4m3(bytes)); }

// These three take a value from the same place in each half of `word`, starting at bit `first`.
INLINE uint pair_from_integers(const Format format, uint word, const uint first) {
    word >>= first;
    if (format.bits == 8 && IS_BF16) {
        // The mantissa holds seven bits. The eighth doubles BASE, from 128 to 256.
        const uint high = format.is_signed ? masked(word, twice(0x80), twice(NEGATIVE | BASE))
                                           : add_pairs(masked(word, twice(0x80), twice(BASE)), twice(NEGATIVE | BASE | 0x80));
        return add_pairs(masked(word, twice(0x7f), twice(BASE)), high);
    }
    // The integer becomes the mantissa of BASE, with its sign bit flipped to make it positive.
    const uint offset = BASE | format.is_signed << (format.bits - 1);
    return add_pairs(masked(word, twice(field_mask(format.bits)), twice(offset)), twice(NEGATIVE | offset));
}

// The fields go where the wide type has them, and a power of two makes up for its greater bias.
INLINE uint pair_from_fp4(const Format format, uint word, const uint first) {
    const uint place = MANTISSA_BITS - (3 - format.exponent_bits), bias = (1 << (format.exponent_bits - 1)) - 1;
    uint fields;
    if (IS_BF16) {
        // One product makes two copies that do not touch: one for the magnitude, and one for the sign.
        const uint low = first % 8, nibbles = word >> (first - low) & twice(15 << low);
        fields = masked(nibbles * (1 << (place - low) | 1 << (12 - low)), twice(NEGATIVE | 7 << place), 0);
    } else {
        fields = masked(shifted_left(word, place - first), twice(7 << place), word << (12 - first) & twice(NEGATIVE));
    }
    return multiply_pairs(fields, twice((2 * EXPONENT_BIAS - bias) << MANTISSA_BITS));
}

INLINE uint pair_from_fp8(const Format format, uint word, const uint first) {
    if (format.exponent_bits == 5) return pair_from_f16(word << (8 - first) & twice(0xff00));
    if (PTX >= 89) return pair_from_e4m3_bytes(pick_bytes(word, 0, first ? 0x31 : 0x20));
    // As for fp4. Only NaN carries into the eighth bit, which then fills f16's exponent.
    const uint magnitudes = word >> first & twice(0x7f), nans = (magnitudes + twice(1)) & twice(0x80);
    const uint scaled_down = masked(word << (8 - first), twice(NEGATIVE), (magnitudes + nans) << 7);
    return pair_from_f16(fma_pairs(scaled_down, twice((15 + 8) << 10), twice(NEGATIVE), false));
}

// Value `i` of each half of `word`.
INLINE uint convert_halves(const Format format, uint word, const uint i) {
    if (format.bits == 16) return word;
    if (format.exponent_bits == 0) return pair_from_integers(format, word, i * format.bits);
    return format.bits == 4 ? pair_from_fp4(format, word, 4 * i) : pair_from_fp8(format, word, 8 * i);
}

// The two values that `bits` has, and nothing above them.
INLINE uint convert_neighbours(const Format format, uint bits) {
    if (format.bits == 8 && format.exponent_bits == 4 && PTX >= 89) return pair_from_e4m3_bytes(bits);
    return convert_halves(format, format.bits == 4 ? bits * 0x1001 : format.bits == 8 ? pick_bytes(bits, 0, 0x4140) : bits, 0);
}
