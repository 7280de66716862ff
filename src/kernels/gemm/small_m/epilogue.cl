// The end of a tile of `tile.cl`: its warps and its splits add up their sums, and store the results.

// Of a tile whose K is split, its count, and where the first split keeps its sums.
typedef struct { index_t splits, count, first_sums; } Joint;

#if JOINS_SPLITS
// Generated: the first byte of all tiles' sums.
INLINE __global uchar *split_sums(const Args *args);

// Returns false, or leaves the totals of all splits in the first warps' `partials`.
INLINE bool join_splits(const Args *args, Work work, Joint joint, __local float *partials) {
    enum { VECTORS = TILE_M * TILE_N / 4, OWN = (VECTORS + GROUP_SIZE - 1) / GROUP_SIZE };
    __global float4 *const sums = (__global float4 *)split_sums(args) + (ulong)joint.first_sums * VECTORS;
    __local float4 *own[OWN];
    float4 totals[OWN];
    EACH(i, OWN) {
        const uint vector = min(i * GROUP_SIZE + (uint)get_local_id(0), VECTORS - 1u);
        own[i] = (__local float4 *)partials + vector + vector / (TILE_N / 4);
        float4 sum = totals[i] = 0;
        EACH(warp, WARPS_K) sum += own[i][warp * TILE_M * PARTIALS_PITCH / 4];
        if (i * GROUP_SIZE + get_local_id(0) < VECTORS) sums[work.split * VECTORS + vector] = sum;
    }
    // The first row's padding is free.
    if (!count_in_last(count_at(args, joint.count, joint.splits), (__local uint *)partials + TILE_N)) return false;
    _Pragma("unroll 4") for (uint split = 0; split < joint.splits; split++)
        EACH(i, OWN) totals[i] += sums[split * VECTORS + min(i * GROUP_SIZE + (uint)get_local_id(0), VECTORS - 1u)];
    EACH(i, OWN) if (i * GROUP_SIZE + get_local_id(0) < VECTORS) *own[i] = totals[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    return true;
}
#endif

// With EARLY_VALUES, a work-item's results are in one row, and share what depends on that alone.
INLINE uint own_row(void) { return get_local_id(0) / ROW_ITEMS; }
INLINE uint own_column(const uint i) { return i * ROW_ITEMS + get_local_id(0) % ROW_ITEMS; }
INLINE uint columns_of(const uint part) { return TILE_N >> (PAIRED_PARTS >> part & 1); }

// The kernel's own: whether the generated functions may be given this row of a tile.
INLINE bool has_row(const Args *args, uint row);

// Given a test for equality, the compiler would put `variable` in the place of `value`, and so keep every
// case of a generated function.
INLINE bool is_case(uint variable, const uint value) {
    uint bit;
    asm("shl.b32 %0, 1, %1;" : "=r"(bit) : "r"(variable));
    return bit >> value & 1;
}

// `part` is which of the launch's GEMMs the tile belongs to, and `work` counts from its start.
INLINE void start_results(const Args *args, Work work, uint part, const uint piece, Early early) {
    if (EARLY_VALUES && has_row(args, own_row())) EACH(each, PARTS) if (PARTS == 1 || is_case(part, each)) EACH(i, RESULTS) if (own_column(i) < columns_of(each))
        start_result(args, 2 * each + piece, work.split, work.batch, work.m * TILE_M + own_row(), work.n * columns_of(each) + own_column(i), early[i]);
}

INLINE void finish_place(const Args *args, Work work, const uint part, uint row, uint column, const uint *early, uint warps,
                         __local const float *partials) {
    float sums[STRANDS] = {0};
    if (column >= columns_of(part) || !has_row(args, row)) return;
    EACH(strand, STRANDS) EACH(warp, WARPS_K)
        if (warp < warps) sums[strand] += partials[(warp * TILE_M + row) * PARTIALS_PITCH + (column + strand * TILE_N / 2) % TILE_N];
    finish_result(args, part, work.split, work.batch, work.m * TILE_M + row, work.n * columns_of(part) + column, early, sums);
}

// Returns false if it leaves the results to another split.
INLINE bool epilogue(const Args *args, Work work, uint part, bool joins, Joint joint, Accumulators *acc, Early early, __local float *partials) {
    EACH(i, FRAGMENTS_N) EACH(j, FRAGMENTS_M) EACH(e, 4) {
        const uint row = 8 * j + row_in_column(accumulator_column(lane_id(), e));
        if (row < TILE_M) partials[(warp_part() * TILE_M + row) * PARTIALS_PITCH + warp_column() + column_in_row(i, accumulator_row(lane_id(), e))] = acc[i][j][e];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#if JOINS_SPLITS
    if (joins && !join_splits(args, work, joint, partials)) return false;
#endif
    const uint warps = JOINS_SPLITS && joins ? 1 : WARPS_K;
    EACH(each, PARTS) if (PARTS == 1 || is_case(part, each)) {
        if (EARLY_VALUES) EACH(i, RESULTS) finish_place(args, work, each, own_row(), own_column(i), early[i], warps, partials);
        else ROLLED for (uint place = get_local_id(0); place < TILE_M * TILE_N; place += GROUP_SIZE)
            finish_place(args, work, each, place / TILE_N, place % TILE_N, early[0], warps, partials);
    }
    return true;
}
