// How each data type of 16 bits or more lies in memory. `decode` takes its bits to a number,
// `encode` takes a real to its bits, and `narrow` takes an integer to the bits of an integer type
// without rounding.

INLINE __global uchar *address_of(__global uchar *data, index_t offset, const int bits) {
    return data + (bits < 8 ? (size_t)offset / 2 : (size_t)offset * (bits / 8));
}

INLINE uint load_nibble(__global const uchar *data, index_t offset) { return data[offset / 2] >> offset % 2 * 4 & 15; }

// In registers, a vector is words that hold its elements as memory does.
INLINE uint field_mask(const int bits) { return ~0u >> (32 - bits); }
INLINE uint field(const uint *words, uint e, const int bits) { return words[e * bits / 32] >> e * bits % 32 & field_mask(bits); }
INLINE void set_field(uint *words, uint e, const int bits, uint value) {
    words[e * bits / 32] |= (value & field_mask(bits)) << e * bits % 32;
}

// Brings the next field to the front, so that a loop over fields need not be unrolled.
INLINE void drop_first_field(uint *words, const int count, const int bits) {
    UNROLL for (int i = 0; i < count; i++) words[i] = ((ulong)(i + 1 < count ? words[i + 1] : 0) << 32 | words[i]) >> bits;
}

INLINE void load_words(uint *words, __global const uchar *from, const int count) {
    if (count == 1) words[0] = *(__global const uint *)from;
    if (count == 2) {
        const uint2 pair = *(__global const uint2 *)from;
        words[0] = pair.x, words[1] = pair.y;
    }
    UNROLL for (int i = 0; i + 4 <= count; i += 4) {
        const uint4 quad = ((__global const uint4 *)from)[i / 4];
        words[i] = quad.x, words[i + 1] = quad.y, words[i + 2] = quad.z, words[i + 3] = quad.w;
    }
}

// Gives zeros unless `is_inside`, for which it reads `start`, where its tensor's storage begins.
INLINE void load_words_if(uint *words, bool is_inside, __global const uchar *from, __global const uchar *start, const int count) {
    load_words(words, is_inside ? from : start, count);
    UNROLL for (int i = 0; i < count; i++) words[i] = is_inside ? words[i] : 0;
}

INLINE void store_words(__global uchar *to, const uint *words, const int count) {
    if (count == 1) *(__global uint *)to = words[0];
    if (count == 2) *(__global uint2 *)to = (uint2)(words[0], words[1]);
    UNROLL for (int i = 0; i + 4 <= count; i += 4)
        ((__global uint4 *)to)[i / 4] = (uint4)(words[i], words[i + 1], words[i + 2], words[i + 3]);
}

INLINE int decode_s32(uint x) { return x; }
INLINE uint narrow_s32(long x) { return convert_int_sat(x); }
INLINE uint encode_s32(real x) { return convert_int_sat_rte(x); }

INLINE long decode_s64(ulong x) { return x; }
INLINE ulong narrow_s64(long x) { return x; }
INLINE ulong encode_s64(real x) { return convert_long_sat_rte(x); }

#if DOUBLE
INLINE double decode_f64(ulong x) { return as_double(x); }
INLINE ulong encode_f64(double x) { return as_ulong(x); }
#endif

INLINE float decode_f32(uint x) { return as_float(x); }
INLINE uint encode_f32(float x) { return as_uint(x); }

// The bits of `x` without the lowest `dropped`, rounded to nearest even.
INLINE uint round_bits(uint x, int dropped) { return (x + (1u << (dropped - 1)) - 1 + (x >> dropped & 1)) >> dropped; }

INLINE float decode_bf16(uint x) { return as_float(x << 16); }

#if PTX >= 80
INLINE float decode_f16(uint x) {
    float value;
    asm("{ .reg .b16 h; cvt.u16.u32 h, %1; cvt.f32.f16 %0, h; }" : "=f"(value) : "r"(x));
    return value;
}
INLINE uint encode_two_f16(float low, float high) {
    uint pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}
INLINE uint encode_two_bf16(float low, float high) {
    uint pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}
INLINE uint encode_f16(float x) { return encode_two_f16(x, 0); }
INLINE uint encode_bf16(float x) { return encode_two_bf16(x, 0); }
INLINE float round_f16(float x) { return decode_f16(encode_f16(x)); }
INLINE float round_bf16(float x) { return as_float(encode_two_bf16(0, x)); }
#else
INLINE float decode_f16(uint x) {
    const ushort bits = x;
    return vload_half(0, (const __private half *)&bits);
}
INLINE uint encode_f16(float x) {
    ushort bits;
    vstore_half_rte(x, 0, (__private half *)&bits);
    return bits;
}
// Mesa's compiler drops a conversion there and back, unless the bits change in between.
INLINE float round_f16(float x) { return copysign(decode_f16(encode_f16(x) & 0x7fff), x); }
INLINE uint encode_bf16(float x) { return x != x ? as_uint(x) >> 16 | 0x40 : round_bits(as_uint(x), 16); }
INLINE float round_bf16(float x) { return decode_bf16(encode_bf16(x)); }
INLINE uint encode_two_f16(float low, float high) { return encode_f16(low) | encode_f16(high) << 16; }
INLINE uint encode_two_bf16(float low, float high) { return encode_bf16(low) | encode_bf16(high) << 16; }
#endif
