//! Concat: tensors end to end along one dim.

use super::sources::{self, sources};
use super::{Accepted, Fields, Lowering, Primitive, Problem, Role, Usage, ends, layout};
use crate::abi::dnnl_primitive_kind_t;
use crate::desc::{ArgId, MemoryDesc, arg, dims_text};
use crate::error::Result;
use crate::{invalid, require};

pub use super::parameters::Concat;

/// The sources, joined along `dim`, with no layout yet.
fn joined(problem: &Problem, dim: usize) -> Result<MemoryDesc> {
    let first = problem.required(arg::MULTIPLE_SRC)?;
    let mut dims = first.dims;
    dims[dim] = 0;
    for (id, source) in sources(problem) {
        let agrees = |other| other == dim || source.dims[other] == dims[other];
        require!(!source.is_any(), "the layout of {} cannot be any", arg::name(id))?;
        require!(
            source.data_type == first.data_type
                && source.rank() == first.rank()
                && (0..first.rank()).all(agrees),
            "{} is {source} and the first source is {first}, but they must have one type, and \
             equal dims apart from dim {dim}",
            arg::name(id)
        )?;
        let total = dims[dim].checked_add(source.dims[dim]);
        dims[dim] = total.ok_or_else(|| invalid!("the sources' dim {dim} adds up to over 2^63"))?;
    }
    MemoryDesc::any(&dims, first.data_type)
}

/// The first blocked layout, where every source then starts on a block. Else the first plain one.
fn choose_layout(problem: &Problem, open: &MemoryDesc, dim: usize) -> Result<MemoryDesc> {
    let descs: Vec<&MemoryDesc> = sources(problem).map(|(_, desc)| desc).collect();
    let starts_on_blocks = |model: &&&MemoryDesc| {
        let block = model.blocking().map_or(1, |blocking| blocking.block_of(dim));
        descs.iter().rev().skip(1).all(|desc| desc.dims[dim] % block == 0)
    };
    let blocked = descs.iter().find(|desc| !desc.is_plain()).filter(starts_on_blocks);
    match blocked.or(descs.iter().find(|desc| desc.is_plain() && !desc.has_zero_dim())) {
        Some(model) => layout::like(open, model),
        None => layout::dense(open),
    }
}

impl Primitive for Concat {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_concat
    }

    fn accepts(&self, problem: &Problem) -> Accepted {
        Accepted { scales: sources(problem).map(|(id, _)| id).collect(), ..Accepted::default() }
    }

    fn resolve(&mut self, problem: &mut Problem) -> Result<()> {
        let dim = ends::checked_axis(problem, arg::MULTIPLE_SRC, self.axis)?;
        let joined = joined(problem, dim)?;
        if problem.desc(arg::DST).is_none() {
            problem.set(arg::DST, joined.clone(), Usage::Output);
        }
        let dst = problem.required(arg::DST)?;
        require!(
            dst.dims == joined.dims,
            "DNNL_ARG_DST is {}, but the sources join to {}",
            dims_text(&dst.dims),
            dims_text(&joined.dims)
        )?;
        if dst.is_any() {
            problem.set(arg::DST, choose_layout(problem, dst, dim)?, Usage::Output);
        }
        Ok(())
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        let (dst, dim, mut start) = (lowering.view(arg::DST)?, self.axis as usize, 0);
        for (id, source) in sources(lowering.problem).filter(|(_, desc)| !desc.has_zero_dim()) {
            let from = lowering.everywhere_in(id);
            let mut to = from.clone();
            to[dim] = from[dim].clone() + start;
            start += source.dims[dim];
            let store = match lowering.problem.attr.scales.contains_key(&id) {
                true => dst.at(to).store(lowering.dequantized(id, &from)?),
                false => ends::copy(lowering.view(id)?.at(from), dst.at(to)),
            };
            lowering.run([store])?;
        }
        Ok(())
    }

    fn queried(&self, _problem: &Problem, role: Role, index: i32) -> Option<ArgId> {
        sources::queried(role, index)
    }

    fn describe(&self, problem: &Problem) -> Fields {
        let shapes: Vec<String> = sources(problem).map(|(_, desc)| dims_text(&desc.dims)).collect();
        let aux = format!("axis:{}", self.axis);
        Fields { tensors: sources::describe(problem), aux, shape: shapes.join(":") }
    }
}
