// The consumers of Hopper's attention, with a softmax.
//
// In each iteration, a consumer issues two GEMMs: QK for a block, and PV for the block before it.
// It takes the softmax of the first while the second runs. Iterations run on from one tile into the
// next, and a tile is stored after the next one's first.

// Where a consumer is.
typedef struct {
    Rows rows;
    index_t round, block, end;
} Cursor;

// Moves to the tile of `round`, once its queries have arrived.
INLINE Cursor begin_tile(const Args *args, const Consumer *consumer, index_t round) {
    const Tile tile = tile_of_round(args, round);
    const Cursor at = {rows_at(args, tile.batch, warp_first_row(consumer, tile)), round, tile.blocks.begin, tile.blocks.end};
    await_queries(consumer);
    return at;
}

// These two return the stage that they read, which is released once they are done.
INLINE uint issue_qk(const Args *args, const Consumer *consumer, Pipeline *pipeline, const Cursor *at, KeyInputs bits, float *scores) {
    const uint stage = pipeline->ring.stage;
    fetch_inputs(args, at->rows.batch, at->rows.first, 1, at->block, bits, consumer->inputs);
    consumer_wait(pipeline);
    take_tensor_cores(consumer);
    wgmma_fence();
    issue_gemm(0, buffer_of(consumer, at->round), current_stage(&pipeline->ring), scores);
    wgmma_commit();
    ring_advance(&pipeline->ring, 1);
    return stage;
}

INLINE uint issue_pv(Pipeline *pipeline, Weights weights, float *acc, bool accumulates) {
    const uint stage = pipeline->ring.stage;
    consumer_wait(pipeline);
    wgmma_fence();
    issue_values(weights, current_stage(&pipeline->ring), 0, acc, accumulates);
    wgmma_commit();
    ring_advance(&pipeline->ring, 1);
    return stage;
}

// After QK is done: releases its keys, turns its scores into weights, and moves on a block. Returns
// whether the accumulators need `rescales`.
INLINE bool weigh_block(const Args *args, const Consumer *consumer, const Pipeline *pipeline, uint key_stage, Cursor *at,
                        KeyInputs bits, Scores scores, float *rescales) {
    fence_accumulators(scores[0], SCORES);
    consumer_release(pipeline, key_stage);
    await_inputs(bits, consumer->inputs, 0);
    const float scale = score_block(args, &at->rows, 0, at->block++, consumer->inputs, scores);
    const bool rises = softmax_update(&at->rows, scores[0], scale, rescales);
    fence_accumulators(scores[0], SCORES);
    return rises;
}

INLINE void store_tile(const Args *args, const Consumer *consumer, index_t round, const float *acc, const Softmax *states) {
    const Tile tile = tile_of_round(args, round);
    store_fragment(args, 0, tile, warp_first_row(consumer, tile), acc, states, warp_rows(consumer, round));
}

INLINE void consume(const Args *args, const Consumer *consumer, Pipeline pipeline) {
    float acc[ACC], rescales[SIDES];
    Weights weights;
    KeyInputs bits;
    bool accumulates = false;
    Cursor at = begin_tile(args, consumer, 0);
    {
        Scores scores;
        const uint key_stage = issue_qk(args, consumer, &pipeline, &at, bits, scores[0]);
        pass_tensor_cores(consumer);
        fetch_queries(args, consumer, 1);
        wgmma_wait(0);
        weigh_block(args, consumer, &pipeline, key_stage, &at, bits, scores, rescales);
        narrow_weights(weights, scores[0]);
    }
    ROLLED while (true) {
        const bool is_new = at.block == at.end;
        Softmax finished[SIDES] = {0};
        if (is_new) {
            EACH(side, SIDES) finished[side] = at.rows.states[side];
            if (!has_round(args, at.round + 1)) break;
            at = begin_tile(args, consumer, at.round + 1);
        }
        Scores scores;
        const uint key_stage = issue_qk(args, consumer, &pipeline, &at, bits, scores[0]);
        const uint value_stage = issue_pv(&pipeline, weights, acc, accumulates);
        pass_tensor_cores(consumer);
        wgmma_wait(1);
        const bool rises = weigh_block(args, consumer, &pipeline, key_stage, &at, bits, scores, rescales);
        wgmma_wait(0);
        fence_accumulators(acc, ACC);
        consumer_release(&pipeline, value_stage);
        fence_accumulators(scores[0], SCORES);
        narrow_weights(weights, scores[0]);
        accumulates = !is_new;
        if (is_new) {
            store_tile(args, consumer, at.round - 1, acc, finished);
            fetch_queries(args, consumer, at.round + 1);
        } else if (rises) {
            rescale_accumulators(acc, rescales);
        }
    }
    // The first consumer takes up the last turn that was passed.
    if (consumer->index == 0) take_tensor_cores(consumer);
    barrier_sync(OWN_BARRIER + consumer->index, WARPGROUP);
    issue_pv(&pipeline, weights, acc, accumulates);
    wgmma_wait(0);
    fence_accumulators(acc, ACC);
    store_tile(args, consumer, at.round, acc, at.rows.states);
}
