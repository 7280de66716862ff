// Each work-item makes one run of neighbouring results, in the order of the output's memory.
// Work-groups start from the end, which the kernel before is the likeliest to have left in the cache.
KERNEL map(PARAMETERS) {
    const index_t group = get_num_groups(0) - 1 - get_group_id(0), run = group * GROUP_SIZE + get_local_id(0);
    if (run < RUNS) STORE(run);
}
