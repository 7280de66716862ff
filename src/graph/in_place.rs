//! Finds the outputs of a compiled partition that may overwrite an input.

use super::joining::MAX_SCATTERS;
use super::partition::{Body, Recipe};
use super::{Class, Property};
use crate::abi::dnnl_graph_inplace_pair_t;
use crate::desc::{ArgId, arg};
use crate::ops::partition::{Call, Home, Partition, Stage};
use crate::ops::{Operation, Problem};

/// The copy of its data that a Scatter starts with, where that is from one port to another which
/// is laid out alike. It does nothing if the two have the same storage.
#[derive(Clone, Copy)]
pub struct IdleCopy {
    stage: usize,
    /// The input and the output.
    pub ports: [ArgId; 2],
}

impl IdleCopy {
    /// In the order of their stages.
    pub fn all(problem: &Problem) -> Vec<Self> {
        let stages = partition_of(problem).map_or(&[][..], |partition| &partition.stages);
        let scatter_into = |output: ArgId| {
            stages.iter().position(|stage| {
                stage.call.as_ref().is_some_and(|call| {
                    matches!(call.problem.operation, Operation::Scatter(_))
                        && call.homes.contains(&(arg::DST, Home::Argument(output)))
                })
            })
        };
        let copies = || stages.iter().map_while(Stage::copied_arguments);
        let idle = copies().enumerate().filter_map(|(stage, [(input, data), (output, dst)])| {
            let later = &stages[scatter_into(output)?..];
            let is_idle = input < arg::MULTIPLE_DST
                && data.is_equivalent(dst)
                && copies().filter(|[from, _]| from.0 == input).count() == 1
                && !later.iter().any(|stage| stage.reads(Home::Argument(input)));
            is_idle.then_some(Self { stage, ports: [input, output] })
        });
        idle.take(MAX_SCATTERS).collect()
    }

    /// `copies` are in the order of their stages.
    pub fn remove(copies: &[Self], problem: &mut Problem) {
        if let (Operation::Partition(partition), [_, ..]) = (&mut problem.operation, copies) {
            copies.iter().rev().for_each(|copy| _ = partition.stages.remove(copy.stage));
            partition.label += " in_place:1";
        }
    }
}

fn partition_of(problem: &Problem) -> Option<&Partition> {
    match &problem.operation {
        Operation::Partition(partition) => Some(partition),
        _ => None,
    }
}

pub fn pairs(body: &Body, recipe: &Recipe, copies: &[IdleCopy]) -> Vec<dnnl_graph_inplace_pair_t> {
    let pair = |[read, written]: [ArgId; 2]| {
        let input = &recipe.inputs[(read - arg::MULTIPLE_SRC) as usize];
        let output = &recipe.outputs[(written - arg::MULTIPLE_DST) as usize];
        let pair = dnnl_graph_inplace_pair_t { input_id: input.id, output_id: output.id };
        (input.property != Property::Constant).then_some(pair)
    };
    copies.iter().map(|copy| copy.ports).chain(of_one_pass(body, recipe)).filter_map(pair).collect()
}

/// In one pass, the first result may take the place of an input that is only read at the point
/// being written.
fn of_one_pass(body: &Body, recipe: &Recipe) -> Option<[ArgId; 2]> {
    let problem = &recipe.program.problem;
    let partition = partition_of(problem)?;
    let [stage] = &partition.stages[..] else { return None };
    let Home::Argument(written) = stage.chain.as_ref()?.stored.first()?.1.home else { return None };
    if body.ops.iter().any(|op| matches!(op.kind.class(), Class::View | Class::Lookup)) {
        return None;
    }
    let dst = problem.desc(written)?;
    let (read, _) = (arg::MULTIPLE_SRC..).zip(&recipe.inputs).find(|&(id, input)| {
        let is_alike = problem.desc(id).is_some_and(|src| src.is_equivalent(dst));
        let is_read_apart =
            stage.call.as_ref().is_some_and(|it| reads_apart(it, Home::Argument(id)));
        is_alike && !is_read_apart && input.property != Property::Constant
    })?;
    Some([read, written])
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
