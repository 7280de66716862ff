// The epilogue of Hopper's GEMM, which works on pairs of neighbouring accumulators.
//
// With STORE_BUFFERS, results leave through that many buffers of a subtile each, by TMA. Memory
// takes a tile more slowly than the tensor cores can afford to wait, so the subtiles after the
// EARLY_SUBTILES stay in registers until the next tile is under way. Without buffers, each pair is
// stored directly. With TRANSPOSES_RESULTS, dst's rows run down the tile.

// A work-item's pairs in a subtile, and the words of each once it is in dst's type.
enum { PAIRS = SUBTILE_N / 4, PAIR_WORDS = DST_BITS == 32 ? 2 : 1, OUTPUT_WORDS = TILE_N / STRANDS / 4 * PAIR_WORDS };

// Generated: the values that are the same down a pair of columns, such as a bias.
INLINE void compute_columns(const Args *args, const uint part, index_t batch, index_t block_n, index_t pair, float (*values)[2]);
// Generated: from a pair of accumulators to `words`, or to memory. `side` is the row among a
// work-item's square of four, which PAIRS_ROWS takes column by column. `columns` has each value
// BLOCK_ACC apart, and `words` each output OUTPUT_WORDS apart.
INLINE void finish_pair(const Args *args, const uint part, index_t split, index_t batch, index_t block_m, index_t row, index_t block_n,
                        index_t pair, index_t side, const total_t *acc, __local const float2 *columns, const uint *residual,
                        const bool has_no_nan, uint *words);

typedef struct {
    // Which consumer this is, and the first of the tile's row blocks that it owns.
    uint index, first_block;
    uint warp;
    local_t buffers;
    __local float2 *columns;
} Consumer;

// The tile that is being finished.
typedef struct {
    Work work;
    uint buffer;
    bool has_results;
} Epilogue;

// What it keeps in registers meanwhile.
typedef struct {
    uint results[OWN_BLOCKS][OUTPUTS * OUTPUT_WORDS];
    float columns[COLUMN_VALUES + 1][2];
} Held;

INLINE uint item_in_warpgroup(void) { return get_local_id(0) % WARPGROUP; }

INLINE void sync_consumer(const Consumer *consumer) { barrier_sync(OWN_BARRIER + consumer->index, WARPGROUP); }

// The block's row that is `row` of a warp's 16. From registers, wgmma can be given any rows: where
// memory holds A along M, a work-item's two are neighbours. These load from all banks.
INLINE uint block_row(uint warp, uint row) {
    if (CONVERTS_A && !A_K_MAJOR) return row / 8 + (A_BITS == 8 ? warp % 4 * 16 + row % 8 * 2 : warp % 4 / 2 * 32 + row % 8 * 4 + warp % 2 * 2);
    // TMA swizzles quads over 128 bytes, and wgmma undoes that over 32. The rest moves whole rows.
    if (A_HAS_QUADS) return warp % 4 * 16 + row ^ (warp % 2 * 2 + row / 8);
    if (!TRANSPOSES_A) return warp % 4 * 16 + row;
    return warp % 4 / 2 * 32 + row / 2 % 2 * 16 + warp % 2 * 8 + row / 4 % 2 * 4 + row % 2 * 2 + row / 8;
}

// Where a work-item's pair `i` is in a subtile.
INLINE uint pair_row(const Consumer *consumer, const uint i) { return block_row(consumer->warp, accumulator_row(lane_id(), 2 * i)); }
INLINE uint pair_column(const uint i) { return accumulator_column(lane_id(), 2 * i) / 2; }

// The first of a work-item's pairs in the tile's column `j` of subtiles, and how many it repeats
// there.
INLINE uint first_pair(const uint j) { return (j / BLOCK_SUBTILES * BLOCK_N + subtile_column(j)) / 4; }
INLINE uint repeated_pairs(const uint j) { return (j % BLOCK_SUBTILES * SUBTILE_N - subtile_column(j)) / 4; }

// The row of 16 bytes that a lane names to ldmatrix and stmatrix, for a 16-bit subtile's fragment
// `i`.
INLINE local_t matrix_row(const Consumer *consumer, local_t subtile, const uint i) {
    const uint lane = lane_id();
    if (DST_SLICE_SWIZZLE) return subtile + swizzle((i * 64 + block_row(consumer->warp, lane % 16)) * 32 + lane / 16 * 16, MAX(DST_SLICE_SWIZZLE, 32));
    if (TRANSPOSES_RESULTS) return subtile + swizzle((i * 16 + lane / 16 * 8 + lane % 8) * 128 + block_row(consumer->warp, lane % 16 / 8 * 8) * 2, 128);
    return subtile + swizzle(block_row(consumer->warp, lane % 16) * SUBTILE_N * 2 + i * 32 + lane / 16 * 16, SUBTILE_N * 2);
}

