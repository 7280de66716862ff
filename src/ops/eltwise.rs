//! Eltwise: one function of each element.

use super::describe::number;
use super::{Accepted, Answer, Fields, Lowering, Primitive, Problem, ends};
use crate::abi::{dnnl_alg_kind_t, dnnl_primitive_kind_t, dnnl_query_t};
use crate::desc::{ArgId, DataType, EltwiseAlgorithm, arg, dims_text};
use crate::error::Result;
use crate::require;

pub use super::parameters::Eltwise;

impl Eltwise {
    /// The forward tensor that the gradient is computed from.
    pub fn data(&self) -> ArgId {
        if self.algorithm.name().ends_with("use_dst_for_bwd") { arg::DST } else { arg::SRC }
    }

    fn check(&self, data_type: DataType, is_backward: bool) -> Result<()> {
        use EltwiseAlgorithm::*;
        let algorithm = self.algorithm;
        algorithm.check_parameters(self.alpha.0, self.beta.0)?;
        if algorithm == Round {
            require!(!is_backward, "{algorithm} has no backward pass")?;
            let is_wide = matches!(data_type, DataType::F32 | DataType::F64);
            require!(is_wide, "{algorithm} takes f32 or f64, not {data_type}")?;
        }
        let is_piecewise_linear = matches!(algorithm, Relu | Linear | Clip);
        require!(
            !data_type.is_integer() || is_piecewise_linear || self.data() == arg::DST,
            "{algorithm} takes floating-point data, not {data_type}"
        )
    }
}

impl Primitive for Eltwise {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_eltwise
    }

    fn accepts(&self, problem: &Problem) -> Accepted {
        Accepted { dropout: !problem.propagation.is_backward(), ..ends::forward_post_ops(problem) }
    }

    fn resolve(&mut self, problem: &mut Problem) -> Result<()> {
        let is_backward = problem.propagation.is_backward();
        let data = if is_backward { self.data() } else { arg::SRC };
        self.check(problem.required(data)?.data_type, is_backward)?;
        ends::resolve_same_shapes(problem, data)
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        let at = lowering.everywhere_in(ends::Ends::of(lowering.problem).dst);
        let load = |id| lowering.read(id, &at);
        let (alpha, beta) = (self.alpha.0, self.beta.0);
        let value = if lowering.problem.propagation.is_backward() {
            load(arg::DIFF_DST)?.eltwise_backward(&load(self.data())?, self.algorithm, alpha, beta)
        } else {
            load(arg::SRC)?.eltwise(self.algorithm, alpha, beta)
        };
        lowering.run_result(value, &at)
    }

    fn query(&self, _problem: &Problem, what: dnnl_query_t) -> Option<Answer<'_>> {
        Some(match what {
            dnnl_query_t::dnnl_query_alg_kind => dnnl_alg_kind_t::from(self.algorithm).into(),
            dnnl_query_t::dnnl_query_alpha_f32 => Answer::Float(self.alpha.0),
            dnnl_query_t::dnnl_query_beta_f32 => Answer::Float(self.beta.0),
            _ => return None,
        })
    }

    fn describe(&self, problem: &Problem) -> Fields {
        let data = if problem.propagation.is_backward() { self.data() } else { arg::SRC };
        let (alpha, beta) = (number(self.alpha.0), number(self.beta.0));
        Fields {
            tensors: ends::labelled(problem, &[("data", data), ("diff", arg::DIFF_SRC)]),
            aux: format!("alg:{} alpha:{alpha} beta:{beta}", self.algorithm),
            shape: dims_text(ends::dims(problem, data)),
        }
    }
}
