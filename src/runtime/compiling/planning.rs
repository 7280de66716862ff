//! Which plan serves, given how much scratch there may be.
//!
//! A descriptor tells its scratch before an execution shows its pointers and its run-time dims. So
//! it tells an allowance, and a plan that is made later is the fastest that stays within that.

use crate::desc::{ArgId, MemoryDesc, RUNTIME_DIM};
use crate::device::{Device, Target, Tier};
use crate::error::{Error, Result};
use crate::ops::{self, Operation, Problem};
use crate::plan::{Plan, SCRATCH_ALIGNMENT};
use crate::runtime::diagnostics::verbose;
use crate::runtime::host::settings::settings;

/// For a matmul with run-time dims, beyond what its fixed dims need. K is split only while
/// there are too few tiles to fill a GPU, so its splits take no more than this.
const RUN_TIME_SCRATCH: usize = 32 << 20;
/// Stands in for each run-time dim. Any usual size of group divides it.
const SAMPLE_DIM: i64 = 256;

/// For aligned arguments, as the settings ask.
pub fn target<'a>(problem: &Problem, device: &'a Device, tier: Tier) -> Target<'a> {
    let (preferred, explains) = (&settings().kernels, verbose::shows_dispatch(problem));
    Target { preferred, explains, ..Target::new(device, tier) }
}

/// Shows the decisions of a plan that is to serve. No cache need keep them.
fn adopted(problem: &Problem, plan: Plan) -> Plan {
    verbose::explain(problem, &plan);
    Plan { decisions: Vec::new(), ..plan }
}

/// The plan of the first tier, from the target's on, whose scratch the device can allocate.
pub fn within_limits(problem: &Problem, target: Target) -> Result<(Tier, Plan)> {
    let plan = ops::plan(problem, target)?;
    let bytes = plan.max_scratch_bytes();
    match target.tier.next() {
        _ if bytes <= max_scratch(target) => Ok((target.tier, adopted(problem, plan))),
        Some(tier) => within_limits(problem, Target { tier, ..target }),
        None => Err(Error::OutOfMemory(format!(
            "{}: {bytes} bytes of scratch are needed, but {} allows {} at once",
            problem.operation.name(),
            target.device.name,
            target.device.max_allocation_bytes
        ))),
    }
}

/// The scratch that any execution of a problem may take, where `main` is its plan for `target`.
pub fn allowance(problem: &Problem, target: Target, main: Option<&Plan>) -> usize {
    let scratch =
        |problem, target| ops::plan(problem, target).map_or(0, |plan| plan.max_scratch_bytes());
    let bytes = match main {
        Some(main) => {
            let (unaligned, mut smallest) = (&all_arguments(problem), usize::MAX);
            // The portable tier comes first, since it mostly needs no more, and so ends the search.
            let tiers = target.tier..=target.tier.max(Tier::Portable);
            for tier in Tier::ALL.into_iter().rev().filter(|tier| tiers.contains(tier)) {
                smallest = smallest.min(scratch(problem, Target { tier, unaligned, ..target }));
                if smallest <= main.max_scratch_bytes() {
                    break;
                }
            }
            smallest.max(main.max_scratch_bytes())
        }
        None => {
            let is_matmul = matches!(problem.operation, Operation::Matmul(_));
            let fixed = sample(problem).as_ref().map_or(0, |sample| scratch(sample, target));
            fixed.saturating_add(if is_matmul { RUN_TIME_SCRATCH } else { 0 })
        }
    };
    bytes.min(max_scratch(target))
}

/// The fastest plan within `allowance`, from the target's tier on. Without one, the fastest of all.
pub fn within_allowance(
    problem: &Problem,
    target: Target,
    allowance: usize,
) -> Result<(Tier, Plan)> {
    let all = all_arguments(problem);
    for tier in Tier::ALL.into_iter().filter(|&tier| tier >= target.tier) {
        // A plan for no alignment at all is what the allowance was made to cover.
        for unaligned in [target.unaligned, &all] {
            let plan = ops::plan(problem, Target { tier, unaligned, ..target })?;
            let can_be_had = plan.max_scratch_bytes() <= max_scratch(target);
            if can_be_had && plan.min_scratch_bytes() <= allowance {
                return Ok((tier, adopted(problem, plan)));
            }
        }
    }
    within_limits(problem, target)
}

/// Leaves the room to align it.
fn max_scratch(target: Target) -> usize {
    (target.device.max_allocation_bytes as usize).saturating_sub(SCRATCH_ALIGNMENT)
}

fn all_arguments(problem: &Problem) -> Vec<ArgId> {
    problem.arguments.iter().map(|argument| argument.id).collect()
}

/// The problem at one shape, which shows what must be done to the tensors whose dims are fixed.
fn sample(problem: &Problem) -> Result<Problem> {
    let filled = |id| -> Option<MemoryDesc> {
        let open = problem.desc(id)?;
        let dims = open.dims.iter().map(|&dim| if dim == RUNTIME_DIM { SAMPLE_DIM } else { dim });
        open.layout_for(&dims.collect::<Vec<_>>(), open.data_type).ok()
    };
    let descs: Vec<_> = all_arguments(problem).into_iter().map(|id| (id, filled(id))).collect();
    let find = |id| descs.iter().find(|pair| pair.0 == id)?.1.as_ref();
    problem.with_runtime_descs(|id| find(id).unwrap_or(MemoryDesc::zero()))
}
