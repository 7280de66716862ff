// Random numbers for dropout and stochastic rounding: a function of a position, with no state.

// Philox4x32-10 (Salmon et al., 2011). Four neighbouring positions share one block of the stream.
INLINE uint random_bits(ulong position, ulong seed, ulong offset) {
    uint4 x = (uint4)((uint)offset, (uint)(offset >> 32), (uint)position & ~3u, (uint)(position >> 32));
    uint2 key = (uint2)((uint)seed, (uint)(seed >> 32));
    UNROLL for (int i = 0; i < 10; i++) {
        x = (uint4)(mul_hi(0xCD9E8D57u, x.z) ^ x.y ^ key.x, 0xCD9E8D57u * x.z,
                    mul_hi(0xD2511F53u, x.x) ^ x.w ^ key.y, 0xD2511F53u * x.x);
        key += (uint2)(0x9E3779B9u, 0xBB67AE85u);
    }
    return position & 2 ? (position & 1 ? x.w : x.z) : (position & 1 ? x.y : x.x);
}

INLINE int survives(uint bits, float probability) {
    return probability < 1 && bits >= convert_uint_sat(probability * 0x1p32f);
}

// One of the two neighbours of x in a narrower type, such that the mean is x.
INLINE real round_at_random(real x, uint bits, int mantissa, int min_exponent) {
    if (x == 0 || !isfinite(x)) return x;
    const int step = max(ilogb(x), min_exponent) - mantissa;
    const real steps = ldexp(fabs(x), -step), below = floor(steps);
    return copysign(ldexp(below + ((bits >> 8) * 0x1p-24f < steps - below), step), x);
}
