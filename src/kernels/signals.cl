// Counts in scratch, through which the work-groups of a launch meet. NVIDIA's GPUs start work-groups in
// the order of their numbers, so one may wait for any before it, and for a few after it.
//
// Scratch holds junk. So a count starts from the launch's nonce, which no junk is near.

// Generated: the first of the launch's counts, and its nonce.
INLINE __global uchar *first_count(const Args *args);
INLINE ulong nonce(const Args *args);

// It is full once `wanted` work-groups have counted themselves in.
typedef struct {
    __global uchar *address;
    ulong start;
    uint wanted;
} Count;

INLINE Count count_at(const Args *args, index_t number, uint wanted) {
    const Count count = {first_count(args) + (ulong)number * COUNT_BYTES, nonce(args), wanted};
    return count;
}

// Each of those calls this first, and best while it has to wait for something else. One of them succeeds.
INLINE void open_count(Count count) {
    if (get_local_id(0) != 0) return;
    ulong found;
    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(found) : "l"(count.address) : "memory");
    if (found - count.start >= count.wanted)
        asm volatile("{ .reg .b64 old; atom.relaxed.gpu.global.cas.b64 old, [%0], %1, %2; }" ::"l"(count.address), "l"(found), "l"(count.start) : "memory");
}

// Whoever finds it full then sees all that the work-group has stored.
INLINE void count_in(Count count) {
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (get_local_id(0) == 0) asm volatile("red.release.gpu.global.add.u64 [%0], 1;" ::"l"(count.address) : "memory");
}

// The same, and gives whether that filled it. The answer passes through `shared`.
INLINE bool count_in_last(Count count, __local uint *shared) {
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        ulong found;
        asm volatile("atom.acq_rel.gpu.global.add.u64 %0, [%1], 1;" : "=l"(found) : "l"(count.address) : "memory");
        *shared = found + 1 == count.start + count.wanted;
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    return *shared;
}

// Each work-item that has a word waits for its own. Two executions that share a scratchpad at once can
// spoil each other's words. After some ten seconds the launch then fails, which is better than a GPU that hangs.
INLINE void wait_for_words(bool has_word, __global const uchar *word, ulong wanted) {
    ulong found = has_word ? ~wanted : wanted;
    for (uint polls = 0; found != wanted; polls++) {
        if (polls == 1 << 25) asm volatile("trap;");
        asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(found) : "l"(word) : "memory");
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
}

INLINE void wait_until_full(Count count) { wait_for_words(get_local_id(0) == 0, count.address, count.start + count.wanted); }
