// Keys and values on their way from memory to the registers of `decode.cl`.

enum { OPERAND_KEYS, OPERAND_VALUES };

// Generated, for a key's row of an operand: the indices that its address needs, where a vector is, the
// bits of that vector's scales, and the values that all those stand for.
INLINE void fetch_indices(const Args *args, const uint operand, index_t batch, index_t key, uint *indices);
INLINE Chunk vector_at(const Args *args, const uint operand, index_t batch, index_t key, index_t vector, const uint *indices);
INLINE void fetch_scales(const Args *args, const uint operand, index_t batch, index_t key, index_t vector, const uint *indices, uint *scales);
INLINE void decode_vector(const Args *args, const uint operand, index_t batch, index_t key, index_t vector, const uint *words, const uint *scales, float *values);

// Keys and values are read once, so they need no place in either cache.
#if PTX >= 80
#define LOAD_ONCE(test, rest) "{ .reg .pred p; .reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy; setp.ne.u32 p, " test ", 0;" \
                              " @p ld.global.L1::no_allocate.L2::cache_hint.L2::256B" rest ", policy; }"
#else
#define LOAD_ONCE(test, rest) "{ .reg .pred p; setp.ne.u32 p, " test ", 0; @p ld.global.cs" rest "; }"
#endif

// It gives zeros unless `is_inside`, with no branch.
INLINE void load_vector(uint *words, __global const uchar *from, bool is_inside, const uint bytes) {
    EACH(e, bytes / 4) words[e] = 0;
    if (bytes == 4) asm volatile(LOAD_ONCE("%2", ".b32 %0, [%1]") : "+r"(words[0]) : "l"(from), "r"((uint)is_inside));
    if (bytes == 8) asm volatile(LOAD_ONCE("%3", ".v2.b32 {%0, %1}, [%2]") : "+r"(words[0]), "+r"(words[1]) : "l"(from), "r"((uint)is_inside));
    if (bytes == 16) asm volatile(LOAD_ONCE("%5", ".v4.b32 {%0, %1, %2, %3}, [%4]")
                                  : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3]) : "l"(from), "r"((uint)is_inside));
}

// Element `e` of a vector of bytes as a float, in half the instructions that a formula takes. An
// integer becomes the mantissa of 2^23.
INLINE float mantissa_of(uint word, const uint e) { return as_float(pick_bytes(word, 0x4b000000, 0x7440 + e % 4)); }
INLINE float widen_u8(const uint *words, const uint e) { return mantissa_of(words[e / 4], e) - 0x1p23f; }
INLINE float widen_s8(const uint *words, const uint e) { return mantissa_of(words[e / 4] ^ 0x80808080, e) - (0x1p23f + 128); }
INLINE float widen_f8_e4m3(const uint *words, const uint e) { return decode_f16(f16_pair_from_e4m3(words[e / 4] >> e / 2 % 2 * 16) >> e % 2 * 16); }
