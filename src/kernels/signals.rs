//! The counts through which work-groups wait for one another. See `signals.cl`.

use super::Planner;
use crate::codegen::{Axis, Source, View};
use crate::desc::DataType;
use crate::device::Target;
use crate::error::Result;
use crate::plan::Slot;

/// Each count has a cache line, so that those who wait for one do not slow another.
const COUNT_BYTES: i64 = 128;

#[derive(Clone)]
pub struct Counts(View);

impl Counts {
    pub fn are_offered(target: Target) -> bool {
        target.device.ptx_target() >= 70
    }

    pub fn new(planner: &mut Planner, count: i64) -> Result<Self> {
        planner.scratch(DataType::S32, &[count, COUNT_BYTES / 4]).map(Self)
    }

    pub fn slot(&self) -> Slot {
        self.0.slot
    }

    /// Adds the launch that must come before theirs.
    pub fn clear(&self, planner: &mut Planner) -> Result<()> {
        planner.dispatch(vec![self.0.at(Axis::over(&self.0.dims)).store(0)])
    }

    pub fn declare(&self, source: &mut Source) {
        source.include(include_str!("signals.cl"));
        source.define("COUNT_BYTES", COUNT_BYTES);
        source.pointer("first_count", self.slot());
    }
}
