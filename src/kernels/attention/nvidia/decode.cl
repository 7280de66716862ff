// Attention of a few rows on NVIDIA's tensor cores, at the pace of memory.
//
// The warps of a work-group take its blocks of keys in turn. Keys and values go from memory straight
// to registers, through a formula that may gather pages and dequantize. A lane loads whole vectors,
// so depth and channels are in an order of its own, which queries and results follow.
// A block's words are asked for while the one before is multiplied, and its pages a block before that.
// The warps' results meet in local memory. The last split to end merges them all.
// Edges: keys past the last repeat it. Zeros take the place of an unseen key's value.

// Generated.
INLINE void load_query(const Args *args, index_t batch, index_t row, index_t vector, float *values);

enum {
    WARPS = GROUP_SIZE / LANES,
    // A lane's vectors in a row. Four lanes share a row of keys, and eight a row of values.
    KEY_VECTORS = DEPTH / (4 * KEY_WIDTH),
    VALUE_VECTORS = CHANNELS / (8 * VALUE_WIDTH),
    KEY_SLICES = KEY_WIDTH / 4,
};

// What a lane has of one row, on its way.
typedef struct { uint indices[MAX_INDICES], words[MAX(KEY_VECTORS, VALUE_VECTORS)][4], scales[MAX(KEY_VECTORS, VALUE_VECTORS)][MAX_SCALES]; } Fetched;

typedef uint Queries[KEY_VECTORS][KEY_SLICES][4];

INLINE uint rows_of(const uint operand) { return operand == OPERAND_KEYS ? BLOCK / 8 : BLOCK / 4; }

// A lane has the values of the keys whose scores it has.
INLINE index_t own_key(const Args *args, const uint operand, index_t block, const uint i) {
    return min(block * BLOCK + (operand == OPERAND_KEYS ? 8 * i + lane_id() / 4 : accumulator_column(lane_id(), i / 2 * 4 + i % 2)), args->keys - 1);
}

INLINE uint own_vector(const uint operand, const uint v) { return operand == OPERAND_KEYS ? 4 * v + lane_id() % 4 : 8 * v + lane_id() / 4; }

INLINE void locate_block(const Args *args, const uint operand, Tile tile, index_t block, Fetched *fetched) {
    EACH(i, rows_of(operand)) fetch_indices(args, operand, tile.batch, own_key(args, operand, block, i), fetched[i].indices);
}

INLINE void fetch_block(const Args *args, const uint operand, Tile tile, index_t block, Fetched *fetched) {
    if (block >= tile.blocks.end) return;
    EACH(i, rows_of(operand)) EACH(v, operand == OPERAND_KEYS ? KEY_VECTORS : VALUE_VECTORS) {
        const index_t key = own_key(args, operand, block, i);
        const uint bytes = operand == OPERAND_KEYS ? KEY_BYTES : VALUE_BYTES, apart = own_vector(operand, v) - own_vector(operand, 0);
        __global const uchar *const first = vector_at(args, operand, tile.batch, key, own_vector(operand, 0), fetched[i].indices).address;
        load_vector(fetched[i].words[v], first + apart * bytes, vector_at(args, operand, tile.batch, key, own_vector(operand, v), fetched[i].indices).is_inside, bytes);
        fetch_scales(args, operand, tile.batch, key, own_vector(operand, v), fetched[i].indices, fetched[i].scales[v]);
    }
    locate_block(args, operand, tile, block + WARPS, fetched);
}

INLINE void decode(const Args *args, const uint operand, Tile tile, index_t block, const Fetched *fetched, const uint i, const uint v, float *values) {
    decode_vector(args, operand, tile.batch, own_key(args, operand, block, i), own_vector(operand, v), fetched[i].words[v], fetched[i].scales[v], values);
}

