// Reductions along a row of accumulators.

// These two give their result to each of the ROW_LANES neighbouring lanes that share a row.
INLINE float max_over_row(float own) {
    UNROLL for (uint distance = 1; distance < ROW_LANES; distance *= 2) own = max_real(own, as_float(shuffle_xor(as_uint(own), distance)));
    return own;
}

INLINE float sum_over_row(float own) {
    UNROLL for (uint distance = 1; distance < ROW_LANES; distance *= 2) own += as_float(shuffle_xor(as_uint(own), distance));
    return own;
}
