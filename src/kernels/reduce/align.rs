//! Walks rows of odd lengths in whole words, with a head and a tail.

use super::Reduction;
use crate::codegen::{Axis, Bound, Element, Expr, Rewrite};
use crate::kernels::Planner;
use crate::kernels::space::{self, ceil_div};

/// With fewer runs than this, too many of them would be a head or a tail.
const LEAST_RUNS: i64 = 256;

/// `reduction`, with each contiguous piece of a row walked from the aligned address before it,
/// if every tensor can then be moved in words that it could not be before.
pub fn aligned(reduction: &Reduction, planner: &Planner) -> Option<Reduction> {
    let dense = reduction.dense(&reduction.terms);
    (0..dense.len()).find_map(|first| in_pieces(reduction, &dense[first..], planner))
}

fn in_pieces(reduction: &Reduction, piece: &[Axis], planner: &Planner) -> Option<Reduction> {
    let (Reduction { lead, terms, .. }, target) = (reduction, planner.target);
    let elements = space::elements(&reduction.stores());
    let (lanes, length) = (space::most_lanes(&elements), Axis::volume(piece));
    if length < LEAST_RUNS * lanes || space::lanes(lead, terms, lanes, target) == lanes {
        return None;
    }
    let start = Rewrite::default().walk(piece, 0).index(&lead.offset);
    let widened = Axis::open_if(reduction.is_open(), ceil_div(length + lanes - 1, lanes) * lanes);
    let position = widened - start % lanes;
    let mut rewrite = Rewrite::default().walk(piece, &position);
    let terms = [&terms[..terms.len() - piece.len()], &[widened]].concat();
    let is_in_words = |element: &Element| {
        !element.load().varies_along(piece)
            || space::lanes(&rewrite.element(element), &terms, lanes, target) == lanes
    };
    if !elements.iter().all(is_in_words) {
        return None;
    }
    // Nothing is made of what lies outside a piece, and on NVIDIA an aligned load of 16 bytes cannot
    // fault if one of them is inside. Heads and tails are then read whole.
    if target.device.compute_capability.is_some() && !planner.tests_addresses {
        let overlap = Bound::new(position - widened % lanes + (lanes - 1), length + lanes - 1);
        let fits = |it: &&Element| it.checks().count() == 0 && lanes * it.data_type.bits() <= 128;
        let parts = Expr::parts(reduction.stores().iter().map(|store| &store.value));
        for load in parts.iter().filter(|part| part.varies_along(piece)) {
            let Some(element) = load.as_load().filter(fits) else {
                continue;
            };
            let mut run = rewrite.element(element);
            run.bounds.truncate(element.tensor.dims.len());
            run.bounds.push(overlap.clone());
            rewrite = rewrite.replace(load, run.load());
        }
    }
    let mut all = |folds: &Vec<Expr>| folds.iter().map(|fold| rewrite.expr(fold)).collect();
    Some(Reduction {
        stages: reduction.stages.iter().map(&mut all).collect(),
        row_stores: rewrite.stores(&reduction.row_stores),
        term_stores: rewrite.stores(&reduction.term_stores),
        lead: rewrite.element(lead),
        terms,
        ..reduction.clone()
    })
}
