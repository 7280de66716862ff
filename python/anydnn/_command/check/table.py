"""The checks, by name."""

from collections.abc import Callable

from .gemms import (
    convolution,
    fused_matmul,
    grouped_k,
    grouped_rows,
    matmul,
    matmul_in_f64,
    quantized_matmul,
    sparse_matmul,
)
from .rates import COPIED_BYTES, Rates
from .sequences import attention, rnn
from .streaming import (
    add_row,
    batch_normalization,
    layer_normalization,
    layer_normalization_backward,
    max_pooling,
    reorder,
    rows_4_gib_apart,
    softmax,
    swish,
    total,
)
from .trial import Trial

# No extent fills its last tile. Multiples of 16 bytes let matrix units read an operand as it lies, and odd ones do not.
# A bound grows with the square of a sum's length, so sums are short enough for a lost term to show.
SMALL: dict[str, Callable[[Trial], None]] = {
    "gemm f32 NN": lambda t: matmul(t, 129, 257, 97, "f32:f32:f32", "ab:ab"),
    "gemm f32 TT": lambda t: matmul(t, 200, 136, 76, "f32:f32:f32", "ba:ba"),
    "gemm f16 NN": lambda t: matmul(t, 264, 392, 328, "f16:f16:f16", "ab:ab"),
    "gemm f16 TN": lambda t: matmul(t, 264, 392, 328, "f16:f16:f32", "ba:ab"),
    "gemm bf16 NT": lambda t: matmul(t, 264, 392, 328, "bf16:bf16:bf16", "ab:ba"),
    "gemm bf16 TT": lambda t: matmul(t, 264, 392, 328, "bf16:bf16:f32", "ba:ba"),
    "gemm bf16 odd": lambda t: matmul(t, 131, 259, 203, "bf16:bf16:bf16", "ab:ab"),
    "gemm bf16 deep": lambda t: matmul(t, 72, 40, 1544, "bf16:bf16:f32", "ab:ab"),
    "gemm bf16 thin": lambda t: matmul(t, 500, 328, 3, "bf16:bf16:bf16", "ab:ab"),
    "gemm f16 batch, post-ops": lambda t: fused_matmul(t, 3, 136, 200, 136, "f16"),
    "gemm s8 NT": lambda t: matmul(t, 272, 400, 336, "s8:s8:s32", "ab:ba"),
    "gemm s8 TN": lambda t: matmul(t, 272, 400, 336, "s8:s8:s32", "ba:ab"),
    "gemm u8 odd": lambda t: matmul(t, 131, 259, 203, "u8:s8:s32", "ab:ab"),
    "gemm fp8 NT": lambda t: matmul(t, 272, 400, 336, "f8_e4m3:f8_e4m3:f32", "ab:ba"),
    "gemm f64 NN": lambda t: matmul_in_f64(t, 129, 136, 97),
    "gemm bf16 by s4": lambda t: quantized_matmul(t, 200, 392, 384, "bf16:s4", "ba", 128),
    "small-m f16": lambda t: matmul(t, 3, 1000, 1032, "f16:f16:f16", "ab:ba"),
    "small-m bf16 by s4": lambda t: quantized_matmul(t, 7, 1000, 1152, "bf16:s4", "ba", 128),
    "small-m f16 by u4": lambda t: quantized_matmul(t, 1, 1000, 544, "f16:u4", "ba", 32),
    "small-m bf16 by s8": lambda t: quantized_matmul(t, 16, 1008, 576, "bf16:s8", "ab", 64),
    "grouped bf16 rows": lambda t: grouped_rows(t, (150, 0, 1, 77, 260), 200, 264, "bf16"),
    "grouped f16 K": lambda t: grouped_k(t, (150, 0, 1, 77, 260), 136, 200, "f16"),
    "sparse f32": lambda t: sparse_matmul(t, 300, 72, 200, 5001),
    "conv f32 nchw": lambda t: convolution(t, "dst", (2, 19, 17), 35, 3, "f32:f32:f32", layout="abcd"),
    "conv f16": lambda t: convolution(t, "dst", (3, 72, 19), 136, 3, "f16:f16:f16"),
    "conv bf16 first layer": lambda t: convolution(t, "dst", (2, 3, 45), 64, 7, "bf16:bf16:bf16", stride=2),
    "conv u8": lambda t: convolution(t, "dst", (3, 80, 19), 144, 3, "u8:s8:s32"),
    "conv f16 depthwise": lambda t: convolution(t, "dst", (2, 72, 19), 72, 7, "f16:f16:f16", groups=72),
    "conv bf16 backward data": lambda t: convolution(t, "diff_src", (3, 72, 19), 136, 3, "bf16:bf16:bf16", stride=2),
    "conv bf16 backward weights": lambda t: convolution(t, "diff_weights", (3, 72, 19), 136, 3, "bf16:bf16:f32"),
    "conv f32 depthwise weights": lambda t: convolution(
        t, "diff_weights", (2, 72, 19), 72, 3, "f32:f32:f32", groups=72
    ),
    "attention f32": lambda t: attention(t, (2, 2), 70, 90, 40, "f32"),
    "attention f16 causal": lambda t: attention(t, (3, 3), 200, 264, 64, "f16", causal=True),
    "attention bf16": lambda t: attention(t, (2, 2), 130, 333, 128, "bf16"),
    "attention f16 one query": lambda t: attention(t, (3, 1), 1, 1001, 64, "f16"),
    "rnn bf16 lstm": lambda t: rnn(t, "lstm", 3, 40, 72, "bf16"),
    "rnn f32 gru": lambda t: rnn(t, "gru", 3, 19, 53, "f32"),
    "reduce rows": lambda t: total(t, (3, 200_003), 1),
    "reduce columns": lambda t: total(t, (3001, 203), 0),
    "softmax bf16": lambda t: softmax(t, (301, 1000), "bf16"),
    "softmax f32 long rows": lambda t: softmax(t, (3, 20_001), "f32"),
    "layer norm f16": lambda t: layer_normalization(t, (301, 776), "f16"),
    "layer norm bf16 backward": lambda t: layer_normalization_backward(t, (301, 776), "bf16"),
    "batch norm f32": lambda t: batch_normalization(t, (3, 72, 19, 19), "f32"),
    "map f32 swish": lambda t: swish(t, (59, 1001), "f32"),
    "map bf16 broadcast": lambda t: add_row(t, (301, 1000), "bf16"),
    "map f32 to fp8": lambda t: reorder(t, (59, 1001), "f32:f8_e4m3", "ab"),
    "map f16 max pooling": lambda t: max_pooling(t, 2, 72, 37, "f16"),
    "map past 4 GiB": rows_4_gib_apart,
    "transpose f32 to f16": lambda t: reorder(t, (517, 1001), "f32:f16", "ba"),
    "transpose u8 to nhwc": lambda t: reorder(t, (3, 72, 37, 37), "u8:u8", "acdb"),
}

