// Attention on Hopper's tensor cores, for 16-bit queries, keys and values.
//
// One work-group stays on each compute unit and walks tiles. One warp has the copy engine fill a
// ring of SLOTS slots with blocks of keys and of values. Each other warpgroup owns 64 rows.
//
// In a step, a consumer starts two products: the scores of a block, and the weights of the block
// before it by that block's values. It raises the scores while the second runs. Consumers start
// their steps in turn, so that one's softmax also hides behind the others' products. Steps run on
// from one tile into the next, and a tile is stored after the next one's first step.
//
// Each warp copies its own 16 rows of queries, a tile ahead, into one of two buffers. Its results
// leave through the same rows, so that they reach memory as whole lines.
// A gradient has no softmax, and may have two products: a slot or a buffer then holds both factors.
// A block of values that may have unseen keys passes through scrub.cl before consumers get it.
// Edges: the copy engine gives zeros past the keys, whose weights are then made zero.

#define BOX_BYTES (BLOCK * 128)
#define SLOT_BYTES (PRODUCTS * BOXES * BOX_BYTES)
#define ROWS_BOX_BYTES (64 * 128)
#define BUFFER_BYTES (PRODUCTS * BOXES * ROWS_BOX_BYTES)
#define POOL_BYTES (SLOTS * SLOT_BYTES + 2 * CONSUMERS * BUFFER_BYTES)
// A peak is kept until a score passes it by this much, so that the sums seldom have to fade.
// Weights then stay under 2^8, which f16 holds.
#define SLACK 5.5f
// From this peak on, rounding it in units of log 2 would move all weights too far from 1.
#define VAST 0x1p20f

enum { MAP_VALUES, MAP_KEYS_0, MAP_KEYS_1, MAP_COUNT };
// Named barriers. Every consumer has one of each of the first two.
enum { OWN_BARRIER = 1, TURN_BARRIER = 4, SCRUB_BARRIER = 7 };

#define SLOT (slots + slot * SLOT_BYTES)
#define ADVANCE if (++slot == SLOTS) slot = 0, phase ^= 1
// Tiles are dealt out back and forth, which evens out their lengths.
#define NUMBER(round) ((round) * groups + ((round) % 2 ? groups - 1 - group : group))
// An empty part still takes one block, all of it masked.
#define START_TILE(round) {              \
    index_t reach;                       \
    LOCATE(tile, NUMBER(round))          \
    FIND_BLOCKS(tile, reach, block, end) \
    end = max(end, block + 1);           \
}
#define FILL(barriers, boxes, LOADS) {                        \
    await(empty + 8 * slot, phase ^ 1);                       \
    if (elect()) {                                            \
        const uint filled = (barriers) + 8 * slot;            \
        arrive_expecting(filled, (boxes) * BOX_BYTES);        \
        LOADS                                                 \
    }                                                         \
}
#define LOAD_BOXES(LOAD, first, count, batch, block) \
    UNROLL for (uint box = 0; box < count; box++) LOAD(batch, block, box, SLOT + (first + box) * BOX_BYTES, filled)
#define LOAD_KEYS(p) LOAD_BOXES(LOAD_KEYS_##p, p * BOXES, KEY_BOXES_##p, tile.batch, block)

// Runs KEYS_STEP and VALUES_STEP in the order of the ring's slots. Values are a step behind their
// keys: they are those of `last_block` of the tile `last`.
#define EACH_FILL(KEYS_STEP, VALUES_STEP) {                                                        \
    Tile last = {0};                                                                               \
    index_t last_block = 0;                                                                        \
    bool has_last = false, may_be_unseen = false;                                                  \
    ROLLED for (; NUMBER(round) < TILES; round++) {                                                \
        START_TILE(round)                                                                          \
        index_t surely_seen = 0;                                                                   \
        if (!MASKS_WITHIN_REACH) REACH(tile.batch, ROWS - 1, surely_seen)                          \
        ROLLED for (; block < end; block++) {                                                      \
            KEYS_STEP                                                                              \
            ADVANCE;                                                                               \
            if (has_last) {                                                                        \
                VALUES_STEP                                                                        \
                ADVANCE;                                                                           \
            }                                                                                      \
            last = tile, last_block = block, has_last = true;                                      \
            may_be_unseen = MAY_MASK && min((block + 1) * BLOCK, (index_t)KEYS) > surely_seen;     \
        }                                                                                          \
    }                                                                                              \
    VALUES_STEP                                                                                    \
}
#define FILL_KEYS FILL(full, KEY_BOXES_0 + KEY_BOXES_1, EACH_PRODUCT(LOAD_KEYS))
#define FILL_VALUES \
    FILL(may_be_unseen ? landed : full, CHANNELS / 64, LOAD_BOXES(LOAD_VALUES, 0, CHANNELS / 64, last.batch, last_block))
