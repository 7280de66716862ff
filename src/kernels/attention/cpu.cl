// Attention on a CPU. A work-group is one work-item, which is one core, and makes one tile.
//
// A vector holds neighbouring rows. Both products then multiply one scalar of a key or a value by
// VECTORS vectors, and the softmax never crosses lanes. Each block of keys, and then of values, is
// first widened into an array that stays in the cache.
// Edges: rows and keys past the last repeat it, and are then dropped.

// With VECTORS, the sums that stay in registers.
#define STRIP 4
#define EACH_VECTOR UNROLL for (uint v = 0; v < VECTORS; v++)
#define OF_ROW(vectors, r) ((float *)(vectors))[r]
#define DEPTH(number) (RUNS_##number * DEPTH_LANES)
// Below this, a weight would be subnormal.
#define LEAST_EXPONENT -87.0f

// sums[i] += scalars[i * i_step + t * t_step] * vectors[t], over the terms t.
#define MULTIPLY(sums, count, scalars, i_step, t_step, vectors, terms)                          \
    ROLLED for (size_t first = 0; first < (count); first += STRIP) {                            \
        vector_t held[STRIP][VECTORS];                                                          \
        EACH_LANE(STRIP) EACH_VECTOR held[lane][v] = sums[first + lane][v];                     \
        ROLLED for (size_t t = 0; t < (terms); t++) EACH_LANE(STRIP) EACH_VECTOR                \
            held[lane][v] += scalars[(first + lane) * (i_step) + t * (t_step)] * vectors[t][v]; \
        EACH_LANE(STRIP) EACH_VECTOR sums[first + lane][v] = held[lane][v];                     \
    }

#define READ_QUERIES(number)                                                                            \
    vector_t queries_##number[DEPTH(number)][VECTORS];                                                  \
    ROLLED for (uint r = 0; r < TILE_ROWS; r++) ROLLED for (uint run = 0; run < RUNS_##number; run++) { \
        float terms[DEPTH_LANES];                                                                       \
        QUERY_##number(tile.batch, tile.row + min(r, rows - 1), run, terms)                             \
        EACH_LANE(DEPTH_LANES) OF_ROW(queries_##number[run * DEPTH_LANES + lane], r) = terms[lane];     \
    }

#define READ_BLOCK(LOAD, runs, lanes, to)                                 \
    float to[BLOCK * (runs) * lanes];                                     \
    ROLLED for (uint i = 0; i < (count + STRIP - 1) / STRIP * STRIP; i++) \
        ROLLED for (uint run = 0; run < (runs); run++)                    \
            LOAD(tile.batch, block * BLOCK + min(i, count - 1), run, (to + (i * (runs) + run) * lanes))

#define MULTIPLY_KEYS(number) {                                                           \
    READ_BLOCK(KEY_##number, RUNS_##number, DEPTH_LANES, keys)                            \
    for (uint i = 0; i < BLOCK; i++) EACH_VECTOR raw[number][i][v] = 0;                   \
    MULTIPLY(raw[number], count, keys, DEPTH(number), 1, queries_##number, DEPTH(number)) \
}

// The hint keeps a compiler from making vectors of work-items.
__attribute__((vec_type_hint(vector_t))) KERNEL attention(PARAMETERS) {
    if (MERGES) MERGE_PARTS
    Tile tile;
    LOCATE(tile, (index_t)get_group_id(0))
    index_t reach, least_reach, block, end;
    FIND_BLOCKS(tile, reach, block, end)
    REACH(tile.batch, tile.row, least_reach)
    float scale;
    SCALE(tile.batch, 0, scale)
    const uint rows = LAST_ROW(tile) + 1 - tile.row;
    READ_QUERIES(0)
#if RUNS_1
    READ_QUERIES(1)
#endif
    vector_t sums[CHANNELS][VECTORS], peaks[VECTORS], totals[VECTORS];
    for (uint i = 0; i < CHANNELS; i++) EACH_VECTOR sums[i][v] = 0;
    EACH_VECTOR peaks[v] = HAS_SOFTMAX ? -INFINITY : 0, totals[v] = 0;

    ROLLED for (; block < end; block++) {
        const uint count = min((index_t)BLOCK, reach - block * BLOCK);
        vector_t raw[2][BLOCK][VECTORS], (*const weights)[VECTORS] = raw[0];
        MULTIPLY_KEYS(0)
#if RUNS_1
        MULTIPLY_KEYS(1)
#endif
        bool is_seen[BLOCK];
        ROLLED for (uint i = 0; i < count; i++) {
            const index_t key = block * BLOCK + i;
            is_seen[i] = !MASKS_WITHIN_REACH;
            if (scale > 0 && key < least_reach) EACH_VECTOR weights[i][v] *= scale;
            else for (uint r = 0; r < rows; r++) {
                const float own[] = {OF_ROW(raw[0][i], r), RUNS_1 ? OF_ROW(raw[1][i], r) : 0};
                SCORE(tile.batch, tile.row + r, key, own, OF_ROW(weights[i], r))
            }
            for (uint r = 0; r < rows && !is_seen[i]; r++) is_seen[i] = HAS_WEIGHT(OF_ROW(weights[i], r));
        }
        if (HAS_SOFTMAX) ROLLED for (uint v = 0; v < VECTORS; v++) {
            vector_t peak = peaks[v];
            for (uint i = 0; i < count; i++) peak = fmax(peak, weights[i][v]);
            const vector_t base = select(peak, (vector_t)0, peak == -INFINITY), fade = exp(peaks[v] - base);
            vector_t total = totals[v] * fade;
            ROLLED for (uint i = 0; i < count; i++) {
                // Some runtimes take a slow path for what underflows.
                const vector_t lowered = weights[i][v] - base;
                const vector_t raised = exp(select(lowered, (vector_t)0, lowered < LEAST_EXPONENT));
                total += weights[i][v] = select(raised, (vector_t)0, lowered < LEAST_EXPONENT);
            }
            for (uint i = 0; i < CHANNELS; i++) sums[i][v] *= fade;
            peaks[v] = peak, totals[v] = total;
        }
        READ_BLOCK(VALUE, CHANNELS / LANES, LANES, values)
        if (MASKS_WITHIN_REACH) ROLLED for (uint i = 0; i < count; i++)
            if (!is_seen[i]) for (uint channel = 0; channel < CHANNELS; channel++) values[i * CHANNELS + channel] = 0;
        MULTIPLY(sums, CHANNELS, values, 1, CHANNELS, weights, count)
    }

    ROLLED for (uint r = 0; r < rows; r++) ROLLED for (uint run = 0; run < CHANNELS / LANES; run++) {
        float results[LANES];
        EACH_LANE(LANES) results[lane] = OF_ROW(sums[run * LANES + lane], r);
        if (PARTS > 1) KEEP_PART(tile, tile.row + r, run, results, OF_ROW(peaks, r), OF_ROW(totals, r))
        else FINISH(tile.batch, tile.row + r, run, results, OF_ROW(peaks, r), OF_ROW(totals, r))
    }
}
