// Small-M GEMM on a matrix unit whose lanes each have one column of B, as Intel's and AMD's do.
//
// So B goes from memory straight to registers, a run of RUN_K along a lane's column at a time, and is
// converted there. The lanes that share a column take neighbouring runs, which together are a step.
// A work-group owns TILE_M rows, which pass through local memory, and each warp one fragment of columns.
// Scales are applied in f32, to the accumulators of each group of GROUP_K, so that no weight is rounded.
// Edges: the loads give zeros past the operands, and the stores drop what is past dst.

enum {
    TILE_N = GROUP_SIZE / LANES * FRAGMENT_N,
    ACCUMULATORS = TILE_M / FRAGMENT_M * FRAGMENT_ACC,
    // Of a slice's 16, those that a lane holds.
    TERMS = 2 * FRAGMENT_WORDS,
    STEP_K = RUN_K * 16 / TERMS,
    A_CHUNKS = TILE_K / 8,
    STAGE_BYTES = TILE_M * TILE_K * 2,
};

// Generated: `acc` plus the sum of a group times its scales.
INLINE float add_group(const Args *args, index_t batch, index_t row, index_t column, index_t group, float sum, float acc);

// The type holds both exactly.
INLINE uint narrowed(float low, float high) { return IS_BF16 ? as_uint(low) >> 16 | (as_uint(high) & 0xffff0000) : encode_two_f16(low, high); }

// Slice s of a step has terms s * TERMS onwards of each run, so A's are put in that order.
INLINE void stage_rows(const Args *args, Work work, index_t k_tile, __local uchar *stage) {
    _Pragma("unroll 4") for (uint vector = get_local_id(0); vector < TILE_M * TILE_K / 4; vector += GROUP_SIZE) {
        const uint row = vector / (TILE_K / 4), k = vector % (TILE_K / 4) * 4;
        const uint place = k / STEP_K * STEP_K + k % RUN_K / TERMS * 16 + k % STEP_K / RUN_K * TERMS + k % TERMS;
        float values[4];
        load_operand(args, OPERAND_A, work.batch, work.m * TILE_M + row, k_tile * (TILE_K / 4) + k / 4, values);
        *(__local uint2 *)(stage + tile_offset(true, row, place / 8, A_CHUNKS) + place % 8 * 2) =
            (uint2)(narrowed(values[0], values[1]), narrowed(values[2], values[3]));
    }
}

INLINE void multiply_step(const Args *args, Work work, index_t column, index_t k_tile, uint step, local_t stage, float *sums) {
    const uint runs = STEP_K / RUN_K;
    float values[RUN_K];
    load_operand(args, OPERAND_B, work.batch, column, k_tile * (TILE_K / RUN_K) + step * runs + lane_id() / FRAGMENT_N % runs, values);
    EACH(slice, STEP_K / 16) {
        uint a[FRAGMENT_WORDS], b[FRAGMENT_WORDS];
        EACH(e, FRAGMENT_WORDS) b[e] = narrowed(values[slice * TERMS + 2 * e], values[slice * TERMS + 2 * e + 1]);
        EACH(i, TILE_M / FRAGMENT_M) {
            read_fragment(a, true, stage, A_CHUNKS, 0, i, step * (STEP_K / 16) + slice);
            mma(sums + i * FRAGMENT_ACC, a, b);
        }
    }
}

KERNEL small_m_columns(PARAMETERS) {
    __local uchar stages[2 * STAGE_BYTES] __attribute__((aligned(16)));
    Args args = ARGUMENTS;
    const Work work = work_at(&args, first_tile());
    if (!enter(&args, work)) return;
    const index_t column = work.n * TILE_N + warp_id() * FRAGMENT_N + accumulator_column(lane_id(), 0);
    float acc[ACCUMULATORS];
    EACH(i, ACCUMULATORS) acc[i] = 0;
    ROLLED for (index_t k_tile = work.k.begin; k_tile < work.k.end; k_tile++) {
        __local uchar *const stage = stages + (uint)k_tile % 2 * STAGE_BYTES;
        stage_rows(&args, work, k_tile, stage);
        barrier(CLK_LOCAL_MEM_FENCE);
        ROLLED for (uint group = 0; group < TILE_K / GROUP_K; group++) {
            float sums[ACCUMULATORS];
            EACH(i, ACCUMULATORS) sums[i] = 0;
            _Pragma("unroll 2") for (uint step = 0; step < GROUP_K / STEP_K; step++)
                multiply_step(&args, work, column, k_tile, group * (GROUP_K / STEP_K) + step, stage, sums);
            EACH(i, ACCUMULATORS)
                acc[i] = add_group(&args, work.batch, work.m * TILE_M + stacked_row(i), column, k_tile * (TILE_K / GROUP_K) + group, sums[i], acc[i]);
        }
    }

    // The loop is rolled, so that a long epilogue is compiled once.
    ROLLED for (uint turn = 0; turn < ACCUMULATORS; turn++) {
        float result = 0;
        EACH(i, ACCUMULATORS) if (i == turn) result = acc[i];
        store_results(&args, work.split, work.batch, work.m * TILE_M + stacked_row(turn), column, &result);
    }
}
