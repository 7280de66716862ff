// Zeroes the values of unseen keys in a block that TMA has brought to local memory.
//
// Warps 1 to 3, which the producer's warpgroup has to spare, do it together. They first look for a
// value that is not finite, which is far cheaper than asking the mask about every row and key.
// No branch divides a warp, so its counters stay in uniform registers: it has few of the others.

enum { SCRUBBERS = 3 * LANES };

// Generated: whether the score has no weight, whatever its raw scores are.
INLINE bool is_masked(const Args *args, index_t batch, index_t row, index_t key);

// Adds x * 0 to each of two 16-bit sums, which stay +0 while x is finite.
INLINE uint add_times_zero(uint sums, uint pair) {
    if (IS_BF16) asm("fma.rn.bf16x2 %0, %1, %2, %0;" : "+r"(sums) : "r"(pair), "r"(0));
    else asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(sums) : "r"(pair), "r"(0));
    return sums;
}

// Whether the block holds a NaN or an infinity, as far as this work-item sees. A warp reads 512
// bytes at a time, and the warps' shares may overlap.
INLINE bool has_non_finite(local_t values, uint warp) {
    const uint pieces = CHANNELS * BLOCK / 256, share = (pieces + 2) / 3, first = (warp - 1) * (pieces - share) / 2;
    uint sums[2] = {0, 0};
    EACH(i, share) {
        uint words[4];
        load_chunk(words, values + first * 512 + lane_id() * 16 + i * 512);
        EACH(e, 4) sums[e % 2] = add_times_zero(sums[e % 2], words[e]);
    }
    return (sums[0] | sums[1]) != 0;
}

// A barrier for the scrubbers, which tells each whether any had `is_set`.
INLINE bool sync_scrubbers(bool is_set) {
    uint verdict;
    sync_warp();
    asm volatile("{ .reg .pred p, q; setp.ne.u32 p, %1, 0; bar.red.or.pred q, %2, %3, p; selp.u32 %0, 1, 0, q; }"
                 : "=r"(verdict) : "r"((uint)is_set), "r"(SCRUB_BARRIER), "n"(SCRUBBERS) : "memory");
    return uniform(verdict);
}

// A swizzle moves chunks only within their row of 128 bytes. Neighbours start in different banks.
INLINE void zero_row_if(local_t row, bool is_chosen) {
    ROLLED for (uint chunk = 0; chunk < 8; chunk++)
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p st.shared.v4.u32 [%0], {0, 0, 0, 0}; }"
                     ::"r"(row + (chunk + (uint)get_local_id(0)) % 8 * 16), "r"((uint)is_chosen) : "memory");
}

// After it, any scrubber may hand `values` to wgmma. The tile's rows start at `first_row`. Under a
// causal mask alone, its last row sees all that the others do.
INLINE void scrub(const Args *args, local_t values, index_t batch, index_t first_row, index_t block, uint warp) {
    if (!sync_scrubbers(has_non_finite(values, warp))) return;
    ROLLED for (uint first = LANES * (warp - 1); first < BLOCK; first += SCRUBBERS) {
        const uint own = first + lane_id();
        const index_t key = min(block * BLOCK + own, args->keys - 1), last = last_row(args, first_row);
        bool is_unseen = true;
        ROLLED for (index_t row = MASKS_IN_RANGE ? first_row : last; row <= last && ballot(is_unseen); row++)
            is_unseen &= is_masked(args, batch, row, key);
        ROLLED for (uint box = 0; box < VALUE_BOXES; box++) zero_row_if(values + (box * BLOCK + own) * 128, is_unseen);
    }
    fence_async_proxy();
    sync_scrubbers(false);
}
