// The consumers of Hopper's GEMM: three main loops, of which a kernel has one.

// In the last tile, each consumer takes this many last K tiles alone, and stores while the next
// takes them. The one that waits holds a stage and a set of tables.
enum { LONE_K_TILES = MIN(MIN(STAGES - 1, 3), SET_WORDS ? PERIOD : 3) };
// Left alone, two consumers would both multiply, and then both leave the tensor cores idle while they
// promote and convert.
enum { TAKES_TURNS = PROMOTES && CONVERTS_A && CONSUMERS == 2 };

INLINE ulong slice_of(const uint operand, local_t tile, uint offset, const uint slice) {
    if (operand == OPERAND_A && A_SLICE_POSITIONS) return wgmma_descriptor(tile, offset + slice * A_SLICE_POSITIONS * 32, 32, 16);
    return is_k_major(operand) ? k_major_slice(tile, offset, slice) : mn_major_slice(tile, offset, slice, BLOCK_BYTES);
}

// Issues `count` slices of the stage, counted through its taps, for `blocks` of the consumer's row
// blocks. The last of its commits is left in flight.
INLINE void issue_slices(const Consumer *consumer, local_t stage, Entries entries, Loaded (*ahead)[STEP_SLICES], const uint first_block,
                         const uint blocks, const uint first, const uint count, acc_t (*acc)[BLOCK_ACC], bool accumulates) {
    const uint step = CONVERTS_A ? MIN(count, STEP_SLICES) : count;
    UNROLL for (uint done = 0; done != count; done += step) {
        uint a[OWN_BLOCKS][STEP_SLICES][4];
        if (done > 0) wgmma_wait(STEPS_IN_FLIGHT);
        if (CONVERTS_A) EACH(i, step) EACH(block, blocks)
            take_slice(consumer, stage, entries, first_block + block, first + done + i, ahead[first_block + block], a[block][i]);
        if (TAKES_TURNS && done == 0) pingpong_wait(PINGPONG_BARRIER, consumer->index);
        wgmma_fence();
        EACH(i, step) EACH(block, blocks) {
            const uint tap = (first + done + i) / SLICES, slice = (first + done + i) % SLICES;
            const uint offset = (first_block + block) * A_BLOCK_BYTES + tap * TAP_BYTES;
            const ulong b = slice_of(OPERAND_B, stage, A_BYTES + tap * B_TAP_BYTES, slice);
            if (CONVERTS_A) wgmma_from_registers(acc[block], a[block][i], b, done + i > 0 || accumulates);
            else wgmma(acc[block], slice_of(OPERAND_A, stage + consumer->first_block * A_BLOCK_BYTES, offset, slice), b, done + i > 0 || accumulates);
        }
        wgmma_commit();
    }
}

// Keeps one K tile in flight while it issues the next. Returns the stage still in flight.
INLINE uint pipelined_loop(const Args *args, const Consumer *consumer, Pipeline *pipeline, Epilogue *epilogue, Held *held, Tables *tables,
                           index_t tile, Work work, acc_t (*acc)[BLOCK_ACC]) {
    // One consumer alone would convert too slowly for a narrow tile.
    const bool ends_alone = SHARERS > 1 && (!CONVERTS_A || TAPS == 1) && is_last_tile(args, tile);
    const uint k_tiles = k_tiles_of(args, work);
    const uint first_alone = k_tiles - min(k_tiles, (uint)LONE_K_TILES);
    uint in_flight = 0;
    ROLLED for (uint k_tile = 0; k_tile < k_tiles; k_tile++) {
        if (ends_alone && consumer->index > 0 && k_tile == first_alone) pingpong_wait(PINGPONG_BARRIER, consumer->index);
        const Entries entries = own_entries(consumer, tables, k_tile);
        Loaded ahead[OWN_BLOCKS][STEP_SLICES];
        consumer_wait(pipeline);
        issue_slices(consumer, current_stage(&pipeline->ring), entries, ahead, 0, OWN_BLOCKS, 0, TAPS * SLICES, acc, k_tile > 0);
        wgmma_wait(1);
        if (k_tile > 0) consumer_release(pipeline, in_flight);
        in_flight = pipeline->ring.stage;
        ring_advance(&pipeline->ring, 1);
        // By the third K tile, the last tile's early subtiles have left their buffers.
        if (!PING_PONG && k_tile == min(2u, k_tiles - 1)) start_epilogue(args, consumer, epilogue, held, tile);
    }
    if (ends_alone && consumer->index < CONSUMERS - 1) pingpong_pass(PINGPONG_BARRIER, consumer->index + 1);
    return in_flight;
}

