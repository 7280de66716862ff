// One problem for each path through the tensor-core kernels. Each is large beside an emulated GPU
// of a few compute units, and takes it through several tiles and round its ring of stages.
// emulated.cmake and forced.cmake name them by their numbers.
#include "families/convolution.hpp"
#include "families/matmul.hpp"

namespace {

enum Major { k_major, mn_major };
enum Epilogue { plain, bias, residual };

struct Gemm {
    Type type, dst;
    int64_t m, n, k;
    Major a = k_major, b = k_major;
    Epilogue epilogue = plain;
    Type weights = type;
};

const Gemm gemms[] = {
    {bf16, bf16, 500, 504, 584, k_major, mn_major, bias},
    {f16, f16, 632, 376, 328, mn_major, k_major, residual},
    {bf16, bf16, 1100, 128, 136}, // K is short, so the stores must hide behind other tiles
    {bf16, f32, 64, 64, 8200},    // one tile, so K is split
    {s8, s8, 300, 400, 1040, k_major, k_major, bias},
    {e4m3, bf16, 300, 264, 1168},
    {f32, f32, 300, 264, 300},
    {f32, f32, 640, 128, 300, mn_major}, // wgmma takes tf32 in this layout only from registers
    {bf16, bf16, 301, 131, 584},         // rows of dst that TMA cannot write
    {bf16, bf16, 300, 264, 328, k_major, k_major, bias}, // quick, and every tile takes it
    {bf16, bf16, 2130, 504, 1032}, // on 11 compute units, the last wave is cut off
    {f64, f64, 200, 138, 100, k_major, mn_major, residual},
    {f64, f64, 138, 201, 203, mn_major, k_major},
};

// For the stand-ins of other makers' instructions, which are slow.
const Gemm small_gemms[] = {
    {bf16, bf16, 264, 136, 72, k_major, k_major, bias}, // more than one of every tile
    {f16, f16, 264, 136, 72, mn_major, mn_major, residual},
    {s8, s8, 70, 80, 144, k_major, k_major, bias},
    {u8, s32, 70, 80, 144, k_major, k_major, plain, s8},
    {s8, s32, 70, 80, 144, k_major, k_major, plain, u8},
    {f16, f32, 67, 45, 203, k_major, mn_major}, // rows that end within a chunk
    {f16, f32, 32, 32, 4104},                   // one tile, so K is split
};

void gemm(Case &c, const Gemm &row) {
    c.is_aligned = true;
    if (row.type == f32) c.attributes.fpmath = dnnl_fpmath_mode_tf32;
    if (row.type == e4m3) c.attributes.accumulation = dnnl_accumulation_mode_relaxed;
    // Exact sums allow no error at all. tf32 is to show its rounding instead.
    c.on_grid = row.type != f32;
    add_matmul_tensors(c, {{}, {}, {}, row.m, row.n, row.k},
                       {row.type, row.weights, row.dst, row.epilogue == bias ? f32 : no_type});
    c[SRC].layout = row.a == k_major ? Layout() : Layout::transposed(2);
    c[WEIGHTS].layout = row.b == k_major ? Layout::transposed(2) : Layout();
    if (row.dst == s8) add_scales(c, DST, 0).assign(Values{32});
    if (row.epilogue == residual) add_binary(c, dnnl_binary_add, c[DST].dims, row.dst, Layout());
}

struct SmallM {
    Type src, weights;
    int64_t m, group;
    bool has_zero_points = false;
};

const SmallM small_ms[] = {
    {bf16, s4, 1, 128},       {f16, u4, 16, 64, true}, {f16, s8, 11, 128},
    {bf16, u8, 21, 32, true}, {bf16, bf16, 7, 0},      {f16, f16, 7, 0},
};

void small_m(Case &c) {
    const SmallM &row = small_ms[c.number];
    c.is_aligned = true;
    add_matmul_tensors(c, {{}, {}, {}, row.m, 130, 4352}, {row.src, row.weights, f32, no_type});
    c[SRC].layout = {};
    c[WEIGHTS].layout = Layout::transposed(2);
    if (row.weights == row.src) return;
    c.attributes.fpmath = row.src == f16 ? dnnl_fpmath_mode_f16 : dnnl_fpmath_mode_bf16;
    c.attributes.fpmath_on_integers = true;
    add_scales(c, WEIGHTS, 3, f32, {row.group, 1});
    if (row.has_zero_points) add_zero_points(c, WEIGHTS, 3, row.weights, {row.group, 1});
}

struct Conv {
    Pass pass;
    int64_t in, out, side, stride = 1;
};

const Conv convolutions[] = {
    {Pass::forward, 64, 64, 24}, // few output channels, so vertical taps share a box
    {Pass::forward, 64, 256, 21, 2},
    {Pass::backward_data, 128, 64, 14},
    {Pass::backward_weights, 64, 128, 14},
};

const Conv small_convolutions[] = {
    {Pass::forward, 32, 48, 9, 2},
    {Pass::backward_data, 48, 32, 6},
    {Pass::backward_weights, 32, 48, 6},
};

void convolution(Case &c, const Conv &row) {
    const auto [pass, in, out, side, stride] = row;
    c.is_aligned = c.on_grid = true;
    const Windows windows{{side, side}, {3, 3}, {stride, stride}, {0, 0}, {1, 1}, {1, 1}};
    add_plain_convolution(c, {3, 1, in, out, windows}, pass, Layout::channels_last(4));
}

// In blocks of 16 channels, of which the last K tile has too few.
struct Blocked {
    Pass pass;
    int64_t batch, in, out, side, window, stride, padding;
    bool has_residual = false;
};

const Blocked blocked_convolutions[] = {
    {Pass::forward, 3, 80, 64, 24, 3, 1, 1},       {Pass::forward, 32, 96, 176, 5, 1, 1, 0, true},
    {Pass::forward, 4, 96, 80, 24, 2, 2, 0},       {Pass::backward_data, 4, 144, 80, 12, 3, 1, 1},
    {Pass::forward, 4, 80, 48, 12, 1, 1, 0, true}, // several quads in a line
};

void blocked_convolution(Case &c) {
    const auto [pass, batch, in, out, side, window, stride, padding, has_residual] =
        blocked_convolutions[c.number];
    c.is_aligned = c.on_grid = true;
    const Windows windows{{side, side}, {window, window},   {stride, stride},
                          {0, 0},       {padding, padding}, {padding, padding}};
    Layout blocked = Layout::of(Layout::tagged);
    blocked.tag = dnnl_aBcd16b;
    add_plain_convolution(c, {batch, 1, in, out, windows}, pass, blocked);
    if (has_residual) add_binary(c, dnnl_binary_add, c[DST].dims, bf16, blocked);
}

const Family families[] = {
    {"matmul_tensor_cores", std::size(gemms), [](Case &c) { gemm(c, gemms[c.number]); }, "large"},
    {"matmul_matrix_units", std::size(small_gemms), [](Case &c) { gemm(c, small_gemms[c.number]); },
     "large"},
    {"matmul_small_m", std::size(small_ms), small_m, "large"},
    {"convolution_tensor_cores", std::size(convolutions),
     [](Case &c) { convolution(c, convolutions[c.number]); }, "large"},
    {"convolution_in_slices", std::size(blocked_convolutions), blocked_convolution, "large"},
    {"convolution_matrix_units", std::size(small_convolutions),
     [](Case &c) { convolution(c, small_convolutions[c.number]); }, "large"},
};

} // namespace
