// The consumers of Hopper's attention, and its entry.
//
// In each iteration, a consumer issues two GEMMs: QK for a block, and PV for the block before it.
// It takes the softmax of the first while the second runs. Consumers start in ping-pong order, so
// that one's softmax also hides behind the others' GEMMs. Iterations run on from one tile into the
// next, and a tile is stored after the next one's first.

enum { ACC = CHANNELS / 2 };

INLINE void take_tensor_cores(const Consumer *consumer) { if (CONSUMERS > 1) pingpong_wait(PINGPONG_BARRIER, consumer->index); }
INLINE void pass_tensor_cores(const Consumer *consumer) { if (CONSUMERS > 1) pingpong_pass(PINGPONG_BARRIER, (consumer->index + 1) % CONSUMERS); }

// Moves to the tile of `round`, once its queries have arrived.
INLINE Cursor begin_tile(const Args *args, const Consumer *consumer, index_t round, Softmax *states) {
    const Tile tile = tile_of_round(args, round);
    const Cursor at = {tile, round, tile.blocks.begin, key_end(args, tile.batch, tile.row), score_scale(args, tile.batch)};
    EACH(side, SIDES) states[side] = softmax_start();
    copies_commit();
    copies_wait(0);
    fence_async_proxy();
    barrier_sync(OWN_BARRIER + consumer->index, WARPGROUP);
    return at;
}

INLINE void issue_gemm(const uint gemm, local_t queries, local_t keys, float *raw) {
    EACH(i, depth_slices(gemm)) {
        const uint box = gemm * BOXES + i / 4;
        wgmma(raw, k_major_slice(queries, box * QUERY_BOX_BYTES, i % 4), k_major_slice(keys, box * BOX_BYTES, i % 4), i > 0);
    }
}

// These two return the stage that they read, which is released once they are done.
INLINE uint issue_qk(const Consumer *consumer, Pipeline *pipeline, index_t round, float *scores, float *seconds) {
    const uint stage = pipeline->ring.stage;
    consumer_wait(pipeline);
    take_tensor_cores(consumer);
    wgmma_fence();
    issue_gemm(0, buffer_of(consumer, round), current_stage(&pipeline->ring), scores);
    if (GEMMS == 2) issue_gemm(1, buffer_of(consumer, round), current_stage(&pipeline->ring), seconds);
    wgmma_commit();
    ring_advance(&pipeline->ring, 1);
    return stage;
}

INLINE uint issue_pv(Pipeline *pipeline, uint (*weights)[4], float *acc, bool accumulates) {
    const uint stage = pipeline->ring.stage;
    consumer_wait(pipeline);
    wgmma_fence();
    EACH(i, BLOCK / 16) wgmma_from_registers(acc, weights[i], mn_major_slice(current_stage(&pipeline->ring), 0, i, BOX_BYTES), i > 0 || accumulates);
    wgmma_commit();
    ring_advance(&pipeline->ring, 1);
    return stage;
}

// After QK is done: releases its keys, turns its scores into weights, and moves on a block.
INLINE void weigh_block(const Args *args, const Consumer *consumer, const Pipeline *pipeline, uint key_stage, Cursor *at,
                        float *scores, float *seconds, Softmax *states, float *rescales) {
    fence_accumulators(scores, SCORES);
    if (GEMMS == 2) fence_accumulators(seconds, SCORES);
    consumer_release(pipeline, key_stage);
    if (HAS_SOFTMAX) softmax_update(args, consumer, at, scores, seconds, states, rescales);
    else compute_scores(args, consumer, at, scores, seconds, 0);
    fence_accumulators(scores, SCORES);
    at->block++;
}

