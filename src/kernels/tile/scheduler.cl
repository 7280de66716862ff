// Deals out tiles: which one a work-group makes, and over which range of K.

typedef struct { index_t begin, end; } Range;

// `m` and `n` count tiles, and `k` counts K tiles.
typedef struct {
    index_t split, batch, m, n;
    Range k;
} Work;

// What one split takes of `count`, where each has `share`. It is empty unless `end` is past
// `begin`.
INLINE Range split_range(index_t split, index_t share, index_t count) {
    const Range range = {split * share, min(split * share + share, count)};
    return range;
}

// Tiles are walked in raster groups of a few rows, down each column of the group in turn. Those in
// flight then share their operands in the cache. The last group may be lower.
INLINE Work work_at(const Args *args, index_t tile) {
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

INLINE index_t first_tile(void) { return get_group_id(0); }

// A persistent kernel has one work-group for each compute unit, and that takes many tiles in turn.
INLINE index_t next_tile(index_t tile) { return tile + get_num_groups(0); }

// For tiles whose lengths fall: dealing them back and forth evens out the work-groups' totals.
INLINE index_t zigzag_tile(index_t round) {
    const index_t group = get_group_id(0), groups = get_num_groups(0);
    return round * groups + (round % 2 ? groups - 1 - group : group);
}
