//! Gives stores to the family of kernels that suits them.

use super::{Planner, gemm, map, reduce, space};
use crate::codegen::{Axis, Expr, Store};
use crate::device::{Target, Tier};
use crate::error::Result;

impl<'a> Planner<'a> {
    pub fn new(target: Target<'a>) -> Self {
        Self::with_dispatch(target, dispatch)
    }
}

/// A family returns false for stores that are not of its form, or that all its kernels decline. The
/// last takes anything, once the reductions that none can fuse are stored.
fn dispatch(planner: &mut Planner, stores: Vec<Store>) -> Result<()> {
    let is_fast = planner.target.tier < Tier::General;
    if is_fast && (gemm::plan(planner, &stores)? || reduce::plan(planner, &stores)?) {
        return Ok(());
    }
    match reductions_to_store_first(&stores) {
        Some(reductions) => planner.store_first(&reductions, stores),
        None => {
            space::grouped(stores).into_iter().try_for_each(|stores| map::plan(planner, stores))
        }
    }
}

/// The earliest reductions that one kernel can make together, unless nothing is gained by a step of
/// their own: each result would be used once, and no other kind of reduction is waiting.
fn reductions_to_store_first(stores: &[Store]) -> Option<Vec<Expr>> {
    let spaces: Vec<Vec<Axis>> = stores.iter().map(|store| store.element.axes()).collect();
    let mut all = space::reductions(stores);
    all.retain(|reduce| spaces.iter().any(|axes| space::within(reduce.axes(), axes)));
    let first = all.first()?.clone();
    let shape = |expr: &Expr| (expr.axes().to_vec(), expr.as_reduce().map(|it| it.axes.clone()));
    let (mut alike, others): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|it| shape(it) == shape(&first));
    alike.retain(|reduce| !Expr::nodes([reduce]).iter().any(|node| others.contains(node)));
    let is_reused =
        spaces.iter().any(|axes| axes != first.axes() && space::within(first.axes(), axes));
    (is_reused || !others.is_empty()).then_some(alike)
}
