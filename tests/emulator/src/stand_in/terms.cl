// What the stand-ins share. They follow the makers' specifications, and know nothing of the library's
// layouts.

#pragma OPENCL EXTENSION cl_khr_fp16 : enable

enum { TERMS_F32, TERMS_F16, TERMS_BF16, TERMS_S8, TERMS_U8 };

static uint stand_in_lane(void) { return get_local_id(0) % STAND_IN_LANES; }

#if STAND_IN_LANES <= 32
static uint stand_in_shuffle(uint value, uint lane) {
    const uint from = get_local_id(0) % 32 - stand_in_lane() + lane;
    asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(value) : "r"(from));
    return value;
}
#else
// A wave is two warps. They meet at a barrier of their own, which hides no race with other waves.
asm(".shared .align 4 .b8 stand_in_exchange[4096];");
static uint stand_in_shuffle(uint value, uint lane) {
    const uint own = get_local_id(0);
    uint exchange;
    asm("mov.u32 %0, stand_in_exchange;" : "=r"(exchange));
    asm volatile("st.shared.b32 [%1], %0; bar.sync %3, 64; ld.shared.b32 %0, [%2]; bar.sync %3, 64;"
        : "+r"(value) : "r"(exchange + 4 * own), "r"(exchange + 4 * (own - stand_in_lane() + lane)), "r"(1 + own / 64));
    return value;
}
#endif

static float stand_in_term(uint word, uint i, int type) {
    if (type == TERMS_F32) return as_float(word);
    if (type == TERMS_F16) return as_half((ushort)(word >> 16 * i));
    if (type == TERMS_BF16) return as_float(word >> 16 * i << 16);
    return type == TERMS_S8 ? (char)(word >> 8 * i) : (uchar)(word >> 8 * i);
}

// A float holds all that one instruction makes of bytes exactly.
static float stand_in_dot(float sum, uint a, int a_type, uint b, int b_type) {
    const uint count = a_type == TERMS_F32 ? 1 : a_type <= TERMS_BF16 ? 2 : 4;
    _Pragma("unroll") for (uint i = 0; i < count; i++) sum += stand_in_term(a, i, a_type) * stand_in_term(b, i, b_type);
    return sum;
}

// libclc leaves it to a C library.
static float stand_in_exp2(float x) { asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
#define native_exp2 stand_in_exp2
