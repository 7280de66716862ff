// Attention on any GPU: a work-group makes one tile, and its scores never leave it.
//
// The tile's queries stay in local memory. In each block, a work-item first owns one key, which it
// reads straight from memory and scores for every row. Then it owns one vector of channels and
// every SLICES-th value. So each key and value is read once for the tile, and few rows waste
// nothing.
// Edges: rows and keys past the last repeat it, and are then dropped.

// TEAM work-items share the search for a row's maximum, and its sum.
enum { SLICES = GROUP_SIZE / VECTOR_ITEMS, TEAM = 4 };

// Few rows wait on memory, so they ask for more of it at once.
#if TILE_ROWS <= 4
#define UNROLL_LOADS _Pragma("unroll 8")
#else
#define UNROLL_LOADS ROLLED
#endif

// Combines each row of `weights` into TEAM values in `shares`: their maxima, or else their sums.
INLINE void gather_rows(__local const float *weights, __local float *shares, const bool takes_max) {
    const uint item = get_local_id(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < TEAM * TILE_ROWS) {
        float share = weights[item];
        _Pragma("unroll 8") for (uint i = 1; i < BLOCK / TEAM; i++) {
            const float next = weights[item + i * TEAM * TILE_ROWS];
            share = takes_max ? fmax(share, next) : share + next;
        }
        shares[item] = share;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

// Local memory has all rows side by side, for each place along the depth.
INLINE void read_queries(const Args *args, const uint gemm, Tile tile, __local float *queries) {
    ROLLED for (uint i = get_local_id(0); i < depth_of(gemm) / DEPTH_WIDTH * TILE_ROWS; i += GROUP_SIZE) {
        float values[DEPTH_WIDTH];
        load_query(args, gemm, tile.batch, min(tile.row + i % TILE_ROWS, args->rows - 1), i / TILE_ROWS, values);
        EACH(e, DEPTH_WIDTH) queries[(i / TILE_ROWS * DEPTH_WIDTH + e) * TILE_ROWS + i % TILE_ROWS] = values[e];
    }
}

INLINE void multiply_key(const Args *args, const uint gemm, index_t batch, index_t key, __local const float *queries, float *raw) {
    UNROLL_LOADS for (uint vector = 0; vector < depth_of(gemm) / DEPTH_WIDTH; vector++) {
        float values[DEPTH_WIDTH];
        load_key(args, gemm, batch, key, vector, values);
        EACH(e, DEPTH_WIDTH) EACH(r, TILE_ROWS) raw[r] += values[e] * queries[(vector * DEPTH_WIDTH + e) * TILE_ROWS + r];
    }
}

KERNEL attention_portable(PARAMETERS) {
    // The queries, and at the end the results.
    __local float pool[TILE_ROWS * MAX(DEPTH, CHANNELS)] __attribute__((aligned(16)));
    __local float weights[BLOCK * TILE_ROWS] __attribute__((aligned(16))), shares[TEAM * TILE_ROWS], maxima[TILE_ROWS];
    __local uchar is_seen[BLOCK];
    const Args args = ARGUMENTS;
    if (args.merges) {
        merge_splits(&args);
        return;
    }
    const uint item = get_local_id(0), slice = item / VECTOR_ITEMS, vector = item % VECTOR_ITEMS;
    const bool has_vector = vector < VECTORS;
    const Tile tile = tile_at(&args, first_tile());
    __local float *const second_queries = pool + FIRST_DEPTH * TILE_ROWS;
    read_queries(&args, 0, tile, pool);
    if (SECOND_DEPTH) read_queries(&args, 1, tile, second_queries);
    // Each row_sum is only the work-item's share.
    Softmax states[TILE_ROWS];
    float acc[TILE_ROWS][WIDTH];
    EACH(r, TILE_ROWS) {
        states[r] = softmax_start();
        EACH(e, WIDTH) acc[r][e] = 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    ROLLED for (index_t block = tile.blocks.begin; block < tile.blocks.end; block++) {
        const uint count = min((index_t)BLOCK, tile.keys.end - block * BLOCK);
        const index_t key = block * BLOCK + min(item, count - 1);
        float scores[TILE_ROWS], seconds[TILE_ROWS];
        EACH(r, TILE_ROWS) scores[r] = seconds[r] = 0;
        multiply_key(&args, 0, tile.batch, key, pool, scores);
        if (SECOND_DEPTH) multiply_key(&args, 1, tile.batch, key, second_queries, seconds);
        bool is_key_seen = false;
        EACH(r, TILE_ROWS) {
            scores[r] = score_of(&args, tile.batch, min(tile.row + r, args.rows - 1), key, scores[r], seconds[r]);
            if (item >= count) scores[r] = -INFINITY;
            weights[item * TILE_ROWS + r] = scores[r];
            is_key_seen |= has_weight(scores[r]);
        }
        if (HAS_GAPS) is_seen[item] = is_key_seen;
        if (HAS_SOFTMAX) {
            gather_rows(weights, shares, true);
            EACH(r, TILE_ROWS) {
                float block_max = shares[r];
                UNROLL for (uint i = 1; i < TEAM; i++) block_max = fmax(block_max, shares[i * TILE_ROWS + r]);
                const float rescale = softmax_rescale(&states[r], block_max, 0), weight = softmax_weight(states[r], scores[r]);
                states[r].row_sum += weight;
                EACH(e, WIDTH) acc[r][e] *= rescale;
                weights[item * TILE_ROWS + r] = weight;
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (has_vector) UNROLL_LOADS for (uint i = slice; i < count; i += SLICES) {
            float values[WIDTH];
            load_value(&args, tile.batch, block * BLOCK + i, vector, values);
            if (HAS_GAPS) EACH(e, WIDTH) values[e] = is_seen[i] ? values[e] : 0;
            EACH(r, TILE_ROWS) EACH(e, WIDTH) acc[r][e] += weights[i * TILE_ROWS + r] * values[e];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    EACH(r, TILE_ROWS) {
        weights[item * TILE_ROWS + r] = states[r].row_sum;
        if (item == 0) maxima[r] = states[r].row_max;
    }
    gather_rows(weights, shares, false);
    ROLLED for (uint turn = 0; turn < SLICES; turn++) {
        if (has_vector && slice == turn) EACH(r, TILE_ROWS) EACH(e, WIDTH) {
            __local float *const result = pool + r * CHANNELS + vector * WIDTH + e;
            *result = turn ? *result + acc[r][e] : acc[r][e];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (has_vector) ROLLED for (uint r = slice; r < TILE_ROWS && tile.row + r < args.rows; r += SLICES) {
        Softmax state = {maxima[r], 0};
        float results[WIDTH];
        EACH(i, TEAM) state.row_sum += shares[i * TILE_ROWS + r];
        EACH(e, WIDTH) results[e] = pool[r * CHANNELS + vector * WIDTH + e];
        end_vector(&args, tile, tile.row + r, vector, results, state);
    }
}