INLINE void load_queries(const Args *args, Tile tile, Queries queries) {
    EACH(side, SIDES) EACH(v, KEY_VECTORS) {
        float values[KEY_WIDTH] = {0};
        if (8 * side < TILE_ROWS) load_query(args, tile.batch, real_row(args, own_row(tile.row, side)), own_vector(OPERAND_KEYS, v), values);
        EACH(pair, KEY_WIDTH / 2) queries[v][pair / 2][pair % 2 * 2 + side] = encode_pair(values[2 * pair], values[2 * pair + 1]);
    }
}

INLINE void multiply_keys(const Args *args, Tile tile, index_t block, Queries queries, const Fetched *fetched, float *scores) {
    EACH(i, SCORES) scores[i] = 0;
    EACH(v, KEY_VECTORS) EACH(j, BLOCK / 16) {
        float values[2][KEY_WIDTH];
        EACH(side, 2) decode(args, OPERAND_KEYS, tile, block, fetched, 2 * j + side, v, values[side]);
        EACH(slice, KEY_SLICES) {
            uint words[4];
            EACH(side, 2) EACH(k, 2)
                words[b_word(side, k)] = OPERAND_KEYS_ARE_PLAIN ? fetched[2 * j + side].words[v][(2 * slice + k) % 4]
                                                                : encode_pair(values[side][4 * slice + 2 * k], values[side][4 * slice + 2 * k + 1]);
            mma(scores + j * FRAGMENT_ACC, queries[v][slice], words);
        }
    }
}

// For each pair of a lane's keys, the halves of a word that some row sees.
INLINE void find_seen(const float *scores, uint *seen) {
    EACH(j, BLOCK / 8) {
        seen[j] = 0;
        EACH(e, 2) if (ballot(has_weight(scores[4 * j + e]) || (TILE_ROWS > 8 && has_weight(scores[4 * j + 2 + e]))) & 0x11111111u << lane_id() % 4)
            seen[j] |= 0xffffu << 16 * e;
    }
}

// Element `e` of a lane's vectors of values is the columns of an n8 fragment of its own.
INLINE void multiply_values(const Args *args, Tile tile, index_t block, const float *scores, const uint *seen, const Fetched *fetched, float *acc) {
    uint weights[BLOCK / 16][4];
    narrow_weights(weights, scores);
    EACH(j, BLOCK / 16) EACH(v, VALUE_VECTORS) {
        float values[4][VALUE_WIDTH];
        EACH(i, 4) decode(args, OPERAND_VALUES, tile, block, fetched, 4 * j + i, v, values[i]);
        EACH(pair, VALUE_WIDTH / 2) {
            uint words[4];
            EACH(side, 2) EACH(k, 2) {
                const Fetched *const two = fetched + 4 * j + 2 * k;
                const uint both = OPERAND_VALUES_ARE_PLAIN ? pick_bytes(two[0].words[v][pair % 4], two[1].words[v][pair % 4], side ? 0x7632 : 0x5410)
                                                           : encode_pair(values[2 * k][2 * pair + side], values[2 * k + 1][2 * pair + side]);
                words[b_word(side, k)] = both & seen[2 * j + k];
            }
            mma(acc + (v * VALUE_WIDTH + 2 * pair) * 4, weights[j], words);
        }
    }
}

// In the form of `split_row`.
INLINE void share_results(const float *acc, const Softmax *states, __local float (*rows)[SPLIT_ROW_FLOATS]) {
    EACH(side, TILE_ROWS / 8) {
        __local float *const row = rows[own_row(0, side)];
        EACH(v, VALUE_VECTORS) EACH(column, 2) EACH(quad, VALUE_WIDTH / 4) {
            const float *const own = acc + (v * VALUE_WIDTH + 4 * quad) * 4 + 2 * side + column;
            *(__local float4 *)(row + (8 * v + accumulator_column(lane_id(), column)) * VALUE_WIDTH + 4 * quad) = (float4)(own[0], own[4], own[8], own[12]);
        }
        const float row_sum = sum_over_row(states[side].row_sum);
        if (lane_id() % ROW_LANES == 0) row[CHANNELS] = states[side].row_max, row[CHANNELS + 1] = row_sum;
    }
}

