// What a score reads beside its GEMMs, such as a mask or a softmax's statistics. A warp asks for it
// before a block's GEMMs, and finds it in registers or in its own local memory after them.
//
// An input varies with the row, with the key, or as a mask, with both. A formula loads any others itself.

// Generated: the bits of each input, and a chunk of a row of the mask.
INLINE void fetch_row_inputs(const Args *args, index_t batch, index_t row, uint *bits);
INLINE void fetch_key_inputs(const Args *args, index_t batch, index_t key, uint *bits);
INLINE Chunk mask_chunk(const Args *args, index_t batch, index_t row, index_t chunk);

enum {
    KEY_TURNS = (BLOCK + LANES - 1) / LANES,
    MASK_CHUNKS = BLOCK * MASK_BITS / 128,
    // A warp has a table of the keys' inputs, and then a mask for each of its fragments of rows.
    TABLE_BYTES = BLOCK * KEY_INPUTS * 4,
    MASK_BYTES = 16 * MASK_CHUNKS * 16,
};

typedef uint KeyInputs[KEY_TURNS][2];

INLINE void store_local(local_t to, uint word) { asm volatile("st.shared.b32 [%0], %1;" ::"r"(to), "r"(word) : "memory"); }

// The same number. Whatever follows from it is worked out again, and not kept in registers through a loop.
INLINE index_t anew(index_t number) {
#if WIDE
    asm volatile("" : "+l"(number));
#else
    asm volatile("" : "+r"(number));
#endif
    return number;
}

// For `fragments` times 16 rows from `first` on.
INLINE void fetch_inputs(const Args *args, index_t batch, index_t first, const uint fragments, index_t block, KeyInputs bits, local_t own) {
    if (KEY_INPUTS || MASK_BITS) sync_warp();
    if (KEY_INPUTS) EACH(turn, KEY_TURNS) fetch_key_inputs(args, batch, min(block * BLOCK + turn * LANES + lane_id(), args->keys - 1), bits[turn]);
#if MASK_BITS
    const TileCopy copy = {16 * fragments, MASK_CHUNKS, LANES, MIN(MASK_CHUNKS, 8)};
    const uint lane = anew(lane_id());
    EACH(i, shares_of(copy)) {
        const Share share = share_of(copy, lane, i);
        const Chunk chunk = mask_chunk(args, batch, min(first + share.row, args->rows - 1), block * MASK_CHUNKS + share.chunk);
        if (share.exists) copy_chunk(own + TABLE_BYTES + share.offset, chunk);
    }
    copies_commit();
#endif
}

// The kernel has committed `later` groups of copies since it fetched them.
INLINE void await_inputs(KeyInputs bits, local_t own, const uint later) {
    if (KEY_INPUTS) EACH(turn, KEY_TURNS) if (BLOCK % LANES == 0 || turn * LANES + lane_id() < BLOCK)
        EACH(input, KEY_INPUTS) store_local(own + ((turn * LANES + lane_id()) * KEY_INPUTS + input) * 4, bits[turn][input]);
#if MASK_BITS
    copies_wait(later);
#endif
    if (KEY_INPUTS || MASK_BITS) sync_warp();
}

// These two read the inputs of a lane's accumulator `i`, which is even, and of the next one.
INLINE void read_key_inputs(uint *bits, local_t own, uint lane, const uint i) {
    load_local(bits, own + accumulator_column(lane, i) * KEY_INPUTS * 4, 2 * KEY_INPUTS * 4);
}

INLINE void read_mask(uint *bits, local_t own, const uint fragment, uint lane, const uint i) {
    const uint byte = accumulator_column(lane, i) * MASK_BITS / 8;
    const uint offset = chunk_offset(accumulator_row(lane, i), byte / 16, MAX(MASK_CHUNKS, 1)) + byte % 16;
    load_local(bits, own + TABLE_BYTES + fragment * MASK_BYTES + offset, 2 * MASK_BITS / 8);
    if (MASK_BITS < 32) bits[1] = bits[0] >> MASK_BITS % 32;
}
