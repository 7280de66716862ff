//! Finds out whether a score is only its raw score times a number.

use super::Attention;
use crate::codegen::{Combine, Expr, Op, Rewrite};

impl Attention {
    /// Where it is positive, the scores in a row's range of keys are their raw scores times this.
    /// It is the same for a whole batch.
    pub(super) fn scale(&self) -> Expr {
        let score = self.score_in_range();
        let scale = match &self.gemms[..] {
            [gemm] if self.is_multiple(score, &gemm.raw) => {
                Rewrite::default().replace(&gemm.raw, 1.0.into()).expr(score)
            }
            _ => 0.0.into(),
        };
        self.key_range.iter().fold(scale, |scale, range| range.is_hidden.choose(scale, 0.0))
    }

    pub(super) fn score_in_range(&self) -> &Expr {
        self.key_range.as_ref().map_or(&self.score, |range| &range.score)
    }

    fn is_multiple(&self, expr: &Expr, raw: &Expr) -> bool {
        let scales = |a, b| self.is_multiple(a, raw) && self.is_uniform(b);
        expr == raw
            || matches!(expr.operands_of(Op::Combine(Combine::Product)), Some([a, b]) if scales(a, b) || scales(b, a))
            || matches!(expr.operands_of(Op::Div), Some([a, b]) if scales(a, b))
    }
}
