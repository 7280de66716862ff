// Attention and its gradients by `mma.sync`, in the 48 KiB of local memory that any such GPU gives.
//
// A warp owns ROW_FRAGMENTS fragments of rows. It keeps HELD slices of their queries, each 16 deep,
// in registers, and the others in local memory. A stage of the ring has one block of each of STREAMS
// operands: keys and values, of which a gradient's are the same tensors.
// Edges: the copies give zeros for keys that the tile cannot see, and past each operand's rows.

enum {
    WARP_ROWS = 16 * ROW_FRAGMENTS,
    OPERAND_QUERIES = STREAMS,
    STREAM_BYTES = BLOCK * ROW_CHUNKS * 16,
    STAGE_BYTES = STREAMS * STREAM_BYTES,
    SLICES = FIRST_SLICES + SECOND_SLICES,
    SLICE_CHUNKS = 2 * PARTS,
    SLICE_BYTES = TILE_ROWS * SLICE_CHUNKS * 16,
    // The slices that go to registers pass through the last stages.
    QUERIES_START = MAX(STAGES * STAGE_BYTES - HELD * SLICE_BYTES, 0),
    EARLY_STAGES = MIN(QUERIES_START / STAGE_BYTES, STAGES - 1),
    INPUTS_START = QUERIES_START + SLICES * SLICE_BYTES,
    INPUT_BYTES = TABLE_BYTES + ROW_FRAGMENTS * MASK_BYTES,
    POOL_BYTES = MAX(INPUTS_START + TILE_ROWS / WARP_ROWS * INPUT_BYTES, TILE_ROWS / WARP_ROWS * STAGING_BYTES),
};

typedef Words Held[MAX(HELD, 1)][ROW_FRAGMENTS];
typedef float Results[OUTPUTS][ROW_FRAGMENTS][ACC];

INLINE uint warp_row(void) { return warp_id() * WARP_ROWS; }

INLINE void copy_queries(const Args *args, Tile tile, local_t queries) {
    const uint lane = anew(lane_id());
    EACH(r, ROW_FRAGMENTS) EACH(slice, SLICES) EACH(part, PARTS) {
        const uint gemm = slice >= FIRST_SLICES, row = warp_row() + 16 * r + lane / 2, chunk = 2 * part + lane % 2;
        copy_chunk(queries + slice * SLICE_BYTES + chunk_offset(row, chunk, SLICE_CHUNKS),
                   operand_chunk(args, OPERAND_QUERIES + gemm, tile.batch, tile.row + row, (slice - gemm * FIRST_SLICES) * SLICE_CHUNKS + chunk));
    }
    copies_commit();
}

INLINE void copy_block(const Args *args, Tile tile, index_t block, local_t stage) {
    const TileCopy copy = {BLOCK, ROW_CHUNKS, GROUP_SIZE, MIN(ROW_CHUNKS, 8)};
    EACH(i, shares_of(copy)) EACH(stream, STREAMS) {
        const Share share = share_at(copy, i);
        const index_t key = block * BLOCK + share.row;
        Chunk chunk = operand_chunk(args, stream, tile.batch, key, share.chunk);
        chunk.is_inside &= key - tile.keys.begin < tile.keys.end - tile.keys.begin;
        if (share.exists) copy_chunk(stage + stream * STREAM_BYTES + share.offset, chunk);
    }
    copies_commit();
}

