// A stable counting sort of ids. A work-group takes one expert: it counts the ids below its own, and
// then numbers those that equal it. So work-groups share nothing, and one launch does it all.
//
// One more work-group takes the ids that are no expert's, whose rows come last.

// Generated. A pair is a token and one of its choices.
INLINE int id_at(const Args *args, index_t pair);
INLINE void store_end(const Args *args, index_t expert, index_t end);
INLINE void store_routed(const Args *args, index_t pair, index_t row);
INLINE void store_unrouted(const Args *args, index_t pair, index_t row);

// A work-item numbers the pairs of one word of bits.
enum { WORD = 32, ROUND = WORD * GROUP_SIZE, BLOCK = MIN(16, GROUP_SIZE), BLOCKS = GROUP_SIZE / BLOCK, IN_FLIGHT = 8 };

// The experts of a work-item's next pairs. Past the last pair, they are above any work-group's.
INLINE void load_experts(const Args *args, index_t first, uint *experts) {
    EACH(i, IN_FLIGHT) experts[i] = id_at(args, min(first + i * GROUP_SIZE, args->pairs - 1));
    EACH(i, IN_FLIGHT) experts[i] = first + i * GROUP_SIZE < args->pairs ? min(experts[i], (uint)args->experts) : UINT_MAX;
}

// The sums of `count` over the work-items before this one, and over all.
INLINE uint2 running_sums(uint count, __local uint *counts, __local uint *blocks) {
    const uint item = get_local_id(0), first = item / BLOCK * BLOCK;
    uint2 sums = 0;
    counts[item] = count;
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(i, BLOCK) sums.x += first + i < item ? counts[first + i] : 0;
    if (item == first + BLOCK - 1) blocks[item / BLOCK] = sums.x + count;
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(block, BLOCKS) sums += (uint2)(block < item / BLOCK ? blocks[block] : 0, blocks[block]);
    return sums;
}

KERNEL route(PARAMETERS) {
    __local uint words[GROUP_SIZE], counts[GROUP_SIZE], blocks[BLOCKS];
    const Args args = ARGUMENTS;
    const uint expert = group_id(), item = get_local_id(0);
    uint experts[IN_FLIGHT], below = 0;
    words[item] = 0;
    ROLLED for (index_t first = item; first < args.pairs; first += IN_FLIGHT * GROUP_SIZE) {
        load_experts(&args, first, experts);
        EACH(i, IN_FLIGHT) below += experts[i] < expert;
    }
    uint end = running_sums(below, counts, blocks).y;

    ROLLED for (index_t start = 0; start < args.pairs; start += ROUND) {
        ROLLED for (uint first = item; first < ROUND && start + first < args.pairs; first += IN_FLIGHT * GROUP_SIZE) {
            load_experts(&args, start + first, experts);
            EACH(i, IN_FLIGHT) {
                const uint bit = first + i * GROUP_SIZE;
                if (experts[i] == expert) atomic_or(words + bit / WORD, 1u << bit % WORD);
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        uint word = words[item];
        words[item] = 0;
        const uint2 sums = running_sums(popcount(word), counts, blocks);
        ROLLED for (index_t row = end + sums.x; word != 0; word &= word - 1, row++) {
            const index_t pair = start + item * WORD + popcount(~word & (word - 1));
            if (expert < args.experts) store_routed(&args, pair, row);
            else store_unrouted(&args, pair, row);
        }
        end += sums.y;
    }
    if (item == 0 && expert < args.experts) store_end(&args, expert, end);
}
