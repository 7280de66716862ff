// Flags in scratch, which some work-groups of a launch raise and later ones wait for. A raised one holds
// the launch's nonce. Unlike a count of `signals.cl`, it needs no opening.

// Generated.
INLINE __global uchar *first_flag(const Args *args);

// Whoever finds it raised then sees all that the work-group has stored.
INLINE void raise_flag(const Args *args, index_t number) {
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (get_local_id(0) == 0) asm volatile("st.release.gpu.global.u64 [%0], %1;" ::"l"(first_flag(args) + number * 8), "l"(nonce(args)) : "memory");
}

// There are no more of them than work-items.
INLINE void wait_for_flags(const Args *args, index_t first, index_t count) {
    wait_for_words(get_local_id(0) < count, first_flag(args) + (first + get_local_id(0)) * 8, nonce(args));
}
