//! Softmax, and its logarithm, along one axis.

use super::{Accepted, Answer, Fields, Lowering, Primitive, Problem, ends, indices};
use crate::abi::{dnnl_alg_kind_t, dnnl_primitive_kind_t, dnnl_query_t};
use crate::codegen::{About, Axis, Combine, Expr};
use crate::desc::{ArgId, arg, dims_text};
use crate::error::Result;

pub use super::parameters::{Softmax, SoftmaxAlgorithm};

/// For each row, the logarithm of the sum of its exponentials. Only a graph asks for them.
pub const STATS: ArgId = arg::DST_1;

impl Softmax {
    pub fn new(algorithm: SoftmaxAlgorithm, axis: i32) -> Self {
        Self { algorithm, axis }
    }

    /// The result, and the row's statistic.
    fn forward(&self, src: Expr, row: &[Axis]) -> [Expr; 2] {
        let row_max = src.reduce(Combine::Max, row);
        let exp = About::Exp.term(&src, &row_max);
        let row_sum = exp.sum(row);
        let result = match self.algorithm {
            SoftmaxAlgorithm::Log => src - &row_max - row_sum.log(),
            _ => exp * (Expr::from(1.0) / &row_sum),
        };
        [result, &row_max + row_sum.log()].map(|value| match self.algorithm {
            SoftmaxAlgorithm::InfAsZero => row_max.equals(f32::NEG_INFINITY).choose(0.0, value),
            _ => value,
        })
    }

    fn backward(&self, dst: Expr, diff: Expr, row: &[Axis]) -> Expr {
        match self.algorithm {
            SoftmaxAlgorithm::Log => &diff - dst.exp() * diff.sum(row),
            _ => &dst * (&diff - (&diff * &dst).sum(row)),
        }
    }
}

impl Primitive for Softmax {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_softmax
    }

    fn accepts(&self, problem: &Problem) -> Accepted {
        if problem.propagation.is_backward() {
            return Accepted::default();
        }
        let scales = vec![arg::SRC, arg::DST];
        Accepted { post_ops: true, scales, dropout: true, ..Accepted::default() }
    }

    fn resolve(&mut self, problem: &mut Problem) -> Result<()> {
        ends::checked_axis(problem, arg::DST, self.axis)?;
        if problem.propagation.is_backward() {
            ends::require_layout(problem, arg::DST)?;
            ends::mirror(problem, arg::DIFF_DST, arg::DST)?;
            return ends::mirror(problem, arg::DIFF_SRC, arg::DIFF_DST);
        }
        ends::resolve_same_shapes(problem, arg::DST)
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        let axes = Axis::over(ends::dims(lowering.problem, arg::DST));
        let (row, at) = ([axes[self.axis as usize]], indices(&axes));
        let load = |id| lowering.read(id, &at);
        if lowering.problem.propagation.is_backward() {
            let value = self.backward(load(arg::DST)?, load(arg::DIFF_DST)?, &row);
            return lowering.run_result(value, &at);
        }
        let [value, statistic] = self.forward(load(arg::SRC)?, &row);
        let mut stores = lowering.result(lowering.times_src_scale(value, &at), &at)?;
        stores.extend(lowering.optional(STATS).map(|it| it.broadcast_at(&at).store(statistic)));
        lowering.run(stores)
    }

    fn query(&self, _problem: &Problem, what: dnnl_query_t) -> Option<Answer<'_>> {
        Some(match what {
            dnnl_query_t::dnnl_query_alg_kind => dnnl_alg_kind_t::from(self.algorithm).into(),
            dnnl_query_t::dnnl_query_axis_s32 => Answer::Int(self.axis),
            _ => return None,
        })
    }

    fn describe(&self, problem: &Problem) -> Fields {
        let src = ends::Ends::of(problem).src;
        let tensors = [("src", src), ("dst", arg::DST), ("diff_dst", arg::DIFF_DST)];
        Fields {
            tensors: ends::labelled(problem, &tensors),
            aux: format!("alg:{} axis:{}", self.algorithm, self.axis),
            shape: dims_text(ends::dims(problem, arg::DST)),
        }
    }
}
