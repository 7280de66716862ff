//! Reorder: the same tensor in another layout, type or quantization.

use std::ops::Range;

use super::ends::{self, Ends};
use super::rnn::quantization as rnn;
use super::{Accepted, Fields, Lowering, Primitive, Problem};
use crate::abi::dnnl_primitive_kind_t;
use crate::desc::{MemoryDesc, arg, dims_text};
use crate::error::Result;
use crate::require;

pub use super::parameters::Reorder;

impl Primitive for Reorder {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_reorder
    }

    fn accepts(&self, problem: &Problem) -> Accepted {
        if problem.attr.has_rnn_quantization() {
            return Accepted { rnn_quantization: true, ..Accepted::default() };
        }
        Accepted {
            post_ops: true,
            scales: vec![arg::SRC, arg::DST],
            dynamic_scales: true,
            zero_points: vec![arg::SRC, arg::DST],
            stochastic_rounding: vec![arg::DST],
            runtime_dims: true,
            ..Accepted::default()
        }
    }

    fn resolve(&mut self, problem: &mut Problem) -> Result<()> {
        ends::require_same_dims(problem, arg::DST, arg::SRC)?;
        for id in [arg::SRC, arg::DST] {
            ends::require_layout(problem, id)?;
            let data_type = problem.required(id)?.data_type;
            require!(
                data_type.is_integer() || !problem.attr.zero_points.contains_key(&id),
                "{} is {data_type}, but only an integer tensor has zero points",
                arg::name(id)
            )?;
        }
        if problem.attr.has_rnn_quantization() { rnn::check_reorder(problem) } else { Ok(()) }
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        if lowering.problem.attr.has_rnn_quantization() {
            return rnn::lower_reorder(lowering);
        }
        let (problem, at) = (lowering.problem, lowering.everywhere_in(arg::DST));
        if problem.arguments.len() == 2 && problem.attr.post_ops.0.is_empty() {
            if let Some(ends) = same_bytes(problem).filter(|_| self.crosses_host) {
                lowering.transfer(ends);
                return Ok(());
            }
            let (src, dst) = (lowering.view(arg::SRC)?, lowering.view(arg::DST)?);
            return lowering.run([ends::copy(src.at(&at), dst.at(&at))]);
        }
        lowering.run_result(lowering.dequantized(arg::SRC, &at)?, &at)
    }

    fn describe(&self, problem: &Problem) -> Fields {
        let shape = dims_text(ends::dims(problem, arg::SRC));
        let aux = match super::describe::runtime_mask(problem, arg::SRC) {
            0 => String::new(),
            mask => format!("runtime-dim-mask:{mask}"),
        };
        Fields { tensors: Ends::of(problem).describe(problem), aux, shape }
    }
}

/// The bytes of src and of dst, where each is one run and they hold the elements alike.
fn same_bytes(problem: &Problem) -> Option<[Range<usize>; 2]> {
    let (src, dst) = (problem.desc(arg::SRC)?, problem.desc(arg::DST)?);
    let run = |desc: &MemoryDesc| {
        let bits = [desc.offset, desc.offset + desc.element_count()];
        let [start, end] = bits.map(|element| (element * desc.data_type.bits()) as usize);
        let is_run = desc.is_dense() && !desc.has_padding() && start % 8 == 0 && end % 8 == 0;
        is_run.then_some(start / 8..end / 8)
    };
    let are_alike = src.data_type == dst.data_type && src.same_layout(dst);
    Some([run(src).filter(|_| are_alike)?, run(dst)?])
}
