// GEMM on any GPU, in plain OpenCL C.
//
// A work-group owns a TILE_M x TILE_N tile and walks K by TILE_K. Each K tile's operands go through
// registers into one of two stages of local memory while the other is multiplied, so it costs one
// barrier. A work-item owns ITEM_M x ITEM_N accumulators in 4 x 4 blocks that lie a whole row of
// work-items apart, so that neighbours read neighbouring vectors. It reads the operands of each k
// while it multiplies those of the one before, also across the barrier.
//
// Where products are PACKED, each k of this file is a word that holds four of the problem's.

enum {
    ITEMS_M = TILE_M / ITEM_M,
    ITEMS_N = TILE_N / ITEM_N,
    // In vectors of four. Padding keeps the transposing writes of a K-major operand off one
    // another's banks.
    A_PITCH = TILE_M / 4 + 1,
    B_PITCH = TILE_N / 4 + 1,
    B_START = TILE_K * A_PITCH,
    STAGE_VECTORS = B_START + TILE_K * B_PITCH,
    // What a work-item moves of each operand's tile.
    A_VECTORS = (TILE_M * TILE_K / 4 + GROUP_SIZE - 1) / GROUP_SIZE,
    B_VECTORS = (TILE_N * TILE_K / 4 + GROUP_SIZE - 1) / GROUP_SIZE,
};

// A K tile on its way from global to local memory.
typedef struct { acc_t a[A_VECTORS][4], b[B_VECTORS][4]; } Fetched;
// What a work-item multiplies for one k.
typedef struct { acc4_t a[ITEM_M / 4], b[ITEM_N / 4]; } Fragments;
// One of a work-item's vectors in an operand's tile, as memory holds that: it is in row
// `row + down`.
typedef struct {
    uint row, down, column;
    bool exists;
} Place;

// The remainder shows the compiler which bits are zero.
INLINE uint item_id(void) { return get_local_id(0) % GROUP_SIZE; }

INLINE Place place_at(const uint operand, const uint i) {
    const uint side = operand == OPERAND_A ? TILE_M : TILE_N, rows = is_k_major(operand) ? side : TILE_K;
    const uint across = (is_k_major(operand) ? TILE_K : side) / 4, down = i * GROUP_SIZE / across, row = item_id() / across;
    const Place place = {row, down, item_id() % across, down + GROUP_SIZE / across <= rows || down + row < rows};
    return place;
}

#if PACKED
// Four words, whose bytes come in loads of A_WIDTH or B_WIDTH that follow one another along K.
INLINE void load_vector(const Args *args, const uint operand, index_t batch, index_t side, index_t depth, acc_t *words) {
    const uint width = operand == OPERAND_A ? A_WIDTH : B_WIDTH;
    const bool is_flipped = operand == OPERAND_A ? A_FLIPPED : B_FLIPPED;
    int bytes[16];
    EACH(i, 16 / width) load_operand(args, operand, batch, side, depth * (16 / width) + i, bytes + i * width);
    EACH(e, 4) words[e] = is_k_major(operand) ? pack(bytes + 4 * e, 1, is_flipped) : pack(bytes + e, 4, is_flipped);
}

// What flipping has added to each row's sums, or to each column's.
INLINE void add_excess(Fragments *excess, const Fragments *by) {
    if (B_FLIPPED) EACH(i, ITEM_M / 4) excess->a[i] = multiply_add4(FLIP, by->a[i], excess->a[i]);
    if (A_FLIPPED) EACH(j, ITEM_N / 4) excess->b[j] = multiply_add4(FLIP, by->b[j], excess->b[j]);
}

INLINE void remove_excess(acc4_t (*acc)[ITEM_N / 4], const Fragments *excess) {
    EACH(i, ITEM_M / 4) {
        const uint of_rows[4] = {excess->a[i].x, excess->a[i].y, excess->a[i].z, excess->a[i].w};
        EACH(e, 4) EACH(j, ITEM_N / 4) acc[4 * i + e][j] = as_int4(as_uint4(acc[4 * i + e][j]) - as_uint4(excess->b[j]) - of_rows[e]);
    }
}
#else
#define load_vector load_operand
INLINE void add_excess(Fragments *excess, const Fragments *by) {}
INLINE void remove_excess(acc4_t (*acc)[ITEM_N / 4], const Fragments *excess) {}
#endif

INLINE void fetch_vector(const Args *args, const uint operand, const uint i, index_t batch, index_t first, index_t k_tile, acc_t *values) {
    const Place at = place_at(operand, i);
    const bool k_major = is_k_major(operand);
    if (at.exists) load_vector(args, operand, batch, k_major ? first + at.row + at.down : first / 4 + at.column,
                               k_major ? k_tile * (TILE_K / 4) + at.column : k_tile * TILE_K + at.row + at.down, values);
}

