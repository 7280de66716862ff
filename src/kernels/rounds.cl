// With CHAINED, one launch makes all the rounds of a repeated step, along its second dim. A work-group
// waits until those of the round before have ended, which is quicker than a launch.

#if CHAINED
// Generated: moves the slots to their places in a round.
INLINE void advance_slots(Args *args, uint round);

INLINE void begin_round(Args *args) {
    advance_slots(args, get_group_id(1));
    if (get_group_id(1) > 0) wait_for_count(count_at(args, get_group_id(1) - 1), get_num_groups(0));
}

INLINE void end_round(const Args *args) {
    if (get_group_id(1) < get_num_groups(1) - 1) count_in(count_at(args, get_group_id(1)));
}
#else
INLINE void begin_round(Args *args) {}
INLINE void end_round(const Args *args) {}
#endif
