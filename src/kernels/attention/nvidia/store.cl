// Stores a fragment of rows from the accumulators of NVIDIA's tensor cores.

// Generated. The second is as `store_output`, but into one word.
INLINE Chunk output_chunk(const Args *args, const uint output, index_t batch, index_t row, index_t chunk);
INLINE void pack_output(const Args *args, const uint output, index_t batch, index_t row, index_t vector, const float *acc, float inverse, uint *words);

enum { ACC = CHANNELS / 2, STAGING_BYTES = 16 * 128 };

// 64 channels at a time pass through the warp's `staging`, so that they reach memory as whole lines.
INLINE void store_as_lines(const Args *args, const uint output, index_t batch, index_t first, const float *acc, const float *inverses, local_t staging) {
    const uint lane = anew(lane_id());
    const TileCopy copy = {16, 8, LANES, 8};
    EACH(box, (CHANNELS + 63) / 64) {
        sync_warp();
        EACH(j, 16) if (32 * box + 2 * j < ACC) {
            const uint i = 32 * box + 2 * j, side = side_of(i);
            uint word;
            pack_output(args, output, batch, real_row(args, own_row(first, side)), accumulator_column(lane, i) / WIDTH, acc + i, inverses[side], &word);
            store_local(staging + chunk_offset(lane / 4, j / 2, 8) + side * 8 * 128 + lane % 4 * 4, word);
        }
        sync_warp();
        EACH(i, shares_of(copy)) {
            const Share share = share_of(copy, lane, i);
            Chunk chunk = output_chunk(args, output, batch, real_row(args, first + share.row), 8 * box + share.chunk);
            chunk.is_inside &= first + share.row < args->rows;
            store_chunk(chunk, staging + share.offset);
        }
    }
    sync_warp();
}

INLINE void store_fragment(const Args *args, const uint output, Tile tile, index_t first, const float *acc, const Softmax *shares, local_t staging) {
    const bool keeps = MAY_SPLIT && args->splits.value > 1;
    Softmax states[SIDES];
    float inverses[SIDES];
    EACH(side, SIDES) {
        states[side] = shares[side];
        if (HAS_SOFTMAX) states[side].row_sum = sum_over_row(states[side].row_sum);
        inverses[side] = softmax_inverse(states[side]);
        if (!keeps && lane_id() % ROW_LANES == 0 && own_row(first, side) < args->rows) finish_statistics(args, tile.batch, own_row(first, side), states[side]);
    }
    if (HAS_LINES && !keeps) store_as_lines(args, output, tile.batch, first, acc, inverses, staging);
    else EACH(side, SIDES) if (own_row(first, side) < args->rows) EACH(j, CHANNELS / 8) {
        const uint i = 4 * j + 2 * side, vector = accumulator_column(lane_id(), i) / WIDTH;
        if (keeps) keep_vector(args, tile, own_row(first, side), vector, acc + i, states[side]);
        else store_output(args, output, tile.batch, own_row(first, side), vector, acc + i, inverses[side]);
    }
}
