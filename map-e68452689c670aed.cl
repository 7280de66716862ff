#define DOUBLE 0
#define WIDE 1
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
#define DATA1 (base1 + scalars.slot1)
#define S0 scalars.s0
#define S1 scalars.s1
#define S2 scalars.s2
#define S3 scalars.s3
#define S4 scalars.s4
#define S5 scalars.s5
#define S6 scalars.s6
#define S7 scalars.s7
#define S8 scalars.s8
#define S9 scalars.s9
#define S10 scalars.s10
#define S11 scalars.s11
#define S12 scalars.s12
typedef struct { ulong slot0; ulong slot1; ulong s0; ulong s1; ulong s2; ulong s3; ulong s4; ulong s5; ulong s6; ulong s7; ulong s8; ulong s9; ulong s10; ulong s11; ulong s12; } Scalars;
#define PARAMETERS __global uchar *base0, __global uchar *base1, const Scalars scalars
// The eltwise algorithms and their gradients, for primitives and post-ops alike.
//
// eltwise_<name>(x, alpha, beta) is the function, and
// eltwise_<name>_backward(diff, x, alpha, beta) is diff times its slope at x.
// Where <name> ends in _use_dst_for_bwd, the gradient's x is the forward result.
//
// Every function keeps NaN, so none clamps with fmin or fmax, which drop it.
// None overflows on the way to a finite result, and infinities give the limit.

// x * weight, where a weight that has vanished outweighs an infinite x.
INLINE real weighted(real x, real weight) { return weight == 0 ? weight : x * weight; }

INLINE real clamped(real x, real low, real high) { return x < low ? low : x > high ? high : x; }

INLINE real logistic(real x) { return reciprocal(1 + exp_real(-x)); }

// s * (1 - s) for s = logistic(x), without the cancellation where s nears 1.
INLINE real logistic_slope(real x) {
    real e = exp_real(-fabs(x));
    return e * reciprocal((1 + e) * (1 + e));
}

// The probability that a standard normal variable is below x.
INLINE real normal_below(real x) {
    if (sizeof(real) > sizeof(float)) return REAL(0.5) * erfc(x * REAL(-0.70710678118654752));
    // The tail is exp(-x^2 / 2) times a smooth function of k, fitted to a relative 1e-7 for
    // |x| <= 14, where floats end. This is under half the instructions of erfc.
    real k = reciprocal(1 + REAL(0.305) * fabs(x));
    real fit = REAL(0.0367761331);
    fit = fit * k - REAL(0.153314548);
    fit = fit * k + REAL(0.186289121);
    fit = fit * k - REAL(0.0385129452);
    fit = fit * k + REAL(0.12131024);
    fit = fit * k + REAL(0.103332015);
    fit = fit * k + REAL(0.122481252);
    fit = fit * k + REAL(0.121638781);
    real tail = fit * k * exp2_real(x * x * REAL(-0.72134752044448170));
    return x < 0 ? tail : 1 - tail;
}

#define ELTWISE(name) INLINE real eltwise_##name(real x, real alpha, real beta)
#define GRADIENT(name) \
    INLINE real eltwise_##name##_backward(real diff, real x, real alpha, real beta)

ELTWISE(abs) { return fabs(x); }
GRADIENT(abs) { return x > 0 ? diff : x < 0 ? -diff : 0; }

ELTWISE(clip) { return clamped(x, alpha, beta); }
GRADIENT(clip) { return alpha < x && x <= beta ? diff : 0; }

ELTWISE(clip_v2) { return clamped(x, alpha, beta); }
GRADIENT(clip_v2) { return alpha < x && x < beta ? diff : 0; }
ELTWISE(clip_v2_use_dst_for_bwd) { return clamped(x, alpha, beta); }
GRADIENT(clip_v2_use_dst_for_bwd) { return eltwise_clip_v2_backward(diff, x, alpha, beta); }

ELTWISE(elu) { return x > 0 ? x : alpha * expm1(x); }
GRADIENT(elu) { return x > 0 ? diff : diff * alpha * exp(x); }
ELTWISE(elu_use_dst_for_bwd) { return eltwise_elu(x, alpha, beta); }
GRADIENT(elu_use_dst_for_bwd) { return x > 0 ? diff : diff * (x + alpha); }

ELTWISE(exp) { return exp(x); }
GRADIENT(exp) { return diff * exp(x); }
ELTWISE(exp_use_dst_for_bwd) { return exp(x); }
GRADIENT(exp_use_dst_for_bwd) { return diff * x; }

ELTWISE(gelu_erf) {
    if (DOUBLE || !NARROW_RESULTS) return weighted(x, normal_below(x));
    // Half the instructions, from a fit of the tail's logarithm. The tail is within 6e-7, as by
    // way of erf, but its relative error grows to 0.5% at 5.5 and 1.5% beyond. At 15 it is zero.
    real t = fmin(fabs(x), 15);
    real fit = REAL(-9.02378082e-7);
    fit = fit * t + REAL(4.09366028e-5);
    fit = fit * t - REAL(7.66132468e-4);
    fit = fit * t + REAL(7.93653805e-3);
    fit = fit * t - REAL(5.30646835e-2);
    fit = fit * t - REAL(0.459062114);
    fit = fit * t - REAL(1.15111455);
    return max_real(x, 0) - t * exp2_real(fit * t - 1);
}
GRADIENT(gelu_erf) {
    real density = REAL(0.39894228040143268) * exp2_real(x * x * REAL(-0.72134752044448170));
    return diff * (normal_below(x) + weighted(x, density));
}