// A slot's `landed` is used in only some rounds of the ring, so it has a phase of its own. It cannot
// move on twice: the slot is filled again only after all scrubbers are done with it.
#define SCRUB_VALUES if (may_be_unseen) {                \
    await(landed + 8 * slot, landed_phases >> slot & 1); \
    landed_phases ^= 1u << slot;                         \
    SCRUB(SLOT, last, last_block, warp, SCRUB_BARRIER)   \
    if (warp == 1 && elect()) arrive(full + 8 * slot);   \
}

#if PRODUCTS == 2
#define EACH_PRODUCT(DO) DO(0) DO(1)
#else
#define EACH_PRODUCT(DO) DO(0)
#define KEY_BOXES_1 0
#endif

// A work-item's scores and sums lie in two rows, eight apart, and in every fourth pair of columns.
#define SIDE(i) ((i) / 2 % 2)
#define EACH_SIDE UNROLL for (uint side = 0; side < 2; side++)
#define EACH_SCORE UNROLL for (uint i = 0; i < BLOCK / 2; i++)
#define EACH_SUM UNROLL for (uint i = 0; i < CHANNELS / 2; i++)
#define OWN_ROW(tile, side) (tile.row + warp_row + thread / 4 + 8 * (side))
#define SUM_OPERAND(sum) "+f"(sum)
// The compiler does not know that wgmma writes its sums later, and would move their uses.
#define PIN(value) asm volatile("" : "+f"(value)::"memory")

// Whole lines of the warp's rows, as chunks of 16 bytes, between memory and a buffer.
#define BUFFER(round) (buffers + (round) % 2 * BUFFER_BYTES)
#define EACH_CHUNK(tile, buffer, boxes, DO)                                             \
    UNROLL for (uint i = 0; i < 4; i++) UNROLL for (uint box = 0; box < boxes; box++) { \
        const index_t row = tile.row + warp_row + 4 * i + thread / 8;                   \
        const uint place = buffer + box * ROWS_BOX_BYTES + swizzled((warp % 4 * 16 + 4 * i) * 128 + thread * 16, 128); \
        DO(tile.batch, min(row, ROWS - 1), 8 * box + thread % 8, place, (row < ROWS))   \
    }
#define COPY_QUERIES(p) EACH_CHUNK(ahead, buffer + p * BOXES * ROWS_BOX_BYTES, KEY_BOXES_##p, COPY_QUERY_##p)
#define FETCH_QUERIES(round) {             \
    if (NUMBER(round) < TILES) {           \
        const uint buffer = BUFFER(round); \
        Tile ahead;                        \
        LOCATE(ahead, NUMBER(round))       \
        EACH_PRODUCT(COPY_QUERIES)         \
    }                                      \
}

INLINE void copy_query(__global const uchar *from, uint to, bool is_inside) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(is_inside ? 16 : 0) : "memory");
}
INLINE void write_chunk(__global uchar *to, uint from, bool is_inside) {
    asm volatile("{ .reg .pred p; .reg .b32 a, b, c, d; setp.ne.u32 p, %2, 0; ld.shared.v4.b32 {a, b, c, d}, [%1];"
                 "@p st.global.v4.b32 [%0], {a, b, c, d}; }" ::"l"(to), "r"(from), "r"((uint)is_inside) : "memory");
}
INLINE float neighbours(float value, uint distance) {
    asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+f"(value) : "r"(distance));
    return value;
}

