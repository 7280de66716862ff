// TMA, which moves boxes of up to five dims between a tensor and local memory. Reads outside the
// tensor give zeros, and writes outside it are dropped.
//
// It knows a tensor by a tensor map. OpenCL never tells the host a buffer's address, so each
// work-group fills in its own maps in local memory, and then copies them out to global memory.

enum { MAP_BYTES = 128, MAX_RANK = 5 };

typedef struct {
    uint at[MAX_RANK], bytes;
    // Whether boxes of its map can lie wholly in a window's padding, and whether this one does not.
    bool has_border, holds_data;
} Box;

// Generated: the first byte of all work-groups' maps, and the dims and the description of one.
INLINE __global uchar *tensor_maps(const Args *args);
INLINE uint tensor_rank(const uint map);
INLINE void describe_tensor(const Args *args, const uint map, local_t description);

INLINE __global uchar *tensor_map(const Args *args, uint map) {
    return tensor_maps(args) + MAP_COUNT * MAP_BYTES * group_id() + MAP_BYTES * map;
}

INLINE void describe_elements(local_t description, __global const uchar *first, const uint type, const uint swizzle_mode, const uint rank) {
    asm volatile("//@tensormap.replace.tile.global_address.shared::cta.b1024.b64 [%0], %1;\n"
                 "//@tensormap.replace.tile.elemtype.shared::cta.b1024.b32 [%0], %2;\n"
                 "//@tensormap.replace.tile.rank.shared::cta.b1024.b32 [%0], %3;\n"
                 "//@tensormap.replace.tile.swizzle_mode.shared::cta.b1024.b32 [%0], %4;"
                 ::"r"(description), "l"(first), "n"(type), "n"(rank - 1), "n"(swizzle_mode) : "memory");
}

INLINE void describe_box(local_t description, const uint dim, uint size) {
    asm volatile("//@tensormap.replace.tile.box_dim.shared::cta.b1024.b32 [%0], %1, %2;" ::"r"(description), "n"(dim), "r"(size) : "memory");
}

// A box spans `size` elements, and takes every `step`-th. The first dim has no stride.
INLINE void describe_dim(local_t description, const uint dim, uint extent, uint size, uint step, ulong stride_chunks) {
    asm volatile("//@tensormap.replace.tile.global_dim.shared::cta.b1024.b32 [%0], %1, %2;" ::"r"(description), "n"(dim), "r"(extent) : "memory");
    describe_box(description, dim, size);
    asm volatile("//@tensormap.replace.tile.element_stride.shared::cta.b1024.b32 [%0], %1, %2;" ::"r"(description), "n"(dim), "r"(step) : "memory");
    if (dim > 0) asm volatile("//@tensormap.replace.tile.global_stride.shared::cta.b1024.b64 [%0], %1, %2;"
                              ::"r"(description), "n"(dim - 1), "l"(stride_chunks * 16) : "memory");
}

// These two are run by a whole warp.
INLINE void copy_tensor_map(__global uchar *map, local_t description) {
    sync_warp();
    asm volatile("//@tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], 128;"
                 ::"l"(map), "r"(description) : "memory");
}

INLINE void write_tensor_map(const Args *args, const uint map, local_t description) {
    asm volatile("st.shared.u32 [%0], 0;" ::"r"(description + 4 * lane_id()) : "memory");
    sync_warp();
    if (elect()) describe_tensor(args, map, description);
    copy_tensor_map(tensor_map(args, map), description);
}

INLINE void acquire_tensor_map(__global const uchar *map) {
    asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(map) : "memory");
}

// A rank is spelt in the instruction's name and in its list of coordinates, which go between three
// pieces of text. %0 is the map, %1 the tile in local memory, and %2 the barrier.
#define TMA_OF_RANK(count, coordinates, start, middle, end)                                            \
    if (rank == count) asm volatile(start "cp.async.bulk.tensor." #count "d." middle coordinates end   \
        ::"l"(map), "r"(tile), "r"(barrier), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]) : "memory")
#define TMA(start, middle, end) {                              \
    TMA_OF_RANK(1, "{%3}", start, middle, end);                \
    TMA_OF_RANK(2, "{%3, %4}", start, middle, end);            \
    TMA_OF_RANK(3, "{%3, %4, %5}", start, middle, end);        \
    TMA_OF_RANK(4, "{%3, %4, %5, %6}", start, middle, end);    \
    TMA_OF_RANK(5, "{%3, %4, %5, %6, %7}", start, middle, end); \
}

// What is read once need not push anything else out of the cache. But with any hint, even the
// default one, compute units that load the same rows no longer share the cost.
INLINE void tma_load(__global const uchar *map, const uint rank, const uint *at, local_t tile, local_t barrier, const bool is_read_once) {
    if (is_read_once) TMA("{ .reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy;\n",
                          "shared::cluster.global.tile.mbarrier::complete_tx::bytes.L2::cache_hint [%1], [%0, ", "], [%2], policy; }")
    else TMA("", "shared::cluster.global.tile.mbarrier::complete_tx::bytes [%1], [%0, ", "], [%2];")
}

INLINE void tma_store(__global const uchar *map, const uint rank, const uint *at, local_t tile) {
    const local_t barrier = 0;
    TMA("", "global.shared::cta.tile.bulk_group [%0, ", "], [%1];")
}

INLINE void tma_store_commit(void) { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Returns once TMA has read all but the latest `pending` commits of this work-item's.
INLINE void tma_store_wait(const uint pending) { asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(pending) : "memory"); }

// Run by a whole warp, which is quicker at it than TMA.
INLINE void zero_box(local_t tile, const uint bytes) {
    UNROLL for (uint done = 0; done < bytes; done += 16 * LANES)
        asm volatile("st.shared.v4.u32 [%0], {0, 0, 0, 0};" ::"r"(tile + done + lane_id() * 16) : "memory");
    fence_async_proxy();
    sync_warp();
}
