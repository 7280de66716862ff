// Small-M GEMMs that follow each other, in one launch. Between two launches memory would idle.
//
// Each link of the chain has its own A, and several GEMMs of that side by side. Its work-groups come after
// the earlier link's: first any that make A by `lead.cl`, then one for each tile of `tile.cl`. Those
// fill their stages with weights as soon as they start, which keeps memory busy until A is there.
// Edges: rows and columns past the last repeat another, and the stores drop them.

typedef struct {
    __global uchar *src;
    index_t number, first_group, lead_rows, src_pitch, row_chunks;
    // In tiles. Those along N are counted through the whole chain.
    index_t first_n, tiles_n, k_tiles, splits, split_k_tiles, first_count, first_sums;
    // Of the earlier link.
    index_t earlier_tiles;
} Link;

// Generated. `args->part` is which GEMM of the whole chain a tile belongs to.
INLINE Link link_at(const Args *args, const uint link);
INLINE uint part_at(const Args *args, index_t tile_n);
INLINE index_t first_of_part(const Args *args, const uint part);
INLINE __global uchar *weights_row(const Args *args, const uint operand, index_t column);

// The two tiles' copies, and a work-item's chunks in the first K tile.
struct InFlight {
    __global uchar *src, *weights[B_BYTES / 16 / GROUP_SIZE];
    index_t src_pitch, row_chunks;
};

INLINE TileCopy copy_of(const uint operand) {
    const TileCopy a = {TILE_M, A_CHUNKS, GROUP_SIZE, MIN(A_CHUNKS, GROUP_SIZE)}, b = {TILE_N, B_CHUNKS, GROUP_SIZE, B_CHUNKS};
    return operand == OPERAND_A ? a : b;
}

INLINE Work work_in(Link link, index_t tile) {
    Work work = {JOINS_SPLITS ? tile / link.tiles_n : 0};
    work.n = link.first_n + tile - work.split * link.tiles_n, work.k = split_range(work.split, link.split_k_tiles, link.k_tiles);
    return work;
}

// The row of a tile's weights that this work-item looks after. It leaves the tile's part in `args`.
INLINE __global uchar *own_weights(Args *args, Work work) {
    args->part = part_at(args, work.n);
    return weights_row(args, OPERAND_B, work.n * TILE_N + get_local_id(0) % TILE_N);
}

// A row is slow to find, so the work-items tell one another through `rows`.
INLINE void locate(Link link, __global uchar *own, __local ulong *rows, InFlight *in_flight) {
    in_flight->src = link.src, in_flight->src_pitch = link.src_pitch, in_flight->row_chunks = link.row_chunks;
    if (get_local_id(0) < TILE_N) rows[get_local_id(0)] = (ulong)own;
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(i, shares_of(copy_of(OPERAND_B))) {
        const Share share = share_at(copy_of(OPERAND_B), i);
        in_flight->weights[i] = (__global uchar *)rows[share.row] + share.chunk * 16;
    }
}

// Tiles end in step, and memory would idle until the next wave has started. So the cache is asked for the
// first K tile of the one that takes this one's place. More than that is slower.
INLINE void prefetch_heir(Args args, Link link, index_t tile) {
    enum { LINES = B_CHUNKS / 8, AT_ONCE = GROUP_SIZE / TILE_N };
    if (tile + args.wave >= link.splits * link.tiles_n) return;
    const Work heir = work_in(link, tile + args.wave);
    __global const uchar *const row = own_weights(&args, heir);
    EACH(i, (LINES + AT_ONCE - 1) / AT_ONCE) {
        const uint line = i * AT_ONCE + get_local_id(0) / TILE_N;
        if (line < LINES) prefetch_l2(row + (heir.k.begin * LINES + line) * 128);
    }
}

INLINE bool has_row(const Args *args, uint row) { return TILE_M == 1 || row < args->rows; }

INLINE void copy_weights(const InFlight *in_flight, index_t k_tile, local_t stage) {
    // Rows are aligned, so this changes nothing. But it is no longer uniform, for `stream_chunk`.
    stage ^= (uint)(ulong)in_flight->weights[0] % 16;
    EACH(i, shares_of(copy_of(OPERAND_B))) {
        const Share share = share_at(copy_of(OPERAND_B), i);
        const Chunk chunk = {in_flight->weights[i] + k_tile * B_CHUNKS * 16, k_tile * B_CHUNKS + share.chunk < in_flight->row_chunks, false, 16};
        stream_chunk(stage + share.offset, chunk);
    }
}

