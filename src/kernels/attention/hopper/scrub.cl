// Zeroes the values of unseen keys in a block that TMA has brought to local memory.
//
// Warps 1 to 3, which the producer's warpgroup has to spare, do it together. They first look for a
// value that is not finite, which is far cheaper than asking the mask about every row and key.
// No branch divides a warp, so its counters stay in uniform registers: it has few of the others.

#define SCRUBBERS 96

// Whether one of `pieces` runs of 512 bytes holds a NaN or an infinity, as far as this work-item
// sees. The warps' shares may overlap.
INLINE bool has_non_finite(uint values, const uint pieces, uint warp) {
    const uint share = (pieces + 2) / 3, first = (warp - 1) * (pieces - share) / 2;
    const uint from = values + first * 512 + get_local_id(0) % 32 * 16;
    // Pairs of 16-bit sums of x * 0, which stay +0 while x is finite.
    uint sums[2] = {0, 0};
    UNROLL for (uint i = 0; i < share; i++)
        asm volatile("{ .reg .b32 a, b, c, d, z; mov.b32 z, 0; ld.shared.v4.b32 {a, b, c, d}, [%2];"
                     FMA_PAIR " %0, a, z, %0;" FMA_PAIR " %1, b, z, %1;" FMA_PAIR " %0, c, z, %0;" FMA_PAIR " %1, d, z, %1; }"
                     : "+r"(sums[0]), "+r"(sums[1]) : "r"(from + i * 512) : "memory");
    return (sums[0] | sums[1]) != 0;
}

// A barrier for the scrubbers, which tells each whether any had `is_set`.
INLINE bool sync_scrubbers(uint barrier, bool is_set) {
    uint verdict;
    sync_warp();
    asm volatile("{ .reg .pred p, q; setp.ne.u32 p, %1, 0; bar.red.or.pred q, %2, %3, p; selp.u32 %0, 1, 0, q; }"
                 : "=r"(verdict) : "r"((uint)is_set), "r"(barrier), "n"(SCRUBBERS) : "memory");
    return uniform(verdict);
}

// A swizzle moves chunks only within their row of 128 bytes. Neighbours start in different banks.
INLINE void zero_row_if(uint row, bool is_chosen) {
    ROLLED for (uint chunk = 0; chunk < 8; chunk++)
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p st.shared.v4.u32 [%0], {0, 0, 0, 0}; }"
                     ::"r"(row + (chunk + (uint)get_local_id(0)) % 8 * 16), "r"((uint)is_chosen) : "memory");
}

// After it, any scrubber may hand `values` to wgmma. Under a causal mask alone, the last row sees
// all that the others do.
#define SCRUB(values, tile, block, warp, barrier)                                                 \
    if (sync_scrubbers(barrier, has_non_finite(values, CHANNELS * BLOCK / 256, warp))) {          \
        ROLLED for (uint first = 32 * (warp - 1); first < BLOCK; first += SCRUBBERS) {            \
            const uint own = first + get_local_id(0) % 32;                                        \
            const index_t key = min(block * BLOCK + own, (index_t)KEYS - 1);                      \
            index_t row = MASKS_WITHIN_REACH ? tile.row : LAST_ROW(tile);                         \
            bool is_unseen = true, is_masked;                                                     \
            ROLLED for (; row <= LAST_ROW(tile) && ballot(is_unseen); row++) {                    \
                IS_MASKED(tile.batch, row, key, is_masked)                                        \
                is_unseen &= is_masked;                                                           \
            }                                                                                     \
            ROLLED for (uint box = 0; box < CHANNELS / 64; box++)                                 \
                zero_row_if(values + (box * BLOCK + own) * 128, is_unseen);                       \
        }                                                                                         \
        fence_for_copy_engine();                                                                  \
        sync_scrubbers(barrier, false);                                                           \
    }
