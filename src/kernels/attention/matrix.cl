// Attention on a matrix unit whose lanes each have one column of accumulators, as Intel's and AMD's do.
//
// Both products are made transposed: keys by queries, and then channels by queries. So a lane has
// scores of one query alone, and its weights are the second product's B as they lie in its registers.
// A warp owns ROW_FRAGMENTS fragments of queries, which stay in local memory. A block's values are
// fetched while its scores are made, and the next block's keys while its weights are applied.
// Where a lane has no room for all channels, PARTS warps divide them, and each makes the same scores.
// Edges: the copies give zeros past the operands. Rows past the last take its mask, and are dropped.

enum {
    OPERAND_VALUES,
    OPERAND_QUERIES,
    OPERAND_KEYS = OPERAND_QUERIES + 2,
    WARP_CHANNELS = CHANNELS / PARTS,
    // A lane's, for one fragment of queries: of a block, of 16 keys, and of its warp's channels.
    SCORES = BLOCK / FRAGMENT_M * FRAGMENT_ACC,
    SLICE_SCORES = 16 / FRAGMENT_M * FRAGMENT_ACC,
    RESULTS = WARP_CHANNELS / FRAGMENT_M * FRAGMENT_ACC,
    // Each GEMM has such tiles.
    QUERY_BYTES = TILE_ROWS * DEPTH_CHUNKS * 16,
    KEY_BYTES = BLOCK * DEPTH_CHUNKS * 16,
    KEYS_START = GEMMS * QUERY_BYTES,
    VALUES_START = KEYS_START + GEMMS * KEY_BYTES,
    // The chunks that a work-item holds of each tile, at most.
    QUERIES_HELD = (QUERY_BYTES / 16 + GROUP_SIZE - 1) / GROUP_SIZE,
    KEYS_HELD = (KEY_BYTES / 16 + GROUP_SIZE - 1) / GROUP_SIZE,
    VALUES_HELD = (CHANNELS * BLOCK / 16 + GROUP_SIZE - 1) / GROUP_SIZE * 2,
};

typedef float Scores[ROW_FRAGMENTS][GEMMS][SCORES];
typedef uint Weights[ROW_FRAGMENTS][BLOCK / 16][FRAGMENT_WORDS];

INLINE TileCopy copy_of(const uint operand) {
    const bool is_keys = operand >= OPERAND_KEYS;
    const TileCopy values = {operand, CHANNELS, BLOCK / 8, true, false}, others = {operand, is_keys ? BLOCK : TILE_ROWS, DEPTH_CHUNKS, is_keys, true};
    return operand == OPERAND_VALUES ? values : others;
}

INLINE uint warp_row(void) { return warp_id() / PARTS * ROW_FRAGMENTS * FRAGMENT_N; }
INLINE uint warp_channel(void) { return warp_id() % PARTS * WARP_CHANNELS; }

INLINE index_t own_row(Tile tile, const uint r) { return tile.row + warp_row() + r * FRAGMENT_N + accumulator_column(lane_id(), 0); }

INLINE void fetch_keys(const Args *args, Tile tile, index_t block, uint4 (*fetched)[KEYS_HELD]) {
    EACH(gemm, GEMMS) fetch_tile(args, copy_of(OPERAND_KEYS + gemm), tile.batch, block, 0, fetched[gemm]);
}

INLINE void multiply_keys(Scores scores, __local const uchar *pool) {
    EACH(r, ROW_FRAGMENTS) EACH(gemm, GEMMS) EACH(i, SCORES) scores[r][gemm][i] = 0;
    // Unrolled, it would keep an address for each slice.
    EACH(gemm, GEMMS) ROLLED for (uint slice = 0; slice < (gemm ? SECOND_SLICES : FIRST_SLICES); slice++) {
        uint keys[FRAGMENT_WORDS], queries[ROW_FRAGMENTS][FRAGMENT_WORDS];
        EACH(r, ROW_FRAGMENTS) read_fragment(queries[r], false, pool + gemm * QUERY_BYTES, DEPTH_CHUNKS, warp_row(), r, slice);
        EACH(i, BLOCK / FRAGMENT_M) {
            read_fragment(keys, true, pool + KEYS_START + gemm * KEY_BYTES, DEPTH_CHUNKS, 0, i, slice);
            EACH(r, ROW_FRAGMENTS) mma(scores[r][gemm] + i * FRAGMENT_ACC, keys, queries[r]);
        }
    }
}

// Takes a row's raw scores through their formula. `seen` gets the block's number for each key that has
// a weight.
INLINE void score_row(const Args *args, Tile tile, index_t row, index_t block, float (*scores)[SCORES], __local uint *seen) {
    EACH(i, SCORES) {
        const index_t key = block * BLOCK + stacked_row(i);
        const float score = score_of(args, tile.batch, min(row, args->rows - 1), min(key, args->keys - 1), scores[0][i], scores[GEMMS - 1][i]);
        scores[0][i] = key < tile.keys.end ? score : HAS_SOFTMAX ? -INFINITY : 0;
        if (HAS_GAPS && row < args->rows && has_weight(scores[0][i])) seen[stacked_row(i)] = block;
    }
}

