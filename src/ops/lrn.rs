//! Local response normalization: `src * (k + alpha * mean of the neighbours' squares) ^ -beta`.

use super::describe::number;
use super::{Answer, Fields, Lowering, Primitive, Problem, ends};
use crate::abi::{dnnl_alg_kind_t, dnnl_primitive_kind_t, dnnl_query_t};
use crate::codegen::{Axis, Expr, Index, View};
use crate::desc::{MAX_RANK, arg};
use crate::error::Result;
use crate::require;

pub use super::parameters::{Lrn, LrnAlgorithm};

impl Lrn {
    fn window_dims(&self, rank: usize) -> std::ops::Range<usize> {
        if self.algorithm == LrnAlgorithm::AcrossChannels { 1..2 } else { 2..rank }
    }

    /// Alpha over the size of a window, however much of it is outside the tensor.
    fn gain(&self, rank: usize) -> f64 {
        f64::from(self.alpha.0) / (self.local_size as f64).powi(self.window_dims(rank).len() as i32)
    }

    /// The sum of `term` over the window around `at`. As in oneDNN, the window of an even size
    /// is that of the odd size below it.
    fn window_sum(&self, view: &View, at: &[Index], term: fn(Expr) -> Expr) -> Expr {
        let (mut neighbour, mut taps) = (at.to_vec(), Vec::new());
        for dim in self.window_dims(at.len()) {
            let reach = ((self.local_size - 1) / 2).min(view.dims[dim] - 1);
            let tap = Axis::new(2 * reach + 1);
            neighbour[dim] = at[dim].clone() + tap - reach;
            taps.push(tap);
        }
        term(view.at(neighbour).load().real()).sum(&taps)
    }

    /// What is raised to `-beta`, and the result of that.
    fn base_and_factor(&self, src: &View, at: &[Index]) -> (Expr, Expr) {
        let base = self.window_sum(src, at, |x| &x * &x) * self.gain(at.len()) + self.k.0;
        // The usual exponent is much cheaper as two roots.
        let factor = match self.beta.0 {
            0.75 => base.rsqrt() * base.rsqrt().sqrt(),
            beta => base.pow(-beta),
        };
        (base, factor)
    }
}

impl Primitive for Lrn {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_lrn
    }

    fn resolve(&mut self, problem: &mut Problem) -> Result<()> {
        ends::require_rank(problem, arg::SRC, 2..=MAX_RANK)?;
        require!(self.local_size > 0, "local_size is {}, but must be positive", self.local_size)?;
        ends::resolve_same_shapes(problem, arg::SRC)
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        let (problem, at) = (lowering.problem, lowering.everywhere_in(arg::SRC));
        let (src, value) = (lowering.view(arg::SRC)?, lowering.read(arg::SRC, &at)?);
        let (base, factor) = self.base_and_factor(&src, &at);
        if !problem.propagation.is_backward() {
            return lowering.run_result(value * factor, &at);
        }
        // Each element's pull on its neighbours goes through scratch, so windows are not nested.
        let wide = problem.required(arg::SRC)?.layout_for(&src.dims, ends::real_type(problem))?;
        let pulls = lowering.scratch_like(&wide)?;
        let direct = lowering.read(arg::DIFF_DST, &at)? * factor;
        lowering.run([pulls.at(&at).store(&direct * &value / base)])?;
        let slope = 2.0 * f64::from(self.beta.0) * self.gain(at.len());
        lowering.run_result(direct - value * self.window_sum(&pulls, &at, |x| x) * slope, &at)
    }

    fn query(&self, _problem: &Problem, what: dnnl_query_t) -> Option<Answer<'_>> {
        Some(match what {
            dnnl_query_t::dnnl_query_alg_kind => dnnl_alg_kind_t::from(self.algorithm).into(),
            dnnl_query_t::dnnl_query_local_size_s64 => Answer::Long(self.local_size),
            dnnl_query_t::dnnl_query_alpha_f32 => Answer::Float(self.alpha.0),
            dnnl_query_t::dnnl_query_beta_f32 => Answer::Float(self.beta.0),
            dnnl_query_t::dnnl_query_k_f32 => Answer::Float(self.k.0),
            _ => return None,
        })
    }

    fn describe(&self, problem: &Problem) -> Fields {
        let image = ends::image_shape(ends::dims(problem, arg::SRC));
        Fields {
            tensors: ends::labelled(problem, &[("data", arg::SRC), ("diff", arg::DIFF_SRC)]),
            aux: format!(
                "alg:{} alpha:{} k:{}",
                self.algorithm,
                number(self.alpha.0),
                number(self.k.0)
            ),
            shape: format!("{image}ls{}beta{}", self.local_size, number(self.beta.0)),
        }
    }
}
