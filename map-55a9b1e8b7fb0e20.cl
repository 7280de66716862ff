#define DOUBLE 0
#define WIDE 0
#define GPU 0
#define PTX 0
#define GROUP_SIZE 256
#define NARROW_RESULTS 0
// The types and operations that every formula is written in.

#if DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double real;
#define REAL(literal) literal
#define REAL_MAX DBL_MAX
#else
typedef float real;
#define REAL(literal) literal##f
#define REAL_MAX FLT_MAX
#endif

#if WIDE
typedef ulong index_t;
#define DIVIDE(n, divisor, magic, shift) ((index_t)(n) / (divisor))
#else
typedef uint index_t;
// Granlund and Montgomery's division by a multiplication. Exact below 2^31.
#define DIVIDE(n, divisor, magic, shift) divide_by_magic(n, magic, shift)
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define EACH_LANE(count) UNROLL for (uint lane = 0; lane < (count); lane++)
#define CHOOSE(condition, then, otherwise) ((condition) != 0 ? (then) : (otherwise))
#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void

INLINE uint divide_by_magic(uint n, uint magic, uint shift) { return (mul_hi(n, magic) + n) >> shift; }

// Integers are added and multiplied as unsigned, where wrapping is defined.
#define OPERATIONS(T, Ring, lowest, highest)                   \
    INLINE T add_##T(T a, T b) { return (Ring)a + (Ring)b; }   \
    INLINE T sub_##T(T a, T b) { return (Ring)a - (Ring)b; }   \
    INLINE T mul_##T(T a, T b) { return (Ring)a * (Ring)b; }   \
    INLINE int less_##T(T a, T b) { return a < b; }            \
    INLINE int less_or_equal_##T(T a, T b) { return a <= b; }  \
    INLINE int equals_##T(T a, T b) { return a == b; }         \
    INLINE T add_##T##_identity(void) { return 0; }            \
    INLINE T mul_##T##_identity(void) { return 1; }            \
    INLINE T max_##T##_identity(void) { return lowest; }       \
    INLINE T min_##T##_identity(void) { return highest; }

OPERATIONS(int, uint, INT_MIN, INT_MAX)
OPERATIONS(long, ulong, LONG_MIN, LONG_MAX)
OPERATIONS(real, real, -INFINITY, INFINITY)

INLINE int max_int(int a, int b) { return max(a, b); }
INLINE int min_int(int a, int b) { return min(a, b); }
INLINE long max_long(long a, long b) { return max(a, b); }
INLINE long min_long(long a, long b) { return min(a, b); }
INLINE real div_real(real a, real b) { return a / b; }

