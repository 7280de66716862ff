//! AMD's MFMA and WMMA. A lane's accumulators are all in one column of a fragment.

use super::{Backend, Instruction, Layout, MatrixUnit, Mode, row};
use crate::desc::DataType::{self, *};
use crate::device::Tier;

const SIXTEEN_COLUMNS: Mode = Mode::Columns { count: 16, stride: 1 };
const NEXT_FRAGMENT: Mode = Mode::Columns { count: 1, stride: 16 };

const MFMA_BF16: Instruction = row(Bf16, Bf16, "__builtin_amdgcn_mfma_f32_16x16x16bf16_1k");

/// An unsigned operand takes three signed products.
const fn mfma_bytes(a: DataType, b: DataType, k_bytes: i64) -> Instruction {
    let name = match k_bytes {
        16 => "__builtin_amdgcn_mfma_i32_16x16x16i8",
        _ => "__builtin_amdgcn_mfma_i32_16x16x32_i8",
    };
    let products = if matches!((a, b), (S8, S8)) { 1 } else { 3 };
    row(a, b, name).taking(k_bytes, (products * 32 / k_bytes) as f64)
}

/// gfx90a.
pub const CDNA2_MFMA: MatrixUnit = MatrixUnit {
    tier: Tier::Mma,
    backend: Backend::Mfma,
    lanes: 64,
    fragment: [16, 16, 32],
    fragment_words: 2,
    instructions: &[
        // Its instructions for f16 flush subnormal numbers, which small weights and gradients are.
        row(F16, F16, "__builtin_amdgcn_mfma_f32_16x16x4f32").taking(8, 4.0),
        MFMA_BF16,
        mfma_bytes(S8, S8, 16),
        mfma_bytes(S8, U8, 16),
        mfma_bytes(U8, S8, 16),
    ],
    accumulators: Layout {
        lanes: &[SIXTEEN_COLUMNS, Mode::Rows { count: 4, stride: 4 }],
        values: &[Mode::Rows { count: 4, stride: 1 }, NEXT_FRAGMENT],
    },
    max_accumulators: 128,
    multiply_adds: 512.0,
    first_driver: 0,
    local_bytes: None,
};

/// gfx942 and gfx950.
pub const CDNA3_MFMA: MatrixUnit = MatrixUnit {
    instructions: &[
        row(F16, F16, "__builtin_amdgcn_mfma_f32_16x16x16f16"),
        MFMA_BF16,
        mfma_bytes(S8, S8, 32),
        mfma_bytes(S8, U8, 32),
        mfma_bytes(U8, S8, 32),
    ],
    multiply_adds: 1024.0,
    ..CDNA2_MFMA
};

const fn wmma([f16, bf16, bytes]: [&'static str; 3], slowdown: f64) -> [Instruction; 6] {
    [
        row(F16, F16, f16),
        row(Bf16, Bf16, bf16),
        row(S8, S8, bytes).taking(16, slowdown),
        row(S8, U8, bytes).taking(16, slowdown),
        row(U8, S8, bytes).taking(16, slowdown),
        row(U8, U8, bytes).taking(16, slowdown),
    ]
}

/// gfx11. What OpenCL calls a compute unit is two of AMD's there.
pub const RDNA3_WMMA: MatrixUnit = MatrixUnit {
    backend: Backend::Wmma,
    lanes: 32,
    fragment_words: 8,
    instructions: &wmma(
        [
            "__builtin_amdgcn_wmma_f32_16x16x16_f16_w32",
            "__builtin_amdgcn_wmma_f32_16x16x16_bf16_w32",
            "__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32",
        ],
        2.0,
    ),
    accumulators: Layout {
        lanes: &[SIXTEEN_COLUMNS, Mode::Rows { count: 2, stride: 1 }],
        values: &[Mode::Rows { count: 8, stride: 2 }, NEXT_FRAGMENT],
    },
    max_accumulators: 64,
    ..CDNA2_MFMA
};

/// gfx12.
pub const RDNA4_WMMA: MatrixUnit = MatrixUnit {
    fragment_words: 4,
    instructions: &wmma(
        [
            "__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12",
            "__builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12",
            "__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12",
        ],
        1.0,
    ),
    accumulators: Layout {
        lanes: &[SIXTEEN_COLUMNS, Mode::Rows { count: 2, stride: 8 }],
        values: &[Mode::Rows { count: 8, stride: 1 }, NEXT_FRAGMENT],
    },
    multiply_adds: 1024.0,
    ..RDNA3_WMMA
};
