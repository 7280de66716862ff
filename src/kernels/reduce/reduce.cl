// Folds rows, in stages that may each use the earlier ones, then stores results for the whole
// row, for each of its terms, or both: a reduction, a softmax, a normalization.
//
// A team of work-items shares a row, and each takes every TEAM-th step along it. Neighbouring
// work-items read neighbouring memory: members of one team where the row is contiguous
// (ALONG_ROW), else the same member of neighbouring teams. Then JOINED neighbouring rows may be
// folded as one, like the channels of a group. A member loads a chunk of HELD steps before it uses
// any. A row of one chunk (RESIDENT) is read once and stays in registers.
//
// TWINS work-groups may take the same rows. Each folds all of them, so that none waits for another,
// and the cache serves all but the first to ask. But each stores only its own chunks, so more of
// those are still on the chip. In place, one would overwrite what another has yet to read: the
// first then works alone.
//
// With COLUMNS, there are also folds down the rows. A team then takes many rows in turn, and each
// work-group stores its share of those folds.

#define TEAMS (GROUP_SIZE / TEAM)

#define EACH_ITEM UNROLL for (uint item = 0; item < HELD; item++)
#define EACH_WORD EACH_ITEM UNROLL for (uint word = 0; word < WORDS; word++)
#define STEP ((chunk * HELD + item) * TEAM + member)
#define LOAD_CHUNK(row, words, is_last_read) \
    EACH_ITEM {                              \
        const bool is_spent = is_last_read;  \
        HOLD(row, STEP, item, words[item])   \
    }

// Of a longer row, a work-group's first KEPT own chunks wait in local memory.
#define IS_OWN (is_alone || chunk % TWINS == twin)
#define TURN (is_alone ? chunk : chunk / TWINS)
#define IS_KEPT (KEPT && TURN < KEPT)
#define KEPT_WORD kept[TURN][item][word][get_local_id(0)]
#if RESIDENT
#define PASS(body) body
#else
#define PASS(body)                                                        \
    for (chunk = 0; chunk < CHUNKS; chunk++) {                            \
        LOAD_CHUNK(row, held, IS_KEPT || (IS_OWN && chunk == CHUNKS - 1)) \
        body                                                              \
        if (IS_OWN && IS_KEPT) EACH_WORD KEPT_WORD = held[item][word];    \
    }
#endif

#define START(T, combine, name) \
    T name[SUMS];               \
    EACH_LANE(SUMS) name[lane] = combine##_identity();
#define START_COLUMN(T, combine, name) \
    T name[HELD][LANES];               \
    EACH_ITEM EACH_LANE(LANES) name[item][lane] = combine##_identity();

#if ALONG_ROW
#define FINISH(T, combine, name)                                                \
    UNROLL for (uint i = 1; i < SUMS; i++) name[0] = combine(name[0], name[i]); \
    SHARE_ONE(T, combine, name[0])
#else
#define FINISH(T, combine, name) SHARE_LANES(T, combine, name, member, TEAM, team, TEAMS, JOINED)
#endif
#define FINISH_COLUMN(T, combine, name) \
    EACH_ITEM SHARE_LANES(T, combine, name[item], team, TEAMS, member, TEAM, 1)

#define STAGE(n) FOLDS_##n(START) PASS(EACH_ITEM ADD_TERMS_##n(row, STEP, item)) FOLDS_##n(FINISH)

// Two stages in one pass, where the second is a TOTAL about a centre that comes from the first's
// ANCHOR. Each member keeps its total about the centre of what it has read so far.
// That moves after each step, or after each chunk where every lane has a centre of its own.
#define BATCH (ALONG_ROW ? 1 : HELD)
#define EACH_OF_BATCH UNROLL for (uint item = first; item < first + BATCH; item++)
#define RUN_CHUNK                                                         \
    UNROLL for (uint first = 0; first < HELD; first += BATCH) {           \
        const index_t before = count;                                     \
        EACH_OF_BATCH ADD_TERMS_0(row, STEP, item)                        \
        EACH_LANE(SUMS) {                                                 \
            const real next = CENTRE(ANCHOR[lane], count);                \
            TOTAL[lane] = MOVED(centre[lane], TOTAL[lane], before, next); \
            centre[lane] = next;                                          \
        }                                                                 \
        EACH_OF_BATCH ADD_TERMS_1(row, STEP, item)                        \
    }
#define RUNNING_STAGES                                          \
    FOLDS_0(START) FOLDS_1(START)                               \
    index_t count = 0;                                          \
    real centre[SUMS];                                          \
    EACH_LANE(SUMS) centre[lane] = CENTRE(ANCHOR[lane], count); \
    PASS(RUN_CHUNK)                                             \
    FOLDS_0(FINISH) MOVE_TO_ROW_CENTRE(row) FOLDS_1(FINISH)

// Merging work-items into vectors gains a CPU little here, and takes its compiler four times as long.
#if !GPU
__attribute__((vec_type_hint(float4)))
#endif
KERNEL reduce(PARAMETERS) {
    __local long exchange[EXCHANGE_BYTES / sizeof(long)];
    __local uint kept[KEPT ? KEPT : 1][HELD][WORDS][KEPT ? GROUP_SIZE : 1];
    const uint team = ALONG_ROW ? get_local_id(0) / TEAM : get_local_id(0) % TEAMS;
    const uint member = ALONG_ROW ? get_local_id(0) % TEAM : get_local_id(0) / TEAMS;
    const uint twin = get_group_id(0) % TWINS;
    bool is_alone = TWINS == 1;
    NOTE_IN_PLACE(0, 0, is_alone)
    if (is_alone && twin > 0) return;
    index_t row = (index_t)get_group_id(0) / TWINS * TEAMS + team, chunk = 0;
    uint held[HELD][WORDS];
    EACH_WORD held[item][word] = 0;
    const bool is_spent = false;
    if (RESIDENT) LOAD_CHUNK(row, held, true)
#if COLUMNS
    COLUMN_FOLDS(START_COLUMN)
    for (index_t first_row = (index_t)get_group_id(0) * TEAMS; first_row < ROWS; first_row += ALL_TEAMS) {
        // The sums leave room for few work-items, so each loads a row ahead.
        uint ahead[HELD][WORDS];
        EACH_WORD ahead[item][word] = 0;
        LOAD_CHUNK(row + ALL_TEAMS, ahead, true)
#endif
        STAGES
        if (member == 0 && twin == 0) STORE_ROW(row);
        uint steady[STEADY_WORDS];
        ROW_VALUES
        HOLD_STEADY(row)
        // Backwards: the last chunk is still held, and those before it are the likeliest in the cache.
        for (chunk = CHUNKS - 1; HAS_TERM_STORES;) {
            if (IS_OWN) EACH_ITEM STORE_TERMS(row, STEP, item);
            if (chunk-- == 0) break;
            if (!IS_OWN) continue;
            if (IS_KEPT) {
                EACH_WORD held[item][word] = KEPT_WORD;
            } else {
                LOAD_CHUNK(row, held, true)
            }
        }
#if COLUMNS
        EACH_WORD held[item][word] = ahead[item][word];
        row += ALL_TEAMS, chunk = 0;
    }
    COLUMN_FOLDS(FINISH_COLUMN)
    if (team == 0) EACH_ITEM STORE_COLUMNS(get_group_id(0), STEP, item);
#endif
}
