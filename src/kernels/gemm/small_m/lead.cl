// The norm before a link of `chain.cl`. Each of the link's first work-groups makes one row of its A.
// Edges: a vector past the row adds nothing, and is not stored.

// Generated, for each link. A vector's loads are made once, into `words`: first those of what the launch
// does not write. Each sum may use those before it.
INLINE void fetch_terms(const Args *args, const uint piece, index_t row, index_t vector, uint *words);
INLINE void add_terms(const Args *args, const uint sum, index_t row, index_t vector, const uint *words, float *sums);
INLINE void store_terms(const Args *args, const uint link, index_t row, index_t vector, const uint *words, const float *sums);

INLINE void lead_row(const Args *args, const uint link, index_t row, Count earlier, __local float (*warp_sums)[GROUP_SIZE / LANES]) {
    uint words[LEAD_VECTORS][LEAD_WORDS] = {0};
    float sums[MAX_SUMS] = {0};
    EACH(i, LEAD_VECTORS) fetch_terms(args, 2 * link, row, i * GROUP_SIZE + get_local_id(0), words[i]);
    if (link) wait_until_full(earlier);
    EACH(i, LEAD_VECTORS) fetch_terms(args, 2 * link + 1, row, i * GROUP_SIZE + get_local_id(0), words[i]);
    EACH(sum, LEAD_SUMS) {
        EACH(i, LEAD_VECTORS) add_terms(args, MAX_SUMS * link + sum, row, i * GROUP_SIZE + get_local_id(0), words[i], sums);
        EACH(step, LANES_LOG2) sums[sum] += as_float(shuffle_xor(as_uint(sums[sum]), 1 << step));
        if (lane_id() == 0) warp_sums[sum][warp_id()] = sums[sum];
        barrier(CLK_LOCAL_MEM_FENCE);
        sums[sum] = 0;
        EACH(warp, GROUP_SIZE / LANES) sums[sum] += warp_sums[sum][warp];
    }
    EACH(i, LEAD_VECTORS) store_terms(args, link, row, i * GROUP_SIZE + get_local_id(0), words[i], sums);
}
