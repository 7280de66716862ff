// The order in which a product's tiles are handed out.

typedef struct { index_t part, batch, m, n; } Tile;

// Tiles are walked in bands of rows, so that those in flight share their operands in the cache.
#define BAND 16

INLINE Tile locate(index_t number, index_t tiles_m, index_t tiles_n, index_t batches) {
    const index_t matrix = number / (tiles_m * tiles_n), place = number - matrix * tiles_m * tiles_n;
    const index_t band = place / (BAND * tiles_n), within = place - band * BAND * tiles_n;
    const index_t height = min((index_t)BAND, tiles_m - band * BAND);
    const Tile tile = {matrix / batches, matrix % batches, band * BAND + within % height, within / height};
    return tile;
}
