//! Two products in a chain, with the matrix between them never written to memory: attention, and
//! each of its gradients.

mod cpu;
mod hopper;
mod loaders;
mod mask;
mod portable;
mod score;
mod tiles;

use super::{Planner, space};
use crate::codegen::{Axis, Combine, Expr, Index, Kind, Rewrite, Store};
use crate::desc::DataType;
use crate::device::Tier;
use crate::error::Result;

/// The sum of `query * key` over `depth`.
#[derive(Clone)]
pub struct Product {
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
    /// Stands, in [`Attention::row_stores`], for the logarithm of a row's sum of raised scores.
    pub log_total: Expr,
    /// These two stand there for what makes a score its weight: `exp(score - row_max) * row_scale`.
    pub row_max: Expr,
    pub row_scale: Expr,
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
    pub products: Vec<Product>,
    pub score: Expr,
    pub softmax: Option<Softmax>,
    pub value: Expr,
    /// What queries, keys, weights and values may be rounded to.
    pub operand_type: DataType,
    /// Stands for the result in `store`.
    pub result: Expr,
    pub store: Store,
    pub row_stores: Vec<Store>,
}

/// A value for each point of `axes`, which a kernel will supply.
pub fn stand_in(axes: &[Axis]) -> Expr {
    Expr::function(None, "supplied", Kind::Real, axes.iter().map(|&axis| axis.into()).collect())
}

impl Planner<'_> {
    /// Makes the stores of `attention`, after all earlier steps.
    pub fn attend(&mut self, attention: &Attention) -> Result<()> {
        let Attention { heads, query, key, channel, products, .. } = attention;
        for inner in products.iter().map(|product| product.depth).chain([*channel]) {
            super::planner::check_terms(&[&heads[..], &[*query, *key, inner]].concat())?;
        }
        let tier = self.target.tier;
        let portable = if self.target.device.is_gpu { portable::plan } else { cpu::plan };
        let is_fused = tier < Tier::General
            && attention.suits_kernels()
            && (tier == Tier::Hopper
                && self.attempt(|planner| hopper::plan(planner, attention))?
                || self.attempt(|planner| portable(planner, attention))?);
        if is_fused { Ok(()) } else { self.scoped(|planner| attention.plan_in_steps(planner)) }
    }
}

impl Attention {
    /// The heads that have keys and values of their own.
    fn batch(&self) -> Vec<Axis> {
        let shared = || self.products.iter().map(|product| &product.key).chain([&self.value]);
        let is_own = |&head: &Axis| shared().any(|operand| operand.varies_along(&[head]));
        self.heads.iter().copied().filter(is_own).collect()
    }

    /// The axes that share keys. Queries are outermost, so that a later row sees no fewer.
    fn rows(&self) -> Vec<Axis> {
        [vec![self.query], space::without(&self.heads, &self.batch())].concat()
    }

    /// They work in f32, store whole bytes, and expect no empty axis.
    fn suits_kernels(&self) -> bool {
        let factors = self.products.iter().flat_map(|product| [&product.query, &product.key]);
        let loads = space::loads(&Expr::parts(factors.chain([&self.score, &self.value])));
        let depths = self.products.iter().map(|product| product.depth);
        let mut axes = depths.chain([self.key]).chain(self.rows()).chain(self.batch());
        !self.products.is_empty()
            && axes.all(|axis| axis.extent > 0)
            && self.channel.extent > 0
            && self.store.element.data_type.bits() >= 8
            && loads.iter().chain([&self.store.element]).all(|it| it.data_type != DataType::F64)
    }

    /// With the scores in scratch.
    fn plan_in_steps(&self, planner: &mut Planner) -> Result<()> {
        let rows = [&self.heads[..], &[self.query]].concat();
        let axes = [&rows[..], &[self.key]].concat();
        let mut stored = |value: Expr, axes: &[Axis]| -> Result<Expr> {
            let place = planner.temporary(DataType::F32, axes)?;
            planner.run([place.store(value)]).map(|()| place.load())
        };
        let mut rewrite = Rewrite::default();
        for Product { query, key, depth, raw } in &self.products {
            rewrite = rewrite.replace(raw, stored(query.real().dot(key.real(), &[*depth]), &axes)?);
        }
        let mut weight = stored(rewrite.expr(&self.score), &axes)?;
        let mut value = self.value.real();
        if self.is_masked(&self.score).is_some() {
            let is_seen = self.has_weight(&weight).real().fold(Combine::Max, &self.rows());
            let keys = [self.batch(), vec![self.key]].concat();
            value = stored(is_seen, &keys)?.choose(value, 0.0);
        }
        if let Some(Softmax { inf_as_zero, log_total, row_max, row_scale }) = &self.softmax {
            let peak = stored(weight.fold(Combine::Max, &[self.key]), &rows)?;
            let raised = (weight - &peak).exp();
            let total = stored(raised.sum(&[self.key]), &rows)?;
            let unmasked = |value: Expr| match inf_as_zero {
                true => peak.equals(f64::NEG_INFINITY).choose(0.0, value),
                false => value,
            };
            rewrite = rewrite
                .replace(log_total, unmasked(&peak + total.math("log")))
                .replace(row_max, unmasked(peak.clone()))
                .replace(row_scale, unmasked(Expr::from(1.0) / &total));
            weight = unmasked(raised / total);
        }
        let mut rewrite = rewrite.replace(&self.result, weight.dot(value, &[self.key]));
        planner.run(rewrite.stores(std::slice::from_ref(&self.store)))?;
        planner.run(rewrite.stores(&self.row_stores))
    }
}

/// Has `axis` be `run * lanes + lane`, with as many runs as cover `length`.
fn in_runs(rewrite: Rewrite, axis: Axis, length: i64, lanes: i64) -> (Rewrite, Axis, Axis) {
    let [run, lane] = [space::ceil_div(length, lanes), lanes].map(Axis::new);
    (rewrite.walk(&[axis], Index::from(run) * lanes + lane), run, lane)
}
