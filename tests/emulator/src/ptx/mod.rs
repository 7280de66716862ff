//! Turns PTX text into kernels of decoded instructions.

mod convert;
mod decode;
mod decode_tensor;
mod float;
pub mod instruction;
mod integer;
mod order;
mod parse;
mod statement;
mod tokens;
pub mod types;

use std::ops::Range;

pub use convert::{decode_e4m3, round_to_tf32};
use instruction::{Instruction, Register};
pub use parse::parse;
pub use tokens::without_comments;

/// From Ampere on, the first KiB of a work-group's shared window is the system's.
pub const SHARED_BASE: usize = 1024;

#[derive(Clone, Default)]
pub struct Kernel {
    pub name: String,
    /// The compute capability that `.target` names.
    pub sm: u32,
    /// Whether that has the suffix `a`, for the instructions of one architecture alone.
    pub is_arch_specific: bool,
    pub required_group_size: Option<[u32; 3]>,
    /// Where each lies in the parameter space.
    pub parameters: Vec<Range<usize>>,
    /// The addresses that it may use, in what OpenCL calls local memory.
    pub shared: Range<usize>,
    /// Of each work-item, in what OpenCL calls private memory.
    pub local_bytes: usize,
    pub constant_bank: Vec<u8>,
    pub register_count: usize,
    /// Immediates and special registers are registers that a warp starts with.
    pub presets: Vec<(Register, Preset)>,
    pub code: Vec<Instruction>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Preset {
    Constant(u64),
    Lane,
    ThreadId(usize),
    GroupSize(usize),
    GroupId(usize),
    GroupCount(usize),
}

impl Kernel {
    /// What a work-group is allocated, in units of 128 bytes.
    pub fn shared_bytes(&self) -> usize {
        self.shared.end.saturating_sub(SHARED_BASE).next_multiple_of(128)
    }
}
