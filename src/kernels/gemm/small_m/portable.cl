// Small-M GEMM in plain OpenCL C.
//
// B goes from memory straight to registers, in blocks of ITEM_N columns by ITEM_K, and each block
// meets all TILE_M rows. The work-items form ITEMS_N by ITEMS_K, with neighbours along the way that
// B lies, and those of one column add their accumulators at the end, a row at a time.

enum { ITEMS_N = GROUP_SIZE / ITEMS_K, TILE_N = ITEMS_N * ITEM_N };

KERNEL small_m_portable(PARAMETERS) {
    __local acc_t partials[ITEMS_K][TILE_N + 1];
    const Args args = ARGUMENTS;
    const Work work = work_at(&args, first_tile());
    const uint item = get_local_id(0);
    const uint x = B_K_MAJOR ? item / ITEMS_K : item % ITEMS_N, z = B_K_MAJOR ? item % ITEMS_K : item / ITEMS_N;

    acc_t acc[TILE_M][ITEM_N];
    EACH(i, TILE_M) EACH(j, ITEM_N) acc[i][j] = 0;
    for (index_t k_tile = work.k.begin; k_tile < work.k.end; k_tile++) {
        acc_t b[ITEM_N * ITEM_K];
        load_operand(&args, OPERAND_B, work.batch, work.n * ITEMS_N + x, k_tile * ITEMS_K + z, b);
        EACH(i, TILE_M) {
            acc_t a[ITEM_K];
            load_operand(&args, OPERAND_A, work.batch, work.m * TILE_M + i, k_tile * ITEMS_K + z, a);
            EACH(k, ITEM_K) EACH(j, ITEM_N) acc[i][j] += a[k] * b[B_K_MAJOR ? j * ITEM_K + k : k * ITEM_N + j];
        }
    }

    // The rows move up through the first, so that the loop can be rolled: an epilogue may be long.
    ROLLED for (uint row = 0; row < TILE_M; row++) {
        EACH(j, ITEM_N) {
            partials[z][x * ITEM_N + j] = acc[0][j];
            UNROLL for (uint i = 1; i < TILE_M; i++) acc[i - 1][j] = acc[i][j];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (uint column = item; column < TILE_N; column += GROUP_SIZE) {
            acc_t sum = 0;
            for (uint i = 0; i < ITEMS_K; i++) sum += partials[i][column];
            store_results(&args, work.split, work.batch, work.m * TILE_M + row, work.n * TILE_N + column, &sum);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
