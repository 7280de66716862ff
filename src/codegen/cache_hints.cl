// For rows that are read twice: has the cache drop results and spent terms first, which leaves it
// more of those that will be read again.

INLINE void load_words_hinted(uint *words, __global const uchar *from, const int count, bool is_last_use) {
    ulong spent, wanted;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(spent));
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(wanted));
    if (count != 4) load_words(words, from, count);
    else asm volatile("ld.global.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
                      : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                      : "l"(from), "l"(is_last_use ? spent : wanted));
}

INLINE void store_words_hinted(__global uchar *to, const uint *words, const int count) {
    if (count != 4) store_words(to, words, count);
    else asm volatile("st.global.cs.v4.u32 [%0], {%1, %2, %3, %4};"
                      :: "l"(to), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]));
}
