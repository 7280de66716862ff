// Folds rows, in stages that may each use the earlier ones, then stores results for the whole
// row, for each of its terms, or both: a reduction, a softmax, a normalization.
//
// A team of work-items shares a row, and each takes every TEAM-th step along it. Neighbouring
// work-items read neighbouring memory: members of one team where the row is contiguous
// (ALONG_ROW), else the same member of neighbouring teams. A member loads a chunk of HELD steps
// before it uses any. A row of one chunk (RESIDENT) is read once and stays in registers.
//
// With COLUMNS, there are also folds down the rows. A team then takes many rows in turn, and each
// work-group stores its share of those folds.

#define TEAMS (GROUP_SIZE / TEAM)

#define EACH_ITEM UNROLL for (uint item = 0; item < HELD; item++)
#define EACH_WORD EACH_ITEM UNROLL for (uint word = 0; word < WORDS; word++)
#define STEP ((chunk * HELD + item) * TEAM + member)
#define LOAD_CHUNK(row, words) EACH_ITEM HOLD(row, STEP, words[item])

// The first KEPT chunks of a longer row wait in local memory.
#define KEPT_WORD kept[chunk][item][word][get_local_id(0)]
#if RESIDENT
#define PASS(body) EACH_ITEM body(row, STEP, item)
#else
#define PASS(body)                                                 \
    for (chunk = 0; chunk < CHUNKS; chunk++) {                     \
        LOAD_CHUNK(row, held)                                      \
        EACH_ITEM body(row, STEP, item)                            \
        if (KEPT && chunk < KEPT) EACH_WORD KEPT_WORD = held[item][word]; \
    }
#endif

// NVIDIA's warps exchange 32-bit values without memory or barriers.
#if PTX >= 70 && ALONG_ROW
#define SHARE_AMONG_MEMBERS(T, combine, value)                                                \
    if (sizeof(T) == 4) {                                                                     \
        UNROLL for (uint distance = (TEAM < 32 ? TEAM : 32) / 2; distance > 0; distance /= 2) { \
            union { T number; uint bits; } other = {value};                                   \
            asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+r"(other.bits) : "r"(distance)); \
            value = combine(value, other.number);                                             \
        }                                                                                     \
        SHARE_ROUND(T, combine, value, member, 1, FAN, (TEAM / FAN))                          \
    } else {                                                                                  \
        SHARE(T, combine, value, member, 1, TEAM)                                             \
    }
#else
#define SHARE_AMONG_MEMBERS(T, combine, value) SHARE(T, combine, value, member, (ALONG_ROW ? 1 : TEAMS), TEAM)
#endif

// Left alone, the compiler puts off a round's sum to its use, and keeps every term in a register.
#if PTX
#define SETTLE(T, value)                                \
    union { T number; uint bits; } settled = {value};   \
    asm volatile("" : : "r"(settled.bits));
#else
#define SETTLE(T, value)
#endif

// Leaves the total of `count` work-items, `stride` apart, in the `value` of each, with the same
// bits. It takes at most two rounds of up to FAN, since barriers cost more than reads.
#define FAN 32
#define SHARE_ROUND(T, combine, value, rank, stride, spacing, count)                          \
    if (count > 1) {                                                                          \
        __local T *const values = (__local T *)exchange;                                      \
        barrier(CLK_LOCAL_MEM_FENCE);                                                         \
        values[get_local_id(0)] = value;                                                      \
        barrier(CLK_LOCAL_MEM_FENCE);                                                         \
        const uint first = get_local_id(0) - (rank & (spacing * count - 1)) * stride;         \
        value = values[first];                                                                \
        for (uint i = 1; i < count; i++) value = combine(value, values[first + i * spacing * stride]); \
        SETTLE(T, value)                                                                      \
    }
#define SHARE(T, combine, value, rank, stride, count)                                         \
    SHARE_ROUND(T, combine, value, rank, stride, 1, (count < FAN ? count : FAN))              \
    SHARE_ROUND(T, combine, value, rank, stride, FAN, (count / FAN))

#define START(T, combine, name) \
    T name[LANES];              \
    EACH_LANE(LANES) name[lane] = combine##_identity();
#define START_RUNNING(about, name) \
    Running name[LANES];           \
    EACH_LANE(LANES) name[lane] = (Running)about##_start;
#define START_COLUMN(T, combine, name) \
    T name[HELD][LANES];               \
    EACH_ITEM EACH_LANE(LANES) name[item][lane] = combine##_identity();

#if ALONG_ROW
#define FINISH(T, combine, name)                                           \
    EACH_LANE(LANES - 1) name[0] = combine(name[0], name[lane + 1]);       \
    SHARE_AMONG_MEMBERS(T, combine, name[0])
#else
#define FINISH(T, combine, name) EACH_LANE(LANES) { SHARE_AMONG_MEMBERS(T, combine, name[lane]) }
#endif
#define FINISH_COLUMN(T, combine, name) \
    EACH_ITEM EACH_LANE(LANES) { SHARE(T, combine, name[item][lane], team, TEAM, TEAMS) }

#define STAGE(n) FOLDS_##n(START) ADD_##n FOLDS_##n(FINISH)

KERNEL reduce(PARAMETERS) {
    __local long exchange[GROUP_SIZE];
    __local uint kept[KEPT ? KEPT : 1][HELD][WORDS][KEPT ? GROUP_SIZE : 1];
    const uint team = ALONG_ROW ? get_local_id(0) / TEAM : get_local_id(0) % TEAMS;
    const uint member = ALONG_ROW ? get_local_id(0) % TEAM : get_local_id(0) / TEAMS;
    index_t row = (index_t)get_group_id(0) * TEAMS + team, chunk = 0;
    uint held[HELD][WORDS];
    EACH_WORD held[item][word] = 0;
    if (RESIDENT) LOAD_CHUNK(row, held)
#if COLUMNS
    COLUMN_FOLDS(START_COLUMN)
    for (index_t first_row = (index_t)get_group_id(0) * TEAMS; first_row < ROWS; first_row += ALL_TEAMS) {
        // The sums leave room for few work-items, so each loads a row ahead.
        uint ahead[HELD][WORDS];
        EACH_WORD ahead[item][word] = 0;
        LOAD_CHUNK(row + ALL_TEAMS, ahead)
#endif
        RUNNING_SUMS(START_RUNNING)
        STAGES(STAGE)
        if (member == 0) STORE_ROW(row);
        // Backwards: the last chunk is still held, and those before it are the likeliest in the cache.
        for (chunk = CHUNKS - 1; HAS_TERM_STORES;) {
            EACH_ITEM STORE_TERMS(row, STEP, item);
            if (chunk-- == 0) break;
            if (KEPT && chunk < KEPT) {
                EACH_WORD held[item][word] = KEPT_WORD;
            } else {
                LOAD_CHUNK(row, held)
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
