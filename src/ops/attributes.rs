//! Which attributes a primitive takes, their rules, and the tensors that they imply.

use std::collections::BTreeMap;

use super::layout::{channels_last, dense, like};
use super::{Problem, Usage};
use crate::desc::{
    ArgId, Attr, BinaryAlgorithm, DataType, Dims, Format, MemoryDesc, PostOp, Quantization,
    QuantizationMode, RUNTIME_DIM, arg,
};
use crate::error::Result;
use crate::{require, unsupported};

/// What a primitive takes beyond dense tensors of known shape. The default is nothing.
///
/// The fpmath, accumulation, deterministic and scratchpad modes suit every primitive: results
/// are always reproducible, and never less precise than a mode allows.
#[derive(Clone, Debug, Default)]
pub struct Accepted {
    /// The eltwise, binary, PReLU and sum post-ops, on the result: dst, or else diff_src.
    pub post_ops: bool,
    /// The primitive itself lists this post-op's tensors.
    pub depthwise: bool,
    pub scales: Vec<ArgId>,
    /// Whether dst's scales may be computed, and so be an output.
    pub dynamic_scales: bool,
    pub zero_points: Vec<ArgId>,
    pub precomputed_reductions: Vec<ArgId>,
    /// On the result, as post-ops are.
    pub dropout: bool,
    pub stochastic_rounding: Vec<ArgId>,
    /// The primitive itself checks these.
    pub rnn_quantization: bool,
    pub runtime_dims: bool,
    pub sparse: Vec<ArgId>,
    pub grouped: Vec<ArgId>,
    pub host_scalars: Vec<ArgId>,
}

/// Whether the argument belongs to an attribute.
pub(super) fn implies(id: ArgId) -> bool {
    id >= arg::SCALES || (arg::DROPOUT_OFFSET..arg::MULTIPLE_SRC).contains(&id)
}

/// The output that post-ops and dropout act on.
pub(super) fn result_id(problem: &Problem) -> ArgId {
    if problem.propagation.is_backward() { arg::DIFF_SRC } else { arg::DST }
}

pub(super) fn depthwise_position(attr: &Attr) -> Option<usize> {
    attr.post_ops.0.iter().position(|post_op| matches!(post_op, PostOp::Depthwise { .. }))
}

pub(super) fn resolve(problem: &mut Problem, accepted: &Accepted) -> Result<()> {
    refuse_others(problem, accepted)?;
    resolve_post_ops(problem)?;
    resolve_dropout(problem)?;
    let attr = &problem.attr;
    for (kind, entries) in [
        (arg::SCALES, attr.scales.clone()),
        (arg::ZERO_POINTS, attr.zero_points.clone()),
        (arg::PRECOMPUTED_REDUCTIONS, attr.precomputed_reductions.clone()),
    ] {
        for (id, quantization) in entries {
            resolve_quantization(problem, kind, id, &quantization)?;
        }
    }
    if !problem.attr.rounding.is_empty() {
        problem.set(arg::ROUNDING_SEED, scalar(DataType::S32, false)?, Usage::Input);
    }
    Ok(())
}

fn refuse_others(problem: &Problem, accepted: &Accepted) -> Result<()> {
    fn only<T>(what: &str, given: &BTreeMap<ArgId, T>, accepted: &[ArgId]) -> Result<()> {
        match given.keys().find(|id| !accepted.contains(id)) {
            Some(&id) => Err(unsupported!("{what} cannot be set for {}", arg::name(id))),
            None => Ok(()),
        }
    }
    let attr = &problem.attr;
    only("scales", &attr.scales, &accepted.scales)?;
    only("zero points", &attr.zero_points, &accepted.zero_points)?;
    only("precomputed reductions", &attr.precomputed_reductions, &accepted.precomputed_reductions)?;
    only("stochastic rounding", &attr.rounding, &accepted.stochastic_rounding)?;

    let is_dynamic = |scales: &Quantization| scales.mode != QuantizationMode::Static;
    for (what, is_set, is_accepted) in [
        ("a post-op", !attr.post_ops.0.is_empty(), accepted.post_ops),
        ("the depthwise post-op", depthwise_position(attr).is_some(), accepted.depthwise),
        ("dropout", attr.dropout.is_some(), accepted.dropout),
        ("RNN quantization", attr.has_rnn_quantization(), accepted.rnn_quantization),
        (
            "dynamic quantization",
            attr.scales.get(&arg::DST).is_some_and(is_dynamic),
            accepted.dynamic_scales,
        ),
    ] {
        if is_set && !is_accepted {
            return Err(unsupported!("{what} is not supported"));
        }
    }
    Ok(())
}

