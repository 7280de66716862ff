//! What a device can do, as plain data: a plan can be made for one that is not present.

use crate::desc::{ArgId, arg};
use crate::plan::Slot;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Device {
    pub name: String,
    /// The platform and driver versions: with `name`, what a compiled kernel depends on.
    pub driver: String,
    pub is_gpu: bool,
    pub compute_units: usize,
    /// The width of its vector registers.
    pub vector_bytes: usize,
    pub max_group_size: usize,
    /// Local memory that one work-group may use, as the driver reports it. Kernels are sized by
    /// [`Target::most_local_bytes`].
    pub local_bytes: usize,
    /// The limit on the total size of a kernel's arguments.
    pub max_parameter_bytes: usize,
    pub max_allocation_bytes: u64,
    pub has_fp64: bool,
    /// Whether its compiler can be asked to round f32 division and square roots correctly.
    pub has_exact_division: bool,
    /// Major and minor, on NVIDIA's own driver only.
    pub compute_capability: Option<(u32, u32)>,
}

/// A class of kernels, fastest first. A plan uses kernels of its tier or of a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Tier {
    /// `wgmma` and TMA.
    Hopper,
    /// `mma.sync` and `cp.async`, from Ampere on.
    Mma,
    /// Vectors and local memory in plain OpenCL C 1.2.
    Portable,
    /// One work-item for each result: slow, and right for every problem.
    General,
}

impl Tier {
    pub const ALL: [Tier; 4] = [Tier::Hopper, Tier::Mma, Tier::Portable, Tier::General];

    /// The tier to try when this one is passed over.
    pub fn next(self) -> Option<Tier> {
        Tier::ALL.into_iter().find(|&tier| tier > self)
    }

    pub fn name(self) -> &'static str {
        match self {
            Tier::Hopper => "hopper",
            Tier::Mma => "mma",
            Tier::Portable => "portable",
            Tier::General => "general",
        }
    }
}

/// Before CUDA 12.5, a tensor map that is written on the device takes its strides in other units.
const FIRST_HOPPER_DRIVER: u32 = 555;

/// The local memory that a driver may add to what a kernel declares. NVIDIA's takes a byte, ahead
/// of the first array.
pub const DRIVER_LOCAL_BYTES: usize = 16;

impl Device {
    /// What every kernel is built with.
    pub fn build_options(&self) -> Vec<&'static str> {
        let mut options = vec!["-cl-std=CL1.2", "-w"];
        options.extend(self.has_exact_division.then_some("-cl-fp32-correctly-rounded-divide-sqrt"));
        options.extend(self.describes_parameters().then_some("-cl-kernel-arg-info"));
        options
    }

    /// NVIDIA's binary is PTX that we edit, so nothing is added to it that can be done without.
    pub fn describes_parameters(&self) -> bool {
        self.compute_capability.is_none()
    }

    pub fn best_tier(&self) -> Tier {
        let driver = self.driver.split('.').next().and_then(|major| major.parse::<u32>().ok());
        match self.compute_capability {
            Some((9, 0)) if driver >= Some(FIRST_HOPPER_DRIVER) => Tier::Hopper,
            Some((8.., _)) => Tier::Mma,
            _ => Tier::Portable,
        }
    }
}

/// What a plan is made for.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    pub device: &'a Device,
    /// No faster than `device.best_tier()`.
    pub tier: Tier,
    /// The arguments of which only each element's own alignment is assumed.
    pub unaligned: &'a [ArgId],
}

impl Target<'_> {
    /// Whether `slot` starts on a multiple of [`crate::plan::ARGUMENT_ALIGNMENT`].
    pub fn aligns(&self, slot: Slot) -> bool {
        match slot {
            Slot::Argument { id, .. } => !self.unaligned.contains(&id),
            Slot::Workspace { .. } => !self.unaligned.contains(&arg::WORKSPACE),
            Slot::Scratch { .. } => true,
            Slot::HostScalar(_) => false,
        }
    }

    /// The local memory that a work-group may declare. Hopper's driver takes more than it reports.
    pub fn most_local_bytes(&self) -> usize {
        match self.tier {
            Tier::Hopper => 227 << 10,
            _ => self.device.local_bytes.saturating_sub(DRIVER_LOCAL_BYTES),
        }
    }
}
