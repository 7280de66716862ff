#define DOUBLE 0
#define WIDE 0
#define GPU 0
#define PTX 0
#define GROUP_SIZE 1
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
#define DATA2 scalars.slot2
#define DATA3 (base3 + scalars.slot3)
#define DATA4 (base4 + scalars.slot4)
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
#define S13 scalars.s13
#define S14 scalars.s14
#define S15 scalars.s15
#define S16 scalars.s16
#define S17 scalars.s17
#define S18 scalars.s18
#define S19 scalars.s19
#define S20 scalars.s20
#define S21 scalars.s21
#define S22 scalars.s22
#define S23 scalars.s23
#define S24 scalars.s24
#define S25 scalars.s25
#define S26 scalars.s26
#define S27 scalars.s27
#define S28 scalars.s28
#define S29 scalars.s29
#define S30 scalars.s30
#define S31 scalars.s31
#define S32 scalars.s32
#define S33 scalars.s33
#define S34 scalars.s34
#define S35 scalars.s35
typedef struct { ulong slot0; ulong slot1; ulong slot2; ulong slot3; ulong slot4; uint s0; uint s1; uint s2; uint s3; uint s4; uint s5; uint s6; uint s7; uint s8; uint s9; uint s10; uint s11; uint s12; uint s13; uint s14; uint s15; uint s16; uint s17; uint s18; uint s19; uint s20; uint s21; uint s22; uint s23; uint s24; uint s25; uint s26; uint s27; uint s28; uint s29; uint s30; uint s31; uint s32; uint s33; uint s34; uint s35; } Scalars;
#define PARAMETERS __global uchar *base0, __global uchar *base1, __global uchar *base3, __global uchar *base4, const Scalars scalars
// The order in which a product's tiles are handed out.

typedef struct { index_t part, batch, m, n; } Tile;

// Tiles are walked in bands of rows, so that those in flight share their operands in the cache.
// The last band may be lower. Each PER_ divides by a number of the launch.
#define LOCATE(tile, number) {                                                                       \
    const index_t matrix = PER_MATRIX(number), place = (number) - matrix * TILES_M * TILES_N;        \
    const index_t top = PER_BAND(place) * BAND, within = place - top * TILES_N;                      \
    const index_t height = min(BAND,          TILES_M - top);                                        \
    tile.part = PER_BATCHES(matrix), tile.batch = matrix - tile.part * BATCHES;                      \
    tile.n = height == BAND ? PER_HEIGHT(within) : PER_LAST_HEIGHT(within);                          \
    tile.m = top + within - tile.n * height;                                                         \
}
#define TILES S0
#define TILES_M S1
#define TILES_N S2
#define BATCHES S3
#define STEPS S4
#define PART_STEPS S5
#define BAND S6
#define PER_MATRIX(n) DIVIDE(n, S7, S8, S9)
#define PER_BAND(n) DIVIDE(n, S10, S11, S12)
#define PER_HEIGHT(n) DIVIDE(n, S13, S14, S15)
#define PER_BATCHES(n) DIVIDE(n, S16, S17, S18)
#define PER_LAST_HEIGHT(n) DIVIDE(n, S19, S20, S21)
#define sum_t int
#define vector_t int16
#define M S22
#define N S23
#define K S24
#define TILE_M S25
#define TILE_N S26
#define A_ALONG_K 1
#define LOAD_A(batch, side, depth, values) { \
    const uint lane = 0; \
    int t1 = decode_u8((((((index_t)(side)) < S28)) ? AT_8(DATA0, ((index_t)(side) * S27 + (index_t)(depth))) : 0)); \
    EACH_LANE(1) values[0 + lane] = t1; \
    }
#define A_LANES 1
#define B_ALONG_K 0
#define LOAD_B(batch, side, depth, values) { \
    const uint lane = 0; \
    int t2 = decode_s8((((((index_t)(side)) < S30)) ? AT_8(DATA1, ((index_t)(depth) * S29 + (index_t)(side))) : 0)); \
    EACH_LANE(1) values[0 + lane] = t2; \
    }
#define B_LANES 1
#define STORE(part, batch, row, run, sums) { \
    const uint lane = 0; \
    real t3 = decode_f32((1 ? LOW_BITS(DATA2, 32) : 0)); \
    real t4[2]; EACH_LANE(2) t4[lane] = mul_real(sums[lane], t3); \
    int t5 = decode_s32((1 ? AT_32(DATA3, 0u) : 0)); \
    real t6[2]; EACH_LANE(2) t6[lane] = add_real(t4[lane], t5); \
    uint t7[2]; \
    int t8[2]; EACH_LANE(2) t8[lane] = encode_s32(t6[lane]); \
    EACH_LANE(2) t7[lane] = 0; \
    EACH_LANE(2) SET_FIELD(t7, lane, 32, t8[lane]); \
    if (((((index_t)(row)) < S33) & (((index_t)(run) * S35) < S34))) store_words(ADDRESS(DATA4, ((index_t)(row) * S31 + (index_t)(run) * S32), 32), t7, 2); \
    }