// (1 + tanh(u)) / 2 is logistic(2 u), and 2 u = x * (GELU_LINEAR + GELU_CUBIC * x^2).
#define GELU_LINEAR REAL(1.5957691216057307)
#define GELU_CUBIC REAL(0.071354816272600249)
ELTWISE(gelu_tanh) { return weighted(x, logistic(x * (GELU_LINEAR + GELU_CUBIC * x * x))); }
GRADIENT(gelu_tanh) {
    real v = x * (GELU_LINEAR + GELU_CUBIC * x * x);
    real v_slope = GELU_LINEAR + 3 * GELU_CUBIC * x * x;
    return diff * (logistic(v) + weighted(x * v_slope, logistic_slope(v)));
}

ELTWISE(hardsigmoid) { return clamped(alpha * x + beta, 0, 1); }
GRADIENT(hardsigmoid) {
    real v = alpha * x + beta;
    return v <= 0 || v >= 1 ? 0 : diff * alpha;
}

ELTWISE(hardswish) { return weighted(x, eltwise_hardsigmoid(x, alpha, beta)); }
GRADIENT(hardswish) {
    real v = alpha * x + beta;
    return v <= 0 ? 0 : v >= 1 ? diff : diff * (v + alpha * x);
}

ELTWISE(linear) { return alpha * x + beta; }
GRADIENT(linear) { return diff * alpha; }

ELTWISE(log) { return log(x); }
GRADIENT(log) { return diff / x; }

ELTWISE(logistic) { return logistic(x); }
GRADIENT(logistic) { return diff * logistic_slope(x); }
ELTWISE(logistic_use_dst_for_bwd) { return logistic(x); }
GRADIENT(logistic_use_dst_for_bwd) { return diff * x * (1 - x); }

// tanh(log(1 + e)) is n / (n + 2) for n = e * (e + 2). From x = 21 on that rounds to 1 even
// in double, and up to there (n + 2)^2 fits a float.
ELTWISE(mish) {
    real e = exp_real(x > 21 ? 21 : x);
    real n = e * (e + 2);
    return x > 21 ? x : weighted(x, n * reciprocal(n + 2));
}
GRADIENT(mish) {
    real e = exp_real(x > 21 ? 21 : x);
    real n = e * (e + 2);
    real slope = n / (n + 2) + weighted(x, 4 * e * (e + 1) / ((n + 2) * (n + 2)));
    return x > 21 ? diff : diff * slope;
}

// The usual exponents are exact this way, and a small part of the cost of pow.
INLINE real raised(real x, real exponent) {
    if (exponent == 1) return x;
    if (exponent == 2) return x * x;
    return pow(x, exponent);
}
ELTWISE(pow) { return alpha * raised(x, beta); }
GRADIENT(pow) { return beta == 0 ? 0 : diff * alpha * beta * raised(x, beta - 1); }

ELTWISE(relu) { return x < 0 ? weighted(x, alpha) : x; }
GRADIENT(relu) { return x > 0 ? diff : diff * alpha; }
ELTWISE(relu_use_dst_for_bwd) { return eltwise_relu(x, alpha, beta); }
GRADIENT(relu_use_dst_for_bwd) { return eltwise_relu_backward(diff, x, alpha, beta); }

ELTWISE(round) { return rint(x); }

ELTWISE(soft_relu) {
    real v = alpha * x;
    return (v > 0 ? x : 0) + log1p(exp(-fabs(v))) / alpha;
}
GRADIENT(soft_relu) { return diff * logistic(alpha * x); }

ELTWISE(sqrt) { return sqrt(x); }
GRADIENT(sqrt) { return diff / (2 * sqrt(x)); }
ELTWISE(sqrt_use_dst_for_bwd) { return sqrt(x); }
GRADIENT(sqrt_use_dst_for_bwd) { return diff / (2 * x); }

ELTWISE(square) { return x * x; }
GRADIENT(square) { return diff * 2 * x; }

ELTWISE(swish) { return weighted(x, logistic(alpha * x)); }
GRADIENT(swish) {
    real v = alpha * x;
    return diff * (logistic(v) + weighted(v, logistic_slope(v)));
}

ELTWISE(tanh) { return tanh(x); }
GRADIENT(tanh) { return diff * (4 * logistic_slope(2 * x)); }
ELTWISE(tanh_use_dst_for_bwd) { return tanh(x); }
GRADIENT(tanh_use_dst_for_bwd) { return diff * (1 - x) * (1 + x); }

#undef ELTWISE
#undef GRADIENT
#define RUNS S0
#define STORE(run) { \
    const uint lane = 0; \
    real t1[4]; EACH_LANE(4) t1[lane] = decode_f32((1 ? AT_32(DATA0, (DIVIDE(((index_t)(run)), S1, S2, S3) * S4 + (index_t)(run) * S5 + DIVIDE(((index_t)(run) * S6 + lane), S7, S8, S9) * S10 + lane * S11)) : 0)); \
    real t2 = (real)0; \
    real t3 = (real)0; \
    real t4[4]; EACH_LANE(4) t4[lane] = eltwise_relu(t1[lane], t2, t3); \
    uint t5[4]; \
    int t6[4]; EACH_LANE(4) t6[lane] = encode_f32(t4[lane]); \
    EACH_LANE(4) t5[lane] = 0; \
    EACH_LANE(4) SET_FIELD(t5, lane, 32, t6[lane]); \
    if (1) store_words(ADDRESS(DATA1, ((index_t)(run) * S12), 32), t5, 4); \
    }
// Each work-item makes one run of neighbouring results, in the order of the output's memory.
// Work-groups start from the end, which the kernel before is the likeliest to have left in the cache.
KERNEL map(PARAMETERS) {
    const index_t group = get_num_groups(0) - 1 - get_group_id(0), run = group * GROUP_SIZE + get_local_id(0);
    if (run < RUNS) STORE(run);
}