// It is never fused with a sum, so equal factors give equal bits.
INLINE float rounded_product(float a, float b) { asm("mul.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }

// The greatest of one row's scores. Four work-items share the row.
INLINE float top_of(const float *scores, const uint side) {
    float tops[2] = {scores[2 * side], scores[2 * side + 1]};
    UNROLL for (uint i = 1; i < BLOCK / 8; i++) EACH_LANE(2) tops[lane] = max_real(tops[lane], scores[4 * i + 2 * side + lane]);
    float top = max_real(tops[0], tops[1]);
    top = max_real(top, neighbours(top, 1));
    return max_real(top, neighbours(top, 2));
}

#define BEGIN_TILE {                                                       \
    START_TILE(round)                                                      \
    SCALE(tile.batch, 0, scale)                                            \
    REACH(tile.batch, tile.row, least_reach)                               \
    EACH_SIDE peaks[side] = HAS_SOFTMAX ? -INFINITY : 0, totals[side] = 0; \
    asm volatile("cp.async.wait_all;" ::: "memory");                       \
    fence_for_copy_engine();                                               \
    sync_threads(OWN_BARRIER + consumer, 128);                             \
}
#define TAKE_TURN if (CONSUMERS > 1) sync_threads(TURN_BARRIER + consumer, 256)
#define PASS_TURN if (CONSUMERS > 1) pass_threads(TURN_BARRIER + (consumer + 1) % CONSUMERS, 256)
#define RELEASE(held) if (thread == 0) arrive(empty + 8 * held)

#define START_PRODUCT(p)                               \
    UNROLL for (uint i = 0; i < DEPTH_SLICES_##p; i++) \
        MULTIPLY_KEYS((p ? seconds : scores), operand(BUFFER(round), (p * BOXES + i / 4) * ROWS_BOX_BYTES + i % 4 * 32, 16), \
                      operand(SLOT, (p * BOXES + i / 4) * BOX_BYTES + i % 4 * 32, 16), (uint)(i > 0));
#define START_SCORES {             \
    await(full + 8 * slot, phase); \
    TAKE_TURN;                     \
    begin_multiplying();           \
    EACH_PRODUCT(START_PRODUCT)    \
    commit_multiplying();          \
    key_slot = slot;               \
    ADVANCE;                       \
}
#define START_SUMS {                                                                                      \
    await(full + 8 * slot, phase);                                                                        \
    begin_multiplying();                                                                                  \
    UNROLL for (uint i = 0; i < BLOCK / 16; i++)                                                          \
        MULTIPLY_VALUES(sums, weights[i], operand(SLOT, i * 2048, BOX_BYTES), (uint)(i > 0 || has_sums)); \
    commit_multiplying();                                                                                 \
    value_slot = slot;                                                                                    \
    ADVANCE;                                                                                              \
}

#define TREAT_SCORES(past_keys) EACH_SCORE {                                                     \
    const index_t key = block * BLOCK + thread % 4 * 2 + i / 4 * 8 + i % 2;                      \
    const float raw[] = {scores[i], PRODUCTS == 2 ? seconds[i] : 0};                             \
    SCORE(tile.batch, min(OWN_ROW(tile, SIDE(i)), ROWS - 1), min(key, KEYS - 1), raw, scores[i]) \
    if (key >= KEYS) scores[i] = past_keys;                                                      \
}
#define RAISE_PEAK(top) {                                     \
    const float higher = top;                                 \
    const bool rises = higher > peaks[side] + SLACK;          \
    fades[side] = rises ? exp_real(peaks[side] - higher) : 1; \
    peaks[side] = rises ? higher : peaks[side];               \
}
// Where a score is only scaled, that and taking off the peak are one instruction.
#define RAISE_SCORES {                                                                             \
    float factor = scale * M_LOG2E_F, offsets[2];                                                  \
    if (scale > 0) {                                                                               \
        if ((block + 1) * BLOCK > least_reach) EACH_SIDE {                                         \
            index_t reach;                                                                         \
            REACH(tile.batch, min(OWN_ROW(tile, side), ROWS - 1), reach)                           \
            const int left = reach - block * BLOCK - thread % 4 * 2;                               \
            UNROLL for (int i = 0; i < BLOCK / 8; i++) EACH_LANE(2)                                \
                if (8 * i + (int)lane >= left) scores[4 * i + 2 * side + lane] = -INFINITY;        \
        }                                                                                          \
        EACH_SIDE {                                                                                \
            RAISE_PEAK(rounded_product(top_of(scores, side), scale))                               \
            offsets[side] = base_of(peaks[side]) * -M_LOG2E_F;                                     \
        }                                                                                          \
        if (ballot(fmax(fabs(offsets[0]), fabs(offsets[1])) > VAST)) {                             \
            EACH_SCORE scores[i] = rounded_product(scores[i], scale) - base_of(peaks[SIDE(i)]);    \
            factor = M_LOG2E_F, offsets[0] = offsets[1] = 0;                                       \
        }                                                                                          \
    } else {                                                                                       \
        TREAT_SCORES(-INFINITY)                                                                    \
        EACH_SIDE RAISE_PEAK(top_of(scores, side))                                                 \
        EACH_SCORE scores[i] -= base_of(peaks[SIDE(i)]);                                           \
        factor = M_LOG2E_F, offsets[0] = offsets[1] = 0;                                           \
    }                                                                                              \
    EACH_SIDE totals[side] *= fades[side];                                                         \
    EACH_SCORE totals[SIDE(i)] += scores[i] = exp2_real(fma(scores[i], factor, offsets[SIDE(i)])); \
}
#define WEIGH_SCORES {                             \
    EACH_SCORE PIN(scores[i]);                     \
    if (PRODUCTS == 2) EACH_SCORE PIN(seconds[i]); \
    RELEASE(key_slot);                             \
    if (HAS_SOFTMAX) RAISE_SCORES                  \
    else TREAT_SCORES(0)                           \
    EACH_SCORE PIN(scores[i]);                     \
    block++;                                       \
}
#define NARROW_SCORES {        \
    EACH_SCORE PIN(scores[i]); \
    UNROLL for (uint i = 0; i < BLOCK / 4; i++) weights[i / 4][i % 4] = ENCODE_WEIGHTS(scores[2 * i], scores[2 * i + 1]); \
}

