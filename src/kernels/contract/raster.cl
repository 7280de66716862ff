// The order in which a product's tiles are handed out.

typedef struct { index_t part, batch, m, n; } Tile;

// Tiles are walked in bands of rows, so that those in flight share their operands in the cache.
// The last band may be lower. Each PER_ divides by a number of the launch.
#define LOCATE(tile, number) {                                                                       \
    const index_t matrix = PER_MATRIX(number), place = (number) - matrix * TILES_M * TILES_N;        \
    const index_t top = PER_BAND(place) * BAND, within = place - top * TILES_N;                      \
    const index_t height = min(BAND,          TILES_M - top);                                        \
    tile.part = PER_BATCHES(matrix), tile.batch = matrix - tile.part * BATCHES;                      \
    tile.n = height == BAND ? PER_HEIGHT(within) : PER_LAST_HEIGHT(within);                          \
    tile.m = top + within - tile.n * height;                                                         \
}
