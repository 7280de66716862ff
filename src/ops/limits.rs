//! What no plan is made for, whatever the primitive.

use super::{Argument, Usage};
use crate::desc::arg;
use crate::error::Result;
use crate::plan::MAX_ELEMENTS;
use crate::unsupported;

pub fn check(Argument { id, desc, usage, .. }: &Argument) -> Result<()> {
    // An empty dim does not excuse the others: a plan still runs along them.
    let extents = desc.padded_dims.iter().map(|&dim| dim.max(1));
    let has_gaps = desc.is_sparse() && desc.grouping().is_none();
    let count = extents.fold(1, if has_gaps { i64::max } else { i64::saturating_mul });
    let spans_too_many = |handle| {
        let bits = desc.handle_type(handle).unwrap_or_default().bits();
        desc.extent(handle) as u64 > (MAX_ELEMENTS * bits / 8) as u64
    };
    if count > MAX_ELEMENTS || (0..desc.handle_count()).any(spans_too_many) {
        let (name, bits) = (arg::name(*id), MAX_ELEMENTS.ilog2());
        return Err(unsupported!("{name} ({desc}) has or spans more than 2^{bits} elements"));
    }
    if *usage == Usage::Output && desc.repeats_elements() {
        return Err(unsupported!("{} is written, so no stride of it can be 0", arg::name(*id)));
    }
    Ok(())
}
