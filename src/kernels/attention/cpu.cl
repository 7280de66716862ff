// Attention on a CPU. A work-group is one work-item, which is one core, and makes one tile.
//
// A vector holds neighbouring rows. Both GEMMs then multiply one scalar of a key or a value by
// ROW_VECTORS vectors, and the softmax never crosses a vector. Each block of keys, and then of
// values, is first converted into an array that stays in the cache.
// Edges: rows and keys past the last repeat it, and are then dropped.

// With ROW_VECTORS, the accumulators that stay in registers.
enum { STRIP = 4 };

// A value for each row of the tile.
typedef vector_t Column[ROW_VECTORS];

INLINE float *rows_of(vector_t *column) { return (float *)column; }

// acc[i] += scalars[i * i_step + k * k_step] * columns[k], for each i below `count` and k below
// `depth`.
INLINE void multiply(Column *acc, uint count, const float *scalars, const size_t i_step, const size_t k_step, Column *columns, uint depth) {
    ROLLED for (size_t first = 0; first < count; first += STRIP) {
        Column held[STRIP];
        EACH(i, STRIP) EACH(v, ROW_VECTORS) held[i][v] = acc[first + i][v];
        ROLLED for (size_t k = 0; k < depth; k++)
            EACH(i, STRIP) EACH(v, ROW_VECTORS) held[i][v] += scalars[(first + i) * i_step + k * k_step] * columns[k][v];
        EACH(i, STRIP) EACH(v, ROW_VECTORS) acc[first + i][v] = held[i][v];
    }
}

INLINE void read_queries(const Args *args, const uint gemm, Tile tile, uint rows, Column *queries) {
    ROLLED for (uint r = 0; r < TILE_ROWS; r++) ROLLED for (uint vector = 0; vector < depth_of(gemm) / DEPTH_WIDTH; vector++) {
        float values[DEPTH_WIDTH];
        load_query(args, gemm, tile.batch, tile.row + min(r, rows - 1), vector, values);
        EACH(e, DEPTH_WIDTH) rows_of(queries[vector * DEPTH_WIDTH + e])[r] = values[e];
    }
}

// The raw scores of `count` keys from `first` on.
INLINE void multiply_keys(const Args *args, const uint gemm, index_t batch, index_t first, uint count, Column *queries, Column *raw) {
    const uint depth = depth_of(gemm);
    float keys[BLOCK * MAX(FIRST_DEPTH, SECOND_DEPTH)];
    ROLLED for (uint i = 0; i < (count + STRIP - 1) / STRIP * STRIP; i++) NOT_VECTORIZED for (uint vector = 0; vector < depth / DEPTH_WIDTH; vector++)
        load_key(args, gemm, batch, first + min(i, count - 1), vector, keys + i * depth + vector * DEPTH_WIDTH);
    for (uint i = 0; i < BLOCK; i++) EACH(v, ROW_VECTORS) raw[i][v] = 0;
    multiply(raw, count, keys, depth, 1, queries, depth);
}

// Turns `count` keys' scores into weights, and rescales `acc` to suit.
INLINE void weigh(Column *scores, uint count, Softmax *states, Column *acc) {
    Column maxima, bases, rescales, sums;
    EACH(v, ROW_VECTORS) maxima[v] = -INFINITY, sums[v] = 0;
    for (uint i = 0; i < count; i++) EACH(v, ROW_VECTORS) maxima[v] = fmax(maxima[v], scores[i][v]);
    ROLLED for (uint r = 0; r < TILE_ROWS; r++) {
        rows_of(rescales)[r] = softmax_rescale(&states[r], rows_of(maxima)[r], 0);
        rows_of(bases)[r] = softmax_base(states[r]);
    }
    ROLLED for (uint v = 0; v < ROW_VECTORS; v++) {
        ROLLED for (uint i = 0; i < count; i++) {
            // Some runtimes take a slow path for a weight that would be subnormal.
            const vector_t lowered = scores[i][v] - bases[v];
            const vector_t weight = exp(select(lowered, (vector_t)0, lowered < -87.0f));
            sums[v] += scores[i][v] = select(weight, (vector_t)0, lowered < -87.0f);
        }
        for (uint i = 0; i < CHANNELS; i++) acc[i][v] *= rescales[v];
    }
    ROLLED for (uint r = 0; r < TILE_ROWS; r++) states[r].row_sum += rows_of(sums)[r];
}

