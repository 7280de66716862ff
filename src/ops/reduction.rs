//! Reduction along the dims that are 1 in dst.

use super::describe::number;
use super::ends::{self, Ends};
use super::{Accepted, Answer, Fields, Lowering, Primitive, Problem, arithmetic};
use crate::abi::{dnnl_alg_kind_t, dnnl_primitive_kind_t, dnnl_query_t};
use crate::codegen::{Axis, Combine, Expr, Index, Kind};
use crate::desc::{arg, dims_text};
use crate::error::Result;
use crate::require;

pub use super::parameters::{Reduction, ReductionAlgorithm};

impl Reduction {
    fn reduce(&self, src: Expr, axes: &[Axis], into_integer: bool) -> Expr {
        use ReductionAlgorithm::*;
        let (p, epsilon) = (f64::from(self.p.0), self.epsilon.0);
        let powers = || power(src.abs(), p).sum(axes);
        match self.algorithm {
            Max => src.reduce(Combine::Max, axes),
            Min => src.reduce(Combine::Min, axes),
            Sum => arithmetic::extended(&src).sum(axes),
            Mul if into_integer && src.kind() != Kind::Real => integer_product(&src, axes),
            Mul => src.real().reduce(Combine::Product, axes),
            Mean => arithmetic::extended(&src).sum(axes) / Axis::volume(axes) as f64,
            NormMax => power(powers().max(epsilon), p.recip()),
            NormSum => power(powers() + epsilon, p.recip()),
            PowerMax => powers().max(epsilon),
            PowerSum => powers() + epsilon,
        }
    }
}

/// The usual norms need no call of `pow`.
fn power(base: Expr, exponent: f64) -> Expr {
    match exponent {
        0.5 => base.sqrt(),
        1.0 => base,
        2.0 => &base * &base,
        _ => base.pow(exponent),
    }
}

/// Exact, and large enough to saturate where it would wrap.
fn integer_product(src: &Expr, axes: &[Axis]) -> Expr {
    let [exact, rough] =
        [arithmetic::extended(src), src.real()].map(|x| x.reduce(Combine::Product, axes));
    let limit = 2f64.powi(62);
    let capped = rough.min(limit).max(-limit).to(Kind::Long);
    Expr::from(limit).less(rough.abs()).choose(capped, exact)
}

impl Primitive for Reduction {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_reduction
    }

    fn accepts(&self, problem: &Problem) -> Accepted {
        ends::forward_post_ops(problem)
    }

    fn resolve(&mut self, problem: &mut Problem) -> Result<()> {
        use ReductionAlgorithm::*;
        ends::require_broadcasts(problem, arg::DST, arg::SRC)?;
        let (src, algorithm, p) = (problem.required(arg::SRC)?, self.algorithm, self.p.0);
        require!(
            src.dims[..] != *ends::dims(problem, arg::DST),
            "DNNL_ARG_SRC and DNNL_ARG_DST are both {}, so there is nothing to reduce",
            dims_text(&src.dims)
        )?;
        if matches!(algorithm, NormMax | NormSum | PowerMax | PowerSum) {
            require!(p.is_finite() && p >= 1.0, "{algorithm} needs a finite p >= 1, but has {p}")?;
            let data_type = src.data_type;
            require!(
                !data_type.is_integer(),
                "{algorithm} takes floating-point data, not {data_type}"
            )?;
        }
        Ends::of(problem).resolve_layouts(problem)
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        let (src, dst) = (lowering.view(arg::SRC)?, lowering.view(arg::DST)?);
        let axes = Axis::over(&src.dims);
        let reduced = ends::collapsed(&axes, &dst.dims);
        let kept =
            |axis: &Axis| if reduced.contains(axis) { Index::default() } else { axis.into() };
        let value = self.reduce(src.at(&axes).load(), &reduced, dst.data_type.is_integer());
        lowering.run_result(value, &axes.iter().map(kept).collect::<Vec<_>>())
    }

    fn query(&self, _problem: &Problem, what: dnnl_query_t) -> Option<Answer<'_>> {
        Some(match what {
            dnnl_query_t::dnnl_query_alg_kind => dnnl_alg_kind_t::from(self.algorithm).into(),
            dnnl_query_t::dnnl_query_p_f32 => Answer::Float(self.p.0),
            dnnl_query_t::dnnl_query_epsilon_f32 => Answer::Float(self.epsilon.0),
            _ => return None,
        })
    }

    fn describe(&self, problem: &Problem) -> Fields {
        let (ends, p, epsilon) = (Ends::of(problem), number(self.p.0), number(self.epsilon.0));
        Fields {
            tensors: ends.describe(problem),
            aux: format!("alg:{} p:{p} eps:{epsilon}", self.algorithm),
            shape: ends.dims(problem).map(dims_text).join(":"),
        }
    }
}