// Where a work-item's pair `i` lies in a subtile of elements of `bits`, if it moves on its own.
INLINE local_t pair_place(const Consumer *consumer, local_t subtile, const uint bits, const uint i) {
    if (PAIRS_ROWS) return subtile + swizzle((2 * pair_column(i) + i % 2) * 128 + pair_row(consumer, 0) * 2, 128);
    return subtile + swizzle(pair_row(consumer, i) * (SUBTILE_N * bits / 8) + pair_column(i) * bits / 4, SUBTILE_N * bits / 8);
}

INLINE void stage_pair(local_t to, const uint *words) {
    if (DST_BITS == 8) asm volatile("st.shared.u16 [%0], %1;" ::"r"(to), "r"(words[0]) : "memory");
    else if (DST_BITS == 16) asm volatile("st.shared.u32 [%0], %1;" ::"r"(to), "r"(words[0]) : "memory");
    else asm volatile("st.shared.v2.u32 [%0], {%1, %2};" ::"r"(to), "r"(words[0]), "r"(words[PAIR_WORDS - 1]) : "memory");
}

INLINE index_t own_block(const Consumer *consumer, Work work, const uint block) { return work.m * BLOCKS_M + consumer->first_block + block; }

// Subtiles are counted through the outputs, and then down each column in turn.
INLINE void store_subtile(const Args *args, const Consumer *consumer, Epilogue *epilogue, const Held *held, const uint subtile) {
    const uint output = subtile % OUTPUTS, block = subtile / OUTPUTS % OWN_BLOCKS, j = subtile / OUTPUTS / OWN_BLOCKS;
    const uint *const words = held->results[block] + output * OUTPUT_WORDS + first_pair(j) * PAIR_WORDS;
    const local_t buffer = consumer->buffers + epilogue->buffer * SUBTILE_BYTES;
    epilogue->buffer = (epilogue->buffer + 1) % MAX(STORE_BUFFERS, 1);
    if (item_in_warpgroup() == 0) tma_store_wait(STORE_BUFFERS - 1);
    sync_consumer(consumer);
    if (DST_BITS == 16 && !PAIRS_ROWS) EACH(i, PAIRS / 4) stmatrix(matrix_row(consumer, buffer, i), words + 4 * i, TRANSPOSES_RESULTS);
    else EACH(i, PAIRS) stage_pair(pair_place(consumer, buffer, DST_BITS, i), words + PAIR_WORDS * i);
    fence_async_proxy();
    sync_consumer(consumer);
    const Work work = epilogue->work;
    const index_t block_m = own_block(consumer, work, block), block_n = subtile_block(work, j);
    if (item_in_warpgroup() == 0) {
        if (has_block_m(args, work, block_m) && has_block_n(args, work, block_n)) {
            Args copy;
            const Args *const own = entered(args, work, &copy);
            const InPart found = in_part(args, block_n);
            const uint map = nth_map(MAP_DST, found.part + output);
            const Box box = box_at(own, map, work.split, work.batch, block_m, 0, found.block, subtile_column(j), 0, 0);
            tma_store(tensor_map(args, map), tensor_rank(nth_map(MAP_DST, output)), box.at, buffer);
        }
        tma_store_commit();
    }
}

INLINE void store_late_subtiles(const Args *args, const Consumer *consumer, Epilogue *epilogue, const Held *held) {
    if (EARLY_SUBTILES < SUBTILES && epilogue->has_results)
        UNROLL for (uint subtile = EARLY_SUBTILES; subtile < SUBTILES; subtile++) store_subtile(args, consumer, epilogue, held, subtile);
}

// Each of the first work-items looks after one pair of columns.
INLINE bool has_columns(void) { return COLUMN_VALUES && item_in_warpgroup() < TILE_N / STRANDS / 2; }

