//! The one unit of cost, and the terms that the kernels' models share.

use super::space::{self, ceil_div};
use crate::codegen::{Axis, Element, Store};
use crate::device::Device;

/// Of the device's clock.
pub type Cycles = f64;

/// For two things that run side by side, but lose `interference` of the quicker one to each other.
pub fn overlapped(a: Cycles, b: Cycles, interference: f64) -> Cycles {
    a.max(b) + interference * a.min(b)
}

impl Device {
    /// Tiles run in waves, and a part-filled wave costs a whole one.
    pub(super) fn waves(&self, tiles: i64) -> i64 {
        ceil_div(tiles, self.compute_units as i64)
    }

    /// How many work-groups a compute unit holds at once. The driver takes 1 KiB for each.
    pub(super) fn occupancy(&self, local_bytes: i64, group_size: i64, registers: i64) -> i64 {
        let unit = self.architecture();
        (unit.local_bytes / (local_bytes + 1024))
            .min(unit.registers / (group_size * registers))
            .max(1)
    }

    pub(super) fn memory_cycles(&self, bytes: f64) -> Cycles {
        bytes / (self.architecture().memory_bytes_per_cycle * self.compute_units as f64)
    }

    /// With every compute unit at work, outside the matrix units.
    pub(super) fn arithmetic_cycles(&self, multiply_adds: f64) -> Cycles {
        multiply_adds / (self.architecture().multiply_adds_per_cycle * self.compute_units as f64)
    }

    /// For a launch of its own that moves `bytes`.
    pub(super) fn pass_cycles(&self, bytes: f64) -> Cycles {
        self.architecture().launch_cycles + self.memory_cycles(bytes)
    }

    /// For a kernel that reads and writes each element of `stores` once.
    pub(super) fn streaming_cycles(&self, stores: &[Store]) -> Cycles {
        self.memory_cycles(space::elements(stores).iter().map(bytes).sum())
    }
}

/// What is read of its tensor, over all of its axes.
pub fn bytes(element: &Element) -> f64 {
    let size = element.tensor.dims.iter().fold(1, |size: i64, &dim| size.saturating_mul(dim));
    size.min(Axis::volume(&element.axes())) as f64 * element.data_type.bits() as f64 / 8.0
}
