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
