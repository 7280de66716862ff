// The largest values of each row. A team keeps a part of the row in registers, finds a floor that
// at least k of those reach, and ranks the few that do by comparing them all.
//
// Where a row has several PARTS, each team leaves a falling list in scratch. One team then ranks the
// lists' keys in the same way: the last to end, or that of a launch that only MERGES.

// Generated.
INLINE real value_at(const Args *args, index_t row, index_t position);

INLINE Key key_of(float value, uint position) {
    const uint bits = as_uint(value), magnitude = bits & 0x7fffffff;
    // Both zeros are equal, and so are all NaNs.
    const uint order = magnitude > 0x7f800000 ? UINT_MAX : bits >> 31 ? 0x80000000 - magnitude : 0x80000000 + magnitude;
    return upsample(order, ~position);
}

enum { HIGHEST, LOWEST, TEAMS = GROUP_SIZE / TEAM };

INLINE Key combine(const uint which, Key a, Key b) { return (a > b) == (which == HIGHEST) ? a : b; }
INLINE Key identity(const uint which) { return which == HIGHEST ? NO_KEY : ~NO_KEY; }

INLINE uint team_id(void) { return get_local_id(0) / TEAM; }
INLINE uint member_id(void) { return get_local_id(0) % TEAM; }

INLINE void list_key(const Args *args, index_t row, index_t part, index_t rank, Key key) {
#if PARTS
    lists_of(args, row)[rank * args->parts.value + part] = key;
#endif
}

// A team has k or more bunches of BUNCH members, and each has a key that reaches the lowest of their highest.
// Where k is above the team's size, BUNCH is 0 and every key counts.
INLINE Key floor_of(const Key *keys, __local Key *exchange) {
    Key key = NO_KEY;
#if BUNCH
    EACH(i, HELD) key = combine(HIGHEST, key, keys[i]);
    share_scalars(HIGHEST, HIGHEST + 1, &key, get_local_id(0) / BUNCH, get_local_id(0) % BUNCH, BUNCH, exchange);
    if (BUNCH < TEAM) share_scalars(LOWEST, LOWEST + 1, &key, team_id(), member_id(), TEAM, exchange);
#endif
    return combine(HIGHEST, key, NO_KEY + 1);
}

// Gives the best of the team's keys to the row's results, or else to the part's list.
INLINE void rank_keys(const Args *args, const Key *keys, index_t row, index_t part, const bool is_final, __local Key *pool, __local uint *counts) {
    if (member_id() == 0) counts[team_id()] = 0;
    const Key floor = floor_of(keys, pool);
    barrier(CLK_LOCAL_MEM_FENCE);
    __local Key *const finalists = pool + team_id() * (TEAM * HELD);
    uint own = 0;
    EACH(i, HELD) own += keys[i] >= floor;
    if (own > 0) {
        uint place = atomic_add(counts + team_id(), own);
        EACH(i, HELD) if (keys[i] >= floor) finalists[place++] = keys[i];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint count = counts[team_id()];
    ROLLED for (uint finalist = member_id(); finalist < count; finalist += TEAM) {
        const Key key = finalists[finalist];
        uint rank = 0;
        READS for (uint other = 0; other < count; other++) rank += finalists[other] > key;
        if (rank >= args->listed || row >= args->rows) continue;
        if (is_final) store_key(args, row, rank, key);
        else list_key(args, row, part, rank, key);
    }
    if (!is_final) ROLLED for (uint rank = count + member_id(); rank < args->listed; rank += TEAM) list_key(args, row, part, rank, NO_KEY);
}

#if PARTS
INLINE void merge_lists(const Args *args, index_t row, __local Key *pool, __local uint *counts) {
    Key keys[HELD];
    EACH(i, HELD) keys[i] = member_id() + i * TEAM < args->row_keys.value ? lists_of(args, row)[member_id() + i * TEAM] : NO_KEY;
    rank_keys(args, keys, row, 0, true, pool, counts);
}
#endif

KERNEL top_k(PARAMETERS) {
    __local Key pool[GROUP_SIZE * HELD];
    __local uint counts[TEAMS];
    const Args args = ARGUMENTS;
#if MERGES
    merge_lists(&args, group_id(), pool, counts);
#else
    const index_t team = (index_t)group_id() * TEAMS + team_id();
    const index_t row = divide(team, args.parts), part = team - row * args.parts.value;
    // Loads under no condition are all in flight at once.
    const index_t first = part * (HELD * TEAM) + member_id(), loaded_row = min(row, args.rows - 1);
    float values[HELD];
    EACH(i, HELD) values[i] = value_at(&args, loaded_row, min(first + i * TEAM, args.length - 1));
#if JOINS_PARTS
    const Count count = count_at(&args, row, args.parts.value);
    open_count(count);
#endif
    Key keys[HELD];
    EACH(i, HELD) keys[i] = first + i * TEAM < args.length ? key_of(values[i], first + i * TEAM) : NO_KEY;
    rank_keys(&args, keys, row, part, !PARTS, pool, counts);
#if JOINS_PARTS
    __local uint is_last;
    if (count_in_last(count, &is_last)) merge_lists(&args, row, pool, counts);
#endif
#endif
}
