// What the consumers of Hopper's attention have in common. Each warp copies its own 16 rows of
// queries, which are the operand of `operand_chunk`. Consumers take the tensor cores in ping-pong
// order, so that one's weights are made behind the others' GEMMs.

typedef struct {
    uint index, warp;
    // The second is the warp's own.
    local_t buffers, inputs;
} Consumer;

typedef uint Weights[BLOCK / 16][4];

INLINE void take_tensor_cores(const Consumer *consumer) { if (CONSUMERS > 1) pingpong_wait(PINGPONG_BARRIER, consumer->index); }
INLINE void pass_tensor_cores(const Consumer *consumer) { if (CONSUMERS > 1) pingpong_pass(PINGPONG_BARRIER, (consumer->index + 1) % CONSUMERS); }

INLINE index_t warp_first_row(const Consumer *consumer, Tile tile) { return tile.row + 16 * (consumer->warp - 4); }

INLINE local_t buffer_of(const Consumer *consumer, index_t round) { return consumer->buffers + round % BUFFERS * BUFFER_BYTES; }

INLINE local_t warp_rows(const Consumer *consumer, index_t round) { return buffer_of(consumer, round) + consumer->warp % 4 * 16 * 128; }

INLINE void fetch_queries(const Args *args, const Consumer *consumer, index_t round) {
    if (!has_round(args, round)) return;
    const Tile tile = tile_of_round(args, round);
    const TileCopy copy = {16, 8, LANES, 8};
    const uint lane = anew(lane_id());
    EACH(i, shares_of(copy)) EACH(box, key_boxes(0) + key_boxes(1)) {
        const Share share = share_of(copy, lane, i);
        const uint gemm = box >= key_boxes(0), own = box - gemm * key_boxes(0);
        const index_t row = warp_first_row(consumer, tile) + share.row;
        Chunk chunk = operand_chunk(args, gemm, tile.batch, real_row(args, row), 8 * own + share.chunk);
        chunk.is_inside &= row < args->rows;
        copy_chunk(warp_rows(consumer, round) + (gemm * BOXES + own) * QUERY_BOX_BYTES + share.offset, chunk);
    }
}

INLINE void await_queries(const Consumer *consumer) {
    copies_commit();
    copies_wait(0);
    fence_async_proxy();
    barrier_sync(OWN_BARRIER + consumer->index, WARPGROUP);
}

INLINE ulong keys_slice(local_t stage, const uint gemm, const uint i) { return k_major_slice(stage, gemm * STREAM_BYTES + i / 4 * BOX_BYTES, i % 4); }

INLINE void issue_gemm(const uint gemm, local_t queries, local_t stage, float *raw) {
    EACH(i, depth_slices(gemm)) wgmma(raw, k_major_slice(queries, (gemm * BOXES + i / 4) * QUERY_BOX_BYTES, i % 4), keys_slice(stage, gemm, i), i > 0);
}

INLINE void issue_values(Weights weights, local_t stage, const uint stream, float *acc, bool accumulates) {
    EACH(i, BLOCK / 16) wgmma_from_registers(acc, weights[i], mn_major_slice(stage, stream * STREAM_BYTES, i, BOX_BYTES), i > 0 || accumulates);
}
