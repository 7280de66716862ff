// Each work-item makes one vector of neighbouring results, in the order of the output's memory.
// Work-groups start from the end, which the kernel before is the likeliest to have left in the
// cache.

// Generated.
INLINE void store_vector(const Args *args, index_t vector);

KERNEL map(PARAMETERS) {
    const Args args = ARGUMENTS;
    const index_t group = group_id_backwards(), vector = group * GROUP_SIZE + get_local_id(0);
    if (vector < args.vectors) store_vector(&args, vector);
}
