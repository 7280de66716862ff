//! What OpenCL does not tell of a device: the size and speed of one compute unit.

use super::Maker;
use super::matrix::{HOPPER_MMA_SYNC, MMA_SYNC, MatrixUnit, WGMMA};

#[derive(Debug)]
pub struct Architecture {
    /// Of 32 bits, for all of its work-items.
    pub registers: i64,
    /// What one work-item keeps without spilling them.
    pub max_accumulators: i64,
    /// For all of its work-groups.
    pub local_bytes: i64,
    /// In f32, outside the matrix units.
    pub multiply_adds_per_cycle: f64,
    /// Its share of what memory moves.
    pub memory_bytes_per_cycle: f64,
    pub load_latency_cycles: f64,
    /// From the end of one kernel to the start of the next.
    pub launch_cycles: f64,
    /// Whether an aligned load of 16 bytes is safe as long as one of them is in an allocation.
    pub reads_past_ends: bool,
    /// Fastest first.
    pub matrix_units: &'static [MatrixUnit],
}

/// A guess at any device that has no row of its own.
const OTHER: Architecture = Architecture {
    registers: 64 << 10,
    max_accumulators: 64,
    local_bytes: 100 << 10,
    multiply_adds_per_cycle: 128.0,
    memory_bytes_per_cycle: 5.0,
    load_latency_cycles: 1000.0,
    launch_cycles: 6000.0,
    reads_past_ends: false,
    matrix_units: &[],
};

const BEFORE_AMPERE: Architecture =
    Architecture { max_accumulators: 128, reads_past_ends: true, ..OTHER };

/// From Ampere on.
const GEFORCE: Architecture = Architecture { matrix_units: &[MMA_SYNC], ..BEFORE_AMPERE };

const A100: Architecture = Architecture {
    local_bytes: 164 << 10,
    multiply_adds_per_cycle: 64.0,
    memory_bytes_per_cycle: 11.0,
    matrix_units: &[MatrixUnit { multiply_adds: 1024.0, ..MMA_SYNC }],
    ..GEFORCE
};

const HOPPER: Architecture = Architecture {
    local_bytes: 228 << 10,
    memory_bytes_per_cycle: 13.25,
    matrix_units: &[WGMMA, HOPPER_MMA_SYNC],
    ..GEFORCE
};

const BLACKWELL: Architecture = Architecture {
    matrix_units: &[MatrixUnit { instructions: MMA_SYNC.instructions, ..HOPPER_MMA_SYNC }],
    ..HOPPER
};

impl Architecture {
    pub(super) fn of(maker: Maker) -> &'static Self {
        match maker {
            Maker::Nvidia { compute_capability } => match compute_capability {
                (..8, _) => &BEFORE_AMPERE,
                (8, 0 | 7) => &A100,
                (9, 0) => &HOPPER,
                (9..=11, _) => &BLACKWELL,
                _ => &GEFORCE,
            },
            Maker::Intel { .. } | Maker::Amd { .. } | Maker::Other => &OTHER,
        }
    }
}
