// Asynchronous copies from Ampere on, for copy.cl.

INLINE void copy_chunk(local_t to, Chunk from) {
    if (from.is_ragged) asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;"
        ::"r"(to), "l"(from.address), "r"(from.is_inside ? from.bytes : 0) : "memory");
    else asm volatile("{ .reg .pred p; setp.eq.u32 p, %2, 0; cp.async.cg.shared.global.L2::128B [%0], [%1], 16, p; }"
        ::"r"(to), "l"(from.address), "r"((uint)from.is_inside) : "memory");
}

// For a whole chunk that is read once. It leaves the cache first, which keeps a kernel's code and its other tensors there.
// No part of `to` may be uniform in a way that ptxas 13.0 to 13.3 can see: they then make an illegal instruction.
INLINE void stream_chunk(local_t to, Chunk from) {
    if (PTX != 90) copy_chunk(to, from);
    else asm volatile("{ .reg .pred p; .reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy; setp.eq.u32 p, %2, 0;"
                      " cp.async.cg.shared.global.L2::cache_hint.L2::128B [%0], [%1], 16, p, policy; }"
        ::"r"(to), "l"(from.address), "r"((uint)from.is_inside) : "memory");
}

// Closes a group of a work-item's copies.
INLINE void copies_commit(void) { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Returns once all but the latest `pending` of its own groups have arrived.
INLINE void copies_wait(const uint pending) { asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory"); }

// The same for the whole work-group's.
INLINE void stages_wait(const uint pending) {
    copies_wait(pending);
    barrier(CLK_LOCAL_MEM_FENCE);
}

// The way back is through registers.
INLINE void store_chunk(Chunk to, local_t from) {
    uint words[4];
    load_local(words, from, 16);
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p st.global.v4.b32 [%0], {%2, %3, %4, %5}; }"
        ::"l"(to.address), "r"((uint)to.is_inside), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]) : "memory");
}