fn resolve_post_ops(problem: &mut Problem) -> Result<()> {
    let depthwise = depthwise_position(&problem.attr);
    let mut post_ops = std::mem::take(&mut problem.attr.post_ops.0);
    for (position, post_op) in post_ops.iter_mut().enumerate() {
        let result = match depthwise {
            Some(later) if position < later => arg::POST_OP_DW | arg::SRC,
            _ => result_id(problem),
        };
        let result = problem.required(result)?.clone();
        match post_op {
            PostOp::Sum { data_type, .. } => {
                if *data_type != DataType::Undef && data_type.bits() != result.data_type.bits() {
                    return Err(unsupported!(
                        "the sum post-op cannot read {} as {}, which differs in size",
                        result.data_type.name(),
                        data_type.name()
                    ));
                }
            }
            PostOp::Binary { algorithm, src1, src2 } => {
                resolve_operand(problem, arg::post_op(position) | arg::SRC_1, src1, &result)?;
                if *algorithm == BinaryAlgorithm::Select {
                    let id = arg::post_op(position) | arg::SRC_2;
                    resolve_operand(problem, id, src2, &result)?;
                }
            }
            PostOp::Prelu { mask } => {
                let dims = masked(&result.dims, *mask);
                let weights = channels_last(&MemoryDesc::row_major(&dims, DataType::F32)?)?;
                problem.set(arg::post_op(position) | arg::WEIGHTS, weights, Usage::Input);
            }
            PostOp::Eltwise { .. } | PostOp::Depthwise { .. } => {}
        }
    }
    problem.attr.post_ops.0 = post_ops;
    Ok(())
}

/// Lists a tensor that is broadcast to the result. The attribute keeps the chosen layout too,
/// since callers read it back from there.
fn resolve_operand(
    problem: &mut Problem,
    id: ArgId,
    operand: &mut MemoryDesc,
    result: &MemoryDesc,
) -> Result<()> {
    require!(
        !operand.dims.is_empty(),
        "{} is required, but its descriptor is empty",
        arg::name(id)
    )?;
    let is_grouped_alike = result.grouping().is_some() && operand.grouping() == result.grouping();
    if operand.grouping().is_some() && !is_grouped_alike {
        return Err(unsupported!("{} ({operand}) is not grouped as the result is", arg::name(id)));
    }
    if operand.is_sparse() && !is_grouped_alike || operand.has_runtime_dims_or_strides() {
        return Err(unsupported!("{} must be dense, with dims that are known", arg::name(id)));
    }
    let fits = |(&own, &full): (&i64, &i64)| own == 1 || own == full || full == RUNTIME_DIM;
    require!(
        operand.format == Format::HostScalar
            || has_value_for_each_group(operand, result)
            || operand.dims.len() == result.dims.len()
                && operand.dims.iter().zip(&result.dims).all(fits),
        "{} has dims {:?}, which do not broadcast to the result's {:?}",
        arg::name(id),
        operand.dims,
        result.dims
    )?;
    problem.set(id, operand.clone(), Usage::Input);
    problem.resolve_any(id, |open| {
        if open.dims == result.dims { like(open, result) } else { dense(open) }
    })?;
    *operand = problem.required(id)?.clone();
    Ok(())
}

/// Whether a post-op's operand is `[groups, 1]`, even where `result` has as many rows as groups.
pub(super) fn has_value_for_each_group(operand: &MemoryDesc, result: &MemoryDesc) -> bool {
    !operand.is_sparse() && result.grouping().is_some_and(|it| operand.dims[..] == [it.groups, 1])
}

