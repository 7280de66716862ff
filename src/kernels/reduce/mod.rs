//! Teams of work-items that fold a row together.

mod emit;
mod split;

use super::Planner;
use super::space::{self, ceil_div, next_power_of_two};
use crate::codegen::{Axis, Element, Expr, Store};
use crate::error::Result;

/// Up to this many terms, a work-item is better off folding alone.
const SHORT_ROW: i64 = 32;
/// The most steps that a member keeps in registers.
const MOST_HELD: i64 = 4;

/// Stores whose folds all run along the same axes.
struct Reduction {
    /// Made once for each row.
    row_stores: Vec<Store>,
    /// Made for each term of each row.
    term_stores: Vec<Store>,
    /// Each stage's folds use only earlier stages'.
    stages: Vec<Vec<Expr>>,
    /// The largest tensor folded. The axes below are in its order.
    lead: Element,
    rows: Vec<Axis>,
    terms: Vec<Axis>,
}

/// How work-items share the rows.
struct Teams {
    /// Whether lanes and neighbouring work-items run along a row, or across rows.
    along_row: bool,
    lanes: i64,
    size: i64,
    group_size: i64,
    groups: i64,
    /// Along a row, for each member.
    steps: i64,
}

/// Makes `stores` and returns true, if they are a reduction that is worth sharing.
pub fn plan(planner: &mut Planner, stores: &[Store]) -> Result<bool> {
    let Some(reduction) =
        Reduction::find(stores).and(Reduction::find(&space::split_at_blocks(stores)))
    else {
        return Ok(false);
    };
    let teams = reduction.teams(planner);
    let is_short = Axis::volume(&reduction.terms) <= SHORT_ROW || teams.size == 1;
    if is_short && reduction.term_stores.is_empty() {
        return Ok(false);
    }
    match split::parts(&teams, planner.target.device) {
        1 => emit::launch(planner, &reduction, &teams)?,
        parts => split::plan(planner, reduction, &teams, parts)?,
    }
    Ok(true)
}

impl Reduction {
    fn find(stores: &[Store]) -> Option<Self> {
        let folds = space::folds(stores);
        let terms = &folds.first()?.as_fold()?.axes;
        let mut all: Vec<Axis> = stores.iter().flat_map(|store| store.element.axes()).collect();
        all.sort();
        all.dedup();
        let rows = space::without(&all, terms);
        let fits = |expr: &Expr| {
            expr.as_fold().is_some_and(|fold| fold.count.is_none() && fold.axes == *terms)
                && expr.axes() == rows
        };
        let (row_stores, term_stores): (Vec<_>, Vec<_>) =
            stores.iter().cloned().partition(|store| store.element.axes() == rows);
        let is_whole = |store: &Store| store.element.axes().len() == rows.len() + terms.len();
        if !folds.iter().all(fits) || !term_stores.iter().all(is_whole) {
            return None;
        }
        let lead = space::largest(&space::loads(&Expr::parts(&folds)))?.clone();
        let (rows, terms) = (space::ordered(&rows, &lead), space::ordered(terms, &lead));
        Some(Self { row_stores, term_stores, stages: stages(&folds), lead, rows, terms })
    }

    fn stores(&self) -> Vec<Store> {
        self.row_stores.iter().chain(&self.term_stores).cloned().collect()
    }

    fn teams(&self, planner: &Planner) -> Teams {
        let target = planner.target;
        let innermost =
            |axes: &[Axis]| axes.last().map_or(u64::MAX, |&a| space::stride(&self.lead, a));
        let along_row = innermost(&self.terms) <= innermost(&self.rows);
        let most = space::most_lanes(&space::elements(&self.stores()));
        let contiguous = if along_row { &self.terms } else { &self.rows };
        let lanes = space::lanes(&self.lead, contiguous, most, target);
        let (mut rows, mut steps) = (Axis::volume(&self.rows), Axis::volume(&self.terms));
        *(if along_row { &mut steps } else { &mut rows }) =
            ceil_div(Axis::volume(contiguous), lanes);

        let usual = planner.group_size(256);
        let holding = next_power_of_two(ceil_div(steps, MOST_HELD));
        let size = if along_row {
            // A larger group pays only where it saves reading the row again.
            let most = if self.term_stores.is_empty() { usual } else { planner.group_size(1024) };
            holding.min(most)
        } else if self.term_stores.is_empty()
            && rows >= 4 * usual * target.device.compute_units as i64
        {
            1
        } else {
            // Sixteen neighbouring teams read whole cache lines.
            holding.min((usual / next_power_of_two(rows).min(16)).max(1))
        };
        let group_size = usual.max(size);
        let groups = ceil_div(rows, group_size / size);
        Teams { along_row, lanes, size, group_size, groups, steps: ceil_div(steps, size) }
    }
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
