// Lists the segments of a grouped GEMM for `scheduler.cl`, from the offsets at which they end.
//
// A segment has an entry for each of its tiles, or with LISTS_TILES off, exactly one. The entries
// after the last of those are empty, and there is always such a one. The offsets are not trusted:
// each is raised to those before it and cut to the total, so segments never overlap or leave their
// tensors.

// `first_entry` is the segment's own. In an empty entry, it is the count of the others.
typedef struct { uint group, begin, length, first_entry; } Segment;

// Generated: the first bytes of the offsets and of the lists.
INLINE __global uchar *segment_ends(const Args *args);
INLINE __global uchar *segment_lists(const Args *args);

// The work-groups of a persistent kernel have one each, which spares them a launch ahead of theirs.
INLINE __global uint4 *segment_list(const Args *args) { return (__global uint4 *)segment_lists(args) + group_id() * args->list_pitch; }

INLINE Segment segment_at(const Args *args, index_t entry) {
    const uint4 fields = segment_list(args)[entry];
    const Segment segment = {fields.x, fields.y, fields.z, fields.w};
    return segment;
}

INLINE uint segment_end(const Args *args, index_t group, uint begin) {
    const int end = ((__global const int *)segment_ends(args))[group];
    return end > (int)begin ? min((index_t)end, args->segments_total) : begin;
}

INLINE index_t segment_tiles(const Args *args, index_t length) { return divide(length + args->segment_tile.value - 1, args->segment_tile); }
INLINE uint segment_entries(const Args *args, uint length) { return LISTS_TILES ? segment_tiles(args, length) : 1; }

// Run by a whole work-group, of which the first LISTERS work-items take a run of groups each. They
// tell one another through `shared`, which has two words for each.
INLINE void list_segments(const Args *args, __local uint *shared) {
    const uint item = get_local_id(0);
    const index_t first = min(item, (uint)LISTERS) * args->list_run, last = min(first + args->list_run, args->segment_count);
    uint end = 0, start = 0, count = 0, entry = 0, used = 0;
    ROLLED for (index_t group = first; group < last; group++) end = segment_end(args, group, end);
    if (item < LISTERS) shared[item] = end;
    barrier(CLK_LOCAL_MEM_FENCE);

    if (item < LISTERS) EACH(other, LISTERS) start = max(start, other < item ? shared[other] : 0);
    end = start;
    ROLLED for (index_t group = first; group < last; group++) {
        const uint begin = end;
        end = segment_end(args, group, begin);
        count += segment_entries(args, end - begin);
    }
    if (item < LISTERS) shared[LISTERS + item] = count;
    barrier(CLK_LOCAL_MEM_FENCE);

    if (item < LISTERS) {
        __global uint4 *const list = segment_list(args);
        EACH(other, LISTERS) used += shared[LISTERS + other], entry += other < item ? shared[LISTERS + other] : 0;
        end = start;
        ROLLED for (index_t group = first; group < last; group++) {
            const uint begin = end;
            end = segment_end(args, group, begin);
            const uint4 segment = (uint4)((uint)group, begin, end - begin, entry);
            ROLLED for (uint left = segment_entries(args, end - begin); left > 0; left--) list[entry++] = segment;
        }
        ROLLED for (index_t spare = used + item; spare <= args->list_entries; spare += LISTERS) list[spare] = (uint4)(0, 0, 0, used);
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}
