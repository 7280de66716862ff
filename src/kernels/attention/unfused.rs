//! Attention in separate steps, with the scores in scratch.

use super::{Attention, Output, ScoreGemm, Softmax};
use crate::codegen::{Axis, Combine, Expr, Rewrite};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::Planner;

pub fn plan(planner: &mut Planner, attention: &Attention) -> Result<()> {
    let Output { score, value, result, store, .. } = attention.output();
    let rows = [&attention.heads[..], &[attention.query]].concat();
    let axes = [&rows[..], &[attention.key]].concat();
    let mut stored = |value: Expr, axes: &[Axis]| -> Result<Expr> {
        let place = planner.temporary(DataType::F32, axes)?;
        planner.run([place.store(value)]).map(|()| place.load())
    };
    let mut rewrite = Rewrite::default();
    for ScoreGemm { query, key, depth, raw } in &attention.gemms {
        rewrite = rewrite.replace(raw, stored(query.real().dot(key.real(), &[*depth]), &axes)?);
    }
    let mut weight = stored(rewrite.expr(score), &axes)?;
    let mut value = value.real();
    if attention.is_masked(score).is_some() {
        let is_seen = attention.has_weight(&weight).real().reduce(Combine::Max, &attention.rows());
        let keys = [attention.batch(), vec![attention.key]].concat();
        value = stored(is_seen, &keys)?.choose(value, 0.0);
    }
    if let Some(Softmax { inf_as_zero, logsumexp, row_max, row_scale }) = &attention.softmax {
        let max = stored(weight.reduce(Combine::Max, &[attention.key]), &rows)?;
        let exp = (weight - &max).exp();
        let sum = stored(exp.sum(&[attention.key]), &rows)?;
        let unmasked = |value: Expr| match inf_as_zero {
            true => max.equals(f64::NEG_INFINITY).choose(0.0, value),
            false => value,
        };
        rewrite = rewrite
            .replace(logsumexp, unmasked(&max + sum.log()))
            .replace(row_max, unmasked(max.clone()))
            .replace(row_scale, unmasked(Expr::from(1.0) / &sum));
        weight = unmasked(exp / sum);
    }
    let mut rewrite = rewrite.replace(result, weight.dot(value, &[attention.key]));
    planner.run(rewrite.stores(std::slice::from_ref(store)))?;
    planner.run(rewrite.stores(&attention.row_stores))
}