// Moves on from the last tile to `tile`. The tensor cores need not wait for this.
INLINE void start_epilogue(const Args *args, const Consumer *consumer, Epilogue *epilogue, Held *held, index_t tile) {
    store_late_subtiles(args, consumer, epilogue, held);
    const Work work = epilogue->work = work_at(args, tile);
    const uint item = item_in_warpgroup();
    Args copy;
    const Args *const own = entered(args, work, &copy);
    const InPart found = in_part(args, work.n * STRAND_BLOCKS + item / (BLOCK_N / 2));
    if (has_columns()) compute_columns(own, found.part, work.batch, found.block, item % (BLOCK_N / 2), held->columns);
}

INLINE void share_columns(const Consumer *consumer, const Held *held) {
    // The stores of subtiles would have seen to it that all have read the last tile's.
    if (!STORE_BUFFERS) sync_consumer(consumer);
    EACH(i, COLUMN_VALUES)
        if (has_columns()) consumer->columns[i * BLOCK_ACC + item_in_warpgroup()] = (float2)(held->columns[i][0], held->columns[i][1]);
    sync_consumer(consumer);
}

INLINE void load_residuals(const Consumer *consumer, Pipeline *pipeline, uint (*residuals)[PAIRS]) {
    consumer_wait(pipeline);
    EACH(block, OWN_BLOCKS) {
        const local_t subtile = current_stage(&pipeline->ring) + (consumer->first_block + block) * BLOCK_BYTES;
        if (!PAIRS_ROWS) EACH(i, PAIRS / 4) ldmatrix(residuals[block] + 4 * i, matrix_row(consumer, subtile, i), TRANSPOSES_RESULTS);
        else EACH(i, PAIRS) asm volatile("ld.shared.u32 %0, [%1];" : "=r"(residuals[block][i]) : "r"(pair_place(consumer, subtile, 16, i)) : "memory");
    }
    // Or TMA may refill the stage while those loads still wait their turn.
    fence_async_proxy();
    consumer_release(pipeline, pipeline->ring.stage);
    ring_advance(&pipeline->ring, 1);
}

// `acc` and `results` are the row block's.
INLINE void finish_subtile(const Args *args, const Consumer *consumer, Work work, const uint block, const uint j, const total_t *acc,
                           const uint *residuals, const bool has_no_nan, uint *results) {
    Args copy;
    const Args *const own = entered(args, work, &copy);
    const InPart found = in_part(args, subtile_block(work, j));
    EACH(part, PARTS) if (part == found.part) EACH(i, PAIRS) if (i >= repeated_pairs(j)) {
        const uint pair = subtile_column(j) / 2 + pair_column(i);
        finish_pair(own, part, work.split, work.batch, own_block(consumer, work, block), pair_row(consumer, i) >> PAIRS_ROWS,
                    found.block, pair, i % 2, acc + 2 * (first_pair(j) + i),
                    consumer->columns + (j / BLOCK_SUBTILES * BLOCK_N / 2 + pair), residuals + i, has_no_nan,
                    results + PAIR_WORDS * (first_pair(j) + i));
    }
}

// One test of a subtile's sum is far cheaper than one for each result.
INLINE bool may_hold_nan(const total_t *acc, const uint j) {
    float sums[4] = {0};
    EACH(i, 2 * PAIRS) if (i >= 2 * repeated_pairs(j)) sums[i % 4] += acc[2 * first_pair(j) + i];
    return isnan(sums[0] + sums[1] + (sums[2] + sums[3]));
}

INLINE void finish_tile(const Args *args, const Consumer *consumer, Epilogue *epilogue, Held *held, Pipeline *pipeline, total_t (*acc)[BLOCK_ACC]) {
    EACH(j, SUBTILES_N) {
        uint residuals[OWN_BLOCKS][PAIRS];
        if (HAS_RESIDUAL) load_residuals(consumer, pipeline, residuals);
        EACH(block, OWN_BLOCKS) {
            if (TESTS_FOR_NAN && may_hold_nan(acc[block], j))
                finish_subtile(args, consumer, epilogue->work, block, j, acc[block], residuals[block], false, held->results[block]);
            else finish_subtile(args, consumer, epilogue->work, block, j, acc[block], residuals[block], TESTS_FOR_NAN, held->results[block]);
            const uint first = (j * OWN_BLOCKS + block) * OUTPUTS;
            if (STORE_BUFFERS) EACH(output, OUTPUTS) if (first + output < EARLY_SUBTILES) store_subtile(args, consumer, epilogue, held, first + output);
        }
    }
    epilogue->has_results = true;
}
