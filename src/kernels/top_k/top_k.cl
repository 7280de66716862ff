// The largest values of each row. A team keeps a part of the row in registers, and takes the largest
// of what is left, once for each result. Where a row has several PARTS, each team leaves a falling
// list in scratch, and one team merges those: the last to end, or that of a launch that only MERGES.

// Generated.
INLINE real value_at(const Args *args, index_t row, index_t position);
INLINE void store_result(const Args *args, index_t row, index_t rank, index_t position);
INLINE __global uchar *part_lists(const Args *args);

// A value and its position, as one number that is larger the sooner they are taken.
typedef total_t Key;
#define NO_KEY ((Key)0)
#define ABOVE_ALL (~NO_KEY)

INLINE Key key_of(float value, uint position) {
    const uint bits = as_uint(value), magnitude = bits & 0x7fffffff;
    // Both zeros are equal, and so are all NaNs.
    const uint order = magnitude > 0x7f800000 ? 0xfffffffe : bits >> 31 ? 0x80000000 - magnitude : 0x80000000 + magnitude;
    return upsample(order, ~position);
}

INLINE uint position_of(Key key) { return ~(uint)key; }

INLINE Key combine(const uint which, Key a, Key b) { return a > b ? a : b; }
INLINE Key identity(const uint which) { return NO_KEY; }

INLINE uint member_id(void) { return get_local_id(0) % TEAM; }

INLINE Key best_in_team(Key key, __local Key *exchange) {
    share_scalars(0, 1, &key, get_local_id(0) / TEAM, member_id(), TEAM, exchange);
    return key;
}

// Members keep a result each and store them together, so that no round waits for memory.
INLINE void keep_result(const Args *args, index_t row, index_t rank, Key key, Key *kept) {
    const uint keeper = rank % TEAM;
    if (member_id() == keeper) *kept = key;
    const bool is_due = keeper == TEAM - 1 || rank == args->k - 1;
    if (is_due && member_id() <= keeper && row < args->rows) store_result(args, row, rank - keeper + member_id(), position_of(*kept));
}

#if PARTS
INLINE __global Key *list_of(const Args *args, index_t row, index_t part) {
    return (__global Key *)part_lists(args) + (row * args->parts.value + part) * args->listed;
}

// The best key below `limit` in this member's lists. None of those has lost more than `taken`.
INLINE Key best_in_lists(const Args *args, index_t row, Key limit, index_t taken) {
    Key best = NO_KEY;
    for (index_t part = member_id(); part < args->parts.value; part += TEAM) {
        __global const Key *const list = list_of(args, row, part);
        index_t low = 0, high = min(taken, args->listed);
        while (low < high) {
            const index_t middle = (low + high) / 2;
            if (list[middle] < limit) high = middle;
            else low = middle + 1;
        }
        if (low < args->listed) best = combine(0, best, list[low]);
    }
    return best;
}

INLINE void merge_lists(const Args *args, index_t row, __local Key *exchange) {
    Key own = ABOVE_ALL, last = ABOVE_ALL, kept = NO_KEY;
    ROLLED for (index_t rank = 0; rank < args->k; rank++) {
        if (own == last) own = best_in_lists(args, row, last, rank);
        last = best_in_team(own, exchange);
        keep_result(args, row, rank, last, &kept);
    }
}
#endif

KERNEL top_k(PARAMETERS) {
    __local Key exchange[GROUP_SIZE];
    const Args args = ARGUMENTS;
#if MERGES
    merge_lists(&args, group_id(), exchange);
#else
    const index_t team = (index_t)group_id() * (GROUP_SIZE / TEAM) + get_local_id(0) / TEAM;
    const index_t row = divide(team, args.parts), part = team - row * args.parts.value;
    // Loads under no condition are all in flight at once.
    const index_t first = part * (HELD * TEAM) + member_id(), loaded_row = min(row, args.rows - 1);
    float values[HELD];
    EACH(i, HELD) values[i] = value_at(&args, loaded_row, min(first + i * TEAM, args.length - 1));
#if JOINS_PARTS
    const Count count = count_at(&args, row, args.parts.value);
    open_count(count);
#endif
    Key keys[HELD], last = ABOVE_ALL, kept = NO_KEY;
    EACH(i, HELD) keys[i] = first + i * TEAM < args.length ? key_of(values[i], first + i * TEAM) : NO_KEY;
    ROLLED for (index_t rank = 0; rank < args.listed; rank++) {
        Key own = NO_KEY;
        EACH(i, HELD) own = keys[i] < last && keys[i] > own ? keys[i] : own;
        last = best_in_team(own, exchange);
#if PARTS
        if (member_id() == 0) list_of(&args, row, part)[rank] = last;
#else
        keep_result(&args, row, rank, last, &kept);
#endif
    }
#if JOINS_PARTS
    __local uint is_last;
    if (count_in_last(count, &is_last)) merge_lists(&args, row, exchange);
#endif
#endif
}
