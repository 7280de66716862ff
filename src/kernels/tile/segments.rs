//! The parts into which a grouped GEMM's offsets divide one of its axes.

use crate::codegen::{Axis, Bound, Rewrite};
use crate::plan::Slot;

/// Expressions run over both axes, but only the points where `along` is in the segment of `group`
/// count. So tensors are indexed as if each group had all of `along`.
#[derive(Clone, Copy)]
pub struct Segments {
    pub group: Axis,
    pub along: Axis,
    /// No segment goes past this.
    pub total: i64,
    /// An s32 for each group, which only the device reads.
    pub ends: Slot,
    /// Of the segment that a kernel has entered.
    pub(in crate::kernels) begin: Axis,
    pub(in crate::kernels) length: Axis,
}

impl Segments {
    pub fn new(group: Axis, along: Axis, total: i64, ends: Slot) -> Self {
        let [begin, length] = [total + 1; 2].map(Axis::new);
        Self { group, along, total, ends, begin, length }
    }

    /// Whether both divide as many rows in the same way.
    pub fn are_like(&self, other: &Self) -> bool {
        (self.ends, self.total, self.group.extent) == (other.ends, other.total, other.group.extent)
    }

    /// The most groups that are not empty.
    pub fn busy_groups(&self) -> i64 {
        self.group.extent.min(self.total)
    }

    /// The most tiles of `size` that the segments can have in all.
    pub fn max_tiles(&self, size: i64) -> i64 {
        (self.total - self.busy_groups()) / size + self.busy_groups()
    }

    /// The mean length that costs assume. A model meets every total, and must not compile a kernel
    /// for each: so the nearest power of two stands for it.
    pub fn likely_length(&self) -> f64 {
        (self.total as f64).log2().round().exp2() / self.group.extent as f64
    }

    /// The share of groups that are not empty, where rows choose their groups at random.
    pub fn likely_busy_share(&self) -> f64 {
        1.0 - (-self.likely_length()).exp()
    }

    /// The tiles of `size` that all segments then have.
    pub fn likely_tiles(&self, size: i64) -> f64 {
        // Real loads vary by a third or so, beyond chance.
        let mean = self.likely_length();
        let spread = (mean + mean * mean / 9.0).sqrt();
        let chance_of_passing =
            |tiles: i64| 1.0 / (1.0 + (1.7 * ((tiles * size) as f64 - mean) / spread).exp());
        let each = match mean / size as f64 {
            tiles @ 4.0.. => tiles + 0.5,
            _ => self.likely_busy_share() * (1.0 + (1..12).map(chance_of_passing).sum::<f64>()),
        };
        each * self.group.extent as f64
    }

    /// Has `along` count from the begin of the entered segment. What is past its end is outside.
    pub fn entering(&self) -> Rewrite {
        let &Self { along, begin, length, total, .. } = self;
        let left = Bound::new(length - along - 1, total);
        Rewrite::default().walk(&[along], begin + along).guard(&[along], left)
    }
}
