//! From a resolved problem to its plan.

use super::{Problem, Usage, resolve::about};
use crate::device::Target;
use crate::error::Result;
use crate::plan::Plan;
use crate::require;

/// What a primitive plans with.
pub struct Lowering<'a> {
    pub problem: &'a Problem,
    pub target: Target<'a>,
}

/// Plans a resolved problem whose dims are all known. Pure.
pub fn plan(problem: &Problem, target: Target) -> Result<Plan> {
    let name = problem.operation.name();
    require!(!problem.has_runtime_dims(), "{name}: run-time dims must be known to plan")?;
    let mut lowering = Lowering { problem, target };
    let mut outputs = problem.arguments.iter().filter(|argument| argument.usage == Usage::Output);
    if outputs.any(|output| !output.desc.dims.contains(&0)) {
        problem.operation.primitive().lower(&mut lowering).map_err(|error| about(name, error))?;
    }
    Ok(Plan::default())
}
