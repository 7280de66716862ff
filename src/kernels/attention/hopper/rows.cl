// The rows of a consumer of Hopper's attention, on their way in and out.
//
// Each warp copies its own 16 rows of queries, a tile ahead, into one of two buffers. Its results
// leave through the same rows, so that they reach memory as whole lines.

// Generated. For `operand_chunk`, an operand is a GEMM's queries.
INLINE Chunk output_chunk(const Args *args, index_t batch, index_t row, index_t chunk);
// As `store_output`, but into one word.
INLINE void pack_output(const Args *args, index_t batch, index_t row, index_t vector, const float *acc, float inverse, uint *words);

typedef struct {
    uint index, warp;
    local_t buffers;
} Consumer;

// A work-item's scores and accumulators lie in two rows, its sides.
enum { SIDES = 2 };

INLINE uint side_of(const uint i) { return accumulator_row(0, i) / 8; }

INLINE index_t warp_first_row(const Consumer *consumer, Tile tile) { return tile.row + 16 * (consumer->warp - 4); }

INLINE index_t own_row(const Consumer *consumer, Tile tile, const uint side) {
    return warp_first_row(consumer, tile) + accumulator_row(lane_id(), 2 * side);
}

INLINE local_t buffer_of(const Consumer *consumer, index_t round) { return consumer->buffers + round % 2 * BUFFER_BYTES; }

INLINE local_t warp_rows(const Consumer *consumer, index_t round) { return buffer_of(consumer, round) + consumer->warp % 4 * 16 * 128; }

// Moves the warp's rows of `boxes` boxes: a GEMM's queries to `rows`, or with `stores`, results
// from there.
INLINE void move_rows(const Args *args, const Consumer *consumer, Tile tile, local_t rows, const uint boxes, const uint gemm, const bool stores) {
    const TileCopy copy = {16, 8, LANES, 8};
    EACH(i, shares_of(copy)) EACH(box, boxes) {
        const Share share = share_at(copy, i);
        const index_t row = warp_first_row(consumer, tile) + share.row, clamped = min(row, args->rows - 1);
        const local_t place = rows + box * QUERY_BOX_BYTES + share.offset;
        Chunk chunk = stores ? output_chunk(args, tile.batch, clamped, 8 * box + share.chunk)
                             : operand_chunk(args, gemm, tile.batch, clamped, 8 * box + share.chunk);
        chunk.is_inside &= row < args->rows;
        if (stores) store_chunk(chunk, place);
        else copy_chunk(place, chunk);
    }
}

INLINE void fetch_queries(const Args *args, const Consumer *consumer, index_t round) {
    if (!has_round(args, round)) return;
    const Tile tile = tile_of_round(args, round);
    move_rows(args, consumer, tile, warp_rows(consumer, round), key_boxes(0), 0, false);
    if (GEMMS == 2) move_rows(args, consumer, tile, warp_rows(consumer, round) + BOXES * QUERY_BOX_BYTES, key_boxes(1), 1, false);
}

INLINE void store_as_lines(const Args *args, const Consumer *consumer, Tile tile, local_t rows, const float *acc, const Softmax *states) {
    const uint lane = lane_id();
    float inverses[SIDES];
    EACH(side, SIDES) {
        const index_t row = own_row(consumer, tile, side);
        inverses[side] = softmax_inverse(states[side]);
        if (lane % ROW_LANES == 0 && row < args->rows) finish_statistics(args, tile.batch, row, states[side]);
    }
    EACH(fragment, CHANNELS / 16) {
        uint words[4];
        EACH(j, 4) {
            const uint i = 8 * fragment + 2 * j, side = side_of(i);
            pack_output(args, tile.batch, min(own_row(consumer, tile, side), args->rows - 1), accumulator_column(lane, i) / WIDTH,
                        acc + i, inverses[side], words + j);
        }
        stmatrix(rows + fragment / 4 * QUERY_BOX_BYTES + chunk_offset(lane % 16, fragment % 4 * 2 + lane / 16, 8), words, false);
    }
    sync_warp();
    move_rows(args, consumer, tile, rows, VALUE_BOXES, 0, true);
    sync_warp();
}

// Stores pair by pair: the results, or with `keeps`, what the merge of splits needs.
INLINE void store_as_pairs(const Args *args, const Consumer *consumer, Tile tile, const float *acc, const Softmax *states, const bool keeps) {
    EACH(side, SIDES) if (own_row(consumer, tile, side) < args->rows) EACH(j, CHANNELS / 8) {
        const uint i = 4 * j + 2 * side, vector = accumulator_column(lane_id(), i) / WIDTH;
        if (keeps) keep_vector(args, tile, own_row(consumer, tile, side), vector, acc + i, states[side]);
        else finish_vector(args, tile.batch, own_row(consumer, tile, side), vector, acc + i, states[side]);
    }
}

// Each row_sum is only the lane's share so far.
INLINE void store_tile(const Args *args, const Consumer *consumer, index_t round, const float *acc, Softmax *states) {
    const Tile tile = tile_of_round(args, round);
    EACH(side, SIDES) states[side].row_sum = sum_over_row(states[side].row_sum);
    if (CONSUMERS == 1 && args->splits.value > 1) store_as_pairs(args, consumer, tile, acc, states, true);
    else if (HAS_LINES) store_as_lines(args, consumer, tile, warp_rows(consumer, round), acc, states);
    else store_as_pairs(args, consumer, tile, acc, states, false);
}
