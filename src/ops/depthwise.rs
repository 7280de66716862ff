//! The depthwise post-op: a second convolution, which reads the first one's result from scratch.

use super::attributes::depthwise_position;
use super::gemm::{Sliding, Tensors, biased};
use super::{Accepted, Lowering, Problem, Usage, Window, describe, layout};
use crate::codegen::{Expr, Index};
use crate::desc::{ArgId, DataType, MemoryDesc, PostOp, arg};
use crate::error::Result;
use crate::{invalid, require, unsupported};

pub const SRC: ArgId = arg::POST_OP_DW | arg::SRC;
const WEIGHTS: ArgId = arg::POST_OP_DW | arg::WEIGHTS;
const BIAS: ArgId = arg::POST_OP_DW | arg::BIAS;

/// What a convolution accepts once it has this post-op.
pub fn accepts(mut accepted: Accepted) -> Accepted {
    accepted.scales.extend([WEIGHTS, arg::POST_OP_DW | arg::DST]);
    Accepted { depthwise: true, dynamic_scales: false, ..accepted }
}

/// The caller's dst describes what the post-op reads. It moves to [`SRC`], and dst becomes what
/// the post-op writes.
pub fn resolve(problem: &mut Problem) -> Result<()> {
    let (position, _) = find(problem)?;
    let (before, rest) = problem.attr.post_ops.0.split_at(position);
    if before.iter().any(|post_op| matches!(post_op, PostOp::Sum { .. })) {
        return Err(unsupported!("a sum post-op cannot come before the depthwise post-op"));
    }
    if rest[1..].iter().any(|post_op| matches!(post_op, PostOp::Depthwise { .. })) {
        return Err(unsupported!("there can be only one depthwise post-op"));
    }
    let PostOp::Depthwise { weights, bias, dst, kernel, stride, .. } = rest[0] else {
        return Ok(());
    };
    if problem.desc(SRC).is_some() {
        return Ok(());
    }
    let given = problem.required(arg::DST)?.clone();
    let mut dims = given.dims;
    dims[2..].iter_mut().for_each(|dim| *dim = (*dim as u64).div_ceil(stride as u64) as i64);
    let weights_dims = [vec![dims[1], 1, 1], vec![kernel; given.rank() - 2]].concat();
    let weights =
        layout::convolution_weights(&MemoryDesc::any(&weights_dims, weights)?, given.rank())?;
    problem.set(SRC, layout::like(&given, &given)?, Usage::Unused);
    problem.set(WEIGHTS, weights, Usage::Input);
    if bias != DataType::Undef {
        problem.set(BIAS, MemoryDesc::row_major(&dims[1..2], bias)?, Usage::Input);
    }
    problem.set(arg::DST, given.layout_for(&dims, dst)?, Usage::Output);
    Tensors { src: SRC, weights: WEIGHTS, bias: BIAS, dst: arg::DST }.check_types(problem)
}

/// Plans all that follows the first convolution, whose element `at` is `value`.
pub fn lower(lowering: &mut Lowering, value: Expr, at: &[Index]) -> Result<()> {
    let problem = lowering.problem;
    let (position, window) = find(problem)?;
    let between = lowering.scratch_like(problem.required(SRC)?)?;
    let value = lowering.post_ops(0..position, value, at, &between.at(at))?;
    let store = between.at(at).store(lowering.quantized(arg::DST, value, at));
    lowering.run([store])?;

    let (weights, dst) = (lowering.view(WEIGHTS)?, problem.required(arg::DST)?);
    let sliding = Sliding::new(&window, false, [&between.dims, &weights.dims, &dst.dims]);
    let (sum, at) = sliding.gather(lowering, (arg::DST, &between), (WEIGHTS, &weights))?;
    lowering.run_result(biased(lowering, sum, BIAS, &at[1..2]), &at)
}

/// The post-op's tensors in a verbose line, if there is one.
pub fn verbose_tensors(problem: &Problem) -> Vec<String> {
    let labels = [("src_fused", SRC), ("wei_fused", WEIGHTS), ("bia_fused", BIAS)];
    let labels = labels.into_iter().filter(|_| problem.desc(SRC).is_some());
    labels.map(|(label, id)| describe::tensor(problem, label, id)).collect()
}

/// The post-op's position and window. The right padding is whatever dst's dims imply.
fn find(problem: &Problem) -> Result<(usize, Window)> {
    let found = depthwise_position(&problem.attr).map(|at| (at, &problem.attr.post_ops.0[at]));
    let Some((position, &PostOp::Depthwise { kernel, stride, padding, .. })) = found else {
        return Err(invalid!("there is no depthwise post-op"));
    };
    require!(
        (0..kernel).contains(&padding) && stride > 0 && i32::try_from(kernel.max(stride)).is_ok(),
        "the depthwise post-op cannot have kernel {kernel}, stride {stride} and padding {padding}"
    )?;
    let each = |value| std::iter::repeat_n(value, 3).collect();
    let window = Window {
        strides: each(stride),
        dilations: each(0),
        padding_left: each(padding),
        ..Window::default()
    };
    Ok((position, window))
}
