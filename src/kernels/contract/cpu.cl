// dst[m][n] = sum over k of a[m][k] * b[k][n], on a CPU.
//
// A work-group is one work-item, which is one core. It owns a TILE_M x TILE_N tile and walks k by
// TILE_K, copying each step's operands into arrays that stay in its cache. BLOCK_M rows of two
// vectors of sums stay in registers for a whole step: with the operands, that fills sixteen.
// A tile's sides are passed with the launch, so that one kernel serves every shape.
// Edges: the loaders give zeros past the operands, and the stores drop what is past dst.

#define BLOCK_N (2 * WIDTH)
#define ROLLED _Pragma("unroll 1")

// a keeps the order that it has in memory. Padding keeps its rows from sharing sets of the cache.
#define A_PLACE(row, k) (A_ALONG_K ? (row) * (TILE_K + 16) + (k) : (k) * (MOST_M + 16) + (row))
#define B_PLACE(column, k) (((column) / BLOCK_N * TILE_K + (k)) * BLOCK_N + (column) % BLOCK_N)

// Copies runs of `lanes` along k or along the side, in the order of memory.
#define COPY(LOAD, along_k, lanes, first, count, block, PLACE)                                 \
    ROLLED for (uint outer = 0; outer < (along_k ? count : terms); outer++)                    \
        ROLLED for (uint inner = 0; inner < (along_k ? terms : count); inner += lanes) {       \
            sum_t run[lanes], *const to = (sum_t *)block + (along_k ? PLACE(outer, inner) : PLACE(inner, outer)); \
            LOAD(tile.batch, along_k ? first + outer : (first + inner) / lanes,                \
                 along_k ? (first_term + inner) / lanes : first_term + outer, run)             \
            EACH_LANE(lanes) to[along_k ? PLACE(0, lane) : PLACE(lane, 0)] = run[lane];        \
        }

// The hint keeps a compiler from making vectors of work-items.
__attribute__((vec_type_hint(vector_t))) KERNEL cpu(PARAMETERS) {
    Tile tile;
    LOCATE(tile, (index_t)get_group_id(0))
    const index_t first_row = tile.m * TILE_M, first_column = tile.n * TILE_N;
    const index_t first_step = tile.part * PART_STEPS, end_step = min(first_step + PART_STEPS, STEPS);
    const uint rows = min(TILE_M, M - first_row), columns = min(TILE_N, N - first_column);
    const uint block_rows = (rows + BLOCK_M - 1) / BLOCK_M * BLOCK_M, block_columns = (columns + BLOCK_N - 1) / BLOCK_N * BLOCK_N;

    vector_t a[(MOST_M + 16) * (TILE_K + 16) / WIDTH], b[TILE_K * MOST_N / WIDTH], totals[MOST_M][MOST_N / WIDTH + 1];
    ROLLED for (index_t step = first_step; step < end_step; step++) {
        const index_t first_term = step * TILE_K;
        const uint terms = min((index_t)TILE_K, K - first_term);
        COPY(LOAD_A, A_ALONG_K, A_LANES, first_row, block_rows, a, A_PLACE)
        COPY(LOAD_B, B_ALONG_K, B_LANES, first_column, block_columns, b, B_PLACE)
        ROLLED for (size_t column = 0; column < block_columns / WIDTH; column += 2)
            ROLLED for (size_t row = 0; row < block_rows; row += BLOCK_M) {
                vector_t sums[BLOCK_M][2];
                UNROLL for (uint i = 0; i < BLOCK_M; i++) UNROLL for (uint j = 0; j < 2; j++)
                    sums[i][j] = step == first_step ? (vector_t)0 : totals[row + i][column + j];
                const sum_t *left = (const sum_t *)a + A_PLACE(row, 0);
                const vector_t *right = b + column * TILE_K;
                ROLLED for (uint k = 0; k < terms; k++, left += A_PLACE(0, 1), right += 2)
                    UNROLL for (uint i = 0; i < BLOCK_M; i++) UNROLL for (uint j = 0; j < 2; j++)
                        sums[i][j] += left[A_PLACE(i, 0)] * right[j];
                UNROLL for (uint i = 0; i < BLOCK_M; i++) UNROLL for (uint j = 0; j < 2; j++)
                    totals[row + i][column + j] = sums[i][j];
            }
    }
    ROLLED for (uint row = 0; row < rows; row++) ROLLED for (uint column = 0; column < columns; column += DST_LANES)
        STORE(tile.part, tile.batch, first_row + row, (first_column + column) / DST_LANES, ((const sum_t *)totals[row] + column))
}
