// What takes the bytes of a word apart in one instruction.

// Each digit of `selector` picks one of the eight bytes.
INLINE uint pick_bytes(uint low, uint high, uint selector) {
    uint picked;
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(low), "r"(high), "r"(selector));
    return picked;
}

// From the two low bytes. It needs Ada or a later GPU.
INLINE uint f16_pair_from_e4m3(uint bytes) {
    uint pair;
    asm("{ .reg .b16 h; cvt.u16.u32 h, %1; cvt.rn.f16x2.e4m3x2 %0, h; }" : "=r"(pair) : "r"(bytes));
    return pair;
}
