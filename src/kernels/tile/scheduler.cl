// Deals out tiles: which one a work-group makes, and over which range of K.
//
// In a grouped GEMM, a batch is a group, and has only its own segment of the axis SEGMENTED. Tiles
// count from the segment's begin, and so do the generated functions, which find that in `args`.

#define ALONG_M 1
#define ALONG_N 2
#define ALONG_K 3

typedef struct { index_t begin, end; } Range;

// `m` and `n` count tiles, and `k` counts K tiles.
typedef struct {
    index_t split, batch, m, n;
    Range k;
#if SEGMENTED
    index_t segment_begin, segment_length;
#endif
} Work;

// What one split takes of `count`, where each has `share`. It is empty unless `end` is past
// `begin`.
INLINE Range split_range(index_t split, index_t share, index_t count) {
    const Range range = {split * share, min(split * share + share, count)};
    return range;
}

// Tiles are walked in raster groups of a few rows, down each column of the group in turn. Those in
// flight then share their operands in the cache. The last group may be lower.
INLINE Work whole_work_at(const Args *args, index_t tile) {
    const index_t matrix = divide(tile, args->matrix_tiles), in_matrix = tile - matrix * args->matrix_tiles.value;
    const index_t top = divide(in_matrix, args->raster_tiles) * args->raster_m.value, in_group = in_matrix - top * args->tiles_n;
    const index_t height = min(args->raster_m.value, args->tiles_m - top);
    Work work;
    work.split = divide(matrix, args->batches);
    work.batch = matrix - work.split * args->batches.value;
    work.n = height == args->raster_m.value ? divide(in_group, args->raster_m) : divide(in_group, args->last_raster_m);
    work.m = top + in_group - work.n * height;
    work.k = split_range(work.split, args->split_k_tiles, args->k_tiles);
    return work;
}

#if SEGMENTED
INLINE Work work_at(const Args *args, index_t tile) {
    Work work;
    Segment segment;
    if (SEGMENTED == ALONG_K) {
        work = whole_work_at(args, tile);
        segment = segment_at(args, work.batch);
        const index_t k_tiles = segment_tiles(args, segment.length);
        const index_t share = divide(k_tiles + args->splits.value - 1, args->splits);
        // A kernel needs one K tile at least. Past the segment, that is all zeros.
        work.k = split_range(work.split, share, k_tiles);
        work.k.end = max(work.k.end, work.k.begin + 1);
    } else {
        // A raster group is a few of the segment's tiles, which then share the group's weights.
        segment = segment_at(args, divide(tile, args->tiles_across));
        const index_t across = args->tiles_across.value, in_segment = tile - segment.first_entry * across;
        const index_t tiles_along = segment_tiles(args, segment.length);
        const index_t top = divide(in_segment, args->segment_raster_tiles) * args->segment_raster, in_group = in_segment - top * across;
        const index_t height = max(min(args->segment_raster, tiles_along - top), (index_t)1);
        const index_t column = in_group / height, row = top + in_group - column * height;
        work.split = 0, work.batch = segment.group;
        work.m = SEGMENTED == ALONG_M ? row : column, work.n = SEGMENTED == ALONG_M ? column : row;
        work.k.begin = 0, work.k.end = args->k_tiles;
    }
    work.segment_begin = segment.begin, work.segment_length = segment.length;
    return work;
}

// Readies `args` for the generated functions. Returns false for a tile that the offsets left over.
INLINE bool enter(Args *args, Work work) {
    args->segment_begin = work.segment_begin, args->segment_length = work.segment_length;
    return SEGMENTED == ALONG_K || work.segment_length > 0;
}

// How far the work's matrices go along `side`, of which the GEMM has `whole`.
INLINE index_t length_along(Work work, const uint side, index_t whole) { return SEGMENTED == side ? work.segment_length : whole; }

// A persistent kernel starts with this. It lists the segments, and leaves the tiles that are left
// over out of `args->tiles`.
INLINE void count_tiles(Args *args, __local uint *shared) {
    list_segments(args, shared);
    if (SEGMENTED != ALONG_K) args->tiles = segment_at(args, args->list_entries).first_entry * args->tiles_across.value;
}
#else
INLINE Work work_at(const Args *args, index_t tile) { return whole_work_at(args, tile); }
INLINE bool enter(Args *args, Work work) { return true; }
INLINE index_t length_along(Work work, const uint side, index_t whole) { return whole; }
INLINE void count_tiles(Args *args, __local uint *shared) {}
#endif

// As `enter`, for a kernel that has several tiles under way. Only segments call for the `copy`,
// which the compiler is slow to remove.
INLINE const Args *entered(const Args *args, Work work, Args *copy) {
    if (!SEGMENTED) return args;
    *copy = *args;
    enter(copy, work);
    return copy;
}

INLINE index_t first_tile(void) { return group_id(); }

// A persistent kernel has one work-group for each compute unit, and that takes many tiles in turn.
INLINE index_t next_tile(index_t tile) { return tile + get_num_groups(0); }

// For tiles whose lengths fall: dealing them back and forth evens out the work-groups' totals.
INLINE index_t zigzag_tile(index_t round) {
    const index_t group = group_id(), groups = get_num_groups(0);
    return round * groups + (round % 2 ? groups - 1 - group : group);
}
