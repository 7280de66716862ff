// A warp in plain OpenCL C: LANES neighbouring work-items, which Intel calls a sub-group and AMD a
// wave.

typedef __local const uchar *local_t;

INLINE local_t local_address(__local const void *pointer) { return pointer; }

INLINE uint lane_id(void) { return get_local_id(0) % LANES; }
INLINE uint warp_id(void) { return get_local_id(0) % GROUP_SIZE / LANES; }

// Makes what it has written to local memory visible within it. Every warp must call this.
INLINE void sync_warp(void) { barrier(CLK_LOCAL_MEM_FENCE); }
