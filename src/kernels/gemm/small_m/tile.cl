// A tile of a small-M GEMM on `mma.sync`, at the pace that memory gives B.
//
// A work-group owns TILE_M rows, and each of WARPS_N warps FRAGMENTS_N fragments of 16 columns. Its
// other warps divide each K tile, WARP_CHUNKS chunks of B to a warp, and add their accumulators at
// the end: so few columns fill a compute unit without a second launch. With JOINS_SPLITS,
// work-groups divide K too, and the last of them to end adds up their sums.
//
// The operands swap places: B reaches registers as memory holds it, is converted there, and is the
// instruction's 16-row operand, while the rows of A make its n8 fragments. A narrow A is converted
// there too. Scales and zero points are applied in f32, to the accumulators of each group of GROUP_K,
// so that no weight is rounded. That serves quantized weights at any M where there is no wgmma.
// Edges: the copies give zeros past the operands, and the stores drop what is past dst.

enum {
    WARPS_K = GROUP_SIZE / LANES / WARPS_N,
    WARP_N = 16 * FRAGMENTS_N,
    TILE_N = WARPS_N * WARP_N,
    FRAGMENTS_M = MAX(TILE_M / 8, 1),
    // Of B, in one word.
    VALUES = 32 / B_BITS,
    WARP_K = WARP_CHUNKS * 4 * VALUES,
    TILE_K = WARPS_K * WARP_K,
    // Whether a lane's values of B can be any of a chunk, as they all have one scale.
    TAKES_WORDS = B_K_MAJOR && GROUP_K >= 4 * VALUES,
    // In a row of each tile, which lies as memory holds it.
    A_CHUNKS = TILE_K * A_BITS / 128,
    B_CHUNKS = (B_K_MAJOR ? TILE_K : TILE_N) * B_BITS / 128,
    B_BYTES = TILE_N * TILE_K * B_BITS / 8,
    STAGE_BYTES = B_BYTES + TILE_M * A_CHUNKS * 16,
    PARTIALS_PITCH = TILE_N + 4,
    // The tables hold PERIOD K tiles, so that their entries are asked for as far ahead as B is. One
    // set is written while one is read. A's entry is its scale, and B's its zero point and its scale.
    PERIOD = STAGES - 1,
    K_TILE_GROUPS = TILE_K / GROUP_K,
    ROW_ENTRIES = PERIOD * K_TILE_GROUPS * TILE_M,
    COLUMN_ENTRIES = PERIOD * K_TILE_GROUPS * TILE_N,
    ROWS_START = B_ENTRY_WORDS * COLUMN_ENTRIES,
    SET_WORDS = (ROWS_START + A_ENTRY_WORDS * ROW_ENTRIES + 3) / 4 * 4,
    HAS_SCALES = B_ENTRY_WORDS - HAS_ZERO_POINTS,
    POOL_BYTES = MAX(STAGES * STAGE_BYTES + 8 * SET_WORDS, WARPS_K * TILE_M * PARTIALS_PITCH * 4),
    // The work-items that finish a row, and the results of each.
    ROW_ITEMS = GROUP_SIZE / TILE_M,
    RESULTS = (TILE_N + ROW_ITEMS - 1) / ROW_ITEMS,
};

// Generated: the epilogue of one result, in three pieces. The first two need no sum, and the first nothing
// that the launch writes. `sums` are those of its column, and of the one that is half a tile further.
INLINE void start_result(const Args *args, const uint piece, index_t split, index_t batch, index_t row, index_t vector, uint *early);
INLINE void finish_result(const Args *args, const uint part, index_t split, index_t batch, index_t row, index_t vector, const uint *early,
                          const float *sums);

typedef uint Early[EARLY_VALUES ? RESULTS : 1][MAX(EARLY_VALUES, 1)];

typedef float Accumulators[FRAGMENTS_M][4];

typedef struct {
    RunBits rows[ROW_ENTRIES / A_RUN_LENGTH / GROUP_SIZE + 1], columns[COLUMN_ENTRIES / B_RUN_LENGTH / GROUP_SIZE + 1];
} Fetched;

// Which part of a K tile the warp takes, and its first column.
INLINE uint warp_part(void) { return warp_id() / WARPS_N; }
INLINE uint warp_column(void) { return warp_id() % WARPS_N * WARP_N; }

INLINE void move_tables(const Args *args, Work work, index_t k_tile, Fetched *fetched, const bool writes, __local uint *set) {
    const Table rows = {PERIOD * K_TILE_GROUPS, TILE_M, GROUP_SIZE}, columns = {PERIOD * K_TILE_GROUPS, TILE_N, GROUP_SIZE};
    const index_t group = k_tile * K_TILE_GROUPS;
    const Origin first_row = {work.batch, group, work.m * TILE_M, work.n}, first_column = {work.batch, group, work.n * TILE_N, work.m};
    if (A_ENTRY_WORDS) move_entries(args, OPERAND_A, rows, first_row, fetched->rows, writes, set + ROWS_START);
    if (B_ENTRY_WORDS) move_entries(args, OPERAND_B, columns, first_column, fetched->columns, writes, set);
}

