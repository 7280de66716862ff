// GEMM on a CPU.
//
// A work-group is one work-item, which is one core. It owns a tile and walks K by TILE_K, packing
// each K tile's operands into arrays that stay in its cache. BLOCK_M rows of two vectors of
// accumulators stay in registers for a whole K tile: with the operands, that fills sixteen.
// A tile's sides are passed with the launch, so that one kernel serves every shape.

enum { BLOCK_N = 2 * WIDTH, ROW_VECTORS = MAX_TILE_N / WIDTH + 1 };

// A keeps the order that it has in memory. Padding keeps its rows from sharing sets of the cache.
INLINE size_t packed_place(const uint operand, size_t side, size_t k) {
    if (operand == OPERAND_B) return (side / BLOCK_N * TILE_K + k) * BLOCK_N + side % BLOCK_N;
    return A_K_MAJOR ? side * (TILE_K + 16) + k : k * (MAX_TILE_M + 16) + side;
}

// Moves `sides` by `depth` values, from `first` and `first_k` on, in the order of memory.
INLINE void pack(const Args *args, const uint operand, index_t batch, index_t first, uint sides, index_t first_k, uint depth, acc_t *packed) {
    const bool k_major = is_k_major(operand);
    const uint width = operand == OPERAND_A ? A_WIDTH : B_WIDTH;
    ROLLED for (uint outer = 0; outer < (k_major ? sides : depth); outer++)
        NOT_VECTORIZED for (uint inner = 0; inner < (k_major ? depth : sides); inner += width) {
            acc_t values[MAX(A_WIDTH, B_WIDTH)];
            acc_t *const to = packed + (k_major ? packed_place(operand, outer, inner) : packed_place(operand, inner, outer));
            load_operand(args, operand, batch, k_major ? first + outer : (first + inner) / width,
                         k_major ? (first_k + inner) / width : first_k + outer, values);
            EACH(e, width) to[k_major ? packed_place(operand, 0, e) : packed_place(operand, e, 0)] = values[e];
        }
}

// One block of `results`, from the packed rows at `a` and the packed columns at `b`.
INLINE void multiply_block(vector_t *results, bool is_first, const acc_t *a, const vector_t *b, uint depth) {
    vector_t acc[BLOCK_M][2];
    EACH(i, BLOCK_M) EACH(j, 2) acc[i][j] = is_first ? (vector_t)0 : results[i * ROW_VECTORS + j];
    ROLLED for (uint k = 0; k < depth; k++, a += packed_place(OPERAND_A, 0, 1), b += 2)
        EACH(i, BLOCK_M) EACH(j, 2) acc[i][j] += a[packed_place(OPERAND_A, i, 0)] * b[j];
    EACH(i, BLOCK_M) EACH(j, 2) results[i * ROW_VECTORS + j] = acc[i][j];
}

// The hint keeps a compiler from making vectors of work-items.
__attribute__((vec_type_hint(vector_t))) KERNEL gemm_cpu(PARAMETERS) {
    Args args = ARGUMENTS;
    const Work work = work_at(&args, first_tile());
    if (!enter(&args, work)) return;
    const index_t first_row = work.m * args.tile_m, first_column = work.n * args.tile_n;
    const uint rows = min(args.tile_m, length_along(work, ALONG_M, args.m) - first_row);
    const uint columns = min(args.tile_n, length_along(work, ALONG_N, args.n) - first_column);
    const uint block_rows = (rows + BLOCK_M - 1) / BLOCK_M * BLOCK_M, block_columns = (columns + BLOCK_N - 1) / BLOCK_N * BLOCK_N;

    vector_t a[(MAX_TILE_M + 16) * (TILE_K + 16) / WIDTH], b[TILE_K * MAX_TILE_N / WIDTH], results[MAX_TILE_M * ROW_VECTORS];
    ROLLED for (index_t k_tile = work.k.begin; k_tile < work.k.end; k_tile++) {
        const uint depth = min((index_t)TILE_K, sub_sat(length_along(work, ALONG_K, args.k), k_tile * TILE_K));
        pack(&args, OPERAND_A, work.batch, first_row, block_rows, k_tile * TILE_K, depth, (acc_t *)a);
        pack(&args, OPERAND_B, work.batch, first_column, block_columns, k_tile * TILE_K, depth, (acc_t *)b);
        ROLLED for (size_t column = 0; column < block_columns / WIDTH; column += 2)
            ROLLED for (size_t row = 0; row < block_rows; row += BLOCK_M)
                multiply_block(results + row * ROW_VECTORS + column, k_tile == work.k.begin,
                               (const acc_t *)a + packed_place(OPERAND_A, row, 0), b + column * TILE_K, depth);
    }
    ROLLED for (uint row = 0; row < rows; row++) ROLLED for (uint column = 0; column < columns; column += DST_WIDTH)
        store_results(&args, work.split, work.batch, first_row + row, (first_column + column) / DST_WIDTH,
                      (const acc_t *)(results + row * ROW_VECTORS) + column);
}
