// The producer of Hopper's GEMM. Its even warps load A and the residual, and its odd ones B.
//
// A lone warp takes about 7 cycles an instruction, too long to place boxes between two stages. So
// two warps fill alternate stages of each operand, and each lane places one stage's boxes. Quantized
// operands have longer K tiles. One warp then loads each, and the other two fill the tables.

enum { LOADERS = SET_WORDS ? 1 : 2 };

// Where A is transposed in registers, a block is two boxes.
enum { HALVES = TRANSPOSES_A ? 2 : 1, MAX_BOXES = MAX(BLOCKS_M * HALVES, BLOCKS_N * TAPS) };

typedef struct {
    Pipeline pipeline;
    // The stages from the next to this warp's own.
    uint lag;
    bool has_maps, is_read_once;
} Producer;

// One box of a stage. Rows that do not exist are left as they are, since their results are never
// stored.
typedef struct {
    Box box;
    uint map;
    bool exists, is_short;
} Load;

INLINE uint boxes_in_stage(const uint map) { return map == MAP_A ? BLOCKS_M * HALVES : map == MAP_B ? BLOCKS_N * TAPS : BLOCKS_M; }
INLINE uint box_room(const uint map) { return map == MAP_A ? A_BLOCK_BYTES / HALVES : map == MAP_B ? BLOCK_N * 128 : BLOCK_BYTES; }
INLINE uint box_offset(const uint map, const uint i) { return (map == MAP_B ? A_BYTES : 0) + i * box_room(map); }

// Box `i` of the tile's stage `stage`. Only the first `loaded` stages have any.
INLINE Load load_at(const Args *args, const uint map, Work work, index_t stage, index_t loaded, const uint i) {
    const uint halves = map == MAP_A ? HALVES : 1;
    const index_t block_m = work.m * BLOCKS_M + i / halves;
    const index_t block_n = map == MAP_B ? column_block(work, i) : subtile_block(work, stage);
    const bool has_m = has_block_m(args, work, block_m), has_n = has_block_n(args, work, block_n);
    Args copy;
    const Args *const own = entered(args, work, &copy);
    const InPart found = in_part(args, block_n);
    const uint own_map = map == MAP_B ? nth_map(MAP_B, found.part + i % BLOCKS_N / STRAND_BLOCKS) : map;
    const Load load = {
        box_at(own, own_map, 0, work.batch, block_m, i % halves, found.block, map == MAP_B ? 0 : subtile_column(stage), work.k.begin + stage,
               map == MAP_B ? i / BLOCKS_N : 0),
        own_map,
        map == MAP_A ? has_m : map == MAP_B ? has_n && stage < loaded : has_m && has_n,
        map <= MAP_B && is_short(args, map, work, map == MAP_A ? block_m : block_n),
    };
    return load;
}

// The consumers write the tensor maps. A producer waits for them as late as it can.
INLINE void wait_for_maps(Producer *producer) {
    if (producer->has_maps) return;
    barrier_sync(MAPS_BARRIER, 2 * WARPGROUP);
    barrier_arrive(START_BARRIER, GROUP_SIZE);
    producer->has_maps = true;
}

// Each lane has the boxes of one stage. The masks say in which lanes a box is loaded, and zeroed.
typedef struct { uint at[MAX_BOXES][MAX_RANK], loading[MAX_BOXES], zeroing[MAX_BOXES], maps[MAX_BOXES]; } Placed;

INLINE void issue_loads(const Args *args, const uint map, const uint rank, const Placed *placed, uint (*at)[MAX_RANK], uint lane,
                        const Pipeline *pipeline, const bool is_read_once) {
    EACH(i, boxes_in_stage(map)) if (placed->loading[i] >> lane & 1)
        tma_load(tensor_map(args, placed->maps[i]), rank, at[i], current_stage(&pipeline->ring) + box_offset(map, i),
                 full_barrier(pipeline, pipeline->ring.stage), is_read_once);
}