fn resolve_dropout(problem: &mut Problem) -> Result<()> {
    let Some(mut dropout) = problem.attr.dropout.clone() else { return Ok(()) };
    if !dropout.mask.dims.is_empty() {
        let (id, result) = (arg::DROPOUT_MASK, problem.required(result_id(problem))?.clone());
        require!(
            dropout.mask.dims == result.dims,
            "the dropout mask has dims {:?}, but the result has {:?}",
            dropout.mask.dims,
            result.dims
        )?;
        // A backward pass draws the mask again from the seed.
        let usage = if problem.propagation.is_backward() { Usage::Unused } else { Usage::Output };
        resolve_operand(problem, id, &mut dropout.mask, &result)?;
        problem.set(id, dropout.mask.clone(), usage);
    }
    let mut list = |id, data_type| {
        scalar(data_type, dropout.on_host).map(|desc| problem.set(id, desc, Usage::Input))
    };
    list(arg::DROPOUT_PROBABILITY, DataType::F32)?;
    list(arg::DROPOUT_SEED, dropout.seed_type)?;
    if dropout.has_offset {
        list(arg::DROPOUT_OFFSET, DataType::S64)?;
    }
    problem.attr.dropout = Some(dropout);
    Ok(())
}

/// The tensor that the scales or zero points of `id` describe. Under a depthwise post-op, dst's
/// describe what the post-op reads, and the post-op's describe dst.
fn quantized_id(problem: &Problem, id: ArgId) -> ArgId {
    let between = arg::POST_OP_DW | arg::SRC;
    match id {
        arg::DST if problem.desc(between).is_some() => between,
        _ if id == arg::POST_OP_DW | arg::DST => arg::DST,
        _ => id,
    }
}

/// Lists the values as a row-major tensor of the described one's rank, which is how flat memory
/// holds them too.
fn resolve_quantization(
    problem: &mut Problem,
    kind: ArgId,
    id: ArgId,
    quantization: &Quantization,
) -> Result<()> {
    let Quantization { mask, groups, data_type, on_host, mode } = quantization;
    let name = || arg::name(kind | id);
    let mut dims = masked(&problem.required(quantized_id(problem, id))?.dims, *mask);
    let rank = dims.len();
    require!(groups.len() <= rank, "{} has {} groups for {rank} dims", name(), groups.len())?;
    let is_computed = *mode != QuantizationMode::Static && id == arg::DST;
    // Checkpoints have a short last block wherever their dims are not round.
    let needs_whole_groups = is_computed || kind == arg::PRECOMPUTED_REDUCTIONS;
    for (dim, &group) in (rank - groups.len()..).zip(groups) {
        let is_known = mask >> dim & 1 == 1 && dims[dim] != RUNTIME_DIM;
        if is_known && (group < 1 || needs_whole_groups && dims[dim] % group != 0) {
            let extent = dims[dim];
            return Err(unsupported!("{}: groups of {group} do not divide {extent}", name()));
        }
        if is_known {
            dims[dim] = dims[dim] / group + i64::from(dims[dim] % group > 0);
        }
    }
    require!(!on_host || *mask == 0, "{} is a host scalar, so its mask must be 0", name())?;
    let desc = if *on_host {
        scalar(*data_type, true)?
    } else {
        MemoryDesc::row_major(&dims, *data_type)?
    };
    if is_computed && *on_host {
        return Err(unsupported!("{} is computed, so it cannot be a host scalar", name()));
    }
    problem.set(kind | id, desc, if is_computed { Usage::Output } else { Usage::Input });
    Ok(())
}

/// `dims`, with 1 for each whose bit is clear.
fn masked(dims: &[i64], mask: i32) -> Dims {
    dims.iter().enumerate().map(|(bit, &dim)| if mask >> bit & 1 == 1 { dim } else { 1 }).collect()
}

fn scalar(data_type: DataType, on_host: bool) -> Result<MemoryDesc> {
    if on_host {
        MemoryDesc::host_scalar(data_type)
    } else {
        MemoryDesc::row_major(&[1], data_type)
    }
}
