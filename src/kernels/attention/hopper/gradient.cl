// The consumers of Hopper's attention, without a softmax: its gradients.
//
// In one turn, a consumer applies the weights of a block and makes the raw scores of the next. There
// are no registers for weights and two GEMMs' scores at once, so the second GEMM starts once the
// weights are spent. With HOLDS_QUERIES, those stay in registers, which halves what GEMMs read.

// Generated: as `wgmma`, with A in registers.
INLINE void wgmma_from_held(acc_t *acc, const uint *a, ulong b, uint accumulates);

typedef uint Held[GEMMS][4 * BOXES][4];

INLINE void hold_queries(const Consumer *consumer, Held held) {
    EACH(gemm, GEMMS) EACH(i, depth_slices(gemm)) {
        const uint offset = (gemm * BOXES + i / 4) * QUERY_BOX_BYTES + chunk_offset(lane_id() % 16, i % 4 * 2 + lane_id() / 16, 8);
        ldmatrix(held[gemm][i], warp_rows(consumer, 0) + offset, false);
    }
    sync_warp();
}

INLINE void issue_scores(const Consumer *consumer, const uint gemm, Held held, local_t stage, Scores scores) {
    // The instruction names them as inputs too, which would keep the last ones in their registers.
    EACH(i, SCORES) asm volatile("" : "=f"(scores[gemm][i]));
    wgmma_fence();
    if (HOLDS_QUERIES) EACH(i, depth_slices(gemm)) wgmma_from_held(scores[gemm], held[gemm][i], keys_slice(stage, gemm, i), i > 0);
    else issue_gemm(gemm, consumer->buffers, stage, scores[gemm]);
    wgmma_commit();
}

INLINE void issue_outputs(Weights *weights, local_t stage, float (*acc)[ACC]) {
    wgmma_fence();
    EACH(output, OUTPUTS) issue_values(weights[output], stage, output ? SECOND_VALUES : FIRST_VALUES, acc[output], true);
    wgmma_commit();
}

// For a tile of one block or more. It fetches the next round's queries too.
INLINE void sum_blocks(const Args *args, const Consumer *consumer, Pipeline *pipeline, index_t round, Range blocks, const Rows *rows, float (*acc)[ACC]) {
    Held held;
    Weights weights[OUTPUTS];
    Scores scores;
    KeyInputs bits;
    if (HOLDS_QUERIES) hold_queries(consumer, held);
    fetch_inputs(args, rows->batch, rows->first, 1, blocks.begin, bits, consumer->inputs);
    if (HOLDS_QUERIES) fetch_queries(args, consumer, round + 1);
    consumer_wait(pipeline);
    take_tensor_cores(consumer);
    EACH(gemm, GEMMS) issue_scores(consumer, gemm, held, current_stage(&pipeline->ring), scores);
    pass_tensor_cores(consumer);
    wgmma_wait(0);

    ROLLED for (index_t block = blocks.begin;;) {
        EACH(gemm, GEMMS) fence_accumulators(scores[gemm], SCORES);
        await_inputs(bits, consumer->inputs, 0);
        score_block(args, rows, 0, block, consumer->inputs, scores);
        EACH(output, OUTPUTS) narrow_weights(weights[output], scores[output]);
        if (++block == blocks.end) break;
        const uint spent = pipeline->ring.stage;
        ring_advance(&pipeline->ring, 1);
        fetch_inputs(args, rows->batch, rows->first, 1, block, bits, consumer->inputs);
        consumer_wait(pipeline);
        take_tensor_cores(consumer);
        issue_outputs(weights, stage_address(&pipeline->ring, spent), acc);
        issue_scores(consumer, 0, held, current_stage(&pipeline->ring), scores);
        wgmma_wait(1);
        if (GEMMS == 2) issue_scores(consumer, 1, held, current_stage(&pipeline->ring), scores);
        consumer_release(pipeline, spent);
        pass_tensor_cores(consumer);
        wgmma_wait(0);
    }

    take_tensor_cores(consumer);
    issue_outputs(weights, current_stage(&pipeline->ring), acc);
    pass_tensor_cores(consumer);
    if (!HOLDS_QUERIES) {
        barrier_sync(OWN_BARRIER + consumer->index, WARPGROUP);
        fetch_queries(args, consumer, round + 1);
    }
    wgmma_wait(0);
    EACH(output, OUTPUTS) fence_accumulators(acc[output], ACC);
    consumer_release(pipeline, pipeline->ring.stage);
    ring_advance(&pipeline->ring, 1);
}

INLINE void consume(const Args *args, const Consumer *consumer, Pipeline pipeline) {
    ROLLED for (index_t round = 0; has_round(args, round); round++) {
        const Tile tile = tile_of_round(args, round);
        const Rows rows = rows_at(args, tile.batch, warp_first_row(consumer, tile));
        float acc[OUTPUTS][ACC] = {{0}};
        await_queries(consumer);
        if (!(MAY_MASK || MAY_SPLIT) || tile.blocks.begin < tile.blocks.end) sum_blocks(args, consumer, &pipeline, round, tile.blocks, &rows, acc);
        else fetch_queries(args, consumer, round + 1);
        EACH(output, OUTPUTS) store_fragment(args, output, tile, rows.first, acc[output], rows.states, consumer->inputs);
    }
    // The first consumer takes up the last turn that was passed.
    if (consumer->index == 0) take_tensor_cores(consumer);
}
