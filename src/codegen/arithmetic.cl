// The types and operations that every formula is written in.

#define INLINE static inline __attribute__((always_inline))
#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) SUB_GROUPS void
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
// Intel's CPU compiler would make vectors of a loop's rounds. That turns whole loads into gathers, and
// gives wrong results where an index has a quotient and a remainder.
#define NOT_VECTORIZED _Pragma("clang loop vectorize(disable) unroll(disable)")
// An unrolled loop: arrays that it indexes stay in registers.
#define EACH(i, count) UNROLL for (uint i = 0; i < (count); i++)
// For constants, such as the sizes of arrays.
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

#if DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double real;
#define REAL(literal) literal
INLINE real real_max(void) { return DBL_MAX; }
#else
typedef float real;
#define REAL(literal) literal##f
INLINE real real_max(void) { return FLT_MAX; }
#endif

// Below 2^31, Granlund and Montgomery's division by a multiplication is exact.
#if WIDE
typedef ulong index_t;
INLINE long signed_index(index_t n) { return n; }
INLINE index_t divide_by(index_t n, index_t divisor, index_t magic, index_t shift) { return n / divisor; }
#else
typedef uint index_t;
INLINE long signed_index(index_t n) { return (int)n; }
INLINE index_t divide_by(index_t n, index_t divisor, index_t magic, index_t shift) { return (mul_hi(n, magic) + n) >> shift; }
#endif

typedef struct { index_t value, magic, shift; } Divisor;

INLINE index_t divide(index_t n, Divisor by) { return divide_by(n, by.value, by.magic, by.shift); }

// A launch that is too long for its driver comes in pieces.
INLINE size_t first_group(void) { return IN_PIECES ? get_global_offset(0) / GROUP_SIZE : 0; }
INLINE size_t group_id(void) { return first_group() + get_group_id(0); }
INLINE size_t group_id_backwards(void) { return first_group() + (get_num_groups(0) - 1 - get_group_id(0)); }

#if GPU
INLINE int max_int(int a, int b) { return max(a, b); }
INLINE int min_int(int a, int b) { return min(a, b); }
INLINE long max_long(long a, long b) { return max(a, b); }
INLINE long min_long(long a, long b) { return min(a, b); }
#else
// Intel's CPU compiler moves chains of integer max and min into vector registers, and crashes where
// they share a value that a branch chose. These it does not take for max and min.
#define EXTREMES(T, Ring)                                                            \
    INLINE Ring shortfall_##T(T a, T b) {                                            \
        const T gap = (Ring)a - (Ring)b, sign = gap ^ ((a ^ b) & (gap ^ a));        \
        return gap & sign >> (8 * sizeof(T) - 1);                                    \
    }                                                                                \
    INLINE T max_##T(T a, T b) { return a - shortfall_##T(a, b); }                   \
    INLINE T min_##T(T a, T b) { return b + shortfall_##T(a, b); }
EXTREMES(int, uint)
EXTREMES(long, ulong)
#endif

#if PTX >= 80 && !DOUBLE
INLINE real max_real(real a, real b) { asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
INLINE real min_real(real a, real b) { asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
#else
INLINE real max_real(real a, real b) { return a > b || a != a ? a : b; }
INLINE real min_real(real a, real b) { return a < b || a != a ? a : b; }
#endif

// One instruction each on NVIDIA, within two ulp. The built-ins spend several more on subnormal
// numbers, which these flush. They are for activations, and for first guesses.
#if PTX && !DOUBLE
INLINE real reciprocal(real x) { asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
INLINE real exp2_real(real x) { asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
INLINE real exp_real(real x) { return exp2_real(x * M_LOG2E_F); }
#else
INLINE real reciprocal(real x) { return 1 / x; }
INLINE real exp2_real(real x) { return exp2(x); }
INLINE real exp_real(real x) { return exp(x); }
#endif

// WITHOUT_FMA is a build option. Such a device's `fma` is a long routine, if it links at all.
#if GPU && !DOUBLE && !defined(WITHOUT_FMA)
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

#if GPU && NARROW_RESULTS && !DOUBLE && !defined(WITHOUT_FMA)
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

#ifdef WITHOUT_FMA
INLINE real rsqrt_real(real x) { return 1 / sqrt(x); }
#else
// That may be two ulp off, whatever the build options. A step of Newton's method leaves half an
// ulp, which is closer than 1 / sqrt(x), and takes no branch.
INLINE real rsqrt_real(real x) {
    const real guess = rough_rsqrt(x), root = x * guess;
    const real miss = fma(fma(-x, guess, root), guess, fma(-root, guess, 1));
    const real refined = fma(guess * REAL(0.5), miss, guess);
    return isnan(refined) ? guess : refined;
}
#endif