INLINE void copy_src(const Args *args, const InFlight *in_flight, index_t k_tile, local_t stage) {
    EACH(i, shares_of(copy_of(OPERAND_A))) {
        const Share share = share_at(copy_of(OPERAND_A), i);
        const index_t along = k_tile * A_CHUNKS + share.chunk;
        const bool is_inside = has_row(args, share.row) & (along < in_flight->row_chunks * (A_BITS / B_BITS));
        const Chunk chunk = {in_flight->src + (share.row * in_flight->src_pitch + along * 16), is_inside, false, 16};
        if (share.exists) copy_chunk(stage + B_BYTES + share.offset, chunk);
    }
}

INLINE void copy_k_tile(const Args *args, Work work, index_t k_tile, InFlight *in_flight, local_t stage) {
    if (k_tile < work.k.end) copy_weights(in_flight, k_tile, stage), copy_src(args, in_flight, k_tile, stage);
    copies_commit();
}

INLINE void await_k_tile(const InFlight *in_flight, __local uchar *stage) { stages_wait(STAGES - 2); }
INLINE void await_copies(void) { stages_wait(0); }

INLINE void make_tile(Args *args, Link link, index_t tile, Count earlier, __local uchar *pool) {
    const Work work = work_in(link, tile);
    const index_t in_link = work.n - link.first_n;
    InFlight in_flight;
    locate(link, own_weights(args, work), (__local ulong *)(pool + (STAGES - 1) * STAGE_BYTES), &in_flight);
    Work in_part = work;
    in_part.n -= first_of_part(args, args->part);

    Fetched fetched = {0};
    move_tables(args, work, work.k.begin, &fetched, false, 0);
    ROLLED for (uint stage = 0; stage < STAGES - 1 && work.k.begin + stage < work.k.end; stage++)
        copy_weights(&in_flight, work.k.begin + stage, local_address(pool) + stage * STAGE_BYTES);
    Early early = {0};
    start_results(args, in_part, args->part, 0, early);
    if (link.lead_rows) wait_for_flags(args, link.number * LINK_FLAGS, link.lead_rows);
    else if (link.number) wait_until_full(earlier);
    ROLLED for (uint stage = 0; stage < STAGES - 1; stage++) {
        if (work.k.begin + stage < work.k.end) copy_src(args, &in_flight, work.k.begin + stage, local_address(pool) + stage * STAGE_BYTES);
        copies_commit();
    }

    const Count own = count_at(args, link.number, link.tiles_n);
    const Joint joint = {link.splits, link.first_count + in_link, link.first_sums + in_link * link.splits};
    const bool is_awaited = link.number + 1 < LINKS, joins = JOINS_SPLITS && link.splits > 1;
    if (is_awaited) open_count(own);
    if (joins) open_count(count_at(args, joint.count, joint.splits));
    start_results(args, in_part, args->part, 1, early);
    Accumulators acc[FRAGMENTS_N];
    multiply_k_tiles(args, work, &in_flight, &fetched, pool, acc);
    prefetch_heir(*args, link, tile);
    if (epilogue(args, in_part, args->part, joins, joint, acc, early, (__local float *)pool) && is_awaited) count_in(own);
}

KERNEL small_m_chain(PARAMETERS) {
    __local uchar pool[POOL_BYTES] __attribute__((aligned(128)));
    Args args = ARGUMENTS;
    Link link = link_at(&args, 0);
    EACH(i, LINKS) if (i && first_tile() >= link_at(&args, i).first_group) link = link_at(&args, i);
    const index_t own = first_tile() - link.first_group;
    const Count earlier = count_at(&args, link.number - 1, link.earlier_tiles);
#if LED_LINKS
    if (own < link.lead_rows) {
        EACH(i, LINKS) if (LED_LINKS >> i & 1 && is_case(link.number, i)) lead_row(&args, i, own, earlier, (__local float (*)[GROUP_SIZE / LANES])pool);
        raise_flag(&args, link.number * LINK_FLAGS + own);
        return;
    }
#endif
    make_tile(&args, link, own - link.lead_rows, earlier, pool);
}
