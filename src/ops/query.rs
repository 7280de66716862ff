//! What a primitive descriptor answers about its problem.

use super::answer::{Answer, Role};
use super::dispatch::primitive_of;
use super::{Problem, Propagation, Usage, attributes};
use crate::abi::{dnnl_prop_kind_t, dnnl_query_t};
use crate::desc::{ArgId, arg};
use crate::error::Result;
use crate::{require, unsupported};

/// Answers all but what only the runtime knows: engines, the implementation, the scratchpad and
/// cache blob ids. A query that is foreign to the primitive is unimplemented.
pub fn query(problem: &Problem, what: dnnl_query_t, index: i32) -> Result<Answer<'_>> {
    use dnnl_query_t as Query;
    let primitive = primitive_of(&problem.operation);
    let tensor = |role| {
        Answer::Desc(primitive.queried(problem, role, index).and_then(|id| problem.desc(id)))
    };
    Ok(match what {
        Query::dnnl_query_primitive_kind => Answer::Int(primitive.kind().0),
        Query::dnnl_query_num_of_inputs_s32 => count(problem, Usage::Input),
        Query::dnnl_query_num_of_outputs_s32 => count(problem, Usage::Output),
        Query::dnnl_query_prop_kind if problem.propagation != Propagation::Undef => {
            Answer::Int(dnnl_prop_kind_t::from(problem.propagation).0)
        }
        Query::dnnl_query_src_md => tensor(Role::Src),
        Query::dnnl_query_diff_src_md => tensor(Role::DiffSrc),
        Query::dnnl_query_weights_md => tensor(Role::Weights),
        Query::dnnl_query_diff_weights_md => tensor(Role::DiffWeights),
        Query::dnnl_query_dst_md => tensor(Role::Dst),
        Query::dnnl_query_diff_dst_md => tensor(Role::DiffDst),
        Query::dnnl_query_workspace_md => {
            require!(index == 0, "there is one workspace, so index {index} is out of range")?;
            Answer::Desc(problem.desc(arg::WORKSPACE))
        }
        Query::dnnl_query_exec_arg_md => {
            // oneDNN counts a PReLU post-op's weights, but has no descriptor for them.
            let is_prelu = index > arg::post_op(0) && index % arg::post_op(0) == arg::WEIGHTS;
            let is_shown = (is_tensor(index) && !is_prelu) || index == arg::DROPOUT_MASK;
            Answer::Desc(problem.desc(index).filter(|_| is_shown))
        }
        _ => primitive.query(problem, what).ok_or_else(|| {
            unsupported!("{} has no answer to query {}", problem.operation.name(), what.0)
        })?,
    })
}

/// Scales, seeds and their like are arguments, but queries neither count nor describe them.
fn is_tensor(id: ArgId) -> bool {
    let quantization = arg::SCALES | arg::ZERO_POINTS;
    !attributes::implies(id) || id >= arg::POST_OP_DW && id & quantization == 0
}

fn count(problem: &Problem, usage: Usage) -> Answer<'_> {
    let counted = problem.arguments.iter().filter(|it| it.usage == usage && is_tensor(it.id));
    Answer::Int(counted.count() as i32)
}
