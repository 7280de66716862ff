//! Intel's XMX.

use super::{Backend, Instruction, Layout, MatrixUnit, Mode, row};
use crate::desc::DataType::*;
use crate::device::Tier;

const INSTRUCTIONS: &[Instruction] = &[
    row(F16, F16, "intel_sub_group_f16_f16_matrix_mad_k16"),
    row(Bf16, Bf16, "intel_sub_group_bf16_bf16_matrix_mad_k16"),
    row(S8, S8, "intel_sub_group_i8_i8_matrix_mad_k32"),
    row(S8, U8, "intel_sub_group_i8_u8_matrix_mad_k32"),
    row(U8, S8, "intel_sub_group_u8_i8_matrix_mad_k32"),
    row(U8, U8, "intel_sub_group_u8_u8_matrix_mad_k32"),
];

/// Arc A, and Arrow Lake H. A lane has a column of eight rows.
pub const XMX_8: MatrixUnit = MatrixUnit {
    tier: Tier::Mma,
    backend: Backend::Xmx,
    lanes: 8,
    fragment: [8, 8, 32],
    fragment_words: 8,
    instructions: INSTRUCTIONS,
    accumulators: Layout {
        lanes: &[Mode::Columns { count: 8, stride: 1 }],
        values: &[Mode::Rows { count: 8, stride: 1 }, Mode::Columns { count: 1, stride: 8 }],
    },
    max_accumulators: 128,
    multiply_adds: 2048.0,
    first_driver: 0,
    local_bytes: None,
};

/// Ponte Vecchio, and Xe2 onwards.
pub const XMX_16: MatrixUnit = MatrixUnit {
    lanes: 16,
    fragment: [8, 16, 32],
    accumulators: Layout {
        lanes: &[Mode::Columns { count: 16, stride: 1 }],
        values: &[Mode::Rows { count: 8, stride: 1 }, Mode::Columns { count: 1, stride: 16 }],
    },
    ..XMX_8
};
