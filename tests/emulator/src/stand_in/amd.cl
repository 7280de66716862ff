// AMD's instructions of 16 x 16 results. With r = lane % 16 and h = lane / 16, `a` holds terms of row r,
// `b` of column r, and the sums are in column r. Only those of STAND_IN_GFX are defined.

static int stand_in_amdgcn_ds_bpermute(int address, int value) { return stand_in_shuffle(value, address / 4); }

// The row that a lane's sum is in.
static uint stand_in_row(uint sum, uint h) { return STAND_IN_GFX < 0x1000 ? 4 * h + sum : STAND_IN_GFX < 0x1200 ? 2 * sum + h : 8 * h + sum; }

// Each lane has `words` words of terms. On gfx11 those are all of them, and each half of the wave uses
// its own copy. Elsewhere, the lanes of each h have the next part.
static float8 stand_in_amd(uint8 a, int a_type, uint8 b, int b_type, uint words) {
    const uint r = stand_in_lane() % 16, h = stand_in_lane() / 16;
    const bool is_gfx11 = STAND_IN_GFX >> 8 == 0x11;
    float sums[8] = {0};
    _Pragma("unroll 1") for (uint word = 0; word < words; word++, a = a.s12345670, b = b.s12345670)
        _Pragma("unroll 1") for (uint part = 0; part < (is_gfx11 ? 1 : STAND_IN_LANES / 16); part++) {
            const uint first = 16 * (is_gfx11 ? h : part), column = stand_in_shuffle(b.s0, first + r);
            _Pragma("unroll") for (uint sum = 0; sum < 256 / STAND_IN_LANES; sum++)
                sums[sum] = stand_in_dot(sums[sum], stand_in_shuffle(a.s0, first + stand_in_row(sum, h)), a_type, column, b_type);
        }
    return vload8(0, sums);
}

// An operand of any size, as eight words.
#define STAND_IN_WORDS(T, value) ((union { T own; uint8 words; }){value}).words
#define STAND_IN_SUMS(T, a_type, b_type) stand_in_amd(STAND_IN_WORDS(T, a), a_type, STAND_IN_WORDS(T, b), b_type, sizeof(T) / 4)

#define STAND_IN_MFMA(name, T, type, Sums)                                                             \
    static Sums stand_in_amdgcn_mfma_##name(T a, T b, Sums c, int cbsz, int abid, int blgp) {          \
        return c + convert_##Sums(STAND_IN_SUMS(T, TERMS_##type, TERMS_##type).lo);                    \
    }
#define STAND_IN_WMMA(suffix, Halves, Shorts, Bytes)                                                   \
    static float8 stand_in_amdgcn_wmma_f32_16x16x16_f16_##suffix(Halves a, Halves b, float8 c) {       \
        return c + STAND_IN_SUMS(Halves, TERMS_F16, TERMS_F16);                                        \
    }                                                                                                  \
    static float8 stand_in_amdgcn_wmma_f32_16x16x16_bf16_##suffix(Shorts a, Shorts b, float8 c) {      \
        return c + STAND_IN_SUMS(Shorts, TERMS_BF16, TERMS_BF16);                                      \
    }                                                                                                  \
    static int8 stand_in_amdgcn_wmma_i32_16x16x16_iu8_##suffix(bool is_a_signed, Bytes a, bool is_b_signed, Bytes b, int8 c, bool clamps) { \
        return c + convert_int8(STAND_IN_SUMS(Bytes, is_a_signed ? TERMS_S8 : TERMS_U8, is_b_signed ? TERMS_S8 : TERMS_U8)); \
    }

#if STAND_IN_GFX < 0x1000
STAND_IN_MFMA(f32_16x16x4f32, float, F32, float4)
STAND_IN_MFMA(f32_16x16x16bf16_1k, short4, BF16, float4)
#endif
#if STAND_IN_GFX == 0x90a
STAND_IN_MFMA(i32_16x16x16i8, int, S8, int4)
#elif STAND_IN_GFX == 0x942
STAND_IN_MFMA(f32_16x16x16f16, half4, F16, float4)
STAND_IN_MFMA(i32_16x16x32_i8, long, S8, int4)
#elif STAND_IN_GFX < 0x1200
STAND_IN_WMMA(w32, half16, short16, int4)
#else
STAND_IN_WMMA(w32_gfx12, half8, short8, int2)
#endif
