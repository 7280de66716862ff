// What a whole warp does at once, on NVIDIA's GPUs.

enum { LANES_LOG2 = 5, LANES = 1 << LANES_LOG2 };

// Instructions take addresses in local memory as plain numbers.
typedef uint local_t;

INLINE local_t local_address(__local const void *pointer) { return (uint)(ulong)pointer; }

INLINE uint lane_id(void) { return get_local_id(0) % LANES; }
INLINE uint warp_id(void) { return get_local_id(0) / LANES; }

INLINE void prefetch_l2(__global const uchar *line) { asm volatile("prefetch.global.L2 [%0];" ::"l"(line)); }

// Makes what it has written to local memory visible within it.
INLINE void sync_warp(void) { asm volatile("bar.warp.sync -1;" ::: "memory"); }

INLINE uint shuffle_xor(uint value, uint distance) {
    asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+r"(value) : "r"(distance));
    return value;
}

INLINE uint broadcast(uint value, uint lane) {
    asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(value) : "r"(lane));
    return value;
}

// Tells the compiler that all lanes agree, so that it can use the warp's own registers.
INLINE uint uniform(uint value) { return broadcast(value, 0); }

// A bit for each lane.
INLINE uint ballot(bool is_set) {
    uint lanes;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1; }" : "=r"(lanes) : "r"((uint)is_set));
    return lanes;
}

INLINE void load_local(uint *words, local_t from, const uint bytes) {
    if (bytes == 2) asm volatile("ld.shared.u16 %0, [%1];" : "=r"(words[0]) : "r"(from) : "memory");
    if (bytes == 4) asm volatile("ld.shared.b32 %0, [%1];" : "=r"(words[0]) : "r"(from) : "memory");
    if (bytes == 8) asm volatile("ld.shared.v2.b32 {%0, %1}, [%2];" : "=r"(words[0]), "=r"(words[1]) : "r"(from) : "memory");
    if (bytes == 16) asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                                  : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(from) : "memory");
}

// Four 8 x 8 matrices of 16-bit values, from and to local memory. Each eight lanes name the rows of
// one.
INLINE void ldmatrix(uint *words, local_t row, const bool transposes) {
    if (transposes) asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(row) : "memory");
    else asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(row) : "memory");
}

INLINE void stmatrix(local_t row, const uint *words, const bool transposes) {
    if (transposes) asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};"
        ::"r"(row), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]) : "memory");
    else asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
        ::"r"(row), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]) : "memory");
}
