// What the kernels of attention know of their work: how it is dealt out, and how a row ends.
//
// A tile is TILE_ROWS rows of one batch, with one part of the keys that those rows can see. Keys
// come in blocks of BLOCK. With several parts, each leaves its sums in scratch, and a second launch
// of the same kernel adds them in order: so a cache that grows past one part compiles nothing.

#define ROLLED _Pragma("unroll 1")
#define PARTIAL(part, line) ((__global float *)PARTIALS + ((size_t)(part) * LINES + (line)) * (CHANNELS + 4))
#define LINE(tile, row) (tile.batch * ROWS + (row))
#define LAST_ROW(tile) (min(tile.row + TILE_ROWS, ROWS) - 1)

typedef struct { index_t batch, row, part; } Tile;

// Under a causal mask the last rows take longest. The batches of a band, whose keys the cache
// holds, go down their rows together, and the next band comes back up. The last goes down.
#define LOCATE(tile, number) {                                                         \
    const index_t whole = PER_PARTS(number), band = PER_BAND_TILES(whole);             \
    const index_t in_band = whole - band * BAND * ROW_TILES, step = PER_BAND(in_band); \
    tile.part = (number) - whole * PARTS;                                              \
    tile.batch = band * BAND + in_band - step * BAND;                                  \
    tile.row = ((BANDS - band) % 2 ? ROW_TILES - 1 - step : step) * TILE_ROWS;         \
}

// The keys that the tile can see, and its blocks of them: none if `end` is not past `first`.
#define FIND_BLOCKS(tile, reach, first, end) {                                                 \
    REACH(tile.batch, LAST_ROW(tile), reach)                                                   \
    const index_t blocks = (reach + BLOCK - 1) / BLOCK, share = PER_PARTS(blocks + PARTS - 1); \
    first = tile.part * share, end = min(first + share, blocks);                               \
}

// A key with no weight in any row of a tile is unseen. Zeros take the place of its value, since a
// weight of zero would not cancel a NaN or an infinity there.
#define HAS_WEIGHT(score) (HAS_SOFTMAX ? (score) > -INFINITY : fabs(score) > 0)

// What is taken off scores before they are raised. A row may have met only masked keys so far.
INLINE float base_of(float peak) { return peak == -INFINITY ? 0 : peak; }

// A row's sums are stored times this. Where every key is masked, that gives zeros or NaN.
#define INVERSE(total) (!HAS_SOFTMAX ? 1 : INF_AS_ZERO && (total) == 0 ? 0 : 1 / (total))
#define LOG_TOTAL(peak, total) ((total) != 0 ? (peak) + log(total) : INF_AS_ZERO ? 0 : NAN)

// Ends one run of LANES channels of a row, or of a part of its keys.
#define FINISH(batch, row, run, sums, peak, total) {   \
    const float inverse = INVERSE(total);              \
    STORE(batch, row, run, sums, inverse)              \
    if ((run) == 0) STORE_ROW(batch, row, peak, total) \
}
#define KEEP_PART(tile, row, run, sums, peak, total) {                       \
    __global float *const partial = PARTIAL(tile.part, LINE(tile, row));     \
    EACH_LANE(LANES) partial[(run) * LANES + lane] = (sums)[lane];           \
    if ((run) == 0) partial[CHANNELS] = peak, partial[CHANNELS + 1] = total; \
}

// The second launch: a work-item for each run.
#define MERGE_PARTS {                                                                                        \
    const index_t line = get_global_id(0) / (CHANNELS / LANES), run = get_global_id(0) % (CHANNELS / LANES); \
    if (line >= LINES) return;                                                                               \
    float merged[LANES] = {0}, top = -INFINITY, whole = 0;                                                   \
    _Pragma("unroll 8") for (index_t part = 0; part < PARTS; part++) {                                       \
        __global const float *const partial = PARTIAL(part, line);                                           \
        const float higher = fmax(top, partial[CHANNELS]), base = base_of(higher);                           \
        const float fade = exp_real(top - base), weight = exp_real(partial[CHANNELS] - base);                \
        top = higher, whole = whole * fade + partial[CHANNELS + 1] * weight;                                 \
        EACH_LANE(LANES) merged[lane] = merged[lane] * fade + partial[run * LANES + lane] * weight;          \
    }                                                                                                        \
    FINISH(line / ROWS, line % ROWS, run, merged, top, whole)                                                \
    return;                                                                                                  \
}
