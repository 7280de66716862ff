// Memory would idle from a launch's last loads to the next one's first. So as they end, work-groups have
// the cache fetch the first weights of the next launch of their plan.

#if AHEAD_REGIONS
typedef struct {
    __global uchar *base;
    index_t start, pitch, rows, lines, rows_of_share;
} Region;

// Generated.
INLINE Region region_ahead(const Args *args, const uint region);

INLINE void fetch_ahead(const Args *args, index_t tile) {
    const index_t share = tile - args->last_wave;
    if (tile >= args->last_wave) EACH(i, AHEAD_REGIONS) {
        const Region region = region_ahead(args, i);
        const index_t first = share * region.rows_of_share, end = min(first + region.rows_of_share, region.rows);
#ifdef X_BULK
        ROLLED for (index_t row = first + get_local_id(0); row < end; row += GROUP_SIZE) if (region.lines)
            asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(region.base + region.start + row * region.pitch), "r"((uint)region.lines * 128));
#else
#ifndef X_STEP
#define X_STEP 1
#endif
        ROLLED for (index_t row = first + warp_id(); row < end; row += GROUP_SIZE / LANES)
            ROLLED for (index_t line = lane_id(); line < region.lines * X_STEP; line += LANES)
                prefetch_l2(region.base + region.start + row * region.pitch + line * 128 / X_STEP);
#endif
    }
}
#else
INLINE void fetch_ahead(const Args *args, index_t tile) {}
#endif