#define EACH_PAIR(tile, DO) EACH_SIDE if (OWN_ROW(tile, side) < ROWS) UNROLL for (uint i = 0; i < CHANNELS / 8; i++) \
    DO(OWN_ROW(tile, side), 4 * i + thread % 4, (sums + 4 * i + 2 * side), done_peaks[side], done_totals[side])
#define KEEP_PAIR(row, pair, sums, peak, total) KEEP_PART(done, row, pair, sums, peak, total)
#define FINISH_PAIR(row, pair, sums, peak, total) FINISH(done.batch, row, pair, sums, peak, total)
#if HAS_LINES
#define FINISH_TILE(round) {                                                                      \
    float inverses[2];                                                                            \
    EACH_SIDE {                                                                                   \
        inverses[side] = INVERSE(done_totals[side]);                                              \
        if (thread % 4 == 0 && OWN_ROW(done, side) < ROWS)                                        \
            STORE_ROW(done.batch, OWN_ROW(done, side), done_peaks[side], done_totals[side])       \
    }                                                                                             \
    UNROLL for (uint i = 0; i < CHANNELS / 16; i++) {                                             \
        uint words[4];                                                                            \
        UNROLL for (uint j = 0; j < 4; j++)                                                       \
            PACK(done.batch, min(OWN_ROW(done, j % 2), ROWS - 1), 8 * i + j / 2 * 4 + thread % 4, \
                 (sums + 8 * i + 2 * j), inverses[j % 2], (words + j))                            \
        store_matrices(BUFFER(round) + i / 4 * ROWS_BOX_BYTES                                     \
                       + swizzled((warp % 4 * 16 + thread % 16) * 128 + i % 4 * 32 + thread / 16 * 16, 128), words, false); \
    }                                                                                             \
    sync_warp();                                                                                  \
    EACH_CHUNK(done, BUFFER(round), CHANNELS / 64, WRITE_CHUNK)                                   \
    sync_warp();                                                                                  \
}
#else
#define FINISH_TILE(round) EACH_PAIR(done, FINISH_PAIR)
#endif
#define STORE_TILE(round) {                                         \
    Tile done;                                                      \
    LOCATE(done, NUMBER(round))                                     \
    EACH_SIDE {                                                     \
        done_totals[side] += neighbours(done_totals[side], 1);      \
        done_totals[side] += neighbours(done_totals[side], 2);      \
    }                                                               \
    if (CONSUMERS == 1 && PARTS > 1) { EACH_PAIR(done, KEEP_PAIR) } \
    else { FINISH_TILE(round) }                                     \
}

