// Work-groups that wait for others, on NVIDIA's GPUs. Those start in the order of their numbers, so one
// may wait for any before it, and for a few after it. A count in memory must be zero at the launch.

// Adds one, once all that the work-group has stored can be seen.
INLINE void count_in(__global uchar *count) {
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (get_local_id(0) == 0) asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(count) : "memory");
}

INLINE void wait_for_count(__global const uchar *count, uint wanted) {
    uint found = get_local_id(0) == 0 ? 0 : wanted;
    while (found < wanted) asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(found) : "l"(count) : "memory");
    barrier(CLK_GLOBAL_MEM_FENCE);
}

// Generated: the first of the launch's counts.
INLINE __global uchar *first_count(const Args *args);

INLINE __global uchar *count_at(const Args *args, index_t number) { return first_count(args) + number * COUNT_BYTES; }
