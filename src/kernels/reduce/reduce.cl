// Reduces rows, in STAGES that may each use the earlier ones, then stores results for the whole
// row, for each of its terms, or both: a reduction, a softmax, a normalization.
//
// A team of work-items shares a row, and its members take the row's vectors in turn, one in each
// step. Neighbouring work-items read neighbouring memory: members of one team where the row is
// contiguous (ALONG_ROW), else the same member of neighbouring teams. Then JOINED neighbouring rows
// may be reduced as one, like the channels of a group. A member loads a chunk of HELD steps before
// it uses any. A row of one chunk (RESIDENT) is read once and stays in registers.
//
// TWINS work-groups may take the same rows. Each reduces all of them, so that none waits for
// another, and the cache serves all but the first to ask. But each stores only its own chunks, so
// more of those are still on the chip. In place, one would overwrite what another has yet to read:
// the first then works alone. Of a longer row, a work-group's first KEPT own chunks wait in local
// memory.
//
// Rows far too long for that may be in PARTS instead. See parts.cl.
//
// With COLUMNS, there are also reductions down the rows. A team then takes many rows in turn, and
// each work-group stores its share of those.

typedef uint Chunk[HELD][WORDS];
typedef uint KeptChunk[HELD][WORDS][KEPT ? GROUP_SIZE : 1];
// The rows' reductions are numbered stage by stage, and the columns' after them. A row has a
// partial total for each element of the vector, or just one where that would have a centre to keep
// up.
typedef total_t Totals[REDUCTIONS][PARTIALS];
typedef total_t ColumnTotals[MAX(COLUMNS, 1)][HELD][WIDTH];

typedef struct {
    uint team, member, twin;
    index_t first_chunk;
    bool is_alone;
    __local total_t *exchange;
    __local KeptChunk *kept;
} Member;

// Generated. `item` is the step's place in its chunk, and `held` has what `load_step` gave.
// `Row` has what the stores of all its terms share.
INLINE uint first_reduction(const uint stage);
INLINE bool is_in_place(const Args *args, index_t row, index_t step);
INLINE void load_step(const Args *args, index_t row, index_t step, const uint item, Chunk held, bool is_last_use);
INLINE void add_terms(const Args *args, const uint stage, index_t row, index_t step, const uint item, Chunk held, Totals totals,
                      const real *centres, index_t *count);
INLINE void prefetch_row(const Args *args, index_t row, index_t step);
INLINE void prefetch_step(const Args *args, index_t row, index_t step);
INLINE void store_row(const Args *args, index_t row, Totals totals);
INLINE void prepare_row(const Args *args, index_t row, Totals totals, Row *shared);
INLINE void store_terms(const Args *args, index_t row, index_t step, const uint item, Chunk held, Totals totals, const Row *shared,
                        ColumnTotals columns);
INLINE void store_columns(const Args *args, index_t group, index_t step, const uint item, ColumnTotals columns);

INLINE uint team_size(const Args *args) { return OPEN_TEAM ? 1u << args->team_log2 : TEAM; }
INLINE uint teams_in_group(const Args *args) { return GROUP_SIZE / team_size(args); }
INLINE index_t chunks_in_row(const Args *args) { return RESIDENT ? 1 : args->chunks; }

INLINE index_t step_at(const Args *args, const Member *self, index_t chunk, const uint item) {
    return ((self->first_chunk + chunk) * HELD + item) * team_size(args) + self->member;
}

// Whether the work-group stores a chunk, and which of its own chunks that is.
INLINE bool is_own(const Member *self, index_t chunk) { return self->is_alone || chunk % TWINS == self->twin; }
INLINE index_t own_number(const Member *self, index_t chunk) { return self->is_alone ? chunk : chunk / TWINS; }
INLINE bool is_kept(const Member *self, index_t chunk) { return KEPT && own_number(self, chunk) < KEPT; }

INLINE void clear_chunk(Chunk held) { EACH(item, HELD) EACH(word, WORDS) held[item][word] = 0; }

INLINE void load_chunk(const Args *args, const Member *self, index_t row, index_t chunk, Chunk held, bool is_last_use) {
    EACH(item, HELD) load_step(args, row, step_at(args, self, chunk, item), item, held, is_last_use);
}

// A pass over the row takes each chunk between these two.
INLINE void begin_chunk(const Args *args, const Member *self, index_t row, index_t chunk, Chunk held) {
    if (!RESIDENT) load_chunk(args, self, row, chunk, held, is_kept(self, chunk) || (is_own(self, chunk) && chunk == chunks_in_row(args) - 1));
}

