// Work-items reduce their values together through `exchange`, in local memory. Each is left with
// the total, and with the same bits of it as the others.

// Generated: the operation of the kernel's reduction `which`, and its result for no terms.
INLINE total_t combine(const uint which, total_t a, total_t b);
INLINE total_t identity(const uint which);

// Unrolled in full, these loops take seconds to compile for a CPU.
#if GPU
#define READS _Pragma("unroll 8")
#else
#define READS ROLLED
#endif

// The most values that a work-item reads in one round.
enum { FAN = 32 };

// Among `count` work-items, `spacing` apart. A team whose size comes with the launch takes every
// round, since CPUs compile a barrier under a condition badly.
INLINE total_t share_round(const uint which, total_t value, uint member, const uint spacing, uint count, __local total_t *exchange) {
    if (!OPEN_TEAM && count <= 1) return value;
    barrier(CLK_LOCAL_MEM_FENCE);
    exchange[get_local_id(0)] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint first = get_local_id(0) - (member & (spacing * count - 1));
    // A CPU runs work-items one after another, so there only the first adds them up.
    if (GPU || get_local_id(0) == first) {
        value = exchange[first];
        READS for (uint i = 1; i < count; i++) value = combine(which, value, exchange[first + i * spacing]);
        if (!GPU) exchange[first] = value;
    }
    if (GPU) return value;
    barrier(CLK_LOCAL_MEM_FENCE);
    return exchange[first];
}

// The `values` of the reductions from `first` to `end`, among the `size` neighbours of which this one
// is `member`. They are the work-group's `team`.
#if HAS_SHUFFLES
INLINE total_t share_in_warp(const uint which, total_t value, uint count) {
    EACH(round, LANES_LOG2) if (LANES / 2 >> round < count) {
        union { total_t number; uint words[sizeof(total_t) / 4]; } other = {value};
        EACH(i, sizeof(total_t) / 4) other.words[i] = shuffle_xor(other.words[i], LANES / 2 >> round);
        value = combine(which, value, other.number);
    }
    return value;
}

// Each reduction has a part of `exchange` to itself, so only a later call could overwrite it.
INLINE void share_scalars(const uint first, const uint end, total_t *values, uint team, uint member, uint size, __local total_t *exchange) {
    EACH(i, end - first) values[i] = share_in_warp(first + i, values[i], MIN(size, LANES));
    if (size <= LANES) return;
    const uint warps = size / LANES, all_warps = GROUP_SIZE / LANES;
    if (COLUMNS) barrier(CLK_LOCAL_MEM_FENCE);
    if (member % LANES == 0) EACH(i, end - first) exchange[(first + i) * all_warps + warp_id()] = values[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(i, end - first) values[i] = share_in_warp(first + i, exchange[(first + i) * all_warps + team * warps + (member & (warps - 1))], warps);
}
#else
// Each takes at most two rounds, since barriers cost more than reads.
INLINE void share_scalars(const uint first, const uint end, total_t *values, uint team, uint member, uint size, __local total_t *exchange) {
    EACH(i, end - first) {
        values[i] = share_round(first + i, values[i], member, 1, MIN(size, FAN), exchange);
        values[i] = share_round(first + i, values[i], member, FAN, size / FAN, exchange);
    }
}
#endif

// A vector, among `ranks` work-items. Their set is number `set` of `sets`, which share side by
// side. Counting through all the sets' elements, each `joined` neighbours make one total.
INLINE void share_vector(const uint which, total_t *vector, uint rank, const uint ranks, uint set, const uint sets, const uint joined,
                         __local total_t *exchange) {
    if (ranks == 1 && joined == 1) return;
    const size_t rank_size = WIDTH * sets;
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(e, WIDTH) (exchange + rank * rank_size + set)[e * sets] = vector[e];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint first = 0; first < WIDTH; first += ranks) if (first + rank < WIDTH) {
        __local total_t *const own = exchange + (size_t)(first + rank) * sets + set;
        total_t total = own[0];
        READS for (uint i = 1; i < ranks; i++) total = combine(which, total, own[i * rank_size]);
        own[0] = total;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (joined == 1) {
        EACH(e, WIDTH) vector[e] = (exchange + set)[e * sets];
        return;
    }
    total_t total = identity(which);
    const uint first = get_local_id(0) * joined;
    const bool is_used = first < rank_size;
    READS for (uint i = first; is_used && i < first + joined; i++) total = combine(which, total, (exchange + i % WIDTH * sets)[i / WIDTH]);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (is_used) exchange[get_local_id(0)] = total;
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(e, WIDTH) vector[e] = exchange[(set * WIDTH + e) / joined];
}
