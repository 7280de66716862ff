// The entry of Hopper's GEMM, and what the consumers do before their first tile.

// Generated: the start of one line of a box of a strand's or a part's B, and whether that is inside the tensor.
INLINE bool line_of_b(const Args *args, const uint product, index_t batch, index_t block_n, index_t line, index_t k_tile, __global const uchar **start);

// Each of the first four warps that multiply writes the maps of one tensor, or of one part. Twins and
// parts have no residual.
INLINE void write_maps(const Args *args, uint warp, local_t description) {
    if (warp > MAP_RESIDUAL) return;
    const bool is_of_part = PARTS > 1 && warp != MAP_A;
    const uint map = is_of_part ? nth_map(MAP_B, warp - 1) : STRANDS > 1 && warp == MAP_RESIDUAL ? MAP_SECOND_B : warp;
    const bool is_used = is_of_part ? warp <= PARTS : map == MAP_DST ? STORE_BUFFERS : map == MAP_RESIDUAL ? HAS_RESIDUAL : 1;
    if (is_used) write_tensor_map(args, map, description);
    const bool has_second = is_of_part ? is_used : OUTPUTS > 1 && map == MAP_DST;
    const uint second = nth_map(MAP_DST, is_of_part ? warp - 1 : 1);
    if (has_second) sync_warp(), write_tensor_map(args, second, description);
    const bool has_short = (HAS_SHORT_A || HAS_SHORT_B) && map <= MAP_B && short_rows(args, map) != 0;
    if (has_short) {
        sync_warp();
        if (elect()) describe_box(description, 1, short_rows(args, map));
        copy_tensor_map(tensor_map(args, map + MAP_SHORT_A), description);
    }
    fence_async_proxy();
    if (is_used) acquire_tensor_map(tensor_map(args, map));
    if (has_second) acquire_tensor_map(tensor_map(args, second));
    if (has_short) acquire_tensor_map(tensor_map(args, map + MAP_SHORT_A));
    barrier_arrive(MAPS_BARRIER, 2 * WARPGROUP);
}

// Memory would stand idle while the maps are written, so the cache is asked for B's first K tiles.
INLINE void prefetch_b(const Args *args) {
    if (SEGMENTED && first_tile() >= args->tiles) return;
    const Work work = work_at(args, first_tile());
    Args copy;
    const Args *const own = entered(args, work, &copy);
    const index_t k_tiles = min((index_t)k_tiles_of(args, work), args->prefetched_k_tiles);
    enum { LINES = TILE_N / STRANDS };
    ROLLED for (uint i = item_in_warpgroup(); i / LINES < k_tiles; i += WARPGROUP) EACH(strand, STRANDS) {
        __global const uchar *line;
        const InPart found = in_part(args, column_block(work, i / BLOCK_N));
        if (line_of_b(own, found.part + strand, work.batch, found.block, i % BLOCK_N, work.k.begin + i / LINES, &line))
            prefetch_l2(line);
    }
}

KERNEL gemm_hopper(PARAMETERS) {
    end_if_masked();
    // Static, because a __local argument above 48 KiB is refused at launch. The barriers use what
    // the alignment of the stages leaves over, at one end or the other.
    __local uchar pool[POOL_BYTES + POOL_SLACK] __attribute__((aligned(16)));
    Args args = ARGUMENTS;
    const local_t start = local_address(pool), stages = aligned_pool(pool);
    count_tiles(&args, (__local uint *)(pool + (stages - start)));
    // TMA is to write where that has.
    if (SEGMENTED) fence_async_proxy();
    const Pipeline pipeline = {ring_at(stages, STAGE_BYTES), stages - start >= BARRIER_BYTES ? start : stages + POOL_BYTES};
    const Tables tables = {(__local uint *)(pool + (stages - start) + TABLES_START), 0};
    const uint warp = uniform(warp_id());
    if (warp < 4) {
        produce(&args, pipeline, tables, warp);
    } else {
        // The second stage is free until all the maps are out.
        write_maps(&args, warp - 4, stages + STAGE_BYTES + MAP_BYTES * (warp - 4));
        if (warp / 4 == CONSUMERS) prefetch_b(&args);
        barrier_sync(START_BARRIER, GROUP_SIZE);
        if (CONSUMERS > 1) acquire_registers(CONSUMER_REGISTERS);
        const uint index = warp / 4 - 1;
        const Consumer consumer = {
            index, PING_PONG ? 0 : index * OWN_BLOCKS, warp, stages + BUFFERS_START + index * STORE_BUFFERS * SUBTILE_BYTES,
            (__local float2 *)(pool + (stages - start) + COLUMNS_START) + index * COLUMN_VALUES * BLOCK_ACC,
        };
        consume(&args, &consumer, pipeline, tables);
    }
}
