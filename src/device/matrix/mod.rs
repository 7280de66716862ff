//! Matrix units: their shapes, their types, and how they spread results over a warp.

pub(super) mod amd;
pub(super) mod intel;
pub(super) mod nvidia;

use super::Tier;
use crate::desc::DataType;

#[derive(Clone, Copy, Debug)]
pub struct MatrixUnit {
    /// Of the kernels that use it.
    pub tier: Tier,
    pub backend: Backend,
    /// The work-items of a warp.
    pub lanes: i64,
    /// The rows and columns of results that a warp makes at a time, and the bytes of K in each.
    pub fragment: [i64; 3],
    /// The most that a lane holds of a fragment of A or of B.
    pub fragment_words: i64,
    pub instructions: &'static [Instruction],
    pub accumulators: Layout,
    /// What a lane keeps in the GEMM for synchronous units.
    pub max_accumulators: i64,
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
    /// Asynchronous, for four warps together, with B in local memory. All others are synchronous, with
    /// both operands in a warp's registers.
    Wgmma,
    MmaSync,
    Turing,
    Xmx,
    Mfma,
    Wmma,
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    /// Of A and B. f32 stands for tf32. Integers accumulate in s32, f64 in f64, and the others in f32.
    pub operands: [DataType; 2],
    /// What the back end puts in the instruction's text.
    pub name: &'static str,
    /// Of a fragment's K, what one instruction takes.
    pub k_bytes: i64,
    /// Its time for a fragment, over that at the unit's rate.
    pub slowdown: f64,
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

    /// Whether each lane has one column of a fragment of B and of its accumulators.
    pub fn has_lanes_in_columns(&self) -> bool {
        matches!(self.accumulators.lanes[0], Mode::Columns { stride: 1, .. })
    }

    /// Whether its GPUs have `cp.async`. On the others, tiles pass through registers.
    pub fn copies_asynchronously(&self) -> bool {
        matches!(self.backend, Backend::Wgmma | Backend::MmaSync)
    }
}

impl Instruction {
    const fn taking(self, k_bytes: i64, slowdown: f64) -> Self {
        Self { k_bytes, slowdown, ..self }
    }
}

const fn row(a: DataType, b: DataType, name: &'static str) -> Instruction {
    Instruction { operands: [a, b], name, k_bytes: 32, slowdown: 1.0 }
}
