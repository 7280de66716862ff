//! Teams of work-items that fold a row together.

mod align;
mod emit;
mod open;
mod split;
mod teams;

use std::collections::HashSet;

use super::{Planner, space};
use crate::codegen::{Axis, Centred, Element, Expr, Fold, Store};
use crate::error::Result;
use teams::Teams;

/// Up to this many terms, a work-item is better off folding alone.
const SHORT_ROW: i64 = 32;
/// A row in pieces shorter than this shares its cache lines with other rows.
const LINE_BITS: i64 = 1024;

/// Stores whose folds all run along the same axes, or else down the rows.
#[derive(Clone)]
struct Reduction {
    /// Made once for each row.
    row_stores: Vec<Store>,
    /// Made for each term of each row.
    term_stores: Vec<Store>,
    /// Made once for each term, from folds over all rows.
    columns: Vec<Store>,
    /// Each stage's folds use only earlier stages'.
    stages: Vec<Vec<Expr>>,
    /// The largest tensor folded. The axes below are in its order.
    lead: Element,
    rows: Vec<Axis>,
    terms: Vec<Axis>,
    /// The last of `rows`, if the folds run along them too.
    joined: Vec<Axis>,
}

/// Makes `stores` and returns true, if they are a reduction that is worth sharing.
pub fn plan(planner: &mut Planner, stores: &[Store]) -> Result<bool> {
    let Some(reduction) =
        Reduction::find(stores).and_then(|_| Reduction::find(&space::split_at_blocks(stores)))
    else {
        return Ok(false);
    };
    if let Some(opened) = reduction.opened() {
        return planner.dispatch(opened).map(|()| true);
    }
    if !reduction.columns.is_empty() && reduction.is_open() {
        // The columns come first, since the other stores may overwrite what they read.
        planner.dispatch(reduction.columns)?;
        return planner
            .dispatch([reduction.row_stores, reduction.term_stores].concat())
            .map(|()| true);
    }
    if !reduction.columns.is_empty() {
        let Some(teams) = Teams::with_columns(&reduction, planner) else { return Ok(false) };
        return emit::launch(planner, &reduction, teams).map(|()| true);
    }
    let spread = reduction.spread();
    if let Some(spread) = &spread
        && let Some(teams) = Teams::with_joined_rows(spread, planner)
    {
        return emit::launch(planner, spread, teams).map(|()| true);
    }
    let aligned = align::aligned(&reduction, planner);
    let whole = aligned.as_ref().unwrap_or(&reduction);
    let teams = Teams::new(whole, planner);
    let is_short = Axis::volume(&reduction.terms) <= SHORT_ROW || teams.size == 1;
    let shares_long_rows_kernel = teams.has_open_size() && !reduction.adds_partial_sums();
    if is_short && reduction.term_stores.is_empty() && !shares_long_rows_kernel {
        return Ok(false);
    }
    match spread {
        Some(spread) => split::plan(planner, &spread)?,
        None if split::is_needed(teams, planner) => split::plan(planner, &reduction)?,
        None => emit::launch(planner, whole, teams)?,
    }
    Ok(true)
}

fn fold(expr: &Expr) -> &Fold {
    expr.as_fold().expect("stages hold folds")
}

/// The largest parts of `stores` that use one of `folds`, and vary along no axes but `axes`.
fn largest_parts(stores: &[Store], folds: &[Expr], axes: &[Axis]) -> Vec<Expr> {
    let (mut parts, mut seen) = (Vec::new(), HashSet::new());
    let mut open: Vec<Expr> = stores.iter().map(|store| store.value.clone()).collect();
    while let Some(expr) = open.pop() {
        if !seen.insert(expr.clone()) || !Expr::parts([&expr]).iter().any(|it| folds.contains(it)) {
            continue;
        }
        match space::within(expr.axes(), axes) {
            true => parts.push(expr),
            false => open.extend(expr.node().children()),
        }
    }
    parts
}

