// As types.cl, for floats of 8 bits or fewer. Their subnormals are handled apart, since a device
// may flush f32's.

INLINE float power_of_two(int exponent) { return as_float((exponent + 127) << 23); }

INLINE float decode_small(uint x, int sign_bit, int mantissa, int bias) {
    const uint magnitude = x & ((1u << sign_bit) - 1);
#if PTX >= 80
    // As an f16 with the same fields, which these GPUs convert in one instruction.
    return decode_f16(magnitude << (10 - mantissa) | x >> sign_bit << 15) * power_of_two(15 - bias);
#else
    const float value = magnitude >> mantissa ? as_float((magnitude << (23 - mantissa)) + ((127 - bias) << 23))
                                              : magnitude * power_of_two(1 - bias - mantissa);
    return x >> sign_bit ? -value : value;
#endif
}

// Magnitudes whose code would pass `limit` get that code.
INLINE uint encode_small(float x, int sign_bit, int mantissa, int bias, uint limit) {
    const uint magnitude = as_uint(x) & 0x7fffffff;
    const uint code = as_float(magnitude) < power_of_two(1 - bias)
                          ? convert_uint_rte(as_float(magnitude) * power_of_two(bias - 1 + mantissa))
                          : round_bits(magnitude, 23 - mantissa) - ((127 - bias) << mantissa);
    return min(code, limit) | as_uint(x) >> 31 << sign_bit;
}

INLINE float decode_f8_e5m2(uint x) { return decode_f16(x << 8); }
INLINE uint encode_f8_e5m2(float x) { return encode_small(x, 7, 2, 15, x != x ? 0x7e : 0x7c); }
#if PTX >= 89
INLINE float decode_f8_e4m3(uint x) {
    asm("{ .reg .b16 h; cvt.u16.u32 h, %0; cvt.rn.f16x2.e4m3x2 %0, h; }" : "+r"(x));
    return decode_f16(x);
}
#else
INLINE float decode_f8_e4m3(uint x) { return (x & 0x7f) == 0x7f ? NAN : decode_small(x, 7, 3, 7); }
#endif
INLINE uint encode_f8_e4m3(float x) { return encode_small(x, 7, 3, 7, 0x7f); }
INLINE float decode_f4_e2m1(uint x) { return decode_small(x, 3, 1, 1); }
INLINE uint encode_f4_e2m1(float x) { return encode_small(x, 3, 1, 1, 7); }
INLINE float decode_f4_e3m0(uint x) { return decode_small(x, 3, 0, 3); }
INLINE uint encode_f4_e3m0(float x) { return encode_small(x, 3, 0, 3, 7); }
INLINE float decode_e8m0(uint x) { return x == 255 ? NAN : as_float(x ? x << 23 : 1u << 22); }
INLINE uint encode_e8m0(float x) { return as_uint(x) >> 23 & 255; }