INLINE void multiply_values(const Args *args, index_t batch, index_t first, uint count, const bool *is_seen, Column *weights, Column *acc) {
    float values[BLOCK * CHANNELS];
    ROLLED for (uint i = 0; i < count; i++) {
        NOT_VECTORIZED for (uint vector = 0; vector < VECTORS; vector++) load_value(args, batch, first + i, vector, values + i * CHANNELS + vector * WIDTH);
        if (HAS_GAPS && !is_seen[i]) for (uint channel = 0; channel < CHANNELS; channel++) values[i * CHANNELS + channel] = 0;
    }
    multiply(acc, CHANNELS, values, 1, CHANNELS, weights, count);
}

INLINE void attend(const Args *args, Tile tile) {
    const Range unmasked = seen_by_any(args, tile.batch, last_row(args, tile.row), tile.row);
    const float scale = score_scale(args, tile.batch);
    const uint rows = last_row(args, tile.row) + 1 - tile.row;
    Column queries[DEPTH], acc[CHANNELS];
    Softmax states[TILE_ROWS];
    read_queries(args, 0, tile, rows, queries);
    if (SECOND_DEPTH) read_queries(args, 1, tile, rows, queries + FIRST_DEPTH);
    for (uint i = 0; i < CHANNELS; i++) EACH(v, ROW_VECTORS) acc[i][v] = 0;
    for (uint r = 0; r < TILE_ROWS; r++) states[r] = softmax_start();

    ROLLED for (index_t block = tile.blocks.begin; block < tile.blocks.end; block++) {
        const index_t first = block * BLOCK;
        const uint count = min((index_t)BLOCK, tile.keys.end - first);
        Column scores[BLOCK], seconds[SECOND_DEPTH ? BLOCK : 1];
        multiply_keys(args, 0, tile.batch, first, count, queries, scores);
        if (SECOND_DEPTH) multiply_keys(args, 1, tile.batch, first, count, queries + FIRST_DEPTH, seconds);
        bool is_seen[BLOCK];
        ROLLED for (uint i = 0; i < count; i++) {
            float *const own = rows_of(scores[i]);
            if (IS_SCALED && scale > 0 && holds(unmasked, first + i, 1)) EACH(v, ROW_VECTORS) scores[i][v] *= scale;
            else for (uint r = 0; r < rows; r++) own[r] = score_of(args, tile.batch, tile.row + r, first + i, own[r], SECOND_DEPTH ? rows_of(seconds[i])[r] : 0);
            is_seen[i] = !HAS_GAPS;
            for (uint r = 0; r < rows && !is_seen[i]; r++) is_seen[i] = has_weight(own[r]);
        }
        if (HAS_SOFTMAX) weigh(scores, count, states, acc);
        multiply_values(args, tile.batch, first, count, is_seen, scores, acc);
    }

    ROLLED for (uint r = 0; r < rows; r++) ROLLED for (uint vector = 0; vector < VECTORS; vector++) {
        float results[WIDTH];
        EACH(e, WIDTH) results[e] = rows_of(acc[vector * WIDTH + e])[r];
        end_vector(args, tile, tile.row + r, vector, results, states[r]);
    }
}

// The hint keeps a compiler from making vectors of work-items.
__attribute__((vec_type_hint(vector_t))) KERNEL attention_cpu(PARAMETERS) {
    const Args args = ARGUMENTS;
    if (args.merges) merge_splits(&args);
    else attend(&args, tile_at(&args, first_tile()));
}
