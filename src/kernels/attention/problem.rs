//! What attention computes.

use crate::codegen::{Axis, Expr, Op, Rewrite, Store};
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
    /// Stands for the sum in [`Output::score`].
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

/// The keys that each row can see. Neither end ever falls from one row to the next.
#[derive(Clone)]
pub struct KeyRange {
    /// A row's scores before this key, and from `end` on, have no weight.
    pub begin: Expr,
    pub end: Expr,
    /// Tests in the scores, each with what it gives inside the range if `all_hide`.
    pub settled: Vec<(Expr, bool)>,
    /// Zero where some mask, which only the device knows, turns out not to be -inf. The range then
    /// leaves that one out. It is the same for a whole batch.
    pub all_hide: Expr,
    /// Whether `begin` can be other than 0.
    pub has_begin: bool,
    /// Whether it comes from one test, which only ends each row's keys.
    pub is_plain: bool,
}

/// The sum over the keys of a weight times `value`. The weight is `score`, or its softmax.
#[derive(Clone)]
pub struct Output {
    pub score: Expr,
    pub value: Expr,
    pub channel: Axis,
    /// Stands for the sum in `store`.
    pub result: Expr,
    pub store: Store,
}

/// A key that is masked for every row adds nothing, even if its value is not finite.
#[derive(Clone)]
pub struct Attention {
    /// With `query` and its channel, the axes of an output.
    pub heads: Vec<Axis>,
    pub query: Axis,
    pub key: Axis,
    /// One or two.
    pub gemms: Vec<ScoreGemm>,
    /// One, or without a softmax, two.
    pub outputs: Vec<Output>,
    /// What is known of the scores ahead, so that kernels skip the rest.
    pub key_range: Option<KeyRange>,
    pub softmax: Option<Softmax>,
    /// What queries, keys, weights and values may be rounded to.
    pub operand_type: DataType,
    pub row_stores: Vec<Store>,
}

impl KeyRange {
    /// `scores` for a key inside the range, if `all_hide`.
    fn inside(&self, scores: &[Expr]) -> Vec<Expr> {
        let mut rewrite = Rewrite::default();
        for node in Expr::nodes(scores) {
            let Some([test, then, otherwise]) = node.operands_of(Op::Select) else { continue };
            if let Some(&(_, holds)) = self.settled.iter().find(|it| it.0 == *test) {
                let taken = rewrite.expr(if holds { then } else { otherwise });
                rewrite = rewrite.replace(&node, taken);
            }
        }
        scores.iter().map(|score| rewrite.expr(score)).collect()
    }
}

impl Attention {
    /// Whether the keys that a row sees end elsewhere in each batch.
    pub fn has_own_lengths(&self) -> bool {
        self.key_range.as_ref().is_some_and(|range| range.end.varies_along(&self.batch()))
    }

    pub(super) fn output(&self) -> &Output {
        &self.outputs[0]
    }

    /// The problem of one output alone, with the GEMMs that it reads.
    pub(super) fn only(&self, output: &Output) -> Self {
        let nodes = Expr::nodes([&output.score]);
        let gemms = self.gemms.iter().filter(|gemm| nodes.contains(&gemm.raw)).cloned().collect();
        Self { gemms, outputs: vec![output.clone()], ..self.clone() }
    }

    /// Each GEMM's keys and then each output's values, with the axis that their rows lie along.
    pub(super) fn shared_operands(&self) -> impl Iterator<Item = (&Expr, Axis)> {
        let keys = self.gemms.iter().map(|gemm| (&gemm.key, gemm.depth));
        keys.chain(self.outputs.iter().map(|output| (&output.value, output.channel)))
    }

    pub(super) fn head_sizes(&self) -> impl Iterator<Item = i64> {
        self.shared_operands().map(|(_, along)| along.extent)
    }

    pub fn scores(&self) -> Vec<Expr> {
        self.outputs.iter().map(|output| output.score.clone()).collect()
    }

    /// Each output's score for a key inside a row's range.
    pub(super) fn scores_in_range(&self) -> Vec<Expr> {
        let scores = self.scores();
        self.key_range.as_ref().map(|range| range.inside(&scores)).unwrap_or(scores)
    }

    /// The heads that have keys and values of their own.
    pub(super) fn batch(&self) -> Vec<Axis> {
        let is_own = |&head: &Axis| self.shared_operands().any(|it| it.0.varies_along(&[head]));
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

    /// Declines what no fused kernel takes, and more than `max_outputs`.
    pub(super) fn check_fusable(&self, max_outputs: usize) -> Result<()> {
        let queries = self.gemms.iter().map(|gemm| &gemm.query);
        let scores = self.outputs.iter().map(|output| &output.score);
        let shared = self.shared_operands().map(|it| it.0);
        let loads = space::loads(&Expr::nodes(queries.chain(scores).chain(shared)));
        let stored = || self.outputs.iter().map(|output| &output.store.element);
        let axes = [vec![self.key], self.rows(), self.batch()].concat();
        decline_unless!(self.outputs.len() <= max_outputs, "it makes one gradient at a time");
        decline_unless!(!self.gemms.is_empty(), "its scores come from no GEMM");
        decline_unless!(
            Axis::volume(&axes) > 0 && self.head_sizes().all(|size| size > 0),
            "an axis is empty"
        );
        decline_unless!(stored().all(|it| it.data_type.bits() >= 8), "it stores only whole bytes");
        decline_unless!(
            loads.iter().chain(stored()).all(|it| it.data_type != DataType::F64),
            "it works in f32, and a tensor is f64"
        );
        Ok(())
    }

    /// The elements that a row multiplies for each key.
    pub(super) fn row_elements(&self) -> i64 {
        self.head_sizes().sum()
    }
}
