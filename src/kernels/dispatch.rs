//! Gives stores to the family of kernels that suits them.

use super::{Planner, Segments, gemm, map, reduce, space};
use crate::codegen::{Axis, Expr, Index, Rewrite, Store};
use crate::device::{Target, Tier};
use crate::error::Result;
use crate::unsupported;

impl<'a> Planner<'a> {
    pub fn new(target: Target<'a>) -> Self {
        Self::with_dispatch(target, dispatch)
    }

    /// As [`Planner::run`], for the stores of a grouped GEMM.
    pub fn run_in_segments(&mut self, stores: Vec<Store>, segments: Segments) -> Result<()> {
        if segments.group.extent.max(segments.total) > i32::MAX.into() {
            return Err(unsupported!(
                "s32 offsets cannot make 2^31 groups, or divide so many rows"
            ));
        }
        self.run_in(stores, Some(segments))
    }
}

/// The same stores, with each result looking up its own segment.
fn gathered(planner: &mut Planner, stores: &[Store], segments: Segments) -> Result<Vec<Store>> {
    let Segments { group, along, total, .. } = segments;
    if stores[0].element.axes().contains(&along) {
        // Tiles of one row leave no gaps, so a row's entry has its own number.
        let [own, _, length] = Segments::entry(&segments.list(planner, Some(1))?, along);
        let mut rewrite = Rewrite::default().walk(&[group], Index::gather(own));
        let store = |store: &Store| {
            let place = store.element.clone().guarded(Index::gather(length.clone()) - 1, total);
            place.store(rewrite.expr(&store.value))
        };
        return Ok(stores.iter().map(store).collect());
    }
    let [_, begin, length] = Segments::entry(&segments.list(planner, None)?, group);
    let mut rewrite = Rewrite::default();
    for sum in space::reductions(stores) {
        let (term, step) = (&sum.as_reduce().expect("it is a reduction").term, Axis::new(total));
        let term =
            Rewrite::default().walk(&[along], Index::gather(begin.clone()) + step).expr(term);
        rewrite = rewrite.replace(&sum, term.sum_first(step, length.clone()));
    }
    Ok(rewrite.stores(stores))
}

/// A family returns false for stores that are not of its form, or that all its kernels decline. The
/// last takes anything, once the reductions that none can fuse are stored.
fn dispatch(planner: &mut Planner, stores: Vec<Store>, segments: Option<Segments>) -> Result<()> {
    let is_fast = planner.target.tier < Tier::General;
    if is_fast && gemm::plan(planner, &stores, segments)? {
        return Ok(());
    }
    if let Some(segments) = segments {
        planner.label = "segments".into();
        let stores = gathered(planner, &stores, segments)?;
        return map::plan(planner, stores);
    }
    if is_fast && reduce::plan(planner, &stores)? {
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
/// their own: each result would be used once, and no other kind of long reduction is waiting.
fn reductions_to_store_first(stores: &[Store]) -> Option<Vec<Expr>> {
    let spaces: Vec<Vec<Axis>> = stores.iter().map(|store| store.element.axes()).collect();
    let mut all = space::reductions(stores);
    all.retain(|reduce| spaces.iter().any(|axes| space::within(reduce.axes(), axes)));
    let first = all.first()?.clone();
    let is_window = |expr: &Expr| {
        expr.as_reduce().is_some_and(|it| it.is_short())
            && spaces.iter().all(|it| it == expr.axes())
    };
    if all.iter().all(is_window) {
        return None;
    }
    let shape = |expr: &Expr| (expr.axes().to_vec(), expr.as_reduce().map(|it| it.axes.clone()));
    let (mut alike, others): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|it| shape(it) == shape(&first));
    alike.retain(|reduce| !Expr::nodes([reduce]).iter().any(|node| others.contains(node)));
    let is_reused =
        spaces.iter().any(|axes| axes != first.axes() && space::within(first.axes(), axes));
    (is_reused || !others.is_empty()).then_some(alike)
}
