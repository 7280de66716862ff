// The tables of scales and zero points in Hopper's GEMM. Half of the producer's warps fill them, so
// that no consumer waits for memory. There are two sets, of PERIOD K tiles each: one is written while
// the other is read. Each has two mbarriers, as a stage has.

enum { FILLERS = 2 * LANES };

typedef struct {
    __local uint *sets;
    // How many have been begun.
    uint periods;
} Tables;

INLINE local_t set_barrier(const Tables *tables, uint period, const bool is_full) {
    return local_address((__local uchar *)(tables->sets + 2 * SET_WORDS)) + 16 * is_full + period % 2 * 8;
}

INLINE void init_table_barriers(const Tables *tables, const bool is_full) {
    EACH(set, 2) mbarrier_init(set_barrier(tables, set, is_full), is_full ? FILLERS : 4 * CONSUMERS);
}

typedef struct {
    RunBits rows[ROW_ENTRIES / A_RUN_LENGTH / FILLERS + 1], columns[COLUMN_ENTRIES / B_RUN_LENGTH / FILLERS + 1];
} Fetched;

// For the PERIOD K tiles from `k_tile` on.
INLINE void move_tables(const Args *args, const Tables *tables, Work work, index_t k_tile, Fetched *fetched, const bool writes) {
    const Table rows = {PERIOD * K_TILE_GROUPS, TILE_M, FILLERS}, columns = {PERIOD * K_TILE_GROUPS, TILE_N, FILLERS};
    const index_t group = k_tile * K_TILE_GROUPS;
    const Origin first_row = {work.batch, group, work.m * TILE_M, work.n}, first_column = {work.batch, group, work.n * TILE_N, work.m};
    __local uint *const set = tables->sets + tables->periods % 2 * SET_WORDS;
    Args copy;
    const Args *const own = entered(args, work, &copy);
    if (A_ENTRY_WORDS) move_entries(own, OPERAND_A, rows, first_row, fetched->rows, writes, set);
    if (B_ENTRY_WORDS) move_entries(own, OPERAND_B, columns, first_column, fetched->columns, writes, set + A_ENTRY_WORDS * ROW_ENTRIES);
}

// In the first lap, a set is free at once.
INLINE void write_set(const Args *args, Tables *tables, Work work, index_t k_tile, Fetched *fetched) {
    mbarrier_wait(set_barrier(tables, tables->periods, false), tables->periods / 2 % 2 ^ 1);
    move_tables(args, tables, work, k_tile, fetched, true);
    mbarrier_arrive(set_barrier(tables, tables->periods++, true));
}

// Those of a K tile's first group: of the work-item's first row, and of the tile's first column.
typedef struct { __local const uint *rows, *columns; } Entries;

// A consumer calls this for each of a tile's K tiles in turn, with the work-item's first `row`.
INLINE Entries entries_at(Tables *tables, uint k_tile, uint row) {
    if (SET_WORDS && k_tile % PERIOD == 0) {
        sync_warp();
        if (tables->periods > 0 && lane_id() == 0) mbarrier_arrive(set_barrier(tables, tables->periods - 1, false));
        mbarrier_wait(set_barrier(tables, tables->periods, true), tables->periods / 2 % 2);
        tables->periods++;
    }
    __local const uint *const set = tables->sets + (tables->periods - 1) % 2 * SET_WORDS;
    const uint group = k_tile % PERIOD * K_TILE_GROUPS;
    const Entries entries = {set + group * TILE_M + row, set + A_ENTRY_WORDS * ROW_ENTRIES + group * TILE_N};
    return entries;
}
