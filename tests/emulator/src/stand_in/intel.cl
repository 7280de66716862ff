// Intel's XMX, and its block reads of local memory. `acc[r]` is row r of the work-item's column, `b` is
// that column, and `a[r]` is the work-item's piece of row r.

// `a` has a row's piece in each word. Vectors turn, so that the loops need not be unrolled.
static float8 stand_in_xmx(uint8 a, int a_type, uint8 b, int b_type) {
    float8 sums = 0;
    _Pragma("unroll 1") for (uint row = 0; row < 8; row++, a = a.s12345670) {
        float sum = 0;
        _Pragma("unroll 1") for (uint word = 0; word < 8; word++, b = b.s12345670) {
            const uint whole = STAND_IN_LANES == 8 ? stand_in_shuffle(a.s0, word)
                                                   : stand_in_shuffle(a.s0, 2 * word) | stand_in_shuffle(a.s0, 2 * word + 1) << 16;
            sum = stand_in_dot(sum, whole, a_type, b.s0, b_type);
        }
        sums = (float8)(sums.s1234, sums.s567, sum);
    }
    return sums;
}

#if STAND_IN_LANES == 8
typedef int8 signed_a_t;
typedef uint8 unsigned_a_t;
#else
typedef short8 signed_a_t;
typedef ushort8 unsigned_a_t;
#endif

#define STAND_IN_XMX(name, A, a_type, B, b_type, Sums)                                                     \
    static Sums intel_sub_group_##name(A a, B b, Sums acc) {                                               \
        const uint8 pieces = convert_uint8(__builtin_astype(a, unsigned_a_t));                             \
        return acc + convert_##Sums(stand_in_xmx(pieces, TERMS_##a_type, as_uint8(b), TERMS_##b_type));    \
    }
STAND_IN_XMX(f16_f16_matrix_mad_k16, signed_a_t, F16, int8, F16, float8)
STAND_IN_XMX(bf16_bf16_matrix_mad_k16, signed_a_t, BF16, int8, BF16, float8)
STAND_IN_XMX(i8_i8_matrix_mad_k32, signed_a_t, S8, int8, S8, int8)
STAND_IN_XMX(i8_u8_matrix_mad_k32, signed_a_t, S8, uint8, U8, int8)
STAND_IN_XMX(u8_i8_matrix_mad_k32, unsigned_a_t, U8, int8, S8, int8)
STAND_IN_XMX(u8_u8_matrix_mad_k32, unsigned_a_t, U8, uint8, U8, int8)

// Value i of a work-item lies i sub-groups further on. The address must be a multiple of 16.
#define STAND_IN_BLOCK_READ(name, T)                                                                       \
    static T##8 name(__local const T *block) {                                                             \
        T values[8];                                                                                       \
        _Pragma("unroll") for (uint i = 0; i < 8; i++) values[i] = block[i * STAND_IN_LANES + stand_in_lane()]; \
        return (size_t)block % 16 == 0 ? vload8(0, values) : (T)~0u;                                       \
    }
STAND_IN_BLOCK_READ(stand_in_block_read8, uint)
STAND_IN_BLOCK_READ(stand_in_block_read_us8, ushort)
#define intel_sub_group_block_read8 stand_in_block_read8
#define intel_sub_group_block_read_us8 stand_in_block_read_us8
