// Small-M GEMM on `mma.sync`, at the pace that memory gives B.
//
// A work-group owns TILE_M rows and FRAGMENTS_N fragments of 16 columns. Its warps divide each K
// tile, WARP_CHUNKS chunks of B to a warp, and add their accumulators at the end: so few columns
// fill a compute unit without a second launch. The operands swap places: B reaches registers as
// memory holds it, is converted there, and is the instruction's 16-row operand, while the rows of A
// make its n8 fragments. Scales and zero points are applied in f32, to the accumulators of each
// group of GROUP_K, so that no weight is rounded.
// Edges: the copies give zeros past the operands, and the stores drop what is past dst.

enum {
    WARPS = GROUP_SIZE / LANES,
    TILE_N = 16 * FRAGMENTS_N,
    FRAGMENTS_M = MAX(TILE_M / 8, 1),
    // Of B, in one word.
    VALUES = 32 / B_BITS,
    WARP_K = WARP_CHUNKS * 4 * VALUES,
    B_CHUNKS = WARPS * WARP_CHUNKS,
    A_CHUNKS = B_CHUNKS * VALUES / 2,
    B_BYTES = TILE_N * B_CHUNKS * 16,
    STAGE_BYTES = B_BYTES + TILE_M * A_CHUNKS * 16,
    PARTIALS_PITCH = TILE_N + 4,
    // Scales and zero points pass through registers into a table each, PERIOD K tiles' worth at a
    // time, so that they are asked for as far ahead as B is. One set is written while one is read.
    TABLES = HAS_SCALES + HAS_ZERO_POINTS,
    PERIOD = STAGES - 1,
    K_TILE_GROUPS = WARPS * WARP_K / GROUP_K,
    ENTRIES = PERIOD * K_TILE_GROUPS * TILE_N,
    OWN_ENTRIES = (ENTRIES + GROUP_SIZE - 1) / GROUP_SIZE,
};

// Generated. The first loads the bits of a group's scale and zero point, and the second writes
// their values, ENTRIES apart. They are two, so that nothing waits for the loads.
INLINE void fetch_entry(const Args *args, index_t batch, index_t group, index_t column, uint *bits);
INLINE void write_entry(const Args *args, index_t batch, index_t group, index_t column, uint *bits, __local float *entry);

typedef float Accumulators[FRAGMENTS_M][4];

// Fetches the work-item's entries for PERIOD K tiles, or with `writes`, puts them in the tables.
INLINE void move_entries(const Args *args, Work work, index_t k_tile, uint (*bits)[2], const bool writes, __local float *tables) {
    EACH(i, OWN_ENTRIES) {
        const uint entry = i * GROUP_SIZE + get_local_id(0) % GROUP_SIZE;
        const index_t group = k_tile * K_TILE_GROUPS + entry / TILE_N, column = work.n * TILE_N + entry % TILE_N;
        if (entry >= ENTRIES) continue;
        if (writes) write_entry(args, work.batch, group, column, bits[i], tables + entry);
        else fetch_entry(args, work.batch, group, column, bits[i]);
    }
}

INLINE void copy_k_tile(const Args *args, Work work, index_t k_tile, local_t stage) {
    const TileCopy a = {TILE_M, A_CHUNKS, GROUP_SIZE, MIN(A_CHUNKS, GROUP_SIZE)}, b = {TILE_N, B_CHUNKS, GROUP_SIZE, B_CHUNKS};
    if (k_tile < work.k.end) {
        copy_tile(args, OPERAND_B, b, work.batch, work.n * TILE_N, k_tile * B_CHUNKS, stage);
        copy_tile(args, OPERAND_A, a, work.batch, work.m * TILE_M, k_tile * A_CHUNKS, stage + B_BYTES);
    }
    copies_commit();
}

// The row of A that stands in a column of the instruction. Neighbours take different banks.
INLINE uint row_in_column(uint column) { return column / 4 + (column & 2) + column % 2 * 4; }

// The values of A that meet one word of B, paired as `convert_pair` pairs those.
INLINE void load_pairs(uint *pairs, __local const uchar *from) {
#if B_BITS == 4
    const uint4 read = *(__local const uint4 *)from;
    const uint words[] = {read.x, read.y, read.z, read.w};
#elif B_BITS == 8
    const uint2 read = *(__local const uint2 *)from;
    const uint words[] = {read.x, read.y};
#else
    const uint words[] = {*(__local const uint *)from};
#endif
    EACH(i, VALUES / 2) {
        if (VALUES == 2) pairs[i] = words[i];
        else asm("prmt.b32 %0, %1, %2, %3;" : "=r"(pairs[i]) : "r"(words[i / 2]), "r"(words[i / 2 + VALUES / 4]), "r"(i % 2 ? 0x7632 : 0x5410));
    }
}

// Adds a group's accumulators to `acc`. The last fragment has A's row sums, for zero points.
INLINE void apply_group(Accumulators *acc, Accumulators *group_acc, __local const float *entries) {
    EACH(i, FRAGMENTS_N) EACH(j, FRAGMENTS_M) EACH(e, 4) {
        const uint column = 16 * i + accumulator_row(0, e);
        float sum = group_acc[i][j][e];
        if (HAS_ZERO_POINTS) sum = fma(-entries[HAS_SCALES * ENTRIES + column], group_acc[FRAGMENTS_N][j][e], sum);
        acc[i][j][e] = TABLES ? fma(HAS_SCALES ? entries[column] : 1.0f, sum, acc[i][j][e]) : sum;
    }
}