#define MOST_M 192
#define MOST_N 256
#define TILE_K 128
#define BLOCK_M 6
#define WIDTH 16
#define DST_LANES 2
// dst[m][n] = sum over k of a[m][k] * b[k][n], on a CPU.
//
// A work-group is one work-item, which is one core. It owns a TILE_M x TILE_N tile and walks k by
// TILE_K, copying each step's operands into arrays that stay in its cache. BLOCK_M rows of two
// vectors of sums stay in registers for a whole step: with the operands, that fills sixteen.
// A tile's sides are passed with the launch, so that one kernel serves every shape.
// Edges: the loaders give zeros past the operands, and the stores drop what is past dst.

#define BLOCK_N (2 * WIDTH)
#define ROLLED _Pragma("unroll 1")

// a keeps the order that it has in memory. Padding keeps its rows from sharing sets of the cache.
#define A_PLACE(row, k) (A_ALONG_K ? (row) * (TILE_K + 16) + (k) : (k) * (MOST_M + 16) + (row))
#define B_PLACE(column, k) (((column) / BLOCK_N * TILE_K + (k)) * BLOCK_N + (column) % BLOCK_N)

// Copies runs of `lanes` along k or along the side, in the order of memory.
#define COPY(LOAD, along_k, lanes, first, count, block, PLACE)                                 \
    ROLLED for (uint outer = 0; outer < (along_k ? count : terms); outer++)                    \
        ROLLED for (uint inner = 0; inner < (along_k ? terms : count); inner += lanes) {       \
            sum_t run[lanes], *const to = (sum_t *)block + (along_k ? PLACE(outer, inner) : PLACE(inner, outer)); \
            LOAD(tile.batch, along_k ? first + outer : (first + inner) / lanes,                \
                 along_k ? (first_term + inner) / lanes : first_term + outer, run)             \
            EACH_LANE(lanes) to[along_k ? PLACE(0, lane) : PLACE(lane, 0)] = run[lane];        \
        }

// The hint keeps a compiler from making vectors of work-items.
__attribute__((vec_type_hint(vector_t))) KERNEL cpu(PARAMETERS) {
    Tile tile;
    LOCATE(tile, (index_t)get_group_id(0))
    const index_t first_row = tile.m * TILE_M, first_column = tile.n * TILE_N;
    const index_t first_step = tile.part * PART_STEPS, end_step = min(first_step + PART_STEPS, STEPS);
    const uint rows = min(TILE_M, M - first_row), columns = min(TILE_N, N - first_column);
    const uint block_rows = (rows + BLOCK_M - 1) / BLOCK_M * BLOCK_M, block_columns = (columns + BLOCK_N - 1) / BLOCK_N * BLOCK_N;

    vector_t a[(MOST_M + 16) * (TILE_K + 16) / WIDTH], b[TILE_K * MOST_N / WIDTH], totals[MOST_M][MOST_N / WIDTH + 1];
    ROLLED for (index_t step = first_step; step < end_step; step++) {
        const index_t first_term = step * TILE_K;
        const uint terms = min((index_t)TILE_K, K - first_term);
        COPY(LOAD_A, A_ALONG_K, A_LANES, first_row, block_rows, a, A_PLACE)
        COPY(LOAD_B, B_ALONG_K, B_LANES, first_column, block_columns, b, B_PLACE)
        ROLLED for (size_t column = 0; column < block_columns / WIDTH; column += 2)
            ROLLED for (size_t row = 0; row < block_rows; row += BLOCK_M) {
                vector_t sums[BLOCK_M][2];
                UNROLL for (uint i = 0; i < BLOCK_M; i++) UNROLL for (uint j = 0; j < 2; j++)
                    sums[i][j] = step == first_step ? (vector_t)0 : totals[row + i][column + j];
                const sum_t *left = (const sum_t *)a + A_PLACE(row, 0);
                const vector_t *right = b + column * TILE_K;
                ROLLED for (uint k = 0; k < terms; k++, left += A_PLACE(0, 1), right += 2)
                    UNROLL for (uint i = 0; i < BLOCK_M; i++) UNROLL for (uint j = 0; j < 2; j++)
                        sums[i][j] += left[A_PLACE(i, 0)] * right[j];
                UNROLL for (uint i = 0; i < BLOCK_M; i++) UNROLL for (uint j = 0; j < 2; j++)
                    totals[row + i][column + j] = sums[i][j];
            }
    }
    ROLLED for (uint row = 0; row < rows; row++) ROLLED for (uint column = 0; column < columns; column += DST_LANES)
        STORE(tile.part, tile.batch, first_row + row, (first_column + column) / DST_LANES, ((const sum_t *)totals[row] + column))
}
