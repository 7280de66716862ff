//! Reorder: the same tensor in another layout, type or quantization.

use super::ends::{self, Ends};
use super::rnn::quantization as rnn;
use super::{Accepted, Fields, Lowering, Primitive, Problem};
use crate::abi::dnnl_primitive_kind_t;
use crate::desc::{arg, dims_text};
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
