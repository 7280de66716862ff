// Scales and zero points reach a main loop through tables in local memory. An operand's table has an
// entry for each of some groups along K, and each of some places on its side. Entries pass through
// registers, so that they are asked for long before their use, in any type and layout.

// `copiers` neighbouring work-items fill it. Neighbours take the groups of one place if memory holds
// them so. Its entries have `words` words, which lie a whole table apart.
typedef struct {
    uint groups, places, words, copiers;
    bool is_along_k;
} Table;

// Generated. The first loads an entry's bits, and the second writes its words. They are two, so that
// nothing waits for the loads. `across` counts tiles along the other side.
INLINE void fetch_entry(const Args *args, const uint operand, index_t batch, index_t group, index_t place, index_t across, uint *bits);
INLINE void write_entry(const Args *args, const uint operand, index_t batch, index_t group, index_t place, index_t across, uint *bits,
                        __local uint *entry, const uint pitch);

typedef uint EntryBits[ENTRY_LOADS];

// Where a table's first entry is.
typedef struct { index_t batch, group, place, across; } Origin;

// Fetches the work-item's entries, or with `writes`, puts them in the table.
INLINE void move_entries(const Args *args, const uint operand, const Table table, Origin origin, EntryBits *bits, const bool writes,
                         __local uint *entries) {
    const uint count = table.groups * table.places;
    EACH(i, table.words ? (count + table.copiers - 1) / table.copiers : 0) {
        const uint entry = i * table.copiers + get_local_id(0) % table.copiers;
        const uint group = table.is_along_k ? entry % table.groups : entry / table.places;
        const uint place = table.is_along_k ? entry / table.groups : entry % table.places;
        if (entry >= count) continue;
        if (writes) write_entry(args, operand, origin.batch, origin.group + group, origin.place + place, origin.across, bits[i],
                                entries + group * table.places + place, count);
        else fetch_entry(args, operand, origin.batch, origin.group + group, origin.place + place, origin.across, bits[i]);
    }
}