// Sums each group on its own, and promotes that to the totals. Its scales may call for this, and
// fp8's instructions always do, since they keep only 14 bits of a sum.
INLINE void promoting_loop(const Args *args, const Consumer *consumer, Pipeline *pipeline, Tables *tables, Work work, total_t (*acc)[BLOCK_ACC]) {
    const uint k_tiles = k_tiles_of(args, work);
    EACH(block, OWN_BLOCKS) EACH(i, BLOCK_ACC) acc[block][i] = 0;
    ROLLED for (uint k_tile = 0; k_tile < k_tiles; k_tile++, ring_advance(&pipeline->ring, 1)) {
        const Entries entries = own_entries(consumer, tables, k_tile);
        Loaded ahead[OWN_BLOCKS][STEP_SLICES];
        consumer_wait(pipeline);
        EACH(turn, K_TILE_GROUPS * OWN_BLOCKS) {
            const uint group = turn / OWN_BLOCKS, block = turn % OWN_BLOCKS;
            acc_t sums[1][BLOCK_ACC];
            issue_slices(consumer, current_stage(&pipeline->ring), entries, ahead, block, 1, group * GROUP_SLICES, GROUP_SLICES, sums, false);
            if (TAKES_TURNS) pingpong_pass(PINGPONG_BARRIER, 1 - consumer->index);
            Factors factors;
            load_factors(entries, group, block, &factors);
            wgmma_wait(0);
            if (turn == K_TILE_GROUPS * OWN_BLOCKS - 1) consumer_release(pipeline, pipeline->ring.stage);
            fence_accumulators(sums[0], BLOCK_ACC);
            promote(entries, group, &factors, sums[0], acc[block]);
            fence_accumulators((acc_t *)acc[block], BLOCK_ACC);
        }
    }
}

// wgmma takes tf32 only K-major, so an A that is not is transposed on its way through registers.
// Each half of a block is a box with a row for each of 32 values of k.
INLINE void transposing_loop(const Consumer *consumer, Pipeline *pipeline, uint k_tiles, acc_t (*acc)[BLOCK_ACC]) {
    const uint row = pair_row(consumer, 0);
    ROLLED for (uint k_tile = 0; k_tile < k_tiles; k_tile++, ring_advance(&pipeline->ring, 1)) {
        const local_t stage = current_stage(&pipeline->ring);
        consumer_wait(pipeline);
        uint a[OWN_BLOCKS][SLICES][4];
        EACH(block, OWN_BLOCKS) EACH(i, 2 * SLICES) {
            const local_t box = stage + (consumer->first_block + block) * BLOCK_BYTES + row / 32 * BLOCK_BYTES / 2;
            uint *const pair = a[block][i / 2] + i % 2 * 2;
            asm volatile("ld.shared.v2.u32 {%0, %1}, [%2];" : "=r"(pair[0]), "=r"(pair[1])
                         : "r"(box + swizzle((i * 4 + lane_id() % 4) * 128 + row % 32 * 4, 128)) : "memory");
        }
        wgmma_fence();
        EACH(i, SLICES) EACH(block, OWN_BLOCKS)
            wgmma_from_registers(acc[block], a[block][i], slice_of(OPERAND_B, stage, A_BYTES, i), i > 0 || k_tile > 0);
        wgmma_commit();
        wgmma_wait(0);
        consumer_release(pipeline, pipeline->ring.stage);
    }
}

// A barrier's phase is one bit, so the other may not wait on a stage that ours has yet to fill.
INLINE void pass_tensor_cores(const Args *args, const Consumer *consumer, Pipeline ahead, index_t tile) {
    for (uint j = 0; j < RESIDUAL_STAGES; j++, ring_advance(&ahead.ring, 1)) consumer_wait(&ahead);
    if (!is_last_tile(args, tile)) pingpong_pass(PINGPONG_BARRIER, 1 - consumer->index);
}

INLINE void consume(const Args *args, const Consumer *consumer, Pipeline pipeline, Tables tables) {
    Epilogue epilogue = {0};
    Held held = {0};
    uint turn = consumer->index;
    if ((PING_PONG || TAKES_TURNS) && consumer->index == 1) pingpong_pass(PINGPONG_BARRIER, 0);
    for (index_t tile = first_tile(); tile < args->tiles; tile = next_tile(tile)) {
        const Work work = work_at(args, tile);
        const uint k_tiles = k_tiles_of(args, work);
        if (PING_PONG && (turn ^= 1) == 0) {
            ring_skip(&pipeline.ring, k_tiles + RESIDUAL_STAGES);
            continue;
        }
        if (PING_PONG || PROMOTES || TRANSPOSES_A) start_epilogue(args, consumer, &epilogue, &held, tile);
        if (PING_PONG) pingpong_wait(PINGPONG_BARRIER, consumer->index);

        // Unless they are promoted, the totals are the accumulators.
        total_t totals[OWN_BLOCKS][BLOCK_ACC];
        acc_t (*const acc)[BLOCK_ACC] = (acc_t (*)[BLOCK_ACC])totals;
        uint in_flight = 0;
        if (PROMOTES) promoting_loop(args, consumer, &pipeline, &tables, work, totals);
        else if (TRANSPOSES_A) transposing_loop(consumer, &pipeline, k_tiles, acc);
        else in_flight = pipelined_loop(args, consumer, &pipeline, &epilogue, &held, &tables, tile, work, acc);
        if (PING_PONG) pass_tensor_cores(args, consumer, pipeline, tile);

        if (COLUMN_VALUES) share_columns(consumer, &held);
        wgmma_wait(0);
        EACH(block, OWN_BLOCKS) fence_accumulators(acc[block], BLOCK_ACC);
        if (!PROMOTES && !TRANSPOSES_A) consumer_release(&pipeline, in_flight);
        finish_tile(args, consumer, &epilogue, &held, &pipeline, totals);
    }
    if (TAKES_TURNS && consumer->index == 0) pingpong_wait(PINGPONG_BARRIER, 0);
    store_late_subtiles(args, consumer, &epilogue, &held);
    if (STORE_BUFFERS && item_in_warpgroup() == 0) tma_store_wait(0);
}
