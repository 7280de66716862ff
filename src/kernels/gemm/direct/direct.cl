// A GEMM too thin for tiles in local memory, such as a depthwise convolution in any direction.
//
// A work-item owns a tile of RESULTS results over any of their axes, and walks K in steps that are
// written out term by term. An element that several terms of a step use, as overlapping windows
// do, is loaded once. What neighbouring work-items share comes from the cache.
//
// Where results are few and K is long, as for the gradient of weights, a TEAM of work-items takes
// turns at the steps of one tile and then adds up in local memory, in a fixed order.

// Generated.
INLINE void multiply_step(const Args *args, index_t tile, index_t step, acc_t *acc);
INLINE void store_tile(const Args *args, index_t tile, const acc_t *acc);
INLINE void store_sum(const Args *args, index_t split, index_t tile, index_t result, acc_t sum);

// Always true, but only once all the loads in `mixed` are there. NVIDIA's assembler would otherwise
// save registers by leaving loads until just before their use, and each would be waited for in turn.
INLINE bool have_arrived(const Args *args, uint mixed) { return !PTX || (mixed | 1) != args->zero; }

#if TEAM == 1

// Work-groups start from the end, as those of a map do.
KERNEL gemm_direct(PARAMETERS) {
    const Args args = ARGUMENTS;
    const index_t group = group_id_backwards(), tile = group * GROUP_SIZE + get_local_id(0);
    if (tile >= args.tiles) return;
    acc_t acc[RESULTS];
    EACH(i, RESULTS) acc[i] = 0;
    ROLLED for (index_t step = 0; step < (HAS_ONE_STEP ? 1 : args.steps); step++) multiply_step(&args, tile, step, acc);
    store_tile(&args, tile, acc);
}

#else

enum { TEAMS = GROUP_SIZE / TEAM, ROUNDS = (RESULTS + EXCHANGED - 1) / EXCHANGED, PITCH = GROUP_SIZE | 1 };

INLINE uint item_of(uint team, uint member) { return IS_ALONG_K ? team * TEAM + member : member * TEAMS + team; }

KERNEL gemm_direct(PARAMETERS) {
    __local acc_t exchange[EXCHANGED * PITCH];
    const Args args = ARGUMENTS;
    const uint item = get_local_id(0), team = IS_ALONG_K ? item / TEAM : item % TEAMS, member = IS_ALONG_K ? item % TEAM : item / TEAMS;
    const index_t split = divide(group_id(), args.split_groups), first = (group_id() - split * args.split_groups.value) * TEAMS;
    const index_t end = min((split + 1) * args.split_steps, args.steps);
    acc_t acc[RESULTS];
    EACH(i, RESULTS) acc[i] = 0;
    ROLLED for (index_t step = split * args.split_steps + member; step < end; step += TEAM) multiply_step(&args, first + team, step, acc);

    // The accumulators move up through the first few, so that the loop can be rolled.
    ROLLED for (uint round = 0; round < ROUNDS; round++) {
        EACH(i, EXCHANGED) exchange[i * PITCH + item] = acc[i];
        EACH(i, RESULTS) acc[i] = acc[(i + EXCHANGED) % RESULTS];
        barrier(CLK_LOCAL_MEM_FENCE);
        ROLLED for (uint job = item; job < EXCHANGED * TEAMS; job += GROUP_SIZE) {
            const uint owner = job % TEAMS, row = job / TEAMS, result = round * EXCHANGED + row;
            acc_t sum = 0;
            for (uint other = 0; other < TEAM; other++) sum += exchange[row * PITCH + item_of(owner, other)];
            if (result < RESULTS) store_sum(&args, split, first + owner, result, sum);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}

#endif