KERNEL attention(PARAMETERS) {
    // Aligned by hand, as in the product's kernel.
    __local uchar pool[POOL_BYTES + 1008 + 24 * SLOTS] __attribute__((aligned(16)));
    if (CONSUMERS == 1 && MERGES) MERGE_PARTS
    const uint slots = ((uint)(ulong)pool + 1023) & ~1023u, full = slots + POOL_BYTES, empty = full + 8 * SLOTS;
    const uint landed = empty + 8 * SLOTS;
    const uint warp = uniform(get_local_id(0) / 32), thread = get_local_id(0) % 32;
    const uint consumer = warp / 4 - 1, warp_row = 16 * (warp - 4);
    const uint buffers = slots + SLOTS * SLOT_BYTES + 2 * consumer * BUFFER_BYTES;
    const index_t group = get_group_id(0), groups = get_num_groups(0);
    __global uchar *const maps = MAPS + MAP_COUNT * MAP_BYTES * group;
#define MAP(name) (maps + MAP_BYTES * name)
#define PUBLISH(name) if (warp == MAP_##name) PUBLISH_MAP(DRAFT_##name, MAP(MAP_##name), slots + MAP_BYTES * MAP_##name)
#define PUBLISH_KEYS(p) PUBLISH(KEYS_##p)

    PUBLISH(VALUES)
    EACH_PRODUCT(PUBLISH_KEYS)
    if (warp == MAP_COUNT && thread < SLOTS) {
        barrier_init(full + 8 * thread, 1);
        barrier_init(empty + 8 * thread, 4 * CONSUMERS);
        if (MAY_MASK) barrier_init(landed + 8 * thread, 1);
    }
    if (warp >= 4) FETCH_QUERIES(0)
    else fence_for_copy_engine();
    barrier(CLK_LOCAL_MEM_FENCE);

    Tile tile;
    index_t round = 0, block, end;
    uint slot = 0, phase = 0;
    if (warp < 4) {
        if (CONSUMERS > 1) SET_REGISTERS("dec", PRODUCER_REGISTERS);
        if (warp == 0) {
            UNROLL for (uint map = 0; map <= PRODUCTS; map++) acquire_map(MAP(map));
            EACH_FILL(FILL_KEYS, FILL_VALUES)
        } else if (MAY_MASK) {
            uint landed_phases = 0;
            EACH_FILL({}, SCRUB_VALUES)
        }
        return;
    }

    if (CONSUMERS > 1) SET_REGISTERS("inc", CONSUMER_REGISTERS);
    if (consumer == CONSUMERS - 1) PASS_TURN;
    float sums[CHANNELS / 2], scale, peaks[2], totals[2], fades[2], done_peaks[2], done_totals[2];
    uint weights[BLOCK / 16][4], key_slot, value_slot;
    index_t least_reach;
    bool has_sums = false;
    BEGIN_TILE
    {
        float scores[BLOCK / 2], seconds[BLOCK / 2];
        START_SCORES
        PASS_TURN;
        FETCH_QUERIES(1)
        AWAIT_MULTIPLYING(0);
        WEIGH_SCORES
        NARROW_SCORES
    }
    ROLLED while (true) {
        const bool is_new = block == end;
        if (is_new) {
            EACH_SIDE done_peaks[side] = peaks[side], done_totals[side] = totals[side];
            if (NUMBER(round + 1) >= TILES) break;
            round++;
            BEGIN_TILE
        }
        float scores[BLOCK / 2], seconds[BLOCK / 2];
        START_SCORES
        START_SUMS
        PASS_TURN;
        AWAIT_MULTIPLYING(1);
        WEIGH_SCORES
        AWAIT_MULTIPLYING(0);
        EACH_SUM PIN(sums[i]);
        RELEASE(value_slot);
        NARROW_SCORES
        has_sums = !is_new;
        if (is_new) {
            STORE_TILE(round - 1)
            FETCH_QUERIES(round + 1)
        } else if (HAS_SOFTMAX && ballot(fades[0] != 1 || fades[1] != 1)) {
            EACH_SUM sums[i] *= fades[SIDE(i)];
        }
    }
    // The first consumer takes up the last turn that was passed.
    if (consumer == 0) TAKE_TURN;
    sync_threads(OWN_BARRIER + consumer, 128);
    START_SUMS
    AWAIT_MULTIPLYING(0);
    EACH_SUM PIN(sums[i]);
    STORE_TILE(round)
}
