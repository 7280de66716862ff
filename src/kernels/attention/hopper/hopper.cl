// The entry of Hopper's attention. `consume` is that of `forward.cl` or of `gradient.cl`.

KERNEL attention_hopper(PARAMETERS) {
    end_if_masked();
    __local uchar pool[POOL_BYTES + POOL_SLACK + BARRIER_BYTES + 8 * STAGES] __attribute__((aligned(16)));
    const Args args = ARGUMENTS;
    if (MAY_SPLIT && args.merges) {
        merge_splits(&args);
        return;
    }
    const local_t stages = aligned_pool(pool);
    const Pipeline pipeline = {ring_at(stages, STAGE_BYTES), stages + POOL_BYTES};
    const uint warp = uniform(warp_id()), lane = lane_id(), index = warp / 4 - 1;
    const Consumer consumer = {index, warp, stages + BUFFERS_START + index * BUFFERS * BUFFER_BYTES, stages + WARPS_START + (warp - 4) * WARP_BYTES};

    if (warp < STREAMS) write_tensor_map(&args, warp, stages + MAP_BYTES * warp);
    if (warp == 3 && lane < STAGES) {
        mbarrier_init(full_barrier(&pipeline, lane), 1);
        mbarrier_init(empty_barrier(&pipeline, lane), 4 * CONSUMERS);
        if (MAY_MASK) mbarrier_init(landed_barrier(&pipeline, lane), 1);
    }
    if (warp >= 4) fetch_queries(&args, &consumer, 0);
    else fence_async_proxy();
    barrier(CLK_LOCAL_MEM_FENCE);

    if (warp < 4) {
        if (CONSUMERS > 1) release_registers(PRODUCER_REGISTERS);
        if (warp == 0) {
            EACH(map, STREAMS) acquire_tensor_map(tensor_map(&args, map));
            produce(&args, pipeline, warp, false);
        } else if (MAY_MASK) {
            produce(&args, pipeline, warp, true);
        }
    } else {
        if (CONSUMERS > 1) acquire_registers(CONSUMER_REGISTERS);
        if (index == CONSUMERS - 1) pass_tensor_cores(&consumer);
        consume(&args, &consumer, pipeline);
    }
}