_GEMM_SECONDS = 0.02
_ROWS = COPIED_BYTES // 4096

# These fill the device, and so get the kernels that real work gets. Each takes the side of a square GEMM that suits it.
TIMED: dict[str, Callable[[Trial, int], None]] = {
    "large gemm f32": lambda t, side: matmul(t, side, side, side, "f32:f32:f32", "ab:ab"),
    "large gemm f16": lambda t, side: matmul(t, side, side, side, "f16:f16:f16", "ab:ab"),
    "large gemm bf16": lambda t, side: matmul(t, side, side, side, "bf16:bf16:bf16", "ab:ba"),
    "large gemm f16 ragged": lambda t, side: matmul(t, side - 24, side - 40, side - 8, "f16:f16:f32", "ba:ab"),
    "large gemm s8": lambda t, side: matmul(t, side, side, side, "s8:s8:s32", "ab:ba"),
    "large conv f16": lambda t, side: convolution(t, "dst", (side**2 >> 17, 128, 28), 128, 3, "f16:f16:f16"),
    "large attention f16": lambda t, side: attention(t, (side**2 >> 17,) * 2, 1024, 1024, 64, "f16"),
    "large small-m f16": lambda t, _: matmul(t, 1, _ROWS // 2, 4096, "f16:f16:f16", "ab:ba"),
    "large small-m f16 by s4": lambda t, _: quantized_matmul(t, 1, _ROWS, 4096, "f16:s4", "ba", 128),
    "large softmax f32": lambda t, _: softmax(t, (_ROWS, 1024), "f32"),
    "large layer norm bf16": lambda t, _: layer_normalization(t, (_ROWS, 2048), "bf16"),
    "large map f32 swish": lambda t, _: swish(t, (_ROWS, 1024), "f32"),
    "large transpose f32": lambda t, _: reorder(t, (_ROWS // 4, 4096), "f32:f32", "ba"),
}


def gemm_side(rates: Rates) -> int:
    return max(side for side in (512, 1024, 2048, 4096) if side == 512 or 2 * side**3 <= _GEMM_SECONDS * rates.flops)
