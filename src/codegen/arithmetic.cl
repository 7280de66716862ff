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

#if GPU
#define EXTREMES(T, Ring)                               \
    INLINE T max_##T(T a, T b) { return max(a, b); }    \
    INLINE T min_##T(T a, T b) { return min(a, b); }
#else
// Intel's CPU compiler moves chains of integer max and min into vector registers, and crashes where
// they share a value that a branch chose. These it does not take for max and min.
#define EXTREMES(T, Ring)                                                            \
    INLINE Ring shortfall_##T(T a, T b) {                                            \
        const T gap = sub_##T(a, b), sign = gap ^ ((a ^ b) & (gap ^ a));             \
        return gap & sign >> (8 * sizeof(T) - 1);                                    \
    }                                                                                \
    INLINE T max_##T(T a, T b) { return a - shortfall_##T(a, b); }                   \
    INLINE T min_##T(T a, T b) { return b + shortfall_##T(a, b); }
#endif
EXTREMES(int, uint)
EXTREMES(long, ulong)

#if PTX >= 80 && !DOUBLE
INLINE real max_real(real a, real b) { asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
INLINE real min_real(real a, real b) { asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
#else
INLINE real max_real(real a, real b) { return a > b || a != a ? a : b; }
INLINE real min_real(real a, real b) { return a < b || a != a ? a : b; }
#endif

// One instruction each on NVIDIA, within two ulp. The built-ins spend several more on subnormal
// numbers, which these flush. They are for activations, never for a statistic or a quotient.
#if PTX && !DOUBLE
INLINE real reciprocal(real x) { asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
INLINE real exp2_real(real x) { asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
INLINE real exp_real(real x) { return exp2_real(x * M_LOG2E_F); }
#else
INLINE real reciprocal(real x) { return 1 / x; }
INLINE real exp2_real(real x) { return exp2(x); }
INLINE real exp_real(real x) { return exp(x); }
#endif

#if GPU && !DOUBLE
// A GPU's own division branches to a slow routine for tiny and zero dividends, which a ReLU makes
// common, and that takes registers. This one has no branch, and rounds correctly too (Markstein,
// 1990) while its remainder is exact. That holds for a count, whatever the finite sum.
INLINE real finite_quotient(real a, real b, real inverse) {
    const real rough = a * inverse;
    return fma(fma(-b, rough, a), inverse, rough);
}
INLINE real inverse_of(real b) {
    const real guess = reciprocal(b);
    return fma(guess, fma(-b, guess, 1), guess);
}
INLINE real per_count(real sum, real count, real inverse) {
    // Work inside a conditional's arm would become a branch, and not be shared among callers.
    const real quotient = finite_quotient(sum, count, inverse);
    return isnan(quotient) ? sum : quotient;
}
INLINE real mean_so_far(real sum, real count) { return finite_quotient(sum, count, inverse_of(count)); }
#else
INLINE real per_count(real sum, real count, real inverse) { return sum / count; }
INLINE real mean_so_far(real sum, real count) { return sum / count; }
#endif

#if GPU && NARROW_RESULTS && !DOUBLE
// With any divisor, only the last bit of a quotient below 2^-100 may be off, which no narrow result
// keeps. A power of two takes b to about 1, so that no step leaves the range of floats.
INLINE real div_real(real a, real b) {
    const real unit = copysign(as_float(max(0x7e800000 - (as_int(b) & 0x7f800000), 0x00800000)), b);
    const real dividend = a * unit, divisor = b * unit;
    const real guess = reciprocal(divisor), refined = inverse_of(divisor);
    const real inverse = isnan(refined) ? guess : refined, rough = dividend * inverse;
    // Written so, it keeps the sign of a zero. Intel's CPU compiler gets -fma(b, c, -a) wrong.
    const real quotient = fma(fma(divisor, rough, -dividend), -inverse, rough);
    return isnan(quotient) ? rough : quotient;
}
#else
INLINE real div_real(real a, real b) { return a / b; }
#endif

#if PTX && !DOUBLE
INLINE real rough_rsqrt(real x) { asm("rsqrt.approx.f32 %0, %0;" : "+f"(x)); return x; }
#else
INLINE real rough_rsqrt(real x) { return rsqrt(x); }
#endif

// That may be two ulp off, whatever the build options. A step of Newton's method leaves half an
// ulp, which is closer than 1 / sqrt(x), and takes no branch.
INLINE real rsqrt_real(real x) {
    const real guess = rough_rsqrt(x), root = x * guess;
    const real miss = fma(fma(-x, guess, root), guess, fma(-root, guess, 1));
    const real refined = fma(guess * REAL(0.5), miss, guess);
    return isnan(refined) ? guess : refined;
}