// The warp's share of the K tile in `stage`. `entries` are those of the K tile's first group.
INLINE void multiply_k_tile(Accumulators *acc, __local const uchar *stage, __local const float *entries) {
    const uint warp = warp_id(), lane = lane_id(), a_byte = 2 * (warp * WARP_K + lane % 4 * VALUES);
    const uint own_b = chunk_offset(lane % 16, warp * WARP_CHUNKS + lane / 16, B_CHUNKS);
    const uint own_a = chunk_offset(row_in_column(lane / 4) % TILE_M, a_byte / 16, A_CHUNKS) + a_byte % 16;
    Accumulators group_acc[FRAGMENTS_N + 1];
    UNROLL for (uint chunk = 0; chunk < WARP_CHUNKS; chunk += 2) {
        uint a[FRAGMENTS_M][VALUES], b[FRAGMENTS_N][4];
        EACH(i, FRAGMENTS_N) ldmatrix(b[i], local_address(stage) + (own_b ^ 16 * chunk) + i * 256 * B_CHUNKS, false);
        EACH(j, FRAGMENTS_M) EACH(c, 2)
            load_pairs(a[j] + c * VALUES / 2, stage + B_BYTES + (own_a ^ (chunk + c) * 8 * VALUES) + j * 128 * A_CHUNKS);
        UNROLL for (uint pair = 0; pair < VALUES; pair += 2) {
            const uint k = 4 * VALUES * chunk + 8 * pair;
            // One more fragment, of ones, gives A's row sums.
            EACH(i, FRAGMENTS_N + HAS_ZERO_POINTS) {
                uint weights[4];
                EACH(e, 4) {
                    const uint own = pair + e / 2;
                    weights[e] = i == FRAGMENTS_N ? twice(ONE) : convert_pair(b[i % FRAGMENTS_N][own / (VALUES / 2) * 2 + e % 2], own % (VALUES / 2));
                }
                EACH(j, FRAGMENTS_M) {
                    if (k % GROUP_K == 0) EACH(e, 4) group_acc[i][j][e] = TABLES ? 0 : acc[i % FRAGMENTS_N][j][e];
                    mma_n8(group_acc[i][j], weights, a[j] + pair);
                }
            }
            if ((k + 16) % GROUP_K == 0)
                apply_group(acc, group_acc, entries + (warp * (WARP_K / GROUP_K) + k / GROUP_K) * TILE_N + accumulator_row(lane, 0));
        }
    }
}

// Adds up the warps' accumulators, and stores the results.
INLINE void epilogue(const Args *args, Work work, Accumulators *acc, __local float *partials) {
    EACH(i, FRAGMENTS_N) EACH(j, FRAGMENTS_M) EACH(e, 4) {
        const uint row = 8 * j + row_in_column(accumulator_column(lane_id(), e));
        if (row < TILE_M) partials[(warp_id() * TILE_M + row) * PARTIALS_PITCH + 16 * i + accumulator_row(lane_id(), e)] = acc[i][j][e];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    ROLLED for (uint place = get_local_id(0); place < TILE_M * TILE_N; place += GROUP_SIZE) {
        const uint row = place / TILE_N, column = place % TILE_N;
        float sum = 0;
        EACH(warp, WARPS) sum += partials[(warp * TILE_M + row) * PARTIALS_PITCH + column];
        store_results(args, work.split, work.batch, work.m * TILE_M + row, work.n * TILE_N + column, &sum);
    }
}

KERNEL small_m_matrix(PARAMETERS) {
    __local uchar pool[MAX(STAGES * STAGE_BYTES + 8 * TABLES * ENTRIES, WARPS * TILE_M * PARTIALS_PITCH * 4)] __attribute__((aligned(128)));
    const Args args = ARGUMENTS;
    const Work work = work_at(&args, first_tile());
    // It counts from the start of the pool.
    Ring ring = ring_at(0, STAGE_BYTES);
    __local float *const first_tables = (__local float *)(pool + STAGES * STAGE_BYTES), *tables = first_tables;
    uint bits[OWN_ENTRIES][2], spent = stage_address(&ring, STAGES - 1), in_period = 0;

    move_entries(&args, work, work.k.begin, bits, false, tables);
    ROLLED for (uint stage = 0; stage < STAGES - 1; stage++)
        copy_k_tile(&args, work, work.k.begin + stage, local_address(pool) + stage_address(&ring, stage));
    Accumulators acc[FRAGMENTS_N];
    EACH(i, FRAGMENTS_N) EACH(j, FRAGMENTS_M) EACH(e, 4) acc[i][j][e] = 0;
    ROLLED for (index_t k_tile = work.k.begin; k_tile < work.k.end; k_tile++) {
        if (TABLES && in_period == 0) {
            tables = tables == first_tables ? first_tables + TABLES * ENTRIES : first_tables;
            move_entries(&args, work, k_tile, bits, true, tables);
            move_entries(&args, work, k_tile + PERIOD, bits, false, tables);
        }
        stages_wait(STAGES - 2);
        copy_k_tile(&args, work, k_tile + STAGES - 1, local_address(pool) + spent);
        multiply_k_tile(acc, pool + current_stage(&ring), tables + in_period * K_TILE_GROUPS * TILE_N);
        spent = current_stage(&ring);
        ring_advance(&ring, 1);
        in_period = in_period == PERIOD - 1 ? 0 : in_period + 1;
    }
    stages_wait(0);
    epilogue(&args, work, acc, (__local float *)pool);
}
