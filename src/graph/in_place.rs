//! Finds the outputs of a compiled partition that may overwrite an input.

use super::partition::{Body, Recipe};
use super::{Class, Property};
use crate::abi::dnnl_graph_inplace_pair_t;
use crate::desc::arg;
use crate::ops::Operation;
use crate::ops::partition::{Call, Home};

/// In one pass, the first result may take the place of an input that is only read at the point
/// being written.
pub fn pair(body: &Body, recipe: &Recipe) -> Option<dnnl_graph_inplace_pair_t> {
    let problem = &recipe.program.problem;
    let Operation::Partition(partition) = &problem.operation else { return None };
    let [stage] = &partition.stages[..] else { return None };
    let Home::Argument(written) = stage.chain.as_ref()?.stored.first()?.1.home else { return None };
    if body.ops.iter().any(|op| op.kind.class() == Class::View) {
        return None;
    }
    let dst = problem.desc(written)?;
    let (_, input) = (arg::MULTIPLE_SRC..).zip(&recipe.inputs).find(|&(id, input)| {
        let is_alike = problem.desc(id).is_some_and(|src| src.is_equivalent(dst));
        let is_read_apart =
            stage.call.as_ref().is_some_and(|it| reads_apart(it, Home::Argument(id)));
        is_alike && !is_read_apart && input.property != Property::Constant
    })?;
    let output = &recipe.outputs[(written - arg::MULTIPLE_DST) as usize];
    Some(dnnl_graph_inplace_pair_t { input_id: input.id, output_id: output.id })
}

/// Whether a call reads `home` other than as the argument that its primitive may overwrite.
fn reads_apart(call: &Call, home: Home) -> bool {
    use Operation::*;
    let is_backward = call.problem.propagation.is_backward();
    let overwritable = match call.problem.operation {
        Softmax(_) | LayerNormalization(_) | GroupNormalization(_) => {
            Some(if is_backward { arg::DIFF_DST } else { arg::SRC })
        }
        _ => None,
    };
    call.homes.iter().any(|&(id, own)| own == home && Some(id) != overwritable)
}
