//! NVIDIA's tensor cores.

use super::{Backend, Instruction, Layout, MatrixUnit, Mode, row};
use crate::desc::DataType::*;
use crate::device::Tier;

/// A lane has two neighbouring columns of every eight, in two rows that are eight apart.
const ACCUMULATORS: Layout = Layout {
    lanes: &[Mode::Columns { count: 4, stride: 2 }, Mode::Rows { count: 8, stride: 1 }],
    values: &[
        Mode::Columns { count: 2, stride: 1 },
        Mode::Rows { count: 2, stride: 8 },
        Mode::Columns { count: 2, stride: 8 },
    ],
};

const MMA_INSTRUCTIONS: [Instruction; 8] = [
    row(F64, F64, "m16n8k4.row.col.f64.f64.f64.f64").taking(32, 2.5),
    row(F16, F16, "m16n8k16.row.col.f32.f16.f16.f32"),
    row(Bf16, Bf16, "m16n8k16.row.col.f32.bf16.bf16.f32"),
    row(F32, F32, "m16n8k8.row.col.f32.tf32.tf32.f32"),
    row(S8, S8, "m16n8k32.row.col.s32.s8.s8.s32"),
    row(S8, U8, "m16n8k32.row.col.s32.s8.u8.s32"),
    row(U8, S8, "m16n8k32.row.col.s32.u8.s8.s32"),
    row(U8, U8, "m16n8k32.row.col.s32.u8.u8.s32"),
];

/// Only Hopper has this shape in f64, at a speed that is worth having.
pub const HOPPER_MMA_SYNC: MatrixUnit =
    MatrixUnit { instructions: &MMA_INSTRUCTIONS, multiply_adds: 1300.0, ..MMA_SYNC };

pub const MMA_SYNC: MatrixUnit = MatrixUnit {
    tier: Tier::Mma,
    backend: Backend::MmaSync,
    lanes: 32,
    fragment: [16, 16, 32],
    fragment_words: 4,
    instructions: MMA_INSTRUCTIONS.split_at(1).1,
    accumulators: ACCUMULATORS,
    max_accumulators: 128,
    multiply_adds: 512.0,
    first_driver: 0,
    local_bytes: None,
};

pub const TURING_MMA: MatrixUnit = MatrixUnit {
    backend: Backend::Turing,
    instructions: &[
        row(F16, F16, "m16n8k8.row.col.f32.f16.f16.f32").taking(16, 1.0),
        row(S8, S8, "m8n8k16.row.col.s32.s8.s8.s32").taking(16, 1.0),
        row(S8, U8, "m8n8k16.row.col.s32.s8.u8.s32").taking(16, 1.0),
        row(U8, S8, "m8n8k16.row.col.s32.u8.s8.s32").taking(16, 1.0),
        row(U8, U8, "m8n8k16.row.col.s32.u8.u8.s32").taking(16, 1.0),
    ],
    max_accumulators: 64,
    multiply_adds: 256.0,
    ..MMA_SYNC
};

pub const WGMMA: MatrixUnit = MatrixUnit {
    tier: Tier::Hopper,
    backend: Backend::Wgmma,
    lanes: 32,
    fragment: [16, 16, 32],
    fragment_words: 4,
    instructions: &[
        row(F16, F16, "k16.f32.f16.f16"),
        row(Bf16, Bf16, "k16.f32.bf16.bf16"),
        row(F32, F32, "k8.f32.tf32.tf32"),
        row(S8, S8, "k32.s32.s8.s8"),
        row(S8, U8, "k32.s32.s8.u8"),
        row(U8, S8, "k32.s32.u8.s8"),
        row(U8, U8, "k32.s32.u8.u8"),
        row(F8E4m3, F8E4m3, "k32.f32.e4m3.e4m3"),
        row(F8E4m3, F8E5m2, "k32.f32.e4m3.e5m2"),
        row(F8E5m2, F8E4m3, "k32.f32.e5m2.e4m3"),
        row(F8E5m2, F8E5m2, "k32.f32.e5m2.e5m2"),
    ],
    accumulators: ACCUMULATORS,
    max_accumulators: 128,
    multiply_adds: 2048.0,
    // Before CUDA 12.5, a tensor map that is written on the device has its strides in other units.
    first_driver: 555,
    local_bytes: Some(227 << 10),
};
