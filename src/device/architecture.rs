//! What OpenCL does not tell of a device: the size and speed of one compute unit.

use super::Maker;
use super::matrix::MatrixUnit;
use super::matrix::amd::{CDNA2_MFMA, CDNA3_MFMA, RDNA3_WMMA, RDNA4_WMMA};
use super::matrix::intel::{XMX_8, XMX_16};
use super::matrix::nvidia::{HOPPER_MMA_SYNC, MMA_SYNC, TURING_MMA, WGMMA};

#[derive(Debug)]
pub struct Architecture {
    /// Of 32 bits, for all of its work-items.
    pub registers: i64,
    /// The most that one work-item can have.
    pub item_registers: i64,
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
    item_registers: 256,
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

const TURING: Architecture =
    Architecture { local_bytes: 64 << 10, matrix_units: &[TURING_MMA], ..BEFORE_AMPERE };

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

// Intel's and AMD's rows are from their documents, and none was measured. Memory moves nine tenths
// of what the part that is named states. Their latencies are the guesses above.

/// Intel's without XMX, such as Tiger Lake: 16 vector engines with 7 threads of 128 x 8 words.
const XE_LP: Architecture = Architecture {
    registers: 112 << 10,
    item_registers: 128,
    max_accumulators: 32,
    local_bytes: 128 << 10,
    memory_bytes_per_cycle: 8.0,
    ..OTHER
};

/// XMX in sub-groups of 8, as in an A770: 16 vector engines with 8 threads of 128 x 8 words.
const XE_HPG: Architecture = Architecture {
    registers: 128 << 10,
    local_bytes: 128 << 10,
    memory_bytes_per_cycle: 7.5,
    matrix_units: &[XMX_8],
    ..OTHER
};

/// XMX in sub-groups of 16, as in a B580 or in Ponte Vecchio: 8 engines, twice as wide.
const XE2: Architecture = Architecture { matrix_units: &[XMX_16], ..XE_HPG };

/// AMD's before RDNA: four SIMDs of 16 lanes, with 256 registers for each of a wave's 64.
const GCN: Architecture =
    Architecture { local_bytes: 64 << 10, multiply_adds_per_cycle: 64.0, ..OTHER };

/// An MI210. It has twice the registers, and instructions for pairs of floats.
const CDNA2: Architecture = Architecture {
    registers: 128 << 10,
    multiply_adds_per_cycle: 128.0,
    memory_bytes_per_cycle: 8.5,
    matrix_units: &[CDNA2_MFMA],
    ..GCN
};

/// An MI300X.
const CDNA3: Architecture =
    Architecture { memory_bytes_per_cycle: 7.5, matrix_units: &[CDNA3_MFMA], ..CDNA2 };

/// An RX 6900 XT. The driver's compute unit is a work-group processor: four SIMDs of 32 lanes.
const RDNA: Architecture = Architecture { registers: 128 << 10, local_bytes: 128 << 10, ..OTHER };

/// An RX 7900 XTX, with the registers of smaller parts. Dual issue is not counted.
const RDNA3: Architecture =
    Architecture { memory_bytes_per_cycle: 7.0, matrix_units: &[RDNA3_WMMA], ..RDNA };

/// An RX 9070 XT.
const RDNA4: Architecture =
    Architecture { memory_bytes_per_cycle: 6.0, matrix_units: &[RDNA4_WMMA], ..RDNA };

impl Architecture {
    pub(super) fn of(maker: Maker) -> &'static Self {
        match maker {
            Maker::Nvidia { compute_capability } => match compute_capability {
                (7, 5) => &TURING,
                (..8, _) => &BEFORE_AMPERE,
                (8, 0 | 7) => &A100,
                (9, 0) => &HOPPER,
                (9..=11, _) => &BLACKWELL,
                _ => &GEFORCE,
            },
            Maker::Intel { has_xmx: false, .. } => &XE_LP,
            Maker::Intel { sub_group_size: 8, .. } => &XE_HPG,
            Maker::Intel { sub_group_size: 16, .. } => &XE2,
            Maker::Amd { gfx } => match gfx {
                0x90a => &CDNA2,
                0x940..=0x95f => &CDNA3,
                ..0x1000 => &GCN,
                0x1100..=0x11ff => &RDNA3,
                0x1200..=0x120f => &RDNA4,
                _ => &RDNA,
            },
            Maker::Intel { .. } | Maker::Other => &OTHER,
        }
    }
}