// With this slack the results are seldom rescaled, and weights stay under 2^8, which f16 holds.
INLINE void softmax_update(float *scores, Softmax *state, float *results) {
    float block_max = scores[0];
    EACH(i, SCORES) block_max = fmax(block_max, scores[i]);
    const float rescale = softmax_rescale(state, max_over_column(block_max), 5.5f);
    if (rescale != 1) EACH(i, RESULTS) results[i] *= rescale;
    EACH(i, SCORES) state->row_sum += scores[i] = native_exp2((scores[i] - softmax_base(*state)) * M_LOG2E_F);
}

INLINE void narrow_weights(uint (*weights)[FRAGMENT_WORDS], const float *scores) {
    EACH(slice, BLOCK / 16) {
        uint pairs[SLICE_SCORES / 2];
        const float *const own = scores + slice * SLICE_SCORES;
        EACH(e, SLICE_SCORES / 2) pairs[e] = IS_BF16 ? encode_two_bf16(own[2 * e], own[2 * e + 1]) : encode_two_f16(own[2 * e], own[2 * e + 1]);
        rows_as_terms(weights[slice], pairs);
    }
}

// Zeros take the place of an unseen key's value.
INLINE void stage_values(Tile tile, index_t block, uint4 *fetched, __local const uint *seen, __local uchar *to) {
    const TileCopy copy = copy_of(OPERAND_VALUES);
    if (HAS_GAPS) barrier(CLK_LOCAL_MEM_FENCE);
    EACH(i, shares_of(copy)) EACH(j, 2) {
        const uint key = share_at(copy, i).down + j;
        if (HAS_GAPS ? seen[key] != (uint)block : block * BLOCK + key >= tile.keys.end) fetched[2 * i + j] = 0;
    }
    stage_tile(copy, fetched, to);
}

INLINE void multiply_values(float (*results)[RESULTS], Weights weights, local_t values) {
    EACH(slice, BLOCK / 16) EACH(i, WARP_CHANNELS / FRAGMENT_M) {
        uint words[FRAGMENT_WORDS];
        read_fragment(words, true, values, BLOCK / 8, warp_channel(), i, slice);
        EACH(r, ROW_FRAGMENTS) mma(results[r] + i * FRAGMENT_ACC, words, weights[r][slice]);
    }
}

// The loop is rolled, so that a long store is compiled once.
INLINE void store_row(const Args *args, Tile tile, index_t row, const float *results, Softmax state) {
    state.row_sum = sum_over_column(state.row_sum);
    if (row < args->rows) ROLLED for (uint first = 0; first < RESULTS; first += FRAGMENT_ACC) {
        float own[FRAGMENT_ACC];
        UNROLL for (uint i = 0; i < RESULTS; i += FRAGMENT_ACC) if (i == first) EACH(e, FRAGMENT_ACC) own[e] = results[i + e];
        UNROLL for (uint e = 0; e < FRAGMENT_ACC; e += WIDTH) end_vector(args, tile, row, (warp_channel() + stacked_row(first + e)) / WIDTH, own + e, state);
    }
}

KERNEL attention_matrix(PARAMETERS) {
    __local uchar pool[VALUES_START + CHANNELS * BLOCK * 2] __attribute__((aligned(16)));
    __local uint seen[BLOCK];
    const Args args = ARGUMENTS;
    if (args.merges) {
        merge_splits(&args);
        return;
    }
    const Tile tile = tile_at(&args, first_tile());
    if (HAS_GAPS && get_local_id(0) < BLOCK) seen[get_local_id(0)] = ~0u;
    EACH(gemm, GEMMS) {
        uint4 queries[QUERIES_HELD];
        fetch_tile(&args, copy_of(OPERAND_QUERIES + gemm), tile.batch, tile.row / TILE_ROWS, 0, queries);
        stage_tile(copy_of(OPERAND_QUERIES + gemm), queries, pool + gemm * QUERY_BYTES);
    }
    // Each row_sum is only the lane's share.
    Softmax states[ROW_FRAGMENTS];
    float results[ROW_FRAGMENTS][RESULTS];
    EACH(r, ROW_FRAGMENTS) {
        states[r] = softmax_start();
        EACH(i, RESULTS) results[r][i] = 0;
    }

    uint4 keys[GEMMS][KEYS_HELD], values[VALUES_HELD];
    fetch_keys(&args, tile, tile.blocks.begin, keys);
    ROLLED for (index_t block = tile.blocks.begin; block < tile.blocks.end; block++) {
        EACH(gemm, GEMMS) stage_tile(copy_of(OPERAND_KEYS + gemm), keys[gemm], pool + KEYS_START + gemm * KEY_BYTES);
        barrier(CLK_LOCAL_MEM_FENCE);
        fetch_tile(&args, copy_of(OPERAND_VALUES), tile.batch, 0, block, values);
        Scores scores;
        Weights weights;
        multiply_keys(scores, pool);
        EACH(r, ROW_FRAGMENTS) {
            score_row(&args, tile, own_row(tile, r), block, scores[r], seen);
            if (HAS_SOFTMAX) softmax_update(scores[r][0], &states[r], results[r]);
            narrow_weights(weights[r], scores[r][0]);
        }
        stage_values(tile, block, values, seen, pool + VALUES_START);
        barrier(CLK_LOCAL_MEM_FENCE);
        fetch_keys(&args, tile, block + 1, keys);
        multiply_values(results, weights, pool + VALUES_START);
    }
    EACH(r, ROW_FRAGMENTS) store_row(&args, tile, own_row(tile, r), results[r], states[r]);
}
