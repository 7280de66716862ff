//! What a plan is made for.

use super::{Device, MatrixUnit, Tier};
use crate::desc::{ArgId, arg};
use crate::plan::Slot;

/// The local memory that a driver may add to what a kernel declares. NVIDIA's takes a byte, ahead
/// of the first array.
const DRIVER_LOCAL_BYTES: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    pub device: &'a Device,
    /// No faster than `device.best_tier()`.
    pub tier: Tier,
    /// The arguments of which only each element's own alignment is assumed.
    pub unaligned: &'a [ArgId],
    /// Names of candidates, or their beginnings, that are taken ahead of cheaper ones. The first
    /// that matches decides.
    pub preferred: &'a [String],
    /// Whether the plan lists its [`crate::plan::Decision`]s.
    pub explains: bool,
}

impl<'a> Target<'a> {
    /// With aligned arguments, and the cheapest candidates.
    pub fn new(device: &'a Device, tier: Tier) -> Self {
        Self { device, tier, unaligned: &[], preferred: &[], explains: false }
    }

    /// Whether `slot` starts on a multiple of [`crate::plan::ARGUMENT_ALIGNMENT`].
    pub fn aligns(&self, slot: Slot) -> bool {
        match slot {
            Slot::Argument { id, .. } => !self.unaligned.contains(&id),
            Slot::Workspace { .. } => !self.unaligned.contains(&arg::WORKSPACE),
            Slot::Scratch { .. } => true,
            Slot::HostScalar(_) | Slot::Nonce => false,
        }
    }

    /// The device's unit that the kernels of `tier` use, unless that is past the target's.
    pub fn matrix_unit(&self, tier: Tier) -> Option<&'static MatrixUnit> {
        self.device.matrix_units().find(|unit| unit.tier == tier && tier >= self.tier)
    }

    /// The local memory that a work-group may declare.
    pub fn max_local_bytes(&self) -> i64 {
        let granted = self.matrix_unit(self.tier).and_then(|unit| unit.local_bytes);
        granted.unwrap_or(self.device.local_bytes).saturating_sub(DRIVER_LOCAL_BYTES) as i64
    }
}
