// The unit in which tiles are copied.

// 16 bytes of a tensor's row. Zeros stand for one that is outside, and past the `bytes` of a ragged
// one.
typedef struct {
    __global uchar *address;
    bool is_inside, is_ragged;
    uint bytes;
} Chunk;

// Generated: an operand's chunk, with rows and chunks counted through the whole matrix.
INLINE Chunk operand_chunk(const Args *args, const uint operand, index_t batch, index_t row, index_t chunk);
