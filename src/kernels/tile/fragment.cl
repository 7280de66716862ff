// Accumulators, as a matrix unit spreads them over the lanes of a warp.

// Generated from the unit's layout: where a lane's accumulator `i` is among the warp's rows and
// columns.
INLINE uint accumulator_row(uint lane, uint i);
INLINE uint accumulator_column(uint lane, uint i);

// A lane's accumulators in one fragment, where that is a single warp's.
enum { FRAGMENT_ACC = FRAGMENT_M * FRAGMENT_N / LANES };

// The row of its accumulator `i`, where such fragments lie one below another.
INLINE uint stacked_row(const uint i) { return i / FRAGMENT_ACC * FRAGMENT_M + accumulator_row(lane_id(), i % FRAGMENT_ACC); }

// Accumulators that are neighbours in a row, and in a lane.
typedef struct __attribute__((aligned(ACC_NEIGHBOURS * sizeof(acc_t)))) { acc_t at[ACC_NEIGHBOURS]; } Neighbours;

// Writes a warp's accumulators out as rows, `pitch` apart, for an epilogue that works on vectors.
INLINE void stage_accumulators(__local acc_t *rows, const uint pitch, const acc_t *acc, const uint count) {
    UNROLL for (uint i = 0; i < count; i += ACC_NEIGHBOURS) {
        __local Neighbours *const to = (__local Neighbours *)(rows + accumulator_row(lane_id(), i) * pitch + accumulator_column(lane_id(), i));
        EACH(e, ACC_NEIGHBOURS) to->at[e] = acc[i + e];
    }
}
