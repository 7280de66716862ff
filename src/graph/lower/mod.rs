//! Turns a partition, whose shapes are known, into stages.
//! Work starts from the outputs. A pointwise op is not run for its own sake: it becomes terms of
//! the chain that needs it, and that chain follows the latest primitive that it reads.

mod attention;
mod builder;
mod calls;
mod first_passes;
mod gemms;
mod indexed;
mod masking;
mod normalizations;
mod pointwise;
mod scores;
mod stages;

use builder::Builder;
pub use builder::Program;

use super::{Dag, Math};
use crate::error::Result;

pub fn program(
    dag: &Dag,
    [inputs, outputs]: [&[usize]; 2],
    math: Math,
    may_prepare: bool,
) -> Result<Program> {
    let mut builder = Builder::new(dag, [inputs, outputs], math, may_prepare)?;
    attention::lower(&mut builder)?;
    // The last op first, so that its pass also stores what it can of the others.
    for op in dag.ops.iter().rev() {
        for output in op.outputs.iter().filter(|output| outputs.contains(&output.id)) {
            builder.place(output.id)?;
        }
    }
    Ok(builder.finish())
}