INLINE void end_chunk(const Member *self, index_t chunk, Chunk held) {
    if (KEPT && is_own(self, chunk) && is_kept(self, chunk))
        EACH(item, HELD) EACH(word, WORDS) self->kept[own_number(self, chunk)][item][word][get_local_id(0)] = held[item][word];
}

INLINE void finish_stage(const Args *args, const Member *self, const uint stage, Totals totals) {
    const uint first = first_reduction(stage), end = first_reduction(stage + 1);
    if (!ALONG_ROW) {
        EACH(i, end - first) share_vector(first + i, totals[first + i], self->member, TEAM, self->team, GROUP_SIZE / TEAM, JOINED, self->exchange);
        return;
    }
    total_t values[REDUCTIONS];
    EACH(i, end - first) {
        values[i] = totals[first + i][0];
        UNROLL for (uint e = 1; e < PARTIALS; e++) values[i] = combine(first + i, values[i], totals[first + i][e]);
    }
    share_scalars(first, end, values, self->team, self->member, team_size(args), self->exchange);
#if PARTS
    exchange_parts(args, stage, first, end, values);
    share_scalars(first, end, values, self->team, self->member, team_size(args), self->exchange);
#endif
    EACH(i, end - first) totals[first + i][0] = values[i];
}

INLINE void run_stage(const Args *args, const Member *self, const uint stage, index_t row, Chunk held, Totals totals) {
    for (index_t chunk = 0; chunk < chunks_in_row(args); chunk++) {
        begin_chunk(args, self, row, chunk, held);
        EACH(item, HELD) add_terms(args, stage, row, step_at(args, self, chunk, item), item, held, totals, 0, 0);
        end_chunk(self, chunk, held);
    }
    finish_stage(args, self, stage, totals);
}

#if RUNNING
// The second stage shares the first one's pass. It sums about a centre that comes from the first's
// reduction ANCHOR, and each member keeps it about the centre of the terms that it has read so far.
//
// Generated: the centre of `count` terms, a total about one centre as it would be about another,
// and the centres that the whole row turns out to have.
INLINE real centre_of(real anchor, real count);
INLINE real recentred(real from, real total, real count, real to);
INLINE void row_centres(const Args *args, index_t row, Totals totals, real *centres);

// The centres move after each step, or after each chunk where every element has one of its own.
enum { BATCH = ALONG_ROW ? 1 : HELD };

INLINE void run_both_stages(const Args *args, const Member *self, index_t row, Chunk held, Totals totals) {
    real centres[PARTIALS], *const anchors = totals[ANCHOR], *const sums = totals[REDUCTIONS - 1];
    index_t count = 0;
    EACH(e, PARTIALS) centres[e] = centre_of(anchors[e], count);
    for (index_t chunk = 0; chunk < chunks_in_row(args); chunk++) {
        begin_chunk(args, self, row, chunk, held);
        UNROLL for (uint first = 0; first < HELD; first += BATCH) {
            const index_t before = count;
            EACH(i, BATCH) add_terms(args, 0, row, step_at(args, self, chunk, first + i), first + i, held, totals, centres, &count);
            EACH(e, PARTIALS) {
                const real next = centre_of(anchors[e], count);
                sums[e] = recentred(centres[e], sums[e], before, next);
                centres[e] = next;
            }
            EACH(i, BATCH) add_terms(args, 1, row, step_at(args, self, chunk, first + i), first + i, held, totals, centres, &count);
        }
        end_chunk(self, chunk, held);
    }
    finish_stage(args, self, 0, totals);
    real true_centres[PARTIALS];
    row_centres(args, row, totals, true_centres);
    EACH(e, PARTIALS) sums[e] = recentred(centres[e], sums[e], count, true_centres[e]);
    finish_stage(args, self, 1, totals);
}
#endif

// Backwards: the last chunk is still held, and those before it are the likeliest in the cache.
INLINE void store_all_terms(const Args *args, const Member *self, index_t row, Chunk held, Totals totals, ColumnTotals columns) {
#if PTX
    // Or the compiler keeps what the stages decoded, in the registers that the columns' totals
    // need.
    if (COLUMNS) EACH(item, HELD) EACH(word, WORDS) asm("" : "+r"(held[item][word]));
#endif
    Row shared;
    prepare_row(args, row, totals, &shared);
    for (index_t chunk = chunks_in_row(args) - 1;;) {
        if (is_own(self, chunk)) EACH(item, HELD) store_terms(args, row, step_at(args, self, chunk, item), item, held, totals, &shared, columns);
        if (chunk-- == 0) break;
        if (!is_own(self, chunk)) continue;
        if (is_kept(self, chunk)) EACH(item, HELD) EACH(word, WORDS) held[item][word] = self->kept[own_number(self, chunk)][item][word][get_local_id(0)];
        else load_chunk(args, self, row, chunk, held, true);
    }
}

