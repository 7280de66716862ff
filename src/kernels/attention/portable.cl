// Attention on any GPU: a work-group makes one tile, and its scores never leave it.
//
// The tile's queries stay in local memory. In each block, a work-item first owns one key, which it
// reads straight from memory and scores for every row. Then it owns one run of channels and every
// SLICES-th value. So each key and value is read once for the tile, and few rows waste nothing.
// The softmax is online: when a row's peak rises, what was summed before it fades.
// Edges: rows and keys past the last repeat it, and are then dropped.

#define SLICES (GROUP_SIZE / RUN_ITEMS)
// The work-items that share a row's search for its peak, and its total.
#define TEAM 4
#define EACH_ROW UNROLL for (uint r = 0; r < TILE_ROWS; r++)
#define SYNC barrier(CLK_LOCAL_MEM_FENCE)
#define MOST(a, b) ((a) > (b) ? (a) : (b))

// Combines each row of `weights` into TEAM values in `shares`.
#define GATHER(combine) {                                                 \
    SYNC;                                                                 \
    if (item < TEAM * TILE_ROWS) {                                        \
        float share = weights[item];                                      \
        _Pragma("unroll 8") for (uint i = 1; i < BLOCK / TEAM; i++)       \
            share = combine(share, weights[item + i * TEAM * TILE_ROWS]); \
        shares[item] = share;                                             \
    }                                                                     \
    SYNC;                                                                 \
}

#define READ_QUERIES(LOAD, runs, to)                                                    \
    ROLLED for (uint i = item; i < runs * TILE_ROWS; i += GROUP_SIZE) {                 \
        float terms[DEPTH_LANES];                                                       \
        LOAD(tile.batch, min(tile.row + i % TILE_ROWS, ROWS - 1), i / TILE_ROWS, terms) \
        EACH_LANE(DEPTH_LANES) (to)[(i / TILE_ROWS * DEPTH_LANES + lane) * TILE_ROWS + i % TILE_ROWS] = terms[lane]; \
    }

#define MULTIPLY(LOAD, runs, from, number)               \
    UNROLL_LOADS for (uint run = 0; run < runs; run++) { \
        float terms[DEPTH_LANES];                        \
        LOAD(tile.batch, key, run, terms)                \
        EACH_LANE(DEPTH_LANES) EACH_ROW raw[r][number] += terms[lane] * (from)[(run * DEPTH_LANES + lane) * TILE_ROWS + r]; \
    }

// Few rows wait on memory, so they ask for more of it at once.
#if TILE_ROWS <= 4
#define UNROLL_LOADS _Pragma("unroll 8")
#else
#define UNROLL_LOADS ROLLED
#endif

KERNEL attention(PARAMETERS) {
    // The queries, and at the end the results.
    __local float pool[TILE_ROWS * MOST((RUNS_0 + RUNS_1) * DEPTH_LANES, CHANNELS)] __attribute__((aligned(16)));
    __local float weights[BLOCK * TILE_ROWS] __attribute__((aligned(16))), shares[TEAM * TILE_ROWS], last_peaks[TILE_ROWS];
    __local uchar is_seen[BLOCK];
    if (MERGES) MERGE_PARTS
    const uint item = get_local_id(0), slice = item / RUN_ITEMS, own_run = item % RUN_ITEMS;
    const bool has_run = own_run < CHANNELS / LANES;
    Tile tile;
    LOCATE(tile, (index_t)get_group_id(0))
    index_t reach, block, end;
    FIND_BLOCKS(tile, reach, block, end)
    READ_QUERIES(QUERY_0, RUNS_0, pool)
#if RUNS_1
    __local float *const second = pool + RUNS_0 * DEPTH_LANES * TILE_ROWS;
    READ_QUERIES(QUERY_1, RUNS_1, second)
#endif
    float sums[TILE_ROWS][LANES], peaks[TILE_ROWS], totals[TILE_ROWS];
    EACH_ROW {
        peaks[r] = HAS_SOFTMAX ? -INFINITY : 0, totals[r] = 0;
        EACH_LANE(LANES) sums[r][lane] = 0;
    }
    SYNC;

    ROLLED for (; block < end; block++) {
        const uint count = min((index_t)BLOCK, reach - block * BLOCK);
        const index_t key = block * BLOCK + min(item, count - 1);
        float raw[TILE_ROWS][2], scores[TILE_ROWS];
        EACH_ROW raw[r][0] = raw[r][1] = 0;
        MULTIPLY(KEY_0, RUNS_0, pool, 0)
#if RUNS_1
        MULTIPLY(KEY_1, RUNS_1, second, 1)
#endif
        bool has_weight = false;
        EACH_ROW {
            SCORE(tile.batch, min(tile.row + r, ROWS - 1), key, raw[r], scores[r])
            if (item >= count) scores[r] = -INFINITY;
            weights[item * TILE_ROWS + r] = scores[r];
            has_weight |= HAS_WEIGHT(scores[r]);
        }
        if (MASKS_WITHIN_REACH) is_seen[item] = has_weight;
#if HAS_SOFTMAX
        GATHER(fmax)
        EACH_ROW {
            float peak = peaks[r];
            EACH_LANE(TEAM) peak = fmax(peak, shares[lane * TILE_ROWS + r]);
            const float fade = exp_real(peaks[r] - base_of(peak));
            const float weight = exp_real(scores[r] - base_of(peak));
            peaks[r] = peak, totals[r] = totals[r] * fade + weight;
            EACH_LANE(LANES) sums[r][lane] *= fade;
            weights[item * TILE_ROWS + r] = weight;
        }
#endif
        SYNC;
        if (has_run) UNROLL_LOADS for (uint i = slice; i < count; i += SLICES) {
            float terms[LANES];
            VALUE(tile.batch, block * BLOCK + i, own_run, terms)
            if (MASKS_WITHIN_REACH) EACH_LANE(LANES) terms[lane] = is_seen[i] ? terms[lane] : 0;
            EACH_ROW EACH_LANE(LANES) sums[r][lane] += weights[i * TILE_ROWS + r] * terms[lane];
        }
        SYNC;
    }

    EACH_ROW {
        weights[item * TILE_ROWS + r] = totals[r];
        if (item == 0) last_peaks[r] = peaks[r];
    }
    GATHER(add_real)
    ROLLED for (uint turn = 0; turn < SLICES; turn++) {
        if (has_run && slice == turn) EACH_ROW EACH_LANE(LANES) {
            __local float *const result = pool + r * CHANNELS + own_run * LANES + lane;
            *result = turn ? *result + sums[r][lane] : sums[r][lane];
        }
        SYNC;
    }
    if (has_run) ROLLED for (uint r = slice; r < TILE_ROWS && tile.row + r < ROWS; r += SLICES) {
        __local const float *const results = pool + r * CHANNELS + own_run * LANES;
        float total = 0;
        EACH_LANE(TEAM) total += shares[lane * TILE_ROWS + r];
        if (PARTS > 1) KEEP_PART(tile, tile.row + r, own_run, results, last_peaks[r], total)
        else FINISH(tile.batch, tile.row + r, own_run, results, last_peaks[r], total)
    }
}