INLINE void consume(const Args *args, const Consumer *consumer, Pipeline pipeline) {
    float acc[ACC], rescales[SIDES];
    uint weights[BLOCK / 16][4];
    Softmax states[SIDES], finished[SIDES];
    bool accumulates = false;
    if (consumer->index == CONSUMERS - 1) pass_tensor_cores(consumer);
    Cursor at = begin_tile(args, consumer, 0, states);
    {
        float scores[SCORES], seconds[SCORES];
        const uint key_stage = issue_qk(consumer, &pipeline, 0, scores, seconds);
        pass_tensor_cores(consumer);
        fetch_queries(args, consumer, 1);
        wgmma_wait(0);
        weigh_block(args, consumer, &pipeline, key_stage, &at, scores, seconds, states, rescales);
        narrow_weights(weights, scores);
    }
    ROLLED while (true) {
        const bool is_new = at.block == at.tile.blocks.end;
        if (is_new) {
            EACH(side, SIDES) finished[side] = states[side];
            if (!has_round(args, at.round + 1)) break;
            at = begin_tile(args, consumer, at.round + 1, states);
        }
        float scores[SCORES], seconds[SCORES];
        const uint key_stage = issue_qk(consumer, &pipeline, at.round, scores, seconds);
        const uint value_stage = issue_pv(&pipeline, weights, acc, accumulates);
        pass_tensor_cores(consumer);
        wgmma_wait(1);
        weigh_block(args, consumer, &pipeline, key_stage, &at, scores, seconds, states, rescales);
        wgmma_wait(0);
        fence_accumulators(acc, ACC);
        consumer_release(&pipeline, value_stage);
        narrow_weights(weights, scores);
        accumulates = !is_new;
        if (is_new) {
            store_tile(args, consumer, at.round - 1, acc, finished);
            fetch_queries(args, consumer, at.round + 1);
        } else if (HAS_SOFTMAX && ballot(rescales[0] != 1 || rescales[1] != 1)) {
            EACH(i, ACC) acc[i] *= rescales[side_of(i)];
        }
    }
    // The first consumer takes up the last turn that was passed.
    if (consumer->index == 0) take_tensor_cores(consumer);
    barrier_sync(OWN_BARRIER + consumer->index, WARPGROUP);
    issue_pv(&pipeline, weights, acc, accumulates);
    wgmma_wait(0);
    fence_accumulators(acc, ACC);
    store_tile(args, consumer, at.round, acc, finished);
}

KERNEL attention_hopper(PARAMETERS) {
    end_if_masked();
    __local uchar pool[POOL_BYTES + POOL_SLACK + BARRIER_BYTES + 8 * STAGES] __attribute__((aligned(16)));
    const Args args = ARGUMENTS;
    if (CONSUMERS == 1 && args.merges) {
        merge_splits(&args);
        return;
    }
    const local_t stages = aligned_pool(pool);
    const Pipeline pipeline = {ring_at(stages, STAGE_BYTES), stages + POOL_BYTES};
    const uint warp = uniform(warp_id()), lane = lane_id(), index = warp / 4 - 1;
    const Consumer consumer = {index, warp, stages + STAGES * STAGE_BYTES + 2 * index * BUFFER_BYTES};

    if (warp <= GEMMS) write_tensor_map(&args, warp, stages + MAP_BYTES * warp);
    if (warp == MAP_COUNT && lane < STAGES) {
        mbarrier_init(full_barrier(&pipeline, lane), 1);
        mbarrier_init(empty_barrier(&pipeline, lane), 4 * CONSUMERS);
        if (MAY_MASK) mbarrier_init(landed_barrier(&pipeline, lane), 1);
    }
    if (warp >= 4) fetch_queries(&args, &consumer, 0);
    else fence_async_proxy();
    barrier(CLK_LOCAL_MEM_FENCE);

    if (warp < 4) {
        if (CONSUMERS > 1) release_registers(PRODUCER_REGISTERS);
        if (warp == 0) {
            EACH(map, 1 + GEMMS) acquire_tensor_map(tensor_map(&args, map));
            produce(&args, pipeline, warp, false);
        } else if (MAY_MASK) {
            produce(&args, pipeline, warp, true);
        }
    } else {
        if (CONSUMERS > 1) acquire_registers(CONSUMER_REGISTERS);
        consume(&args, &consumer, pipeline);
    }
}
