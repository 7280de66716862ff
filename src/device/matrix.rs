//! Matrix units: their shapes, their types, and how they spread results over a warp.

use super::Tier;
use crate::desc::DataType::{self, *};

#[derive(Clone, Copy, Debug)]
pub struct MatrixUnit {
    /// Of the kernels that use it.
    pub tier: Tier,
    pub backend: Backend,
    /// The work-items of a warp.
    pub lanes: i64,
    /// The rows and columns of results that a warp makes at a time, and the bytes of K in each.
    pub fragment: [i64; 3],
    pub instructions: &'static [Instruction],
    pub accumulators: Layout,
    /// Of 16-bit operands, for one compute unit in a cycle.
    pub multiply_adds: f64,
    /// The major version from which a driver reaches it.
    pub first_driver: u32,
    /// What a work-group may declare on its tier, where that is more than the driver reports.
    pub local_bytes: Option<usize>,
}

/// The files under `kernels/tile/` that spell a unit's instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// Synchronous, with both operands in a warp's registers.
    MmaSync,
    /// Asynchronous, for four warps together, with B in local memory.
    Wgmma,
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    /// Of A and B. f32 stands for tf32. Integers accumulate in s32, f64 in f64, and the others in f32.
    pub operands: [DataType; 2],
    /// What the back end puts in the instruction's text.
    pub name: &'static str,
}

/// Where each lane's accumulators are. A lane's number, and an accumulator's among those of its
/// lane, are each cut into digits, lowest first, and each digit moves down the rows or along the
/// columns.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub lanes: &'static [Mode],
    /// The last mode has no end: further fragments follow along the rows.
    pub values: &'static [Mode],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// A digit of `count` values, `stride` rows apart.
    Rows {
        count: i64,
        stride: i64,
    },
    Columns {
        count: i64,
        stride: i64,
    },
}

impl MatrixUnit {
    pub fn instruction(&self, operands: [DataType; 2]) -> Option<&'static Instruction> {
        self.instructions.iter().find(|instruction| instruction.operands == operands)
    }
}

const fn row(a: DataType, b: DataType, name: &'static str) -> Instruction {
    Instruction { operands: [a, b], name }
}

/// A lane has two neighbouring columns of every eight, in two rows that are eight apart.
const NVIDIA_ACCUMULATORS: Layout = Layout {
    lanes: &[Mode::Columns { count: 4, stride: 2 }, Mode::Rows { count: 8, stride: 1 }],
    values: &[
        Mode::Columns { count: 2, stride: 1 },
        Mode::Rows { count: 2, stride: 8 },
        Mode::Columns { count: 2, stride: 8 },
    ],
};

const MMA_INSTRUCTIONS: [Instruction; 8] = [
    row(F64, F64, "m16n8k4.row.col.f64.f64.f64.f64"),
    row(F16, F16, "m16n8k16.row.col.f32.f16.f16.f32"),
    row(Bf16, Bf16, "m16n8k16.row.col.f32.bf16.bf16.f32"),
    row(F32, F32, "m16n8k8.row.col.f32.tf32.tf32.f32"),
    row(S8, S8, "m16n8k32.row.col.s32.s8.s8.s32"),
    row(S8, U8, "m16n8k32.row.col.s32.s8.u8.s32"),
    row(U8, S8, "m16n8k32.row.col.s32.u8.s8.s32"),
    row(U8, U8, "m16n8k32.row.col.s32.u8.u8.s32"),
];

/// Only Hopper has this shape in f64, at a speed that is worth having.
pub(super) const HOPPER_MMA_SYNC: MatrixUnit =
    MatrixUnit { instructions: &MMA_INSTRUCTIONS, multiply_adds: 1300.0, ..MMA_SYNC };

pub(super) const MMA_SYNC: MatrixUnit = MatrixUnit {
    tier: Tier::Mma,
    backend: Backend::MmaSync,
    lanes: 32,
    fragment: [16, 16, 32],
    instructions: MMA_INSTRUCTIONS.split_at(1).1,
    accumulators: NVIDIA_ACCUMULATORS,
    multiply_adds: 512.0,
    first_driver: 0,
    local_bytes: None,
};

pub(super) const WGMMA: MatrixUnit = MatrixUnit {
    tier: Tier::Hopper,
    backend: Backend::Wgmma,
    lanes: 32,
    fragment: [16, 16, 32],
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
    accumulators: NVIDIA_ACCUMULATORS,
    multiply_adds: 2048.0,
    // Before CUDA 12.5, a tensor map that is written on the device has its strides in other units.
    first_driver: 555,
    local_bytes: Some(227 << 10),
};