#if PTX >= 80 && !DOUBLE
INLINE real max_real(real a, real b) { asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
INLINE real min_real(real a, real b) { asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
#else
INLINE real max_real(real a, real b) { return a > b || a != a ? a : b; }
INLINE real min_real(real a, real b) { return a < b || a != a ? a : b; }
#endif

// One instruction each on NVIDIA, within two ulp. The built-ins spend several more on subnormal
// numbers, which these flush.
#if PTX && !DOUBLE
INLINE real reciprocal(real x) { asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
INLINE real exp2_real(real x) { asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
INLINE real exp_real(real x) { return exp2_real(x * M_LOG2E_F); }
#else
INLINE real reciprocal(real x) { return 1 / x; }
INLINE real exp2_real(real x) { return exp2(x); }
INLINE real exp_real(real x) { return exp(x); }
#endif
// How each data type lies in memory. `decode` takes its bits to a number, `encode` takes a real to
// its bits, and `narrow` takes an integer to the bits of an integer type without rounding.

#define ADDRESS(data, offset, bits) ((data) + (bits < 8 ? (size_t)(offset) / 2 : (size_t)(offset) * (bits / 8)))
#define AT_4(data, offset) ((data)[(offset) / 2] >> (offset) % 2 * 4 & 15)
#define AT_8(data, offset) (data)[offset]
#define AT_16(data, offset) ((__global ushort *)(data))[offset]
#define AT_32(data, offset) ((__global uint *)(data))[offset]
#define AT_64(data, offset) ((__global ulong *)(data))[offset]

#define LOW_BITS(value, bits) ((value) & (~0ul >> (64 - bits)))
#define FIELD_MASK(bits) (~0u >> (32 - bits))
#define FIELD(words, lane, bits) (words[(lane) * bits / 32] >> (lane) * bits % 32 & FIELD_MASK(bits))
#define SET_FIELD(words, lane, bits, value) \
    words[(lane) * bits / 32] |= ((uint)(value) & FIELD_MASK(bits)) << (lane) * bits % 32

INLINE void drop_first_field(uint *words, const int count, const int bits) {
    UNROLL for (int i = 0; i < count; i++) words[i] = ((ulong)(i + 1 < count ? words[i + 1] : 0) << 32 | words[i]) >> bits;
}

// Brings each lane's field to the front in turn: a small loop, for what is seldom run.
#define EACH_FIELD_IN_TURN(words, count, bits) \
    _Pragma("unroll 1") for (uint lane = 0; lane < count * 32 / bits; lane++, drop_first_field(words, count, bits))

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

INLINE void store_words(__global uchar *to, const uint *words, const int count) {
    if (count == 1) *(__global uint *)to = words[0];
    if (count == 2) *(__global uint2 *)to = (uint2)(words[0], words[1]);
    UNROLL for (int i = 0; i + 4 <= count; i += 4)
        ((__global uint4 *)to)[i / 4] = (uint4)(words[i], words[i + 1], words[i + 2], words[i + 3]);
}

#define SMALL_INTEGER(name, bits, lowest, highest)                                          \
    INLINE int decode_##name(uint x) { return lowest < 0 ? (int)(x << (32 - bits)) >> (32 - bits) : x; } \
    INLINE uint narrow_##name(long x) { return clamp(x, lowest##l, highest##l) & FIELD_MASK(bits); }   \
    INLINE uint encode_##name(real x) { return clamp(convert_int_sat_rte(x), lowest, highest) & FIELD_MASK(bits); }

SMALL_INTEGER(s8, 8, -128, 127)
SMALL_INTEGER(u8, 8, 0, 255)
SMALL_INTEGER(s4, 4, -8, 7)
SMALL_INTEGER(u4, 4, 0, 15)

INLINE int decode_boolean(uint x) { return x != 0; }
INLINE uint narrow_boolean(long x) { return x != 0; }
INLINE uint encode_boolean(real x) { return x != 0; }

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
#define ENCODE_TWO(name)                                                                 \
    INLINE uint encode_two_##name(float low, float high) {                               \
        uint pair;                                                                       \
        asm("cvt.rn." #name "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));    \
        return pair;                                                                     \
    }                                                                                    \
    INLINE uint encode_##name(float x) { return encode_two_##name(x, 0); }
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
INLINE uint encode_bf16(float x) { return x != x ? as_uint(x) >> 16 | 0x40 : round_bits(as_uint(x), 16); }
#define ENCODE_TWO(name) \
    INLINE uint encode_two_##name(float low, float high) { return encode_##name(low) | encode_##name(high) << 16; }
#endif
ENCODE_TWO(f16)
ENCODE_TWO(bf16)

// Floats of 8 bits or fewer. Their subnormals are handled apart, since a device may flush f32's.
INLINE float power_of_two(int exponent) { return as_float((exponent + 127) << 23); }

INLINE float decode_small(uint x, int sign_bit, int mantissa, int bias) {
    const uint magnitude = x & ((1u << sign_bit) - 1);
    const float value = magnitude >> mantissa ? as_float((magnitude << (23 - mantissa)) + ((127 - bias) << 23))
                                              : magnitude * power_of_two(1 - bias - mantissa);
    return x >> sign_bit ? -value : value;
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
INLINE float decode_f8_e4m3(uint x) { return (x & 0x7f) == 0x7f ? NAN : decode_small(x, 7, 3, 7); }
INLINE uint encode_f8_e4m3(float x) { return encode_small(x, 7, 3, 7, 0x7f); }
INLINE float decode_f4_e2m1(uint x) { return decode_small(x, 3, 1, 1); }
INLINE uint encode_f4_e2m1(float x) { return encode_small(x, 3, 1, 1, 7); }
INLINE float decode_f4_e3m0(uint x) { return decode_small(x, 3, 0, 3); }
INLINE uint encode_f4_e3m0(float x) { return encode_small(x, 3, 0, 3, 7); }
INLINE float decode_e8m0(uint x) { return x == 255 ? NAN : as_float(x ? x << 23 : 1u << 22); }
INLINE uint encode_e8m0(float x) { return as_uint(x) >> 23 & 255; }
#define DATA0 (base0 + scalars.slot0)
#define S0 scalars.s0
typedef struct { ulong slot0; uint s0; } Scalars;
#define PARAMETERS __global uchar *base0, const Scalars scalars
#define RUNS S0
#define STORE(run) { \
    const uint lane = 0; \
    real t1 = add_real_identity(); \
    uint t2[4]; \
    int t3 = encode_f32(t1); \
    EACH_LANE(4) t2[lane] = 0; \
    EACH_LANE(4) SET_FIELD(t2, lane, 32, t3); \
    if (1) store_words(ADDRESS(DATA0, 0u, 32), t2, 4); \
    }
// Each work-item makes one run of neighbouring results, in the order of the output's memory.
// Work-groups start from the end, which the kernel before is the likeliest to have left in the cache.
KERNEL map(PARAMETERS) {
    const index_t group = get_num_groups(0) - 1 - get_group_id(0), run = group * GROUP_SIZE + get_local_id(0);
    if (run < RUNS) STORE(run);
}
