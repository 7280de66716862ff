// Random numbers for dropout and stochastic rounding: a function of a position, with no state.
// The use that is made of the generator is oneDNN's, so that a seed gives the same bits.

// Philox4x32-10 (Salmon et al., 2011). Four neighbouring positions share one block of the stream.
INLINE uint philox(ulong position, ulong seed, ulong offset) {
    uint4 x = (uint4)((uint)offset, (uint)(offset >> 32), (uint)position & ~3u, (uint)(position >> 32));
    uint2 key = (uint2)((uint)seed, (uint)(seed >> 32));
    UNROLL for (int i = 0; i < 10; i++) {
        x = (uint4)(mul_hi(0xCD9E8D57u, x.z) ^ x.y ^ key.x, 0xCD9E8D57u * x.z,
                    mul_hi(0xD2511F53u, x.x) ^ x.w ^ key.y, 0xD2511F53u * x.x);
        key += (uint2)(0x9E3779B9u, 0xBB67AE85u);
    }
    return position & 2 ? (position & 1 ? x.w : x.z) : (position & 1 ? x.y : x.x);
}

// With no offset, the position fills the counter and 32 bits of the seed the key. Four neighbouring
// positions then share one word.
INLINE uint random_bits(ulong position, ulong seed, ulong offset) {
    if (offset == 0) {
        const ulong first = (uint)position & ~3u, twice = 0x100000001ul;
        offset = first * twice + (1ul << 32), position = offset + 2 * twice, seed = (uint)seed * twice;
    }
    return philox(position, seed, offset);
}

// Whether bits > probability * (2^32 - 1), which a float cannot hold.
INLINE int survives(uint bits, float probability) {
    return bits >= max(convert_ulong_sat_rtp(probability * 0x1p32f), 1ul);
}

// A field of `width` bits for each position.
INLINE uint random_field(uint position, uint seed, uint width) {
    const uint fields = 32 / width;
    return random_bits(position / fields, seed, 0) >> position % fields * width & field_mask(width);
}

// Adds `noise` to the bits that a type of so many `digits` lacks, and drops them. The result
// saturates, and is zero below the type's `smallest` normal number.
INLINE real round_real_at_random(float x, uint noise, int digits, float smallest, float largest) {
    if (!isfinite(x)) return x;
    const uint dropped = (1u << (24 - digits)) - 1;
    const float cut = as_float((as_uint(x) + (noise & dropped)) & ~dropped);
    return fabs(cut) < smallest ? 0 : clamp(cut, -largest, largest);
}

// One of the two integers beside x, such that the mean is x. `noise` has 16 bits.
INLINE real round_integer_at_random(real x, uint noise) {
    const real below = floor(x);
    return below + (noise * 0x1p-16f < x - below);
}
