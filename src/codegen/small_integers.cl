// As types.cl, for integers of 8 bits or fewer.

#define SMALL_INTEGER(name, bits, lowest, highest)                                          \
    INLINE int decode_##name(uint x) { return lowest < 0 ? (int)(x << (32 - bits)) >> (32 - bits) : x; } \
    INLINE uint narrow_##name(long x) { return clamp(x, lowest##l, highest##l) & field_mask(bits); }   \
    INLINE uint encode_##name(real x) { return clamp(convert_int_sat_rte(x), lowest, highest) & field_mask(bits); }

SMALL_INTEGER(s8, 8, -128, 127)
SMALL_INTEGER(u8, 8, 0, 255)
SMALL_INTEGER(s4, 4, -8, 7)
SMALL_INTEGER(u4, 4, 0, 15)

INLINE int decode_boolean(uint x) { return x != 0; }
INLINE uint narrow_boolean(long x) { return x != 0; }
INLINE uint encode_boolean(real x) { return x != 0; }
