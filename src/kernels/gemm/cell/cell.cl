// One time step of a recurrent network on Hopper: a GEMM for each gate, and the cell that combines
// them.
//
// A work-group owns one tile: 64 rows, by each gate in turn of CHANNELS channels. The next step
// waits for it, so what counts is how soon it ends. Operands therefore come by `cp.async`, which
// needs no tensor maps, and what the cell reads is asked for before the last K tiles.
//
// K tiles of DEPTH layers, of 128 bytes each, pass through a ring of STAGES stages. The first COPIERS
// work-items fill it, and one more warpgroup multiplies. Its accumulators return through local memory
// to the copiers, which share the cell: a vector of WIDTH channels each.
// Edges: the copies give zeros past the operands, and the stores drop what is past their tensors.

enum {
    TILE_N = GATES * CHANNELS,
    A_BYTES = 64 * 128,
    LAYER_BYTES = A_BYTES + TILE_N * 128,
    STAGE_BYTES = DEPTH * LAYER_BYTES,
    // Of the other stages, one is being filled, one multiplied, and one may still be.
    IN_FLIGHT = STAGES - 3,
    // Padding keeps four rows of results off one another's banks.
    STAGING_PITCH = TILE_N + 8,
    VECTORS = CHANNELS / WIDTH,
    // The one named barrier.
    HANDOVER = 0,
};

// Generated. The first loads what the cell reads besides its gates, and the second makes its
// stores.
INLINE void fetch_cell(const Args *args, index_t batch, index_t row, index_t vector, uint (*fetched)[WIDTH]);
INLINE void store_cell(const Args *args, index_t batch, index_t row, index_t vector, acc_t (*gates)[WIDTH], uint (*fetched)[WIDTH]);

INLINE TileCopy copy_of(const uint operand) {
    const TileCopy copy = {operand == OPERAND_A ? 64 : TILE_N, 8, COPIERS, 8};
    return copy;
}

INLINE local_t layer_of(const Ring *ring, uint k_tile, const uint layer) { return stage_address(ring, k_tile % STAGES) + layer * LAYER_BYTES; }

// Rounds what the work-item has copied of a tile, since wgmma would truncate it.
INLINE void round_to_tf32(const uint operand, local_t tile) {
    EACH(i, shares_of(copy_of(operand))) {
        const Share share = share_at(copy_of(operand), i);
        if (share.exists) EACH(e, 4) asm volatile("{ .reg .b32 x; ld.shared.b32 x, [%0]; cvt.rna.tf32.f32 x, x; st.shared.b32 [%0], x; }"
                                                  ::"r"(tile + share.offset + 4 * e) : "memory");
    }
}

// Ends the copies of `k_tile`, and gives the consumer the K tile that is due.
INLINE void hand_over(const Ring *ring, uint k_tile) {
    copies_commit();
    if (k_tile < IN_FLIGHT) return;
    copies_wait(IN_FLIGHT);
    if (IS_TF32) EACH(layer, DEPTH) {
        round_to_tf32(OPERAND_A, layer_of(ring, k_tile - IN_FLIGHT, layer));
        round_to_tf32(OPERAND_B, layer_of(ring, k_tile - IN_FLIGHT, layer) + A_BYTES);
    }
    barrier_sync(HANDOVER, GROUP_SIZE);
}

INLINE void consume(const Args *args, const Ring *ring, __local acc_t *staged) {
    acc_t acc[TILE_N / 2];
    ROLLED for (uint k_tile = 0; k_tile < args->k_tiles; k_tile++) {
        const local_t stage = layer_of(ring, k_tile, 0);
        barrier_sync(HANDOVER, GROUP_SIZE);
        // A copier's own fence would wait for all that it has in flight.
        fence_async_proxy();
        wgmma_fence();
        EACH(i, 4 * DEPTH) {
            const uint layer = i / 4 * LAYER_BYTES;
            wgmma(acc, k_major_slice(stage, layer, i % 4), k_major_slice(stage, layer + A_BYTES, i % 4), i > 0 || k_tile > 0);
        }
        wgmma_commit();
        wgmma_wait(1);
    }
    wgmma_wait(0);
    fence_accumulators(acc, TILE_N / 2);
    stage_accumulators(staged + warp_id() % 4 * 16 * STAGING_PITCH, STAGING_PITCH, acc, TILE_N / 2);
    barrier_sync(HANDOVER, GROUP_SIZE);
}

INLINE void produce_and_store(const Args *args, const Ring *ring, __local const acc_t *staged) {
    const Work work = work_at(args, first_tile());
    ROLLED for (uint k_tile = 0; k_tile < args->k_tiles; k_tile++) {
        EACH(layer, DEPTH) {
            const uint chunk = (k_tile * DEPTH + layer) * 8;
            copy_tile(args, OPERAND_A, copy_of(OPERAND_A), work.batch, work.m * 64, chunk, layer_of(ring, k_tile, layer));
            copy_tile(args, OPERAND_B, copy_of(OPERAND_B), work.batch, work.n * TILE_N, chunk, layer_of(ring, k_tile, layer) + A_BYTES);
        }
        hand_over(ring, k_tile);
    }
    // Any sooner, these loads from memory would hold up the copies from the cache.
    const uint item = get_local_id(0), own_row = item / VECTORS, own_vector = item % VECTORS;
    const index_t row = work.m * 64 + own_row, vector = work.n * VECTORS + own_vector;
    uint fetched[CELL_LOADS + 1][WIDTH];
    fetch_cell(args, work.batch, row, vector, fetched);
    ROLLED for (uint k_tile = args->k_tiles; k_tile < args->k_tiles + IN_FLIGHT; k_tile++) hand_over(ring, k_tile);
    barrier_sync(HANDOVER, GROUP_SIZE);
    acc_t gates[GATES][WIDTH];
    EACH(gate, GATES) EACH(e, WIDTH) gates[gate][e] = staged[own_row * STAGING_PITCH + gate * CHANNELS + own_vector * WIDTH + e];
    store_cell(args, work.batch, row, vector, gates, fetched);
}

KERNEL rnn_cell(PARAMETERS) {
    end_if_masked();
    __local uchar pool[STAGES * STAGE_BYTES + POOL_SLACK] __attribute__((aligned(16)));
    __local acc_t staged[64 * STAGING_PITCH] __attribute__((aligned(16)));
    Args args = ARGUMENTS;
    begin_round(&args);
    const Ring ring = ring_at(aligned_pool(pool), STAGE_BYTES);
    if (uniform(get_local_id(0) / COPIERS)) consume(&args, &ring, staged);
    else produce_and_store(&args, &ring, staged);
    end_round(&args);
}
