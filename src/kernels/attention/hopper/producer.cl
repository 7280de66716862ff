// The producer of Hopper's attention. Its first warp loads, and the others scrub.
//
// With a softmax, values are one block behind their keys. A block of them that may have unseen keys
// arrives at a third barrier of its stage, and the scrubbers open `full` when they are done.

// Generated. Each stream has a map. From a paged cache, a block of keys comes in pieces.
INLINE uint pieces_in_block(const uint map);
INLINE Box box_at(const Args *args, const uint map, index_t batch, index_t piece, index_t box);

// A block of values whose turn has yet to come.
typedef struct {
    index_t batch, row, block;
    bool needs_scrub;
} Values;

INLINE local_t landed_barrier(const Pipeline *pipeline, uint stage) { return pipeline->barriers + BARRIER_BYTES + 8 * stage; }

INLINE void load_boxes(const Args *args, const uint map, const uint count, index_t batch, index_t block, local_t to, local_t barrier) {
    const uint pieces = pieces_in_block(map);
    EACH(piece, pieces) EACH(i, count) {
        const Box box = box_at(args, map, batch, block * pieces + piece, i);
        tma_load(tensor_map(args, map), tensor_rank(map), box.at, to + i * BOX_BYTES + piece * BOX_BYTES / pieces, barrier, false);
    }
}

INLINE void load_keys(const Args *args, const Pipeline *pipeline, index_t batch, index_t block) {
    producer_acquire(pipeline);
    if (!elect()) return;
    const local_t stage = current_stage(&pipeline->ring), full = full_barrier(pipeline, pipeline->ring.stage);
    mbarrier_expect(full, key_boxes(0) * BOX_BYTES);
    load_boxes(args, 0, key_boxes(0), batch, block, stage, full);
}

INLINE void load_values(const Args *args, const Pipeline *pipeline, Values values) {
    producer_acquire(pipeline);
    if (!elect()) return;
    const uint stage = pipeline->ring.stage;
    const local_t barrier = values.needs_scrub ? landed_barrier(pipeline, stage) : full_barrier(pipeline, stage);
    mbarrier_expect(barrier, VALUE_BOXES * BOX_BYTES);
    if (HAS_SOFTMAX) load_boxes(args, FIRST_VALUES, VALUE_BOXES, values.batch, values.block, current_stage(&pipeline->ring), barrier);
    else EACH(stream, STREAMS) load_boxes(args, stream, BOXES, values.batch, values.block, current_stage(&pipeline->ring) + stream * STREAM_BYTES, barrier);
}

// A stage's third barrier is used in only some laps, so each has a bit of its own in `phases`. It
// cannot move on twice: the stage is filled again only after all scrubbers are done with it.
INLINE void scrub_values(const Args *args, const Pipeline *pipeline, Values values, uint warp, uint *phases) {
    if (!values.needs_scrub) return;
    const uint stage = pipeline->ring.stage;
    mbarrier_wait(landed_barrier(pipeline, stage), *phases >> stage & 1);
    *phases ^= 1u << stage;
    scrub(args, current_stage(&pipeline->ring), values.batch, values.row, values.block, warp);
    if (warp == 1 && elect()) mbarrier_arrive(full_barrier(pipeline, stage));
}

INLINE void produce_values(const Args *args, const Pipeline *pipeline, Values values, uint warp, const bool scrubs, uint *phases) {
    if (scrubs) scrub_values(args, pipeline, values, warp, phases);
    else load_values(args, pipeline, values);
}

INLINE void produce(const Args *args, Pipeline pipeline, uint warp, const bool scrubs) {
    Values values = {0};
    bool has_values = false;
    uint phases = 0;
    ROLLED for (index_t round = 0; has_round(args, round); round++) {
        const Tile tile = tile_of_round(args, round);
        const bool hides_more = MASKS_IN_RANGE || (MAY_HIDE_MORE && !(score_scale(args, tile.batch) > 0));
        const Range seen = seen_by_any(args, tile.batch, 0, args->rows - 1);
        ROLLED for (index_t block = tile.blocks.begin; block < tile.blocks.end; block++) {
            const bool is_all_seen = block * BLOCK >= seen.begin && min((block + 1) * BLOCK, args->keys) <= seen.end;
            const Values own = {tile.batch, tile.row, block, MAY_MASK && (hides_more || !is_all_seen)};
            if (HAS_SOFTMAX) {
                if (!scrubs) load_keys(args, &pipeline, tile.batch, block);
                ring_advance(&pipeline.ring, 1);
            }
            if (has_values || !HAS_SOFTMAX) {
                produce_values(args, &pipeline, HAS_SOFTMAX ? values : own, warp, scrubs, &phases);
                ring_advance(&pipeline.ring, 1);
            }
            values = own, has_values = true;
        }
    }
    if (HAS_SOFTMAX) produce_values(args, &pipeline, values, warp, scrubs, &phases);
}