INLINE void reduce_row(const Args *args, const Member *self, index_t row, Chunk held, ColumnTotals columns) {
    Totals totals;
    EACH(which, REDUCTIONS) EACH(e, PARTIALS) totals[which][e] = identity(which);
#if RUNNING
    run_both_stages(args, self, row, held, totals);
#else
    // Each stage's number must be a constant before any loop is unrolled.
    run_stage(args, self, 0, row, held, totals);
    if (STAGES > 1) run_stage(args, self, 1, row, held, totals);
    if (STAGES > 2) run_stage(args, self, 2, row, held, totals);
#endif
    if (self->member == 0 && self->twin == 0 && self->first_chunk == 0) store_row(args, row, totals);
    if (HAS_TERM_STORES) store_all_terms(args, self, row, held, totals, columns);
}

// What the stores load, such as a bias, would only be asked for after the stages, one step at a
// time. The rows share what they load for a step, so one work-group asks for all.
INLINE void prefetch_for_stores(const Args *args, const Member *self, index_t row) {
    if (self->member == 0) prefetch_row(args, row, 0);
    if (group_id() == 0) ROLLED for (uint item = 0; item < HELD; item++) prefetch_step(args, row, step_at(args, self, 0, item));
}

// The columns' totals leave room for few work-items, so each loads a row ahead.
INLINE void reduce_rows_and_columns(const Args *args, const Member *self, index_t row, Chunk held, ColumnTotals columns) {
    EACH(column, COLUMNS) EACH(item, HELD) EACH(e, WIDTH) columns[column][item][e] = identity(REDUCTIONS + column);
    for (index_t first_row = row - self->team; first_row < args->rows; first_row += args->all_teams, row += args->all_teams) {
        Chunk ahead;
        clear_chunk(ahead);
        load_chunk(args, self, row + args->all_teams, 0, ahead, true);
        reduce_row(args, self, row, held, columns);
        EACH(item, HELD) EACH(word, WORDS) held[item][word] = ahead[item][word];
    }
    EACH(column, COLUMNS) EACH(item, HELD)
        share_vector(REDUCTIONS + column, columns[column][item], self->team, GROUP_SIZE / TEAM, self->member, TEAM, 1, self->exchange);
    if (self->team == 0) EACH(item, HELD) store_columns(args, group_id(), step_at(args, self, 0, item), item, columns);
}

// Merging work-items into vectors gains a CPU little here, and takes its compiler four times as
// long.
#if !GPU
__attribute__((vec_type_hint(float4)))
#endif
KERNEL reduce(PARAMETERS) {
    __local total_t exchange[EXCHANGE_BYTES / sizeof(total_t)] __attribute__((aligned(8)));
    __local KeptChunk kept[KEPT ? KEPT : 1];
    Args args = ARGUMENTS;
    begin_round(&args);
    const uint size = team_size(&args), teams = teams_in_group(&args);
    const index_t set = PARTS ? divide(group_id(), args.parts) : (index_t)group_id() / TWINS;
    const Member self = {
        ALONG_ROW ? get_local_id(0) / size : get_local_id(0) % teams, ALONG_ROW ? get_local_id(0) % size : get_local_id(0) / teams,
        group_id() % TWINS, PARTS ? (group_id() - set * args.parts.value) * chunks_in_row(&args) : 0,
        TWINS == 1 || is_in_place(&args, 0, 0), exchange, kept,
    };
    if (self.is_alone && self.twin > 0) {
        end_round(&args);
        return;
    }
    const index_t row = set * teams + self.team;
    Chunk held;
    ColumnTotals columns;
    clear_chunk(held);
    if (RESIDENT) load_chunk(&args, &self, row, 0, held, true);
#if PARTS
    EACH(stage, STAGES) open_count(count_of_stage(&args, stage));
#endif
    if (PREFETCHES) prefetch_for_stores(&args, &self, row);
    if (COLUMNS) reduce_rows_and_columns(&args, &self, row, held, columns);
    else reduce_row(&args, &self, row, held, columns);
    end_round(&args);
}
