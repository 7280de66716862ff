//! The grouped matmul of a mixture of experts. Offsets divide the rows of src among the matrices of
//! the weights (variable M), or divide K among the matrices of dst (variable K).

use super::gemm::{self, GemmOperand, Tensors, biased, dot, require_equal_dims};
use super::{Accepted, Lowering, Problem, indices, layout};
use crate::codegen::{Axis, View};
use crate::desc::{ArgId, DataType, Grouping, arg};
use crate::error::Result;
use crate::kernels::Segments;
use crate::plan::Slot;
use crate::{require, unsupported};

/// In a graph, the offsets are a tensor of their own, and src and dst have any strides.
pub const ENDS: ArgId = arg::SRC_1;

/// Whether a matmul is one.
pub fn applies(problem: &Problem) -> bool {
    [arg::SRC, arg::WEIGHTS, arg::DST].into_iter().any(|id| grouping(problem, id).is_some())
}

fn grouping(problem: &Problem, id: ArgId) -> Option<Grouping> {
    match problem.desc(ENDS) {
        Some(ends) if id != arg::WEIGHTS => {
            Some(Grouping { variable_dim: 0, groups: ends.dims[0] })
        }
        _ => problem.desc(id)?.grouping(),
    }
}

fn has_variable_k(problem: &Problem) -> bool {
    grouping(problem, arg::WEIGHTS).is_some()
}

pub fn accepts(problem: &Problem) -> Accepted {
    let grouped = vec![arg::SRC, arg::WEIGHTS, arg::DST];
    if has_variable_k(problem) {
        return Accepted { grouped, ..Accepted::default() };
    }
    // Both would write for the rows that are in no group.
    Accepted { grouped, dropout: false, dynamic_scales: false, ..gemm::accepts(problem) }
}

pub fn resolve(problem: &mut Problem) -> Result<()> {
    let ids = Tensors::of(problem);
    let [src, weights, dst] = ids.descs(problem)?;
    let forms = [(src, arg::SRC), (weights, arg::WEIGHTS), (dst, arg::DST)]
        .map(|(desc, id)| (desc.rank(), grouping(problem, id).map(|it| it.variable_dim)));
    // The other grouped tensor, the one with a matrix for each group, and the dims that must agree.
    let (grouped, stacked, [m, k, n]) = match forms {
        [(2, Some(0)), (3, None), (2, Some(0))] => (arg::DST, arg::WEIGHTS, [0, 1, 2]),
        [(2, Some(1)), (2, Some(0)), (3, None)] => (arg::WEIGHTS, arg::DST, [1, 0, 1]),
        _ => {
            return Err(unsupported!(
                "a grouped matmul has grouped rows of src and dst with 3 dims of weights, or \
                 grouped columns of src and rows of weights with 3 dims of dst, not {src} by \
                 {weights} into {dst}"
            ));
        }
    };
    let groups = |id| grouping(problem, id).map_or(0, |it| it.groups);
    for (id, count) in [(grouped, groups(grouped)), (stacked, problem.required(stacked)?.dims[0])] {
        let (name, wanted) = (arg::name(id), groups(arg::SRC));
        require!(count == wanted, "{name} has {count} groups, but DNNL_ARG_SRC has {wanted}")?;
    }
    require_equal_dims(problem, (arg::SRC, 0), (arg::DST, m))?;
    require_equal_dims(problem, (arg::SRC, 1), (arg::WEIGHTS, k))?;
    require_equal_dims(problem, (arg::WEIGHTS, n), (arg::DST, dst.rank() - 1))?;
    if let Some(bias) = problem.desc(arg::BIAS) {
        if has_variable_k(problem) {
            return Err(unsupported!("a grouped matmul with a variable K has no bias"));
        }
        let wanted = [groups(arg::SRC), dst.dims[1]];
        require!(bias.dims[..] == wanted, "DNNL_ARG_BIAS ({bias}) must have the dims {wanted:?}")?;
    }
    ids.check_types(problem)?;
    problem.resolve_any(arg::WEIGHTS, |open| layout::with_innermost(open, 1))?;
    [arg::BIAS, arg::DST].iter().try_for_each(|&id| problem.resolve_any(id, layout::dense))
}

pub fn lower(lowering: &mut Lowering) -> Result<()> {
    let problem = lowering.problem;
    let [src, _, dst] = Tensors::of(problem).descs(problem)?;
    let Grouping { variable_dim, groups } =
        grouping(problem, arg::SRC).expect("resolving has checked it");
    let mut extents = [src.dims[0], src.dims[1], dst.dims[dst.rank() - 1]];
    // An axis of one value would vanish from the expressions, and its segments with it.
    extents[variable_dim] = extents[variable_dim].max(2);
    let (group, [m, k, n]) = (Axis::new(groups), extents.map(Axis::new));
    let ends = ends(lowering)?;
    let (along, total) = ([m, k][variable_dim], src.dims[variable_dim]);
    let (weights_at, at) = match has_variable_k(problem) {
        true => (indices(&[k, n]), indices(&[group, m, n])),
        false => (indices(&[group, k, n]), indices(&[m, n])),
    };
    let src = GemmOperand::of(lowering, arg::SRC, &indices(&[m, k]))?;
    let weights = GemmOperand::of(lowering, arg::WEIGHTS, &weights_at)?;
    let sum = dot(lowering, src, weights, &[k])?;
    lowering.group = Some(group);
    let stores = lowering.result(biased(lowering, sum, arg::BIAS, &indices(&[group, n])), &at)?;
    lowering.run_in_segments(stores, Segments::new(group, along, total, ends))
}

/// Where the offsets lie side by side.
fn ends(lowering: &mut Lowering) -> Result<Slot> {
    let Some(given) = lowering.optional(ENDS) else {
        return Ok(Slot::Argument { id: arg::SRC, handle: 1 });
    };
    if given == View::dense(given.slot, DataType::S32, &given.dims) && !given.slot.is_scalar() {
        return Ok(given.slot);
    }
    let group = Axis::new(given.dims[0]);
    let copy = lowering.temporary(DataType::S32, &[group])?;
    lowering.run([copy.store(given.at([group]).load())]).map(|()| copy.slot)
}
