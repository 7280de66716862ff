// What the kernels of attention know of their work: how it is dealt out, and how a row ends.
//
// A tile is TILE_ROWS rows of one batch, with one split of the keys that those rows can see. Keys
// come in blocks of BLOCK. With several splits, each leaves its accumulators in scratch, and a
// second launch of the same kernel, or the last of them to end, merges them in order: so a cache
// that grows past one compiles nothing.

// Generated. A row sees keys only from `key_begin` to `key_end`, and neither falls in a later row.
INLINE index_t key_begin(const Args *args, index_t batch, index_t row);
INLINE index_t key_end(const Args *args, index_t batch, index_t row);
// Unless this is positive, every score needs its whole formula. Else no test of positions masks a key
// between those, and with IS_SCALED, its score is just its raw score times this.
INLINE float score_scale(const Args *args, index_t batch);
// A gradient may have a second GEMM.
INLINE float score_of(const Args *args, index_t batch, index_t row, index_t key, float raw, float second_raw);
// One vector of a row's results, from its accumulators times `inverse`.
INLINE void store_output(const Args *args, const uint output, index_t batch, index_t row, index_t vector, const float *acc, float inverse);
INLINE void store_statistics(const Args *args, index_t batch, index_t row, float base, float inverse, float logsumexp);
INLINE __global uchar *split_results(const Args *args);

enum { VECTORS = CHANNELS / WIDTH, SPLIT_ROW_FLOATS = CHANNELS + 4 };

// `keys` are those of all its splits.
typedef struct {
    index_t batch, row, split, splits;
    Range keys, blocks;
} Tile;

INLINE index_t last_row(const Args *args, index_t first_row) { return min(first_row + TILE_ROWS, args->rows) - 1; }

// Of the rows from `first` to `last`. With those swapped, it is what all of them see.
INLINE Range seen_by_any(const Args *args, index_t batch, index_t first, index_t last) {
    const Range keys = {key_begin(args, batch, first), key_end(args, batch, last)};
    return keys;
}

INLINE bool holds(Range keys, index_t first, index_t count) { return first >= keys.begin && first + count <= keys.end; }

// The scheduler's rows are batches, and its columns are tiles of rows. Under a causal mask those at
// one end take longest. The batches of a raster group, whose keys the cache holds, go through their
// rows together from the longest, or with `turns`, every other group does. The last one always does.
INLINE Tile whole_tile(const Args *args, index_t number) {
    const Work work = work_at(args, number);
    const bool goes_down = (divide(args->tiles_m - 1 - work.m, args->raster_m) & args->turns) != LATER_ROWS_SEE_MORE;
    const index_t row = (goes_down ? args->tiles_n - 1 - work.n : work.n) * TILE_ROWS;
    Tile tile = {work.m, row, work.split, args->splits.value, seen_by_any(args, work.m, row, last_row(args, row))};
    if (tile.keys.begin >= tile.keys.end) tile.keys.begin = tile.keys.end = 0;
    tile.blocks.begin = tile.keys.begin / BLOCK, tile.blocks.end = (tile.keys.end + BLOCK - 1) / BLOCK;
    return tile;
}

// With only its own split's blocks.
INLINE Tile tile_at(const Args *args, index_t number) {
    Tile tile = whole_tile(args, number);
    const index_t first = tile.blocks.begin, count = tile.blocks.end - first;
    tile.blocks = split_range(tile.split, divide(count + args->splits.value - 1, args->splits), count);
    tile.blocks.begin += first, tile.blocks.end += first;
    return tile;
}

INLINE void finish_statistics(const Args *args, index_t batch, index_t row, Softmax state) {
    store_statistics(args, batch, row, softmax_base(state), softmax_inverse(state), softmax_logsumexp(state));
}

INLINE void finish_vector(const Args *args, index_t batch, index_t row, index_t vector, const float *acc, Softmax state) {
    store_output(args, 0, batch, row, vector, acc, softmax_inverse(state));
    if (vector == 0) finish_statistics(args, batch, row, state);
}

// A split's accumulators for one row of all batches, and after them its state.
INLINE __global float *split_row(const Args *args, index_t split, index_t line) {
    return (__global float *)split_results(args) + ((size_t)split * args->lines + line) * SPLIT_ROW_FLOATS;
}

INLINE void keep_vector(const Args *args, Tile tile, index_t row, index_t vector, const float *acc, Softmax state) {
    __global float *const kept = split_row(args, tile.split, tile.batch * args->rows + row);
    EACH(e, WIDTH) kept[vector * WIDTH + e] = acc[e];
    if (vector == 0) kept[CHANNELS] = state.row_max, kept[CHANNELS + 1] = state.row_sum;
}

INLINE void end_vector(const Args *args, Tile tile, index_t row, index_t vector, const float *acc, Softmax state) {
    if (tile.splits > 1) keep_vector(args, tile, row, vector, acc, state);
    else finish_vector(args, tile.batch, row, vector, acc, state);
}

INLINE void merge_vector(const Args *args, index_t splits, index_t batch, index_t row, index_t vector) {
    float acc[WIDTH] = {0};
    Softmax state = softmax_start();
    _Pragma("unroll 8") for (index_t split = 0; split < splits; split++) {
        __global const float *const kept = split_row(args, split, batch * args->rows + row);
        uint sums[WIDTH], statistics[2];
        load_words(sums, (__global const uchar *)(kept + vector * WIDTH), WIDTH);
        load_words(statistics, (__global const uchar *)(kept + CHANNELS), 2);
        const Softmax other = {as_float(statistics[0]), as_float(statistics[1])};
        const float2 factors = softmax_merge(&state, other);
        EACH(e, WIDTH) acc[e] = acc[e] * factors.x + as_float(sums[e]) * factors.y;
    }
    finish_vector(args, batch, row, vector, acc, state);
}

// The second launch: a work-item for each vector.
INLINE void merge_splits(const Args *args) {
    const index_t line = get_global_id(0) / VECTORS;
    if (line < args->lines) merge_vector(args, args->splits.value, line / args->rows, line % args->rows, get_global_id(0) % VECTORS);
}
