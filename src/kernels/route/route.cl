// A stable counting sort of ids. A work-group takes one expert: it counts the ids below its own, and
// then numbers those that equal it. So work-groups share nothing, and one launch does it all.
//
// One more work-group takes the ids that are no expert's, whose rows come last.

// Generated. A pair is a token and one of its choices. Past the last pair, ids are -1.
INLINE void load_ids(const Args *args, index_t vector, int *ids);
INLINE void store_end(const Args *args, index_t expert, index_t end);
INLINE void store_routed(const Args *args, index_t pair, index_t row);
INLINE void store_unrouted(const Args *args, index_t pair, index_t row);

// In a round, each work-item numbers the pairs of one word, which has a bit for each of WORD pairs.
enum { ROUND = WORD * GROUP_SIZE, VECTORS = WORD / WIDTH, BLOCK = MIN(16, GROUP_SIZE), BLOCKS = GROUP_SIZE / BLOCK };

// Reads this work-item's share of the round from `start`, and counts the ids below the expert's.
// If it `marks`, it sets a bit of `words` for each of the expert's own.
INLINE uint scan_round(const Args *args, index_t start, uint expert, bool marks, __local uint *words) {
    int ids[VECTORS][WIDTH];
    EACH(i, VECTORS) load_ids(args, start / WIDTH + i * GROUP_SIZE + get_local_id(0), ids[i]);
    uint below = 0;
    EACH(i, VECTORS) {
        const uint first = (i * GROUP_SIZE + get_local_id(0)) * WIDTH;
        if (start + first >= args->pairs) continue;
        uint bits = 0;
        EACH(e, WIDTH) {
            const uint own = min((uint)ids[i][e], (uint)args->experts);
            below += own < expert, bits |= (uint)(own == expert) << e;
        }
        if (marks && bits != 0) atomic_or(words + first / WORD, bits << first % WORD);
    }
    return below;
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
    words[item] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint below = 0;
    ROLLED for (index_t start = 0; start < args.pairs; start += ROUND) below += scan_round(&args, start, expert, start == 0, words);
    uint end = running_sums(below, counts, blocks).y;

    ROLLED for (index_t start = 0; start < args.pairs; start += ROUND) {
        if (start > 0) scan_round(&args, start, expert, true, words);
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
