//! Splits rows among work-groups, where they are too few to fill the device or lie interleaved.

use super::problem::{Reduction, largest_nodes, reduce};
use super::teams::Teams;
use crate::codegen::{Axis, Expr, Rewrite, Store};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::space::{self, ceil_div};

/// A split is worth its extra launch from this many steps for each member.
const MIN_STEPS: i64 = 16;

/// Enough work-items to hide the latency of memory on every compute unit.
fn wanted_items(planner: &Planner) -> i64 {
    2048 * planner.target.device.compute_units as i64
}

pub fn is_needed(teams: Teams, planner: &Planner) -> bool {
    let is_few = 3 * teams.groups * teams.group_size <= wanted_items(planner);
    let is_ragged = teams.is_large() && !teams.fill_their_waves(planner);
    (is_few || is_ragged) && teams.steps >= 2 * MIN_STEPS
}

pub fn plan(planner: &mut Planner, reduction: &Reduction) -> Result<()> {
    let teams = Teams::new(&Reduction { term_stores: Vec::new(), ..reduction.clone() }, planner);
    let wanted = wanted_items(planner) / teams.group_size;
    // Along rows, splits cost little and their count leaves out that of the rows, so that a new one
    // compiles nothing.
    let wanted = if teams.along_row { 4 * wanted } else { wanted / teams.groups };
    let splits = wanted.min(teams.steps / MIN_STEPS).max(1);

    // Pieces of odd lengths stay whole if they can, for the sake of their heads and tails.
    let outer = space::without(&reduction.terms, reduction.dense(&reduction.terms));
    let keeps_pieces = teams.along_row && Axis::volume(&outer) >= splits.clamp(2, 16);
    let (cut, granule) = match keeps_pieces {
        true => (&outer, 1),
        false if teams.along_row => (&reduction.terms, teams.size * teams.held * teams.width),
        false => (&reduction.terms, teams.size * teams.held),
    };
    let length = ceil_div(Axis::volume(cut), splits * granule) * granule;
    in_splits(planner, reduction, teams.along_row, cut, length)
}

/// Reduces the rows, with the axes `cut` in splits of `length`, into scratch. The rest is left to
/// the planner.
fn in_splits(
    planner: &mut Planner,
    whole: &Reduction,
    along_row: bool,
    cut: &[Axis],
    length: i64,
) -> Result<()> {
    let (stores, volume) = (whole.stores(), Axis::volume(cut));
    let [split, term] =
        [ceil_div(volume, length), length].map(|it| Axis::open_if(whole.is_open(), it));
    let mut walk = Rewrite::default().walk(cut, split * length + term);
    let uncut = space::without(&whole.terms, cut);
    let count =
        Expr::from(-(split * length) + volume).min(length).real() * Axis::volume(&uncut) as f64;
    let within_split = [&[term], &uncut[..]].concat();
    let mut axes = whole.rows.clone();
    axes.insert(if along_row { axes.len() } else { 0 }, split);
    let among_splits = [&[split], &whole.joined[..]].concat();

    let mut partials = Vec::new();
    // A reduction over one split, as it is computed and as it is read back.
    let mut store = |walk: &mut Rewrite, expr: &Expr| -> Result<(Expr, Expr)> {
        let place = planner.temporary(expr.kind().data_type(space::real_type(&stores)), &axes)?;
        let value = reduce(&walk.expr(expr)).term.reduce(reduce(expr).combine, &within_split);
        partials.push(place.store(&value));
        Ok((value, place.load()))
    };
    let (mut first, mut rest) = (Vec::new(), Rewrite::default());
    for expr in &whole.stages[0] {
        let (value, stored) = store(&mut walk, expr)?;
        rest = rest.replace(expr, stored.reduce(reduce(expr).combine, &among_splits));
        first.push((value, stored));
    }
    // A guard of the reduction's own would leave the count unknown.
    if let Some((sum, anchor)) = whole.centred().filter(|(sum, _)| sum.guards.is_empty()) {
        let (expr, (value, stored)) = (&whole.stages[1][0], first.swap_remove(anchor));
        walk = walk.replace(&sum.centre, sum.about.centre(value, count.clone()));
        let (from, total) = (sum.about.centre(stored, count.clone()), store(&mut walk, expr)?.1);
        let moved = sum.about.recentred(from, total, count.clone(), rest.expr(&sum.centre));
        rest = rest.replace(expr, moved.sum(&among_splits));
    }
    planner.dispatch(partials)?;
    let (stores, terms) = (rest.stores(&stores), rest.stores(&whole.term_stores));
    match of_whole_rows(&terms, whole) {
        values if values.is_empty() => planner.dispatch(stores),
        values => planner.store_first(&values, stores),
    }
}

/// What `stores` take from the reductions of the splits, carried as far as it is the same for a
/// whole row. Nothing, if they still have reductions of their own to make.
fn of_whole_rows(stores: &[Store], whole: &Reduction) -> Vec<Expr> {
    let reductions = space::reductions(stores);
    if reductions.iter().any(|expr| space::within(&whole.terms, &reduce(expr).axes)) {
        return Vec::new();
    }
    largest_nodes(stores, &reductions, &space::without(&whole.rows, &whole.joined))
}
