//! The counts through which work-groups meet. See `signals.cl`.

use super::Planner;
use crate::codegen::Source;
use crate::desc::DataType;
use crate::device::{Target, Tier};
use crate::error::Result;
use crate::plan::Slot;

/// Each count has a cache line, so that those who wait for one do not slow another.
const COUNT_BYTES: i64 = 128;

#[derive(Clone, Copy)]
pub struct Counts(pub Slot);

impl Counts {
    pub fn are_offered(target: Target) -> bool {
        target.device.is_nvidia() && target.tier <= Tier::Mma
    }

    pub fn new(planner: &mut Planner, count: i64) -> Result<Self> {
        Ok(Self(planner.scratch(DataType::U8, &[count, COUNT_BYTES])?.slot))
    }

    pub fn declare(self, source: &mut Source) {
        source.include(include_str!("signals.cl"));
        source.define("COUNT_BYTES", COUNT_BYTES);
        source.pointer("first_count", self.0);
        let body = format!("return {};", source.data(Slot::Nonce, DataType::S32));
        source.add_function("ulong nonce(const Args *args)".into(), None, body);
    }
}

/// Gives `flags.cl` to a kernel that has counts.
pub fn declare_flags(planner: &mut Planner, source: &mut Source, count: i64) -> Result<()> {
    source.include(include_str!("flags.cl"));
    source.pointer("first_flag", planner.scratch(DataType::S64, &[count])?.slot);
    Ok(())
}
