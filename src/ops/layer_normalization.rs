//! Layer and RMS normalization: each row of the last dim has one mean and variance.
//!
//! A descriptor that the caller gives for the statistics is listed as the variance.

use super::normalization::{Grouping, Normalization, Parameters, RMS, SCALE, SHIFT};
use super::{Accepted, Answer, Fields, Lowering, Primitive, Problem, Role, ends, indices};
use super::{Propagation, describe};
use crate::abi::{dnnl_primitive_kind_t, dnnl_query_t};
use crate::codegen::Axis;
use crate::desc::{ArgId, DataType, MAX_RANK, MemoryDesc, arg, dims_text};
use crate::error::Result;
use crate::{require, unsupported};

pub use super::parameters::LayerNormalization;

/// The statistics as the caller gave them, or else in src's layout without its last dim.
fn statistics(src: &MemoryDesc, given: Option<&MemoryDesc>) -> Result<MemoryDesc> {
    let (last, data_type) = (src.rank() - 1, given.map_or(DataType::F32, |it| it.data_type));
    let rows = &src.dims[..last];
    if let Some(given) = given {
        require!(
            given.dims[..] == *rows,
            "stat_desc is {}, but must be {}: src without its last dim",
            dims_text(&given.dims),
            dims_text(rows)
        )?;
    }
    if !matches!(data_type, DataType::F32 | DataType::F64) {
        return Err(unsupported!("stat_desc is {data_type}, but statistics are f32 or f64"));
    }
    match (given, src.layout()) {
        (Some(given), _) if !given.is_any() => Ok(given.clone()),
        (_, Some(mut layout)) if layout.blocks.iter().all(|&(dim, _)| dim != last) => {
            layout.order.retain(|&dim| dim != last);
            MemoryDesc::with_layout(rows, data_type, &layout)
        }
        _ => MemoryDesc::row_major(rows, data_type),
    }
}

impl Primitive for LayerNormalization {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_layer_normalization
    }

    fn accepts(&self, problem: &Problem) -> Accepted {
        Normalization::accepts(problem)
    }

    fn resolve(&mut self, problem: &mut Problem) -> Result<()> {
        ends::require_rank(problem, arg::SRC, 2..=MAX_RANK)?;
        ends::resolve_same_shapes(problem, arg::SRC)?;
        let is_typeless = [self.weights_type, self.diff_weights_type].contains(&DataType::Undef);
        if is_typeless && self.normalization.has(SCALE | SHIFT) {
            return Err(unsupported!("the scale and shift, and their gradients, need a data type"));
        }
        let src = problem.required(arg::SRC)?;
        let parameters = Parameters {
            extra_flags: RMS,
            statistics: statistics(src, problem.desc(arg::VARIANCE))?,
            channels: src.dims[src.rank() - 1],
            data_type: self.weights_type,
            diff_type: self.diff_weights_type,
            learns: problem.propagation == Propagation::Backward,
        };
        self.normalization.resolve(problem, parameters)
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        let axes = Axis::over(ends::dims(lowering.problem, arg::SRC));
        let (shared, data) = (vec![axes[axes.len() - 1]], indices(&axes));
        self.normalization
            .lower(lowering, &Grouping { axes, channel_axes: shared.clone(), shared, data })
    }

    fn query(&self, _problem: &Problem, what: dnnl_query_t) -> Option<Answer<'_>> {
        self.normalization.query(what)
    }

    fn queried(&self, problem: &Problem, role: Role, index: i32) -> Option<ArgId> {
        self.normalization.queried(problem, role, index)
    }

    fn describe(&self, problem: &Problem) -> Fields {
        let tensor = |label, id| describe::tensor(problem, label, id);
        let dst = ends::Ends::of(problem).dst;
        let mut tensors =
            vec![tensor("src", arg::SRC), tensor("dst", dst), tensor("stats", arg::VARIANCE)];
        let add_weights = |tensors: &mut Vec<String>, prefix, ids: [ArgId; 2]| {
            for ((name, flag), id) in [("scale", SCALE), ("shift", SHIFT)].into_iter().zip(ids) {
                if self.normalization.has(flag) && problem.desc(id).is_some() {
                    tensors.push(describe::tensor(problem, &format!("{prefix}{name}"), id));
                }
            }
        };
        // A backward pass has no shift, but shows one, which looks like the scale.
        add_weights(&mut tensors, "", [arg::SCALE; 2]);
        tensors.extend(ends::labelled(problem, &[("diff_src", arg::DIFF_SRC)]));
        add_weights(&mut tensors, "diff_", [arg::DIFF_SCALE, arg::DIFF_SHIFT]);
        let shape = dims_text(ends::dims(problem, arg::SRC));
        Fields { tensors, aux: self.normalization.describe(), shape }
    }
}