INLINE void scrub(const Args *args, Tile tile, index_t block, local_t stage) {
    ROLLED for (uint first = LANES * warp_id(); first < BLOCK; first += GROUP_SIZE) {
        const uint own = first + lane_id();
        const bool is_chosen = is_unseen(args, tile.batch, tile.row, block * BLOCK + own) & own < BLOCK;
        ROLLED for (uint stream = 0; stream < STREAMS; stream++) zero_row_if(stage + stream * STREAM_BYTES + own * ROW_CHUNKS * 16, ROW_CHUNKS, is_chosen);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void multiply_keys(Scores *scores, Held held, local_t queries, local_t stage) {
    EACH(r, ROW_FRAGMENTS) EACH(gemm, GEMMS) EACH(i, SCORES) scores[r][gemm][i] = 0;
    EACH(slice, SLICES) {
        const uint gemm = slice >= FIRST_SLICES;
        Factor own[ROW_FRAGMENTS];
        Words words;
        EACH(r, ROW_FRAGMENTS) {
            if (slice >= HELD) read_words(words, true, queries + slice * SLICE_BYTES, SLICE_CHUNKS, warp_row(), r, 0);
            own[r] = factor_of(slice < HELD ? held[slice][r] : words, true);
        }
        EACH(j, BLOCK / 16) {
            read_words(words, false, stage + gemm * STREAM_BYTES, ROW_CHUNKS, 0, j, slice - gemm * FIRST_SLICES);
            const Factor keys = factor_of(words, false);
            UNROLL for (uint r = 0; r != ROW_FRAGMENTS; r++) multiply(scores[r][gemm] + j * FRAGMENT_ACC, &own[r], &keys);
        }
    }
}

INLINE void multiply_values(Results results, Scores *scores, local_t stage) {
    EACH(output, OUTPUTS) EACH(slice, BLOCK / 16) {
        Factor weights[ROW_FRAGMENTS];
        EACH(r, ROW_FRAGMENTS) weights[r] = weights_factor(scores[r][output] + slice * FRAGMENT_ACC);
        EACH(i, CHANNELS / 16) {
            const Factor values = values_factor(stage + (output ? SECOND_VALUES : FIRST_VALUES) * STREAM_BYTES, ROW_CHUNKS, i, slice);
            UNROLL for (uint r = 0; r != ROW_FRAGMENTS; r++) multiply(results[output][r] + i * FRAGMENT_ACC, &weights[r], &values);
        }
    }
}

INLINE bool sees_any(const Rows *rows, index_t block) {
    const uint has_begun = ballot(distance_to_limit(rows, block) < BLOCK), goes_on = ballot(distance_to_limit(rows + ROW_FRAGMENTS - 1, block) > 0);
    return (!HAS_KEY_BEGIN || has_begun & 1) && goes_on >> 31;
}

INLINE void attend(const Args *args, Tile tile, local_t pool, bool scrubs, Rows *rows, Results results) {
    const local_t queries = pool + QUERIES_START, inputs = pool + INPUTS_START + warp_id() * INPUT_BYTES;
    const index_t first = tile.row + warp_row();
    Ring filled = ring_at(pool, STAGE_BYTES), ring = filled;
    copy_queries(args, tile, queries);
    EACH(stage, EARLY_STAGES) copy_block(args, tile, tile.blocks.begin + stage, stage_address(&ring, stage));
    EACH(r, ROW_FRAGMENTS) rows[r] = rows_at(args, tile.batch, first + 16 * r);
    copies_wait(EARLY_STAGES);
    sync_warp();
    Held held;
    EACH(slice, HELD) EACH(r, ROW_FRAGMENTS) read_words(held[slice][r], true, queries + slice * SLICE_BYTES, SLICE_CHUNKS, warp_row(), r, 0);
    if (EARLY_STAGES < STAGES - 1) barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (uint stage = EARLY_STAGES; stage < STAGES - 1; stage++) copy_block(args, tile, tile.blocks.begin + stage, stage_address(&ring, stage));
    ring_advance(&filled, STAGES - 1);
    EACH(output, OUTPUTS) EACH(r, ROW_FRAGMENTS) EACH(i, ACC) results[output][r][i] = 0;

    ROLLED for (index_t block = tile.blocks.begin; block < tile.blocks.end; block++) {
        const local_t stage = current_stage(&ring);
        KeyInputs bits;
        stages_wait(STAGES - 2);
        if (scrubs) scrub(args, tile, block, stage);
        fetch_inputs(args, tile.batch, first, ROW_FRAGMENTS, block, bits, inputs);
        copy_block(args, tile, block + STAGES - 1, current_stage(&filled));
        ring_advance(&ring, 1), ring_advance(&filled, 1);
        // Along a diagonal, some warps see nothing of a block.
        if (!MASK_BITS && (first >= args->rows || !sees_any(rows, block))) continue;
        Scores scores[ROW_FRAGMENTS];
        multiply_keys(scores, held, queries, stage);
        await_inputs(bits, inputs, 1);
        EACH(r, ROW_FRAGMENTS) {
            const float scale = score_block(args, &rows[r], r, block, inputs, scores[r]);
            float rescales[SIDES];
            if (HAS_SOFTMAX && softmax_update(&rows[r], scores[r][0], scale, rescales)) rescale_accumulators(results[0][r], rescales);
        }
        multiply_values(results, scores, stage);
    }
    stages_wait(0);
}

INLINE bool has_nan(Results results) {
    float any = 0;
    EACH(output, OUTPUTS) EACH(r, ROW_FRAGMENTS) EACH(i, ACC) any = max_real(any, results[output][r][i]);
    return barrier_any(1, GROUP_SIZE, isnan(any));
}

KERNEL attention_mma(PARAMETERS) {
    __local uchar memory[POOL_BYTES + 112] __attribute__((aligned(16)));
    const Args args = ARGUMENTS;
    if (MAY_SPLIT && args.merges) {
        merge_splits(&args);
        return;
    }
    const local_t pool = (local_address(memory) + 127) & ~127u;
    Tile tile;
    Rows rows[ROW_FRAGMENTS];
    Results results;
    // Only if a NaN comes out is it worth asking the mask which keys are unseen, and starting again.
    ROLLED for (bool scrubs = false;; scrubs = true) {
        tile = tile_at(&args, MAY_HIDE_MORE ? anew(first_tile()) : first_tile());
        attend(&args, tile, pool, scrubs, rows, results);
        if (!MAY_HIDE_MORE || scrubs || !has_nan(results)) break;
    }
    EACH(output, OUTPUTS) EACH(r, ROW_FRAGMENTS)
        store_fragment(&args, output, tile, rows[r].first, results[output][r], rows[r].states, pool + warp_id() * STAGING_BYTES);
}
