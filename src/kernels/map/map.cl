// Each work-item makes one run of neighbouring results, in the order of the output's memory.
KERNEL map(PARAMETERS) {
    const index_t run = get_global_id(0);
    if (run < RUNS) STORE(run);
}
