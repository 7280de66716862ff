//! What to launch, as plain data. Planning makes a [`Plan`]; one executor runs them all.

use std::ops::Range;
use std::sync::Arc;

use crate::desc::ArgId;

/// The alignment, in bytes, that a plan assumes of an argument, unless its target says not to.
pub const ARGUMENT_ALIGNMENT: usize = 16;
/// The alignment, in bytes, that every plan assumes of its scratch.
pub const SCRATCH_ALIGNMENT: usize = 256;
/// The most that [`Step::scalars`] holds, so that the executor can patch a copy on its stack.
pub const MAX_SCALAR_BYTES: usize = 2048;
/// The most elements in a tensor, and the most terms in the sums of one step. Both are far past any
/// device's reach, and leave planning the room to round them up and count their bits in an `i64`.
pub const MAX_ELEMENTS: i64 = 1 << 40;
pub const MAX_TERMS: i64 = 1 << 56;

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The implementation, as queries and verbose lines show it. Has `ref` in it only when slow.
    pub name: String,
    /// Each starts when the one before it has finished. Empty when no kernel has anything to write.
    pub steps: Vec<Step>,
    /// They do not overlap.
    pub repeats: Vec<Repeat>,
    /// In place of any step: the bytes of src and of dst, one on the host, that the driver copies.
    pub transfer: Option<[Range<usize>; 2]>,
    /// Its contents are junk when the first step starts.
    pub scratch_bytes: usize,
    /// The part of that which holds copies of unaligned arguments, in a deterministic plan.
    pub realigned_bytes: usize,
    /// What that part would be if no argument were aligned.
    pub max_realigned_bytes: usize,
    /// Empty unless the target asks for them. Each comes before those for the steps that it adds.
    pub decisions: Vec<Decision>,
}

/// How the kernel for some of a plan's work was chosen.
#[derive(Clone, Debug, Default)]
pub struct Decision {
    pub offers: Vec<Offer>,
    /// Each kernel that declined, with its reason.
    pub refusals: Vec<(&'static str, String)>,
    /// `None` where the work was left to other kernels.
    pub chosen: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Offer {
    pub kernel: &'static str,
    pub name: String,
    /// Its predicted time, with that of any packing and other steps that it needs.
    pub cycles: f64,
}

// Neither depends on a deterministic plan's addresses, so they may choose its tier.
impl Plan {
    pub fn min_scratch_bytes(&self) -> usize {
        self.scratch_bytes - self.realigned_bytes
    }

    pub fn max_scratch_bytes(&self) -> usize {
        self.min_scratch_bytes().saturating_add(self.max_realigned_bytes)
    }
}

/// Steps that run, in order, for several rounds.
#[derive(Clone, Debug)]
pub struct Repeat {
    pub steps: Range<usize>,
    pub rounds: i64,
    /// The bytes by which slots move after each round: multiples of [`ARGUMENT_ALIGNMENT`].
    pub advances: Vec<(Slot, i64)>,
}

/// One launch.
///
/// The kernel's parameters are a `__global uchar *` for each slot that is not a scalar,
/// in order, and then `scalars` as one structure passed by value. That structure starts with a
/// `ulong` for each slot, which the executor fills in: the byte offset to add to the pointer,
/// or a scalar's bits.
#[derive(Clone, Debug)]
pub struct Step {
    pub kernel: Arc<Kernel>,
    pub slots: Vec<Slot>,
    pub scalars: Vec<u8>,
    /// Not 0 in the later pieces of a launch that is too long for its driver.
    pub first_group: usize,
    pub groups: usize,
    pub group_size: usize,
    /// The second dim of the range. The kernel itself has each round wait for the one before.
    pub rounds: usize,
}

/// Where a kernel's data comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    /// One of an argument's handles. Only sparse memory has more than handle 0.
    Argument { id: ArgId, handle: u8 },
    /// An argument whose value lives on the host.
    HostScalar(ArgId),
    /// The workspace argument, from this byte on: a multiple of [`ARGUMENT_ALIGNMENT`].
    Workspace { offset: usize },
    /// The plan's scratch, from this byte on.
    Scratch { offset: usize },
    /// A number that no other launch gets, and that data is not likely to be near.
    Nonce,
}

impl Slot {
    /// Whether a kernel gets its value, and no pointer.
    pub fn is_scalar(self) -> bool {
        matches!(self, Self::HostScalar(_) | Self::Nonce)
    }
}

/// A program with one entry point. Equal ids mean that one compiled program serves both.
#[derive(Debug)]
pub struct Kernel {
    pub entry: &'static str,
    pub source: String,
    pub build: Build,
    pub id: [u8; 32],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Build {
    /// OpenCL C 1.2.
    Source,
    /// The same, with twice the registers for half of the threads, on those of Intel's GPUs that can.
    LargeRegisterFile,
    /// Build the source, pass its PTX through [`crate::codegen::ptx::retarget`], and load that.
    HopperPtx,
}

impl Build {
    /// Beside the device's own.
    pub fn option(self) -> Option<&'static str> {
        (self == Self::LargeRegisterFile).then_some("-cl-intel-256-GRF-per-thread")
    }
}

impl Kernel {
    pub fn new(entry: &'static str, source: String, build: Build) -> Self {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&[build as u8]).update(source.as_bytes());
        let id = hasher.finalize().into();
        Self { entry, source, build, id }
    }
}
