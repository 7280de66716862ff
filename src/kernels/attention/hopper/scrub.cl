// Zeroes the values of unseen keys in a block that TMA has brought to local memory.
//
// Warps 1 to 3, which the producer's warpgroup has to spare, do it together. They first look for a
// value that is not finite, which is far cheaper than asking the mask about every row and key.
// No branch divides a warp, so its counters stay in uniform registers: it has few of the others.

enum { SCRUBBERS = 3 * LANES };

// Adds x * 0 to each of two 16-bit sums, which stay +0 while x is finite.
INLINE uint add_times_zero(uint sums, uint pair) {
    if (IS_BF16) asm("fma.rn.bf16x2 %0, %1, %2, %0;" : "+r"(sums) : "r"(pair), "r"(0));
    else asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(sums) : "r"(pair), "r"(0));
    return sums;
}

// Whether the block holds a NaN or an infinity, as far as this work-item sees. A warp reads 512
// bytes at a time, and the warps' shares may overlap.
INLINE bool has_non_finite(local_t values, uint warp) {
    const uint pieces = VALUE_BOXES * BOX_BYTES / 512, share = (pieces + 2) / 3, first = (warp - 1) * (pieces - share) / 2;
    uint sums[2] = {0, 0};
    _Pragma("unroll 8") for (uint i = 0; i < share; i++) {
        uint words[4];
        load_local(words, values + first * 512 + lane_id() * 16 + i * 512, 16);
        EACH(e, 4) sums[e % 2] = add_times_zero(sums[e % 2], words[e]);
    }
    return (sums[0] | sums[1]) != 0;
}

// After it, any scrubber may hand `values` to wgmma. The tile's rows start at `first_row`.
INLINE void scrub(const Args *args, local_t values, index_t batch, index_t first_row, index_t block, uint warp) {
    if (!barrier_any(SCRUB_BARRIER, SCRUBBERS, has_non_finite(values, warp))) return;
    ROLLED for (uint first = LANES * (warp - 1); first < BLOCK; first += SCRUBBERS) {
        const uint own = first + lane_id();
        const bool is_chosen = is_unseen(args, batch, first_row, block * BLOCK + own);
        ROLLED for (uint box = 0; box < VALUE_BOXES; box++) zero_row_if(values + (box * BLOCK + own) * 128, 8, is_chosen);
    }
    fence_async_proxy();
    barrier_any(SCRUB_BARRIER, SCRUBBERS, false);
}
