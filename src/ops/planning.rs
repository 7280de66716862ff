//! From a resolved problem to its plan.

use super::dispatch::primitive_of;
use super::{Argument, Lowering, Problem, Usage, limits, resolve::about};
use crate::codegen::{Axis, Index, View};
use crate::desc::{AccumulationMode, ArgId, DataType, FpmathMode, MemoryDesc, arg};
use crate::device::Target;
use crate::error::Result;
use crate::kernels::{Planner, Precision};
use crate::plan::Plan;
use crate::require;

/// Plans a resolved problem whose dims are all known. Pure.
pub fn plan(problem: &Problem, target: Target) -> Result<Plan> {
    let name = problem.operation.name();
    require!(!problem.has_runtime_dims(), "{name}: run-time dims must be known to plan")?;
    // Alignment chooses kernels, and so the order of sums: a deterministic plan must not see it.
    let is_deterministic = problem.attr.deterministic;
    let unaligned = if is_deterministic { &[] } else { target.unaligned };
    let mut planner = Planner::new(Target { unaligned, ..target });
    planner.tests_addresses = is_deterministic;
    let mut lowering = Lowering::new(problem, planner, lower);
    lower(&mut lowering).map_err(|error| about(name, error))?;
    for Argument { id, desc, usage, .. } in problem.arguments.iter().filter(|_| is_deterministic) {
        let is_aligned = !target.unaligned.contains(id);
        lowering.realign((*id, desc), *usage == Usage::Output, is_aligned)?;
    }
    Ok(lowering.finish())
}

/// The fpmath mode narrows f32 operands, and integer ones only where it says so. It never turns
/// one 16-bit type into the other.
fn precision(problem: &Problem) -> Precision {
    let operands = [arg::SRC, arg::WEIGHTS, arg::DIFF_DST].map(|id| problem.desc(id));
    let has = |test: fn(DataType) -> bool| operands.iter().flatten().any(|it| test(it.data_type));
    let (has_f16, has_bf16) = (has(|it| it == DataType::F16), has(|it| it == DataType::Bf16));
    match problem.attr.fpmath {
        _ if has(|it| it == DataType::F64) => Precision::Exact,
        _ if has(DataType::is_integer) && !problem.attr.fpmath_applies_to_int => Precision::Exact,
        FpmathMode::Strict => Precision::Exact,
        FpmathMode::Bf16 | FpmathMode::Any if !has_f16 => Precision::Bf16,
        FpmathMode::F16 | FpmathMode::Any if !has_bf16 => Precision::F16,
        _ => Precision::Tf32,
    }
}

/// Only a caller who lets partial sums be rounded to dst's type can spare their last bits.
fn allows_short_accumulators(problem: &Problem) -> bool {
    let is_narrow = |dst: &MemoryDesc| dst.data_type.bits() == 16;
    matches!(problem.attr.accumulation, AccumulationMode::Relaxed | AccumulationMode::Any)
        && problem.desc(arg::DST).is_some_and(is_narrow)
}

fn lower(lowering: &mut Lowering) -> Result<()> {
    let problem = lowering.problem;
    lowering.precision = precision(problem);
    lowering.allows_short_accumulators = allows_short_accumulators(problem);
    let written = problem.arguments.iter().filter(|argument| argument.usage == Usage::Output);
    let outputs: Vec<_> = written.filter(|output| !output.desc.has_zero_dim()).collect();
    if outputs.is_empty() {
        return Ok(());
    }
    problem.arguments.iter().try_for_each(limits::check)?;
    lowering.with_dynamic_scales(|lowering| primitive_of(&problem.operation).lower(lowering))?;
    outputs.iter().try_for_each(|output| zero_padding(lowering, output.id, &output.desc))
}

/// Zeroes a slab for each padded dim. The slabs do not overlap.
fn zero_padding(lowering: &mut Lowering, id: ArgId, desc: &MemoryDesc) -> Result<()> {
    let (dims, padded) = (&desc.dims, &desc.padded_dims);
    let whole = View { dims: *padded, ..View::argument(id, desc) };
    for slab in (0..desc.rank()).filter(|&dim| padded[dim] > dims[dim]) {
        let at = (0..desc.rank()).map(|dim| match dim.cmp(&slab) {
            std::cmp::Ordering::Less => Axis::new(dims[dim]).into(),
            std::cmp::Ordering::Equal => Axis::new(padded[dim] - dims[dim]) + dims[dim],
            std::cmp::Ordering::Greater => Axis::new(padded[dim]).into(),
        });
        lowering.run([whole.at::<Index>(at).store(0)])?;
    }
    Ok(())
}
