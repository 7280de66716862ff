// A key is a value and its position, as one number that is larger the higher they rank.

typedef ulong Key;
#define NO_KEY ((Key)0)

// Generated.
INLINE void store_result(const Args *args, index_t row, index_t rank, index_t position);
INLINE __global uchar *part_lists(const Args *args);

INLINE void store_key(const Args *args, index_t row, index_t rank, Key key) { store_result(args, row, rank, ~(uint)key); }

// The falling lists of a row's parts are interleaved, so the best keys come first.
INLINE __global Key *lists_of(const Args *args, index_t row) { return (__global Key *)part_lists(args) + row * args->row_keys.value; }