impl Reduction {
    fn find(stores: &[Store]) -> Option<Self> {
        let terms = fold(space::folds(stores).last()?).axes.clone();
        let mut all: Vec<Axis> = stores.iter().flat_map(|store| store.element.axes()).collect();
        all.sort();
        all.dedup();
        let rows = space::without(&all, &terms);
        let (row_stores, others): (Vec<_>, Vec<_>) =
            stores.iter().cloned().partition(|store| store.element.axes() == rows);
        let is_whole = |store: &Store| store.element.axes().len() == rows.len() + terms.len();
        let (term_stores, columns): (Vec<_>, Vec<_>) = others.into_iter().partition(is_whole);

        let folds = space::folds(&[&row_stores[..], &term_stores].concat());
        let runs_along = |expr: &Expr, folded: &[Axis], kept: &[Axis]| {
            fold(expr).count.is_none() && same(&fold(expr).axes, folded) && same(expr.axes(), kept)
        };
        let column_folds = space::folds(&columns);
        let fits = folds.iter().all(|expr| runs_along(expr, &terms, &rows))
            && column_folds.iter().all(|expr| runs_along(expr, &rows, &terms))
            && columns
                .iter()
                .all(|it| same(&it.element.axes(), &terms) && column_folds.contains(&it.value));
        let lead = space::largest(&space::loads(&Expr::parts(&folds))).filter(|_| fits)?.clone();
        let (rows, terms) = (space::ordered(&rows, &lead), space::ordered(&terms, &lead));
        Some(Self {
            row_stores,
            term_stores,
            columns,
            stages: stages(&folds),
            lead,
            rows,
            terms,
            joined: Vec::new(),
        })
    }

    fn stores(&self) -> Vec<Store> {
        [&self.columns[..], &self.row_stores, &self.term_stores].concat()
    }

    /// The loads that are made ahead of their use. Where that is a whole row ahead, they include
    /// the row's own.
    fn held(&self) -> Vec<Element> {
        let mut loads = space::loads(&Expr::parts(self.stages.iter().flatten()));
        let lead = self.lead.axes();
        loads.retain(|element| {
            let (axes, is_ahead) = (element.axes(), !self.columns.is_empty());
            element.data_type.bits() <= 32 && (axes == lead || is_ahead && same(&axes, &self.rows))
        });
        loads
    }

    /// The other loads that are the same for all terms of a row.
    fn steady(&self) -> Vec<Element> {
        let mut loads = space::loads(&Expr::parts(self.term_stores.iter().map(|it| &it.value)));
        let held = self.held();
        loads.retain(|it| {
            it.data_type.bits() <= 32 && space::within(&it.axes(), &self.rows) && !held.contains(it)
        });
        loads
    }

    /// What the terms' stores make of a row's folds. Compilers would compute it for each step.
    fn row_values(&self) -> Vec<Expr> {
        let mut values = largest_parts(&self.term_stores, &self.stages.concat(), &self.rows);
        values.retain(|value| value.as_fold().is_none() && self.columns.is_empty());
        values
    }

    /// The second and last stage, if it needs no pass of its own, and its anchor in the first.
    fn centred(&self) -> Option<(Centred, usize)> {
        let [first, second] = self.stages.as_slice() else { return None };
        let sum = Centred::of(fold(&second[0])).filter(|_| second.len() == 1)?;
        let anchor = first.iter().position(|expr| sum.is_anchored_by(fold(expr)))?;
        Some((sum, anchor))
    }

    /// With a row for each place within the pieces, if rows lie interleaved in many short ones.
    /// Whole cache lines are then read across those rows, and their folds joined.
    fn spread(&self) -> Option<Self> {
        let joined = self.dense(&self.terms).to_vec();
        let terms = space::without(&self.terms, &joined);
        let is_interleaved = Axis::volume(&terms) > SHORT_ROW
            && !joined.is_empty()
            && Axis::volume(&joined) * self.lead.data_type.bits() < LINE_BITS
            && self
                .rows
                .last()
                .is_some_and(|&row| space::stride(&self.lead, row) == Axis::volume(&joined) as u64);
        let rows = [&self.rows[..], &joined].concat();
        is_interleaved.then(|| Self { rows, terms, joined, ..self.clone() })
    }

    /// The innermost of `axes` that lie without a gap in the lead's memory.
    fn dense<'a>(&self, axes: &'a [Axis]) -> &'a [Axis] {
        let is_dense = |inner: &&[Axis]| {
            let is_next = |n: usize| {
                space::stride(&self.lead, inner[n]) == Axis::volume(&inner[n + 1..]) as u64
            };
            (0..inner.len()).all(is_next)
        };
        (0..axes.len()).map(|first| &axes[first..]).find(is_dense).unwrap_or_default()
    }
}

fn same(some: &[Axis], others: &[Axis]) -> bool {
    some.len() == others.len() && space::within(some, others)
}

/// Sorts `folds`, each listed after those it uses, into the fewest passes over a row.
fn stages(folds: &[Expr]) -> Vec<Vec<Expr>> {
    let mut stages: Vec<Vec<Expr>> = Vec::new();
    for fold in folds {
        let parts = Expr::parts([fold]);
        let last_used = stages.iter().rposition(|stage| stage.iter().any(|f| parts.contains(f)));
        let stage = last_used.map_or(0, |stage| stage + 1);
        stages.resize(stages.len().max(stage + 1), Vec::new());
        stages[stage].push(fold.clone());
    }
    stages
}
