// One pass of a stable merge sort: each WAYS sorted runs of RUN keys become one. Every key finds its
// own place, by bisecting the other runs, so work-items share nothing.
//
// A work-item takes ITEMS keys, so that a pass which is not needed has few work-groups to start.

// How many of the keys from `low` to `high` are below `limit`.
INLINE index_t count_below(__global const int *keys, index_t low, index_t high, long limit) {
    const index_t first = low;
    while (low < high) {
        const index_t middle = low + (high - low) / 2;
        if (keys[middle] < limit) low = middle + 1;
        else high = middle;
    }
    return low - first;
}

KERNEL merge(PARAMETERS) {
    if (*(__global const int *)IS_NEEDED == 0) return;
    __global const int *const keys = (__global const int *)FROM_KEYS;
    for (uint item = 0; item < ITEMS; item++) {
        const index_t own = ((index_t)get_group_id(0) * ITEMS + item) * GROUP_SIZE + get_local_id(0);
        if (own >= COUNT) break;
        const int key = keys[own];
        const index_t own_start = own / RUN * RUN;
        index_t start = own / RUN / WAYS * WAYS * RUN, place = start + own - own_start;
        for (uint way = 0; way < WAYS && start < COUNT; way++, start += RUN) {
            // Equal keys of earlier runs come first.
            const long limit = (long)key + (start < own_start);
            if (start != own_start) place += count_below(keys, start, min(start + RUN, COUNT), limit);
        }
        ((__global int *)TO_KEYS)[place] = key;
        ((__global int *)TO_ORIGINS)[place] = ((__global const int *)FROM_ORIGINS)[own];
    }
}
