// Folds rows, in stages that may each use the earlier ones, then stores results for the whole
// row, for each of its terms, or both: a reduction, a softmax, a normalization.
//
// A team of work-items shares a row, and each takes every TEAM-th step along it. Neighbouring
// work-items read neighbouring memory: members of one team where the row is contiguous
// (ALONG_ROW), else the same member of neighbouring teams. A row of HELD steps a member or fewer
// is read once and kept in registers.

#define TEAMS (GROUP_SIZE / TEAM)
#define MEMBER_STRIDE (ALONG_ROW ? 1 : TEAMS)

#if HELD
#define EACH_STEP(body) UNROLL for (uint item = 0; item < HELD; item++) body(row, member + item * TEAM, item)
#else
#define EACH_STEP(body) _Pragma("unroll 4") for (index_t step = member; step < STEPS; step += TEAM) body(row, step, 0)
#endif

// NVIDIA's warps exchange 32-bit values without memory or barriers.
#if PTX >= 70 && ALONG_ROW
#define WARP_MEMBERS(value) (sizeof(value) == 4 ? (TEAM < 32 ? TEAM : 32) : 1)
#define SHARE_IN_WARP(T, combine, value)                                                      \
    UNROLL for (uint distance = WARP_MEMBERS(value) / 2; distance > 0; distance /= 2) {       \
        union { T number; uint bits; } other = {value};                                       \
        asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+r"(other.bits) : "r"(distance)); \
        value = combine(value, other.number);                                                 \
    }
#else
#define WARP_MEMBERS(value) 1
#define SHARE_IN_WARP(T, combine, value)
#endif

// Leaves the team's total in every member's `value`, with the same bits in each. Members' values
// are combined in at most two rounds of up to FAN, since barriers cost more than reads.
#define FAN 32
#define SHARE_ROUND(T, combine, value, spacing, count)                                        \
    if (count > 1) {                                                                          \
        __local T *const values = (__local T *)exchange;                                      \
        barrier(CLK_LOCAL_MEM_FENCE);                                                         \
        values[get_local_id(0)] = value;                                                      \
        barrier(CLK_LOCAL_MEM_FENCE);                                                         \
        const uint first = get_local_id(0) - member % (spacing * count) * MEMBER_STRIDE;      \
        value = values[first];                                                                \
        for (uint i = 1; i < count; i++) value = combine(value, values[first + i * spacing * MEMBER_STRIDE]); \
    }
#define SHARE(T, combine, value)                                                              \
    if (WARP_MEMBERS(value) > 1) {                                                            \
        SHARE_IN_WARP(T, combine, value)                                                      \
    } else {                                                                                  \
        SHARE_ROUND(T, combine, value, 1, (TEAM < FAN ? TEAM : FAN))                          \
    }                                                                                         \
    SHARE_ROUND(T, combine, value, FAN, (TEAM < FAN ? 1 : TEAM / FAN))

#define START(T, combine, name) \
    T name[LANES];              \
    EACH_LANE(LANES) name[lane] = combine##_identity();

#if ALONG_ROW
#define FINISH(T, combine, name)                                           \
    EACH_LANE(LANES - 1) name[0] = combine(name[0], name[lane + 1]);       \
    SHARE(T, combine, name[0])
#else
#define FINISH(T, combine, name) EACH_LANE(LANES) { SHARE(T, combine, name[lane]) }
#endif

#define STAGE(n) FOLDS_##n(START) EACH_STEP(ADD_TERMS_##n) FOLDS_##n(FINISH)

KERNEL reduce(PARAMETERS) {
    __local long exchange[GROUP_SIZE];
    const uint team = ALONG_ROW ? get_local_id(0) / TEAM : get_local_id(0) % TEAMS;
    const uint member = ALONG_ROW ? get_local_id(0) % TEAM : get_local_id(0) / TEAMS;
    const index_t row = (index_t)get_group_id(0) * TEAMS + team;
#if HELD
    DECLARE_HELD
    EACH_STEP(HOLD)
#endif
    STAGES(STAGE)
    if (member == 0) STORE_ROW(row);
    EACH_STEP(STORE_TERMS)
}
