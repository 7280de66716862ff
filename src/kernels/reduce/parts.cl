// With PARTS, neighbouring work-groups divide one row, so that each can keep its part on the chip.
// After each stage they exchange their totals through scratch.

// Generated: the first byte of all work-groups' totals.
INLINE __global uchar *part_totals(const Args *args);

INLINE Count count_of_stage(const Args *args, const uint stage) {
    return count_at(args, divide(group_id(), args->parts) * STAGES + stage, args->parts.value);
}

// Each of the first work-items is left with one part's `values`, of the reductions from `first` to
// `end`. The others get those of no terms.
INLINE void exchange_parts(const Args *args, const uint stage, const uint first, const uint end, total_t *values) {
    __global total_t *const totals = (__global total_t *)part_totals(args) + first;
    const index_t row = divide(group_id(), args->parts), parts = args->parts.value, item = get_local_id(0);
    if (item == 0) EACH(i, end - first) totals[group_id() * REDUCTIONS + i] = values[i];
    count_in(count_of_stage(args, stage));
    wait_until_full(count_of_stage(args, stage));
    EACH(i, end - first) values[i] = item < parts ? totals[(row * parts + item) * REDUCTIONS + i] : identity(first + i);
}
