// Hopper's warpgroups, of four warps each, and their asynchronous matrix instruction. Lines behind
// "//@" need sm_90a, and are unmasked in the driver's PTX.

enum {
    WARPGROUP = 128,
    // A swizzle repeats every 1024 bytes, and the driver aligns an array to 16.
    POOL_SLACK = 1008,
};

INLINE local_t aligned_pool(__local const uchar *pool) { return (local_address(pool) + 1023) & ~1023u; }

// The driver assembles the masked kernel too, which is never run. This makes that half of the build
// dead code, and is a comment once unmasked.
INLINE void end_if_masked(void) { asm volatile("//@/*\n exit;\n//@*/" ::: "memory"); }

// True in one lane of a whole warp. It tells the compiler that the others stand by.
INLINE bool elect(void) {
    uint is_chosen;
    asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p; }" : "=r"(is_chosen));
    return is_chosen;
}

// A named barrier opens once `count` work-items have come to it. Those that only arrive do not
// wait.
INLINE void barrier_sync(uint name, uint count) { asm volatile("bar.sync %0, %1;" ::"r"(name), "r"(count) : "memory"); }
INLINE void barrier_arrive(uint name, uint count) { asm volatile("bar.arrive %0, %1;" ::"r"(name), "r"(count) : "memory"); }

// Consumers take the tensor cores in turn. Each has a named barrier, from `first` on.
INLINE void pingpong_wait(const uint first, uint consumer) { barrier_sync(first + consumer, 2 * WARPGROUP); }
INLINE void pingpong_pass(const uint first, uint next) { barrier_arrive(first + next, 2 * WARPGROUP); }

// The producer's warpgroup gives up registers, and the consumers take them.
INLINE void release_registers(const uint left) { asm volatile("//@setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(left) : "memory"); }
INLINE void acquire_registers(const uint all) { asm volatile("//@setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(all) : "memory"); }

// Orders a work-item's own accesses to local memory before those of TMA and wgmma.
INLINE void fence_async_proxy(void) { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// wgmma's view of a swizzled tile with rows of 128 bytes or of 32, from `offset` on. That is added
// last, so that a stage's descriptors share the rest. Unless K is along the rows, `leading_bytes` lie
// between its blocks of 64.
INLINE ulong wgmma_descriptor(local_t tile, uint offset, const uint row_bytes, uint leading_bytes) {
    return upsample(8 * row_bytes >> 4 | (row_bytes == 128 ? 1u : 3u) << 30, ((tile & 0x3FFFF) >> 4) + (offset >> 4 | leading_bytes >> 4 << 16));
}

// For the 32 bytes of K that one wgmma takes: along the rows, or 16 of the rows.
INLINE ulong k_major_slice(local_t tile, uint offset, const uint slice) { return wgmma_descriptor(tile, offset + slice * 32, 128, 16); }
INLINE ulong mn_major_slice(local_t tile, uint offset, const uint slice, const uint block_bytes) {
    return wgmma_descriptor(tile, offset + slice * 2048, 128, block_bytes);
}

// Generated, since they name every accumulator: with A in local memory, and with A in registers.
INLINE void wgmma(acc_t *acc, ulong a, ulong b, uint accumulates);
INLINE void wgmma_from_registers(acc_t *acc, const uint *a, ulong b, uint accumulates);

INLINE void wgmma_fence(void) { asm volatile("//@wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void wgmma_commit(void) { asm volatile("//@wgmma.commit_group.sync.aligned;" ::: "memory"); }
// Returns once all but the latest `pending` commits are done.
INLINE void wgmma_wait(const uint pending) { asm volatile("//@wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory"); }

// The compiler does not know that wgmma writes its accumulators later. This keeps their uses from
// moving across it.
INLINE void fence_accumulators(acc_t *acc, const uint count) { EACH(i, count) asm volatile("" : ACC_CONSTRAINT(acc[i]) :: "memory"); }
