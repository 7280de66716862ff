// Stores of 4-bit elements. The other half of a byte may be another work-item's, or another
// stream's.

// OpenCL has no atomics on bytes, so this takes the aligned word around the byte, and changes only
// the element's own bits there.
INLINE void store_nibble(__global uchar *data, index_t offset, uint value) {
    __global uchar *const byte = data + offset / 2;
    const uint place = (size_t)byte % 4, shift = 8 * place + 4 * (uint)(offset % 2);
    volatile __global uint *const word = (volatile __global uint *)(byte - place);
    atomic_and(word, ~((~value & 15) << shift));
    atomic_or(word, (value & 15) << shift);
}

typedef struct {
    index_t offset;
    uint value;
    bool is_inside;
} Nibble;

INLINE bool fill_a_byte(Nibble low, Nibble high) {
    return low.is_inside && high.is_inside && low.offset % 2 == 0 && high.offset == low.offset + 1;
}

// A work-item's elements. A byte whose halves it makes one after the other needs no atomic.
INLINE void store_nibbles(__global uchar *data, const Nibble *nibbles, const int count) {
    bool is_stored = false;
    UNROLL for (int i = 0; i < count; i++) {
        const Nibble own = nibbles[i], next = nibbles[i + 1 < count ? i + 1 : i];
        const bool starts_a_byte = fill_a_byte(own, next);
        if (starts_a_byte) data[own.offset / 2] = own.value | next.value << 4;
        else if (own.is_inside && !is_stored) store_nibble(data, own.offset, own.value);
        is_stored = starts_a_byte;
    }
}