// The kernel's own: what it keeps for its copies, and how it makes and awaits those.
typedef struct InFlight InFlight;
INLINE void copy_k_tile(const Args *args, Work work, index_t k_tile, InFlight *in_flight, local_t stage);
INLINE void await_k_tile(const InFlight *in_flight, __local uchar *stage);
INLINE void await_copies(void);

// The row of A that stands in a column of the instruction. Neighbours take different banks.
INLINE uint row_in_column(uint column) { return column / 4 + (column & 2) + column % 2 * 4; }

// The column of B that stands in a row of the instruction, for fragment `i`. Where memory holds B
// along N, a lane has neighbours.
INLINE uint column_in_row(const uint i, uint row) {
    if (B_K_MAJOR) return 16 * i + row;
    return row / 8 + (B_BITS == 8 ? 16 * i + row % 8 * 2 : i / 2 * 32 + i % 2 * 2 + row % 8 * 4);
}

// A step is eight words of B along K. These load the warp's, from `k` on, and the pairs of A that meet
// them. A word of a K-major B has values that the instruction takes 16 bits apart, so A is paired
// likewise.
INLINE void load_words_of_k(uint (*a)[VALUES], uint (*b)[4], __local const uchar *stage, const uint k) {
    enum { WORDS = A_BITS / B_BITS, IN_HALF = 16 / A_BITS };
    const uint lane = lane_id(), a_byte = (warp_part() * WARP_K + lane % 4 * VALUES) * (A_BITS / 4) / 2;
    const uint own_b = chunk_offset(warp_column() + lane % 16, warp_part() * WARP_CHUNKS + lane / 16, B_CHUNKS);
    const uint own_a = chunk_offset(row_in_column(lane / 4) % TILE_M, a_byte / 16, A_CHUNKS) + a_byte % 16;
    EACH(i, FRAGMENTS_N) ldmatrix(b[i], local_address(stage) + (own_b ^ k * B_BITS / 8) + i * 256 * B_CHUNKS, false);
    EACH(j, FRAGMENTS_M) EACH(chunk, 2) {
        __local const uchar *const from = stage + B_BYTES + (own_a ^ (k + chunk * 4 * VALUES) * A_BITS / 8) + j * 128 * A_CHUNKS;
        const uint4 read = WORDS == 4 ? *(__local const uint4 *)from : WORDS == 2 ? (*(__local const uint2 *)from).xyxy : *(__local const uint *)from;
        const uint words[] = {read.x, read.y, read.z, read.w};
        EACH(i, VALUES / 2) {
            const uint at = i / IN_HALF;
            const uint halves = WORDS == 1 ? words[0] : pick_bytes(words[at / 2], words[at / 2 + WORDS / 2], at % 2 ? 0x7632 : 0x5410);
            a[j][chunk * VALUES / 2 + i] = convert_halves(format_of(OPERAND_A), halves, i % IN_HALF);
        }
    }
}

// Here k keeps its order. Each half of a word of an N-major B is for one k.
INLINE void load_in_order(uint (*a)[VALUES], uint (*b)[4], __local const uchar *stage, const uint k) {
    const uint lane = lane_id(), first = warp_part() * WARP_K;
    const uint own_b = chunk_offset(first + lane, warp_column() * B_BITS / 128, B_CHUNKS);
    if (!B_K_MAJOR) EACH(i, FRAGMENTS_N)
        ldmatrix(b[i], local_address(stage) + (own_b ^ i * B_BITS / 8 * 16) + (k + (B_BITS == 4 ? i % 2 * 32 : 0)) * B_CHUNKS * 16, true);
    const uint own_a = A_BITS == 16 ? chunk_offset(row_in_column(lane % 8) % TILE_M, first / 8 + lane / 8, A_CHUNKS)
                                    : chunk_offset(row_in_column(lane / 4) % TILE_M, first * A_BITS / 128, A_CHUNKS) + lane % 4 * A_BITS / 4;
    EACH(j, FRAGMENTS_M) EACH(i, VALUES) {
        __local const uchar *const from = stage + B_BYTES + (own_a ^ (k + 8 * i) * A_BITS / 8) + j * 128 * A_CHUNKS;
        if (A_BITS < 16) a[j][i] = convert_neighbours(format_of(OPERAND_A), A_BITS == 8 ? *(__local const ushort *)from : *from);
        else if (i % 4 == 0) ldmatrix(a[j] + i, local_address(from), false);
    }
}

