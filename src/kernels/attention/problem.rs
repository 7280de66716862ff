//! What attention computes.

use crate::codegen::{Axis, Expr, Store};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::candidates::decline_unless;
use crate::kernels::space;

/// A raw score: the sum of `query * key` over `depth`.
#[derive(Clone)]
pub struct ScoreGemm {
    pub query: Expr,
    pub key: Expr,
    pub depth: Axis,
    /// Stands for the sum in [`Attention::score`].
    pub raw: Expr,
}

#[derive(Clone)]
pub struct Softmax {
    /// Whether a row of nothing but -inf gives zeros. It gives NaN otherwise.
    pub inf_as_zero: bool,
    /// Stands for the log-sum-exp of a row's scores, in [`Attention::row_stores`].
    pub logsumexp: Expr,
    /// These two stand there for what makes a score its weight: `exp(score - row_max) * row_scale`.
    pub row_max: Expr,
    pub row_scale: Expr,
}

/// The keys that each row can see.
#[derive(Clone)]
pub struct KeyRange {
    /// A row's scores from this key on are -inf. It never falls from one row to the next.
    pub end: Expr,
    /// The score of a key before `end`, if `is_hidden`.
    pub score: Expr,
    /// Zero where the mask, which only the device knows, turns out not to be -inf. `end` is then
    /// the count of keys. It is the same for a whole batch.
    pub is_hidden: Expr,
}

/// The sum over `key` of a weight times `value`. The weight is `score`, or its softmax.
///
/// A key that is masked for every row adds nothing, even if its value is not finite.
#[derive(Clone)]
pub struct Attention {
    /// With `query` and `channel`, the axes of the result.
    pub heads: Vec<Axis>,
    pub query: Axis,
    pub channel: Axis,
    pub key: Axis,
    /// One or two.
    pub gemms: Vec<ScoreGemm>,
    pub score: Expr,
    /// What is known of `score` ahead, so that kernels skip the rest.
    pub key_range: Option<KeyRange>,
    pub softmax: Option<Softmax>,
    pub value: Expr,
    /// What queries, keys, weights and values may be rounded to.
    pub operand_type: DataType,
    /// Stands for the result in `store`.
    pub result: Expr,
    pub store: Store,
    pub row_stores: Vec<Store>,
}

impl Attention {
    /// The heads that have keys and values of their own.
    pub(super) fn batch(&self) -> Vec<Axis> {
        let shared = || self.gemms.iter().map(|gemm| &gemm.key).chain([&self.value]);
        let is_own = |&head: &Axis| shared().any(|operand| operand.varies_along(&[head]));
        self.heads.iter().copied().filter(is_own).collect()
    }

    /// The axes that share keys. Queries are outermost, so that a later row sees no fewer.
    pub(super) fn rows(&self) -> Vec<Axis> {
        [vec![self.query], space::without(&self.heads, &self.batch())].concat()
    }

    /// Whether `value` is the same for all rows and keys of a batch, and known before any score.
    pub fn is_uniform(&self, value: &Expr) -> bool {
        // With one row and one key, a raw score varies along neither.
        let is_raw = |node: &Expr| self.gemms.iter().any(|gemm| gemm.raw == *node);
        !value.varies_along(&[self.rows(), vec![self.key]].concat())
            && !Expr::nodes([value]).iter().any(is_raw)
    }

    /// Declines what no fused kernel takes.
    pub(super) fn check_fusable(&self) -> Result<()> {
        let operands = self.gemms.iter().flat_map(|gemm| [&gemm.query, &gemm.key]);
        let loads = space::loads(&Expr::nodes(operands.chain([&self.score, &self.value])));
        let depths = self.gemms.iter().map(|gemm| gemm.depth);
        let mut axes =
            depths.chain([self.key, self.channel]).chain(self.rows()).chain(self.batch());
        let mut elements = loads.iter().chain([&self.store.element]);
        decline_unless!(!self.gemms.is_empty(), "its scores come from no GEMM");
        decline_unless!(axes.all(|axis| axis.extent > 0), "an axis is empty");
        decline_unless!(self.store.element.data_type.bits() >= 8, "it stores only whole bytes");
        decline_unless!(
            elements.all(|it| it.data_type != DataType::F64),
            "it works in f32, and a tensor is f64"
        );
        Ok(())
    }

    /// The elements that a row multiplies for each key.
    pub(super) fn row_elements(&self) -> i64 {
        self.gemms.iter().map(|gemm| gemm.depth.extent).sum::<i64>() + self.channel.extent
    }
}
