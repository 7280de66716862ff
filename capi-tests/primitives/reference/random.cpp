#include "reference/random.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace {

using Block = std::array<uint32_t, 4>;

// Philox4x32-10 (Salmon et al., 2011).
Block philox(Block x, uint32_t key_low, uint32_t key_high) {
    for (int round = 0; round < 10; ++round, key_low += 0x9E3779B9, key_high += 0xBB67AE85) {
        const uint64_t a = 0xD2511F53ull * x[0], b = 0xCD9E8D57ull * x[2];
        x = {uint32_t(b >> 32) ^ x[1] ^ key_low, uint32_t(b), uint32_t(a >> 32) ^ x[3] ^ key_high,
             uint32_t(a)};
    }
    return x;
}

uint32_t word(uint64_t position, uint64_t seed, uint64_t offset) {
    const uint32_t first = position / 4 * 4;
    if (offset == 0) return philox({first, first + 1, first, first + 3}, seed, seed)[2];
    const Block counter{uint32_t(offset), uint32_t(offset >> 32), first, uint32_t(position >> 32)};
    return philox(counter, seed, seed >> 32)[position % 4];
}

double smallest_normal(Type type) {
    return type == bf16 ? 0x1p-126 : type == e4m3 ? 0x1p-6 : type == e2m1 ? 1 : 0x1p-14;
}

} // namespace

bool is_kept(int64_t position, int64_t seed, int64_t offset, double probability) {
    return word(position, seed, offset) > probability * UINT32_MAX;
}

double round_at_random(Type type, double x, int64_t position, int32_t seed) {
    if (x == 0 || !std::isfinite(x)) return x;
    const int width = bits(type) == 16 ? 8 : 16, fields = 32 / width;
    const uint32_t noise =
        (word(position / fields, seed, 0) >> position % fields * width) % (1u << width);
    if (is_integer(type)) return std::floor(x) + (noise * 0x1p-16 < x - std::floor(x));
    const double binade = std::ldexp(1, std::ilogb(x)), step = binade * epsilon(type);
    const double raised = std::fabs(x) + noise * binade * epsilon(f32);
    const double cut = std::min(std::floor(raised / step) * step, highest(type));
    return cut < smallest_normal(type) ? 0 : std::copysign(cut, x);
}
