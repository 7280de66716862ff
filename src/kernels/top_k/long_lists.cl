// Merges lists that are too long for one team. Every key finds its own rank, by bisecting them.

KERNEL long_lists(PARAMETERS) {
    const Args args = ARGUMENTS;
    const index_t item = (index_t)group_id() * GROUP_SIZE + get_local_id(0), row = divide(item, args.row_keys), parts = args.parts.value;
    if (row >= args.rows) return;
    __global const Key *const lists = lists_of(&args, row);
    const Key key = lists[item - row * args.row_keys.value];
    index_t rank = 0;
    for (index_t part = 0; part < parts && rank < args.k; part++) {
        index_t low = 0, high = args.listed;
        while (low < high) {
            const index_t middle = (low + high) / 2;
            if (lists[middle * parts + part] > key) low = middle + 1;
            else high = middle;
        }
        rank += low;
    }
    if (rank < args.k) store_key(&args, row, rank, key);
}
