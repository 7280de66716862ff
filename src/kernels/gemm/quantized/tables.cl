// Scales and zero points reach a main loop through tables in local memory. An operand's table has an
// entry for each of some groups along K, and each of some places on its side. Entries pass through
// registers, so that they are asked for long before their use, in any type and layout.

// `copiers` neighbouring work-items fill it. Its entries' words lie a whole table apart.
typedef struct { uint groups, places, copiers; } Table;

// Where its first entry is. `across` counts tiles along the other side.
typedef struct { index_t batch, group, place, across; } Origin;

// Generated, for a run of neighbouring entries. The first loads their bits, and the second writes
// their words. They are two, so that nothing waits for the loads.
INLINE void fetch_run(const Args *args, const uint operand, index_t batch, index_t group, index_t place, index_t across, uint *bits);
INLINE void write_run(const Args *args, const uint operand, index_t batch, index_t group, index_t place, index_t across, uint *bits,
                      uint (*words)[4]);

typedef uint RunBits[RUN_WORDS];

// Fetches the work-item's runs, or with `writes`, puts them in the table. A run lies along K where
// memory holds it so, and is then counted in place of the groups. Else it is in place of the places.
INLINE void move_entries(const Args *args, const uint operand, const Table table, Origin origin, RunBits *bits, const bool writes,
                         __local uint *entries) {
    const bool is_a = operand == OPERAND_A, is_along_k = is_a ? A_RUNS_ALONG_K : B_RUNS_ALONG_K;
    const uint length = is_a ? A_RUN_LENGTH : B_RUN_LENGTH, count = table.groups * table.places;
    const uint run_groups = is_along_k ? length : 1, run_places = length / run_groups, in_line = (is_along_k ? table.groups : table.places) / length;
    EACH(i, (count / length + table.copiers - 1) / table.copiers) {
        const uint run = i * table.copiers + get_local_id(0) % table.copiers;
        const uint down = is_along_k ? run % in_line : run / in_line, along = is_along_k ? run / in_line : run % in_line;
        const index_t group = origin.group / run_groups + down, place = origin.place / run_places + along;
        if (run >= count / length) continue;
        if (!writes) {
            fetch_run(args, operand, origin.batch, group, place, origin.across, bits[i]);
            continue;
        }
        uint words[MAX(A_ENTRY_WORDS, B_ENTRY_WORDS) + 1][4];
        write_run(args, operand, origin.batch, group, place, origin.across, bits[i], words);
        EACH(word, is_a ? A_ENTRY_WORDS : B_ENTRY_WORDS) {
            __local uint *const to = entries + word * count + down * run_groups * table.places + along * run_places;
            if (run_places == 4) *(__local uint4 *)to = (uint4)(words[word][0], words[word][1], words[word][2], words[word][3]);
            else EACH(e, length) to[e * table.places] = words[word][e];
        }
    }
}