INLINE void fetch_k_tile(const Args *args, Work work, index_t k_tile, Fetched *fetched) {
    EACH(i, A_VECTORS) fetch_vector(args, OPERAND_A, i, work.batch, work.m * TILE_M, k_tile, fetched->a[i]);
    EACH(i, B_VECTORS) fetch_vector(args, OPERAND_B, i, work.batch, work.n * TILE_N, k_tile, fetched->b[i]);
}

// In local memory, both operands have a row for each k.
INLINE void stage_vector(__local acc4_t *tile, const uint pitch, const uint operand, const uint i, const acc_t *values) {
    const Place at = place_at(operand, i);
    if (!at.exists) return;
    if (is_k_major(operand)) EACH(e, 4) ((__local acc_t *)(tile + 4 * at.column * pitch) + at.row)[4 * e * pitch + at.down] = values[e];
    else (tile + (at.row * pitch + at.column))[at.down * pitch] = (acc4_t)(values[0], values[1], values[2], values[3]);
}

INLINE void stage_k_tile(__local acc4_t *stage, const Fetched *fetched) {
    EACH(i, A_VECTORS) stage_vector(stage, A_PITCH, OPERAND_A, i, fetched->a[i]);
    EACH(i, B_VECTORS) stage_vector(stage + B_START, B_PITCH, OPERAND_B, i, fetched->b[i]);
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void load_fragments(Fragments *to, __local const acc4_t *stage, uint y, uint x, const uint k) {
    EACH(i, ITEM_M / 4) to->a[i] = (stage + y)[k * A_PITCH + i * ITEMS_M];
    EACH(j, ITEM_N / 4) to->b[j] = (stage + x)[B_START + k * B_PITCH + j * ITEMS_N];
}

INLINE void multiply(acc4_t (*acc)[ITEM_N / 4], Fragments *excess, const Fragments *by) {
    EACH(i, ITEM_M / 4) EACH(j, ITEM_N / 4) {
        acc[4 * i][j] = multiply_add4(by->a[i].x, by->b[j], acc[4 * i][j]);
        acc[4 * i + 1][j] = multiply_add4(by->a[i].y, by->b[j], acc[4 * i + 1][j]);
        acc[4 * i + 2][j] = multiply_add4(by->a[i].z, by->b[j], acc[4 * i + 2][j]);
        acc[4 * i + 3][j] = multiply_add4(by->a[i].w, by->b[j], acc[4 * i + 3][j]);
    }
    add_excess(excess, by);
}

KERNEL gemm_portable(PARAMETERS) {
    __local acc4_t stages[2 * STAGE_VECTORS];
    Args args = ARGUMENTS;
    const Work work = work_at(&args, first_tile());
    if (!enter(&args, work)) return;
    // Each 32 neighbours cover 4 x 8 blocks, and each four 2 x 2, which makes for the fewest reads.
    const uint item = item_id(), cluster = item / 32;
    const uint y = cluster / (ITEMS_N / 8) * 4 + item / 16 % 2 * 2 + item % 2, x = cluster % (ITEMS_N / 8) * 8 + item / 2 % 8;

    acc4_t acc[ITEM_M][ITEM_N / 4];
    EACH(i, ITEM_M) EACH(j, ITEM_N / 4) acc[i][j] = 0;
    Fetched fetched;
    Fragments fragments[2], excess = {{0}, {0}};
    uint stage = 0;
    fetch_k_tile(&args, work, work.k.begin, &fetched);
    stage_k_tile(stages, &fetched);
    fetch_k_tile(&args, work, min(work.k.begin + 1, work.k.end - 1), &fetched);
    load_fragments(&fragments[0], stages, y, x, 0);
    ROLLED for (index_t k_tile = work.k.begin; k_tile < work.k.end; k_tile++) {
        EACH(k, TILE_K - 1) {
            load_fragments(&fragments[(k + 1) % 2], stages + stage, y, x, k + 1);
            multiply(acc, &excess, &fragments[k % 2]);
        }
        stage = STAGE_VECTORS - stage;
        stage_k_tile(stages + stage, &fetched);
        fetch_k_tile(&args, work, min(k_tile + 2, work.k.end - 1), &fetched);
        load_fragments(&fragments[0], stages + stage, y, x, 0);
        multiply(acc, &excess, &fragments[1]);
    }
    remove_excess(acc, &excess);

    // The rows move up through the first, so that the loop can be rolled: an epilogue may be long.
    ROLLED for (uint row = 0; row < ITEM_M; row++) EACH(j, ITEM_N / 4) {
        const acc_t results[4] = {acc[0][j].x, acc[0][j].y, acc[0][j].z, acc[0][j].w};
        store_results(&args, work.split, work.batch, work.m * TILE_M + (row / 4 * ITEMS_M + y) * 4 + row % 4,
                      work.n * TILE_N / 4 + j * ITEMS_N + x, results);
        UNROLL for (uint i = 1; i < ITEM_M; i++) acc[i - 1][j] = acc[i][j];
    }
}
