//! Finds out whether a score is only its raw score times a number.

use super::Attention;
use crate::codegen::{Combine, Expr, Op, Rewrite};

impl Attention {
    /// What the raw scores in a row's range of keys are multiplied by, if nothing else is done to
    /// them. It is the same for a whole batch.
    pub(super) fn scale(&self) -> Option<Expr> {
        match (&self.gemms[..], &self.scores_in_range()[..]) {
            ([gemm], [score]) if self.is_multiple(score, &gemm.raw) => {
                Some(Rewrite::default().replace(&gemm.raw, 1.0.into()).expr(score))
            }
            _ => None,
        }
    }

    fn is_multiple(&self, expr: &Expr, raw: &Expr) -> bool {
        let scales = |a, b| self.is_multiple(a, raw) && self.is_uniform(b);
        expr == raw
            || matches!(expr.operands_of(Op::Combine(Combine::Product)), Some([a, b]) if scales(a, b) || scales(b, a))
            || matches!(expr.operands_of(Op::Div), Some([a, b]) if scales(a, b))
    }
}
