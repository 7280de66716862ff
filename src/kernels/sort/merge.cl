// One pass of a stable merge sort: each WAYS sorted runs of `run` keys become one. Every key finds
// its own place, by bisecting the other runs, so work-items share nothing.
//
// A work-item takes ITEMS keys, so that a pass which is not needed has few work-groups to start.

// Generated.
INLINE __global uchar *is_needed(const Args *args), *from_keys(const Args *args), *from_origins(const Args *args);
INLINE __global uchar *to_keys(const Args *args), *to_origins(const Args *args);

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
    const Args args = ARGUMENTS;
    const index_t count = args.count, run = args.run;
    if (*(__global const int *)is_needed(&args) == 0) return;
    __global const int *const keys = (__global const int *)from_keys(&args);
    for (uint item = 0; item < ITEMS; item++) {
        const index_t own = ((index_t)group_id() * ITEMS + item) * GROUP_SIZE + get_local_id(0);
        if (own >= count) break;
        const int key = keys[own];
        const index_t own_start = own / run * run;
        index_t start = own / run / WAYS * WAYS * run, place = start + own - own_start;
        for (uint way = 0; way < WAYS && start < count; way++, start += run) {
            // Equal keys of earlier runs come first.
            const long limit = (long)key + (start < own_start);
            if (start != own_start) place += count_below(keys, start, min(start + run, count), limit);
        }
        ((__global int *)to_keys(&args))[place] = key;
        ((__global int *)to_origins(&args))[place] = ((__global const int *)from_origins(&args))[own];
    }
}