INLINE void merge_warps(const Args *args, Tile tile, uint row, uint vector, __local float (*results)[TILE_ROWS][SPLIT_ROW_FLOATS]) {
    float acc[WIDTH] = {0};
    Softmax state = softmax_start();
    EACH(warp, WARPS) {
        const Softmax other = {results[warp][row][CHANNELS], results[warp][row][CHANNELS + 1]};
        const float2 factors = softmax_merge(&state, other);
        EACH(e, WIDTH) acc[e] = acc[e] * factors.x + results[warp][row][vector * WIDTH + e] * factors.y;
    }
    end_vector(args, tile, tile.row + row, vector, acc, state);
}

INLINE void attend(const Args *args, Tile tile, local_t inputs, __local float (*results)[TILE_ROWS][SPLIT_ROW_FLOATS], __local uint *is_last) {
    index_t block = tile.blocks.begin + warp_id();
    Fetched keys[BLOCK / 8] = {0}, values[BLOCK / 4] = {0};
    locate_block(args, OPERAND_KEYS, tile, block, keys), locate_block(args, OPERAND_VALUES, tile, block, values);
    fetch_block(args, OPERAND_KEYS, tile, block, keys), fetch_block(args, OPERAND_VALUES, tile, block, values);
    Queries queries;
    load_queries(args, tile, queries);
    Rows rows = rows_at(args, tile.batch, tile.row);
    const Count count = count_at(args, tile.batch * args->tiles_n + tile.row / TILE_ROWS, tile.splits);
    if (tile.splits > 1) open_count(count);

    float acc[CHANNELS / 2] = {0};
    ROLLED for (; block < tile.blocks.end; block += WARPS) {
        KeyInputs bits;
        Scores scores;
        uint seen[BLOCK / 8];
        float rescales[SIDES];
        fetch_inputs(args, tile.batch, tile.row, 1, block, bits, inputs);
        multiply_keys(args, tile, block, queries, keys, scores[0]);
        fetch_block(args, OPERAND_KEYS, tile, block + WARPS, keys);
        await_inputs(bits, inputs, 0);
        const float scale = score_block(args, &rows, 0, block, inputs, scores);
        find_seen(scores[0], seen);
        if (HAS_SOFTMAX && softmax_update(&rows, scores[0], scale, rescales)) rescale_accumulators(acc, rescales);
        multiply_values(args, tile, block, scores[0], seen, values, acc);
        fetch_block(args, OPERAND_VALUES, tile, block + WARPS, values);
    }

    share_results(acc, rows.states, results[warp_id()]);
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint vectors = (last_row(args, tile.row) + 1 - tile.row) * VECTORS;
    ROLLED for (uint i = get_local_id(0); i < vectors; i += GROUP_SIZE) merge_warps(args, tile, i / VECTORS, i % VECTORS, results);
    if (tile.splits > 1 && count_in_last(count, is_last))
        ROLLED for (uint i = get_local_id(0); i < vectors; i += GROUP_SIZE) merge_vector(args, tile.splits, tile.batch, tile.row + i / VECTORS, i % VECTORS);
}

KERNEL attention_decode(PARAMETERS) {
    __local float results[WARPS][TILE_ROWS][SPLIT_ROW_FLOATS] __attribute__((aligned(16)));
    __local uint tables[WARPS][TABLE_BYTES / 4 + 4] __attribute__((aligned(16))), is_last;
    const Args args = ARGUMENTS;
    const local_t inputs = local_address(tables[warp_id()]);
#if MAX_RAGGED_TILES
    __local Deal deal;
    const index_t share = deal_out(&args, &deal), begin = group_id() * share;
    ROLLED for (index_t number = tile_around(&args, &deal, begin); number < args.matrix_tiles.value && first_place(&deal, number) < begin + share; number++) {
        attend(&args, dealt_tile(&args, &deal, share, number), inputs, results, &is_last);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
#else
    attend(&args, tile_at(&args, first_tile()), inputs, results, &is_last);
#endif
}
