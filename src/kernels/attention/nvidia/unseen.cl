// For zeroing the values of unseen keys in local memory. No branch here divides a warp.

// Generated: whether the score has no weight, whatever its raw scores are.
INLINE bool is_masked(const Args *args, index_t batch, index_t row, index_t key);

// A named barrier for `count` work-items, which tells each whether any had `is_set`.
INLINE bool barrier_any(const uint name, const uint count, bool is_set) {
    uint verdict;
    sync_warp();
    asm volatile("{ .reg .pred p, q; setp.ne.u32 p, %1, 0; bar.red.or.pred q, %2, %3, p; selp.u32 %0, 1, 0, q; }"
                 : "=r"(verdict) : "r"((uint)is_set), "r"(name), "n"(count) : "memory");
    return uniform(verdict);
}

// For the tile whose rows start at `first_row`.
INLINE bool is_unseen(const Args *args, index_t batch, index_t first_row, index_t key) {
    const index_t last = last_row(args, first_row);
    bool is_hidden = MAY_HIDE_MORE;
    if (MAY_HIDE_MORE) ROLLED for (index_t row = first_row; row <= last && ballot(is_hidden); row++)
        is_hidden &= is_masked(args, batch, row, min(key, args->keys - 1));
    return is_hidden | !holds(seen_by_any(args, batch, first_row, last), key, 1);
}

// A swizzle moves chunks only within their row. Neighbours start in different banks.
INLINE void zero_row_if(local_t row, const uint chunks, bool is_chosen) {
    ROLLED for (uint chunk = 0; chunk < chunks; chunk++)
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p st.shared.v4.u32 [%0], {0, 0, 0, 0}; }"
                     ::"r"(row + (chunk + (uint)get_local_id(0)) % chunks * 16), "r"((uint)is_chosen) : "memory");
}
