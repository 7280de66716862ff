// Matmuls whose narrow weights tensor cores read as memory holds them, in aligned rows along K or N.
#include <array>

#include "families/matmul.hpp"

namespace {

// An operand's type, and how it is quantized: in blocks of `group` along K by `width` across it.
struct Side {
    Type type, scales = no_type;
    int64_t group = 0;
    Type zero_points = no_type;
    int64_t width = 1;
};

enum Mode { strict, rounding, relaxed };

struct Format {
    Side src, weights;
    Mode mode = strict;
};

// One for each way through the main loops. emulated.cmake and forced.cmake name them by their numbers.
const Format formats[] = {
    {{bf16}, {s4, bf16, 128}, rounding},
    {{f16}, {u4, f16, 64, u4}, rounding},
    {{e4m3, f32, 128}, {e4m3, f32, 128, no_type, 128}, relaxed},
    {{e4m3, f32, 128}, {e4m3, f32, 128, no_type, 128}},
    {{s8, f32, 128}, {s4, bf16, 128}},
    {{e4m3, e8m0, 32}, {e4m3, e8m0, 32}},
    {{e2m1, e8m0, 32}, {e2m1, e8m0, 32}},
    {{e2m1, e4m3, 16}, {e2m1, e4m3, 16}},
    {{bf16}, {u8, f32, 32, s32}, rounding}, // neither parameter fits in bf16
    {{bf16}, {s8, f32, 16, s8}},
    {{u8, f16, 64}, {u4, f16, 64, u4}},
    {{s8, f32, 32}, {s8, f32, 64}},
    {{u8, f32, 64, u8}, {s4, f32, 64, s8}},
    {{u8}, {s4}},
    {{f16}, {e5m2}},
    {{bf16}, {e4m3, bf16, 64}, rounding},
    {{f16}, {e3m0, e4m3, 32}},
    {{f32}, {u4, f32, 128, u8}, rounding},
    {{e5m2, f32, 64}, {e4m3, f32, 128}, relaxed},
};

void quantize(Case &c, int arg, const Side &side) {
    const int mask = 3 << (c[DST].rank() - 2);
    const Dims groups = arg == SRC ? Dims{side.width, side.group} : Dims{side.group, side.width};
    if (side.scales) add_scales(c, arg, mask, side.scales, groups);
    if (side.zero_points) add_zero_points(c, arg, mask, side.zero_points, groups);
}

void add_quantized(Case &c, const Format &format, const MatmulShape &s, bool is_k_major, Type dst) {
    const auto &[src, weights, mode] = format;
    c.is_aligned = c.is_beyond_upstream = true;
    if (mode == rounding) {
        c.attributes.fpmath = src.type == f16 ? dnnl_fpmath_mode_f16 : dnnl_fpmath_mode_bf16;
        c.attributes.fpmath_on_integers = true;
    }
    // Off the grid, the bound for fp8's short sums would hide any fault.
    if (mode == relaxed) c.attributes.accumulation = dnnl_accumulation_mode_relaxed, c.on_grid = true;
    add_matmul_tensors(c, s, {src.type, weights.type, mode == relaxed ? bf16 : dst, c.pick({no_type, f32})});
    const int rank = c[DST].rank();
    const Dims none(rank - 2, 0);
    c[SRC].layout = {};
    // Rows start aligned even where they end within a vector.
    c[WEIGHTS].layout = is_k_major ? Layout::transposed(rank) : Layout();
    c[WEIGHTS].layout.slack = joined(none, is_k_major ? Dims{-s.k & 31, 0} : Dims{0, -s.n & 31});
    quantize(c, SRC, src);
    quantize(c, WEIGHTS, weights);
}

// Each format with K innermost, and then with N. The last blocks of scales are short.
void each_format(Case &c, int64_t m, int64_t n, int64_t k) {
    const int count = std::size(formats);
    c.on_grid = true;
    add_quantized(c, formats[c.number % count], {{}, {}, {}, m, n, k}, c.number < count, bf16);
    if (c.number % count < 2) add_binary(c, dnnl_binary_add, c[DST].dims, bf16, Layout());
}

void many_rows(Case &c) { each_format(c, 150, 264, 1120); }

void few_rows(Case &c) { each_format(c, std::array{1, 5, 16}[c.number % 3], 136, 2336); }

// What lies past K must not count: the other half of a last byte, and zeros whose zero point and
// scale would take them past f16's range.
void past_k(Case &c) {
    c.on_grid = true;
    if (c.number < 2) {
        add_quantized(c, formats[7], {{}, {}, {}, c.number ? 200 : 5, 136, 257}, true, f32);
        c[SRC].layout.slack = {0, 31};
        return;
    }
    add_quantized(c, {{f16}, {u8, f16, 64, u8}, rounding}, {{}, {}, {}, 200, 136, 272}, true, f32);
    c.fill(c[WEIGHTS], 126, 130);
    c.fill(c[ZERO_POINTS | WEIGHTS], 126, 130);
    c.fill(c[SCALES | WEIGHTS], 1024, 1024);
}

void drawn(Case &c) {
    const bool is_small = c.size == Size::small;
    MatmulShape s{};
    s.m = is_small ? c.pick({2, 9}) : c.cycle("rows", {1, 7, 16, 17, 40, 130, 270});
    s.n = is_small ? 34 : c.pick({64, 130, 200, 256}) * (c.size == Size::large ? 9 : 1);
    s.k = is_small ? 150 : c.pick({256, 328, 1024, 1410, 4096});
    if (c.size == Size::fast && c.one_in(4)) {
        s.src_batch = s.dst_batch = {2};
        s.weights_batch = {2};
        if (!c.one_in(3)) (c.one_in(2) ? s.src_batch : s.weights_batch) = {1};
    }
    add_quantized(c, formats[c.cycle("format", int(std::size(formats)))], s, c.one_in(2), c.pick({f32, bf16, f16}));
    if (c.one_in(5)) c[WEIGHTS].layout.slack = {};
    if (c.one_in(5)) c[DST].layout = Layout::transposed(c[DST].rank());
    draw_post_ops(c, with_all);
}

const Family families[] = {
    {"matmul_quantized", 6, 19, drawn},
    {"matmul_past_k", 3, past_k, "large"},
    {"matmul_formats", 2 * std::size(formats), many_rows, "large"},
    {"matmul_formats_few_rows", 2 * std::size(formats), few_rows, "large"},
};

} // namespace