// Fills its share of the next `count` stages.
INLINE void fill_stages(const Args *args, const uint map, Producer *producer, Work work, index_t count, index_t loaded) {
    Pipeline *const pipeline = &producer->pipeline;
    const uint rank = tensor_rank(map);
    ROLLED for (index_t first = producer->lag; first < count; first += LOADERS * LANES) {
        Placed placed;
        uint bytes = 0;
        EACH(i, boxes_in_stage(map)) {
            const Load load = load_at(args, map, work, first + LOADERS * lane_id(), loaded, i);
            EACH(dim, MAX_RANK) placed.at[i][dim] = load.box.at[dim];
            placed.loading[i] = ballot(load.exists && load.box.holds_data);
            placed.zeroing[i] = HAS_BORDERS && load.box.has_border ? ballot(load.exists && !load.box.holds_data) : 0;
            placed.maps[i] = load.map + (load.is_short ? MAP_SHORT_A : 0);
            bytes += load.exists && load.box.holds_data ? load.is_short ? 128 * short_rows(args, map) : load.box.bytes : 0;
        }
        wait_for_maps(producer);
        const uint lanes = min((index_t)LANES, (count - first + LOADERS - 1) / LOADERS);
        ROLLED for (uint lane = 0; lane < lanes; lane++, ring_advance(&pipeline->ring, LOADERS)) {
            uint at[MAX_BOXES][MAX_RANK];
            EACH(i, boxes_in_stage(map)) EACH(dim, MAX_RANK) at[i][dim] = dim < rank ? broadcast(placed.at[i][dim], lane) : 0;
            const uint expected = broadcast(bytes, lane);
            producer_acquire(pipeline);
            if (HAS_BORDERS) EACH(i, boxes_in_stage(map))
                if (placed.zeroing[i] >> lane & 1) zero_box(current_stage(&pipeline->ring) + box_offset(map, i), box_room(map));
            if (elect()) {
                mbarrier_expect(full_barrier(pipeline, pipeline->ring.stage), expected);
                if (producer->is_read_once) issue_loads(args, map, rank, &placed, at, lane, pipeline, true);
                else issue_loads(args, map, rank, &placed, at, lane, pipeline, false);
            }
        }
    }
    producer->lag = (producer->lag ^ count) % LOADERS;
}

INLINE void fill_tables(const Args *args, Producer *producer, Tables *tables) {
    for (index_t tile = first_tile(); tile < args->tiles; tile = next_tile(tile)) {
        const Work work = work_at(args, tile);
        ROLLED for (uint k_tile = 0; k_tile < k_tiles_of(args, work); k_tile += PERIOD) {
            Fetched fetched = {0};
            move_tables(args, tables, work, work.k.begin + k_tile, &fetched, false);
            wait_for_maps(producer);
            write_set(args, tables, work, work.k.begin + k_tile, &fetched);
        }
    }
}

INLINE void produce(const Args *args, Pipeline pipeline, Tables tables, uint warp) {
    // A warp of each operand fills a stage, and each warp that multiplies it releases it.
    if (warp >= 2 && elect()) {
        EACH(stage, STAGES) mbarrier_init(warp == 2 ? full_barrier(&pipeline, stage) : empty_barrier(&pipeline, stage), warp == 2 ? 2 : 4 * SHARERS);
        if (SET_WORDS) init_table_barriers(&tables, warp == 2);
        fence_async_proxy();
    }
    if (CONSUMERS > 1) release_registers(PRODUCER_REGISTERS);
    pipeline.ring.stage = warp / 2;
    Producer producer = {pipeline, warp / 2, false, warp % 2 ? args->is_b_read_once : args->is_a_read_once};
    if (SET_WORDS && warp >= 2) {
        fill_tables(args, &producer, &tables);
    } else if (warp % 2 == MAP_A) {
        for (index_t tile = first_tile(); tile < args->tiles; tile = next_tile(tile)) {
            const Work work = work_at(args, tile);
            fill_stages(args, MAP_A, &producer, work, k_tiles_of(args, work), 0);
            if (HAS_RESIDUAL) fill_stages(args, MAP_RESIDUAL, &producer, work, RESIDUAL_STAGES, 0);
        }
    } else {
        // Later tiles may find their B still in its stages. In those of the residual, it only
        // arrives.
        index_t tiles_left = args->tiles_that_load_b;
        for (index_t tile = first_tile(); tile < args->tiles; tile = next_tile(tile)) {
            const Work work = work_at(args, tile);
            const index_t k_tiles = k_tiles_of(args, work);
            fill_stages(args, MAP_B, &producer, work, k_tiles + RESIDUAL_STAGES, tiles_left > 0 ? k_tiles : 0);
            tiles_left -= tiles_left > 0;
        }
    }
    wait_for_maps(&producer);
}
