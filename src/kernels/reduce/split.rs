//! Folds rows part by part, where there are too few to fill the device or they lie interleaved.

use std::collections::HashSet;

use super::{Reduction, Teams, fold};
use crate::codegen::{Axis, Centred, Expr, Rewrite, Store};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::space::{self, ceil_div};

/// A part is worth its extra launch from this many steps for each member.
const LEAST_STEPS: i64 = 16;
/// A row in pieces shorter than this shares its cache lines with other rows.
const LINE_BITS: i64 = 1024;

/// Makes the stores and returns true, if they gain by parts. `whole` are the teams without any.
pub fn plan(planner: &mut Planner, reduction: &Reduction, whole: Teams) -> Result<bool> {
    // Enough work-items to hide the latency of memory on every compute unit.
    let wanted = 2048 * planner.target.device.compute_units as i64;
    let piece = reduction.dense(&reduction.terms);
    let is_interleaved = whole.along_row
        && whole.chunks() > 1
        && piece.len() < reduction.terms.len()
        && Axis::volume(piece) * reduction.lead.data_type.bits() < LINE_BITS;
    let is_few = 3 * whole.groups * whole.group_size <= wanted && whole.steps >= 2 * LEAST_STEPS;
    if !(is_few || is_interleaved && !piece.is_empty()) {
        return Ok(false);
    }
    // Each position within the pieces makes a row of its own, so whole lines are read across rows.
    let apart = if is_interleaved { piece } else { &[] };
    let rows = space::ordered(&[&reduction.rows, apart].concat(), &reduction.lead);
    let terms = space::without(&reduction.terms, apart);
    let partial = Reduction { rows, terms, term_stores: Vec::new(), ..reduction.clone() };
    let teams = Teams::new(&partial, planner);
    // Along rows the count of parts leaves out that of rows, so that a new one compiles nothing.
    let groups = if teams.along_row { 1 } else { teams.groups };
    let parts = (wanted / (groups * teams.group_size)).min(teams.steps / LEAST_STEPS).max(1);

    // Pieces of odd lengths stay whole if they can, for the sake of their heads and tails.
    let outer = space::without(&partial.terms, piece);
    let keeps_pieces = teams.along_row && Axis::volume(&outer) >= parts.clamp(2, 16);
    let (cut, granule) = match keeps_pieces {
        true => (&outer, 1),
        false if teams.along_row => (&partial.terms, teams.size * teams.held * teams.lanes),
        false => (&partial.terms, teams.size * teams.held),
    };
    let length = ceil_div(Axis::volume(cut), parts * granule) * granule;
    in_parts(planner, reduction, &partial, cut, length).map(|()| true)
}

/// Folds the rows of `partial`, with the axes `cut` in parts of `length`, into scratch. The rest
/// of `whole` is left to the planner.
fn in_parts(
    planner: &mut Planner,
    whole: &Reduction,
    partial: &Reduction,
    cut: &[Axis],
    length: i64,
) -> Result<()> {
    let (stores, volume) = (whole.stores(), Axis::volume(cut));
    let [part, term] = [ceil_div(volume, length), length].map(Axis::new);
    let mut walk = Rewrite::default().walk(cut, part * length + term);
    let uncut = space::without(&partial.terms, cut);
    let count =
        Expr::from(-(part * length) + volume).min(length).real() * Axis::volume(&uncut) as f64;
    let within_part = [&[term], &uncut[..]].concat();
    let axes = [&[part], &partial.rows[..]].concat();
    let among_parts = space::without(&axes, &whole.rows);

    let mut partials = Vec::new();
    // A fold's part as it is computed, and as it is read back.
    let mut store = |walk: &mut Rewrite, expr: &Expr| -> Result<(Expr, Expr)> {
        let place = planner.temporary(expr.kind().data_type(space::real_type(&stores)), &axes)?;
        let value = fold(&walk.expr(expr)).term.fold(fold(expr).combine, &within_part);
        partials.push(place.store(&value));
        Ok((value, place.load()))
    };
    let (mut first, mut rest) = (Vec::new(), Rewrite::default());
    for expr in &whole.stages[0] {
        let (value, stored) = store(&mut walk, expr)?;
        rest = rest.replace(expr, stored.fold(fold(expr).combine, &among_parts));
        first.push((value, stored));
    }
    for (number, sum) in whole.centred().unwrap_or_default().iter().enumerate() {
        let Some(anchor) = anchor(sum, &whole.stages[0]) else { continue };
        let (expr, (value, stored)) = (&whole.stages[1][number], first[anchor].clone());
        walk = walk.replace(&sum.centre, sum.about.centre(value, count.clone()));
        let (from, total) = (sum.about.centre(stored, count.clone()), store(&mut walk, expr)?.1);
        let moved = sum.about.moved(from, total, count.clone(), rest.expr(&sum.centre));
        rest = rest.replace(expr, moved.sum(&among_parts));
    }
    planner.dispatch(partials)?;
    let (stores, terms) = (rest.stores(&stores), rest.stores(&whole.term_stores));
    match of_whole_rows(&terms, whole) {
        values if values.is_empty() => planner.dispatch(stores),
        values => planner.store_first(&values, stores),
    }
}

/// What `stores` take from the folds of the parts, carried as far as it is the same for a whole
/// row. Nothing, if they still have folds of their own to make.
fn of_whole_rows(stores: &[Store], whole: &Reduction) -> Vec<Expr> {
    let folds = space::folds(stores);
    if folds.iter().any(|expr| space::within(&whole.terms, &fold(expr).axes)) {
        return Vec::new();
    }
    let mut values = Vec::new();
    let mut open: Vec<Expr> = stores.iter().map(|store| store.value.clone()).collect();
    let mut seen = HashSet::new();
    while let Some(expr) = open.pop() {
        if !seen.insert(expr.clone()) || !Expr::parts([&expr]).iter().any(|it| folds.contains(it)) {
            continue;
        }
        match space::within(expr.axes(), &whole.rows) {
            true => values.push(expr),
            false => open.extend(expr.node().children()),
        }
    }
    values
}

/// Which of `folds` gives a part its own centre for `sum`.
fn anchor(sum: &Centred, folds: &[Expr]) -> Option<usize> {
    folds.iter().map(fold).position(|fold| {
        sum.guards.is_empty() && fold.combine == sum.about.anchor() && fold.term == sum.value
    })
}
