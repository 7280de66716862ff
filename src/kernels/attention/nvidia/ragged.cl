// Deals out sequences of unequal lengths evenly. All tiles' blocks of keys are laid end to end, and each
// work-group takes the same share of them, which may reach into several tiles.

// What starting and ending a tile costs, in blocks. It also gives a tile with no keys its work-group.
enum { TILE_COST = 2 * GROUP_SIZE / LANES };

typedef struct {
    // Where each tile starts, and where the last one ends.
    index_t starts[MAX_RAGGED_TILES + 1];
    index_t warp_totals[GROUP_SIZE / LANES];
} Deal;

// Fills `deal`, and gives a work-group's share.
INLINE index_t deal_out(const Args *args, __local Deal *deal) {
    const index_t tiles = args->matrix_tiles.value, run = (tiles + GROUP_SIZE - 1) / GROUP_SIZE;
    const index_t first = min((index_t)get_local_id(0) * run, tiles), end = min(first + run, tiles);
    uint own = 0;
    ROLLED for (index_t number = first; number < end; number++) {
        const Range blocks = whole_tile(args, number).blocks;
        deal->starts[number + 1] = own += blocks.end - blocks.begin + TILE_COST;
    }
    uint so_far = own;
    EACH(step, LANES_LOG2) {
        const uint earlier = broadcast(so_far, (lane_id() - (1 << step)) % LANES);
        so_far += lane_id() >> step ? earlier : 0;
    }
    if (lane_id() == LANES - 1) deal->warp_totals[warp_id()] = so_far;
    if (get_local_id(0) == 0) deal->starts[0] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(warp, GROUP_SIZE / LANES) so_far += warp < warp_id() ? deal->warp_totals[warp] : 0;
    ROLLED for (index_t number = first; number < end; number++) deal->starts[number + 1] += so_far - own;
    barrier(CLK_LOCAL_MEM_FENCE);
    return max(divide(deal->starts[tiles] + args->dealt_groups.value - 1, args->dealt_groups), args->least_share);
}

// The first tile that ends after `place`, or the count of tiles.
INLINE index_t tile_around(const Args *args, __local const Deal *deal, index_t place) {
    index_t low = 0, high = args->matrix_tiles.value;
    while (low < high) {
        const index_t middle = (low + high) / 2;
        if (deal->starts[middle + 1] > place) high = middle;
        else low = middle + 1;
    }
    return low;
}

// Where a tile's first work-group is. One whose share ends within its TILE_COST has no part in it.
INLINE index_t first_place(__local const Deal *deal, index_t number) { return min(deal->starts[number] + TILE_COST, deal->starts[number + 1] - 1); }

// The work-group's split of a tile that its share reaches into.
INLINE Tile dealt_tile(const Args *args, __local const Deal *deal, index_t share, index_t number) {
    Tile tile = whole_tile(args, number);
    const index_t start = deal->starts[number], end = deal->starts[number + 1], first_group = first_place(deal, number) / share;
    const index_t keys_start = start + TILE_COST, own = group_id() * share;
    tile.split = group_id() - first_group, tile.splits = (end - 1) / share + 1 - first_group;
    tile.blocks.end = tile.blocks.begin + clamp(own + share, keys_start, end) - keys_start;
    tile.blocks.begin += max(own, keys_start) - keys_start;
    return tile;
}
