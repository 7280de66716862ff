// With CHAINED, one launch makes all the rounds of a repeated step, along its second dim. A work-group
// waits until those of the round before have ended, which is quicker than a launch.

#if CHAINED
// Generated: moves the slots to their places in a round.
INLINE void advance_slots(Args *args, uint round);

INLINE bool is_last_round(void) { return get_group_id(1) == get_num_groups(1) - 1; }
INLINE Count count_of_round(const Args *args, uint round) { return count_at(args, round, get_num_groups(0)); }

INLINE void begin_round(Args *args) {
    const uint round = get_group_id(1);
    advance_slots(args, round);
    if (!is_last_round()) open_count(count_of_round(args, round));
    if (round > 0) wait_until_full(count_of_round(args, round - 1));
}

INLINE void end_round(const Args *args) {
    if (!is_last_round()) count_in(count_of_round(args, get_group_id(1)));
}
#else
INLINE void begin_round(Args *args) {}
INLINE void end_round(const Args *args) {}
#endif