// What meets A's pair `pair` of the step from `k`, in the lane's row `side` of fragment `i`.
INLINE uint weights_at(uint (*b)[4], __local const uchar *stage, const uint k, const uint i, const uint pair, const uint side) {
    const Format format = format_of(OPERAND_B);
    if (TAKES_WORDS) return convert_halves(format, b[i][pair / (VALUES / 2) * 2 + side], pair % (VALUES / 2));
    if (B_K_MAJOR) {
        // Only 4-bit groups can be shorter than a chunk.
        const uint own = chunk_offset(warp_column() + lane_id() / 4, warp_part() * WARP_CHUNKS, B_CHUNKS) + lane_id() % 4;
        return convert_neighbours(format, stage[(own ^ (k / 2 + 4 * pair)) + (2 * i + side) * 128 * B_CHUNKS]);
    }
    return B_BITS == 8 ? convert_halves(format, b[i][pair], side) : convert_halves(format, b[i / 2 * 2 + pair / 4][pair % 4], i % 2 * 2 + side);
}

// Adds the accumulators of the set's `group` to `acc`. The last fragment has A's row sums, for zero
// points.
INLINE void apply_group(Accumulators *acc, Accumulators *group_acc, __local const uint *set, uint group) {
    __local const float *const columns = (__local const float *)set + group * TILE_N + warp_column() + column_in_row(0, accumulator_row(lane_id(), 0));
    __local const float *const rows = (__local const float *)set + ROWS_START + group * TILE_M;
    EACH(i, FRAGMENTS_N) EACH(j, FRAGMENTS_M) EACH(e, 4) {
        const uint column = column_in_row(i, accumulator_row(0, e));
        float sum = group_acc[i][j][e];
        if (HAS_ZERO_POINTS) sum = fma(-columns[column], group_acc[FRAGMENTS_N][j][e], sum);
        if (A_ENTRY_WORDS) sum *= rows[8 * j + row_in_column(accumulator_column(lane_id(), e)) % TILE_M];
        acc[i][j][e] = SET_WORDS ? fma(HAS_SCALES ? columns[HAS_ZERO_POINTS * COLUMN_ENTRIES + column] : 1.0f, sum, acc[i][j][e]) : sum;
    }
}

// The warp's share of the K tile in `stage`, which starts with the set's `group`.
INLINE void multiply_k_tile(Accumulators *acc, __local const uchar *stage, __local const uint *set, uint group) {
    Accumulators group_acc[FRAGMENTS_N + 1];
    UNROLL for (uint step = 0; step < WARP_K; step += 8 * VALUES) {
        uint a[FRAGMENTS_M][VALUES], b[FRAGMENTS_N][4];
        if (TAKES_WORDS) load_words_of_k(a, b, stage, step);
        else load_in_order(a, b, stage, step);
        UNROLL for (uint pair = 0; pair < VALUES; pair += 2) {
            const uint k = step + 8 * pair;
            // One more fragment, of ones, gives A's row sums.
            EACH(i, FRAGMENTS_N + HAS_ZERO_POINTS) {
                uint weights[4];
                EACH(e, 4) weights[e] = i == FRAGMENTS_N ? twice(ONE) : weights_at(b, stage, step, i % FRAGMENTS_N, pair + e / 2, e % 2);
                EACH(j, FRAGMENTS_M) {
                    if (k % GROUP_K == 0) EACH(e, 4) group_acc[i][j][e] = SET_WORDS ? 0 : acc[i % FRAGMENTS_N][j][e];
                    mma_n8(group_acc[i][j], weights, a[j] + pair);
                }
            }
            if ((k + 16) % GROUP_K == 0) apply_group(acc, group_acc, set, group + warp_part() * (WARP_K / GROUP_K) + k / GROUP_K);
        }
    }
}

// The first STAGES - 1 K tiles are on their way, and `fetched` has their tables' entries.
INLINE void multiply_k_tiles(const Args *args, Work work, InFlight *in_flight, Fetched *fetched, __local uchar *pool, Accumulators *acc) {
    // It counts from the start of the pool.
    Ring ring = ring_at(0, STAGE_BYTES);
    __local uint *const first_set = (__local uint *)(pool + STAGES * STAGE_BYTES), *set = first_set;
    uint spent = stage_address(&ring, STAGES - 1), in_period = 0;
    EACH(i, FRAGMENTS_N) EACH(j, FRAGMENTS_M) EACH(e, 4) acc[i][j][e] = 0;
    ROLLED for (index_t k_tile = work.k.begin; k_tile < work.k.end; k_tile++) {
        if (SET_WORDS && in_period == 0) {
            set = set == first_set ? first_set + SET_WORDS : first_set;
            move_tables(args, work, k_tile, fetched, true, set);
            move_tables(args, work, k_tile + PERIOD, fetched, false, set);
        }
        await_k_tile(in_flight, pool + current_stage(&ring));
        copy_k_tile(args, work, k_tile + STAGES - 1, in_flight, local_address(pool) + spent);
        multiply_k_tile(acc, pool + current_stage(&ring), set, in_period * K_TILE_GROUPS);
        spent = current_stage(&ring);
        ring_advance(&ring, 1);
        in_period = in_period == PERIOD - 1 ? 0 : in_period + 1;
    }
    await_copies();
}
