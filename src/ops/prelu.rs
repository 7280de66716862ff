//! PReLU: a leaky ReLU whose slopes are a tensor, broadcast to src.

use super::{Fields, Lowering, Primitive, Problem, ends, indices};
use crate::abi::dnnl_primitive_kind_t;
use crate::codegen::{Axis, Expr};
use crate::desc::{arg, dims_text};
use crate::error::Result;

pub use super::parameters::Prelu;

impl Primitive for Prelu {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_prelu
    }

    fn resolve(&mut self, problem: &mut Problem) -> Result<()> {
        ends::require_layout(problem, arg::SRC)?;
        ends::require_broadcasts(problem, arg::WEIGHTS, arg::SRC)?;
        ends::order_like(problem, arg::WEIGHTS, arg::SRC)?;
        if !problem.propagation.is_backward() {
            return ends::mirror(problem, arg::DST, arg::SRC);
        }
        ends::mirror(problem, arg::DIFF_DST, arg::SRC)?;
        ends::mirror(problem, arg::DIFF_SRC, arg::DIFF_DST)?;
        ends::mirror(problem, arg::DIFF_WEIGHTS, arg::WEIGHTS)
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        let axes = Axis::over(ends::dims(lowering.problem, arg::SRC));
        let (at, weights) = (indices(&axes), lowering.view(arg::WEIGHTS)?);
        let (src, slope) = (lowering.read(arg::SRC, &at)?, weights.broadcast_at(&at).load());
        let is_positive = Expr::from(0.0).less(&src);
        if !lowering.problem.propagation.is_backward() {
            return lowering.run_result(is_positive.choose(&src, &src * slope), &at);
        }
        let diff = lowering.read(arg::DIFF_DST, &at)?;
        let shared = ends::collapsed(&axes, &weights.dims);
        let diff_slope = is_positive.choose(0.0, &diff * src).sum(&shared);
        let stores = [
            lowering.view(arg::DIFF_WEIGHTS)?.broadcast_at(&at).store(diff_slope),
            lowering.view(arg::DIFF_SRC)?.at(&at).store(is_positive.choose(&diff, &diff * slope)),
        ];
        lowering.run(stores)
    }

    fn describe(&self, problem: &Problem) -> Fields {
        let tensors = [
            ("data", arg::SRC),
            ("wei", arg::WEIGHTS),
            ("diff", arg::DIFF_SRC),
            ("diff_wei", arg::DIFF_WEIGHTS),
        ];
        let shape = [arg::SRC, arg::WEIGHTS].map(|id| dims_text(ends::dims(problem, id))).join(":");
        Fields { tensors: ends::labelled(problem, &tensors), aux: String::new(), shape }
    }
}
