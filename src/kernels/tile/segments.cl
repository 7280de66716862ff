// Lists the segments of a grouped GEMM for `scheduler.cl`, from the offsets at which they end.
//
// A segment has an entry for each of its tiles, or with IS_DIVIDED off, exactly one. The entries
// after the last of those are empty, and there is always such a one. The offsets are not trusted:
// each is raised to those before it and cut to the total, so segments never overlap or leave their
// tensors. There is one work-group, and each work-item takes a run of groups.

// Generated: the first bytes of the offsets and of the list.
INLINE __global uchar *segment_ends(const Args *args);
INLINE __global uchar *segment_list(const Args *args);

INLINE uint end_of(const Args *args, index_t group, uint begin) {
    const int end = ((__global const int *)segment_ends(args))[group];
    return end > (int)begin ? min((index_t)end, args->total) : begin;
}

INLINE uint entries_of(const Args *args, uint length) { return IS_DIVIDED ? divide(length + args->tile.value - 1, args->tile) : 1; }

// The sum, or else the largest, of the values of the earlier work-items. `all` ends with that of all.
INLINE uint scan(__local uint *all, uint value, const bool adds) {
    const uint item = get_local_id(0);
    all[item] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint step = 1; step < GROUP_SIZE; step *= 2) {
        const uint other = item >= step ? all[item - step] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        all[item] = value = adds ? value + other : max(value, other);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    return item > 0 ? all[item - 1] : 0;
}

KERNEL list_segments(PARAMETERS) {
    __local uint ends[GROUP_SIZE], counts[GROUP_SIZE];
    const Args args = ARGUMENTS;
    __global uint4 *const list = (__global uint4 *)segment_list(&args);
    const index_t first = get_local_id(0) * args.run, last = min(first + args.run, args.groups);

    uint end = 0, count = 0;
    ROLLED for (index_t group = first; group < last; group++) end = end_of(&args, group, end);
    const uint start = scan(ends, end, false);
    end = start;
    ROLLED for (index_t group = first; group < last; group++) {
        const uint begin = end;
        end = end_of(&args, group, begin);
        count += entries_of(&args, end - begin);
    }
    uint entry = scan(counts, count, true);
    end = start;
    ROLLED for (index_t group = first; group < last; group++) {
        const uint begin = end;
        end = end_of(&args, group, begin);
        const uint4 segment = (uint4)((uint)group, begin, end - begin, entry);
        ROLLED for (uint left = entries_of(&args, end - begin); left > 0; left--) list[entry++] = segment;
    }
    const uint used = counts[GROUP_SIZE - 1];
    ROLLED for (index_t spare = used + get_local_id(0); spare <= args.entries; spare += GROUP_SIZE) list[spare] = (uint4)(0, 0, 0, used);
}
