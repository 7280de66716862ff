//! Folds rows part by part, where there are too few to fill the device or they lie interleaved.

use super::{Reduction, Teams, fold, largest_parts};
use crate::codegen::{Axis, Expr, Rewrite, Store};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::space::{self, ceil_div};

/// A part is worth its extra launch from this many steps for each member.
const LEAST_STEPS: i64 = 16;

/// Enough work-items to hide the latency of memory on every compute unit.
fn wanted_items(planner: &Planner) -> i64 {
    2048 * planner.target.device.compute_units as i64
}

pub fn is_needed(teams: Teams, planner: &Planner) -> bool {
    let is_few = 3 * teams.groups * teams.group_size <= wanted_items(planner);
    let is_ragged = teams.is_large() && !teams.fill_their_waves(planner);
    (is_few || is_ragged) && teams.steps >= 2 * LEAST_STEPS
}

pub fn plan(planner: &mut Planner, reduction: &Reduction) -> Result<()> {
    let teams = Teams::new(&Reduction { term_stores: Vec::new(), ..reduction.clone() }, planner);
    let wanted = wanted_items(planner) / teams.group_size;
    // Along rows, parts cost little and their count leaves out that of the rows, so that a new one
    // compiles nothing.
    let wanted = if teams.along_row { 4 * wanted } else { wanted / teams.groups };
    let parts = wanted.min(teams.steps / LEAST_STEPS).max(1);

    // Pieces of odd lengths stay whole if they can, for the sake of their heads and tails.
    let outer = space::without(&reduction.terms, reduction.dense(&reduction.terms));
    let keeps_pieces = teams.along_row && Axis::volume(&outer) >= parts.clamp(2, 16);
    let (cut, granule) = match keeps_pieces {
        true => (&outer, 1),
        false if teams.along_row => (&reduction.terms, teams.size * teams.held * teams.lanes),
        false => (&reduction.terms, teams.size * teams.held),
    };
    let length = ceil_div(Axis::volume(cut), parts * granule) * granule;
    in_parts(planner, reduction, teams.along_row, cut, length)
}

/// Folds the rows, with the axes `cut` in parts of `length`, into scratch. The rest is left to the
/// planner.
fn in_parts(
    planner: &mut Planner,
    whole: &Reduction,
    along_row: bool,
    cut: &[Axis],
    length: i64,
) -> Result<()> {
    let (stores, volume) = (whole.stores(), Axis::volume(cut));
    let [part, term] =
        [ceil_div(volume, length), length].map(|it| Axis::open_if(whole.is_open(), it));
    let mut walk = Rewrite::default().walk(cut, part * length + term);
    let uncut = space::without(&whole.terms, cut);
    let count =
        Expr::from(-(part * length) + volume).min(length).real() * Axis::volume(&uncut) as f64;
    let within_part = [&[term], &uncut[..]].concat();
    let mut axes = whole.rows.clone();
    axes.insert(if along_row { axes.len() } else { 0 }, part);
    let among_parts = [&[part], &whole.joined[..]].concat();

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
    // A guard of the fold's own would leave the count unknown.
    if let Some((sum, anchor)) = whole.centred().filter(|(sum, _)| sum.guards.is_empty()) {
        let (expr, (value, stored)) = (&whole.stages[1][0], first.swap_remove(anchor));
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
    largest_parts(stores, &folds, &space::without(&whole.rows, &whole.joined))
}
