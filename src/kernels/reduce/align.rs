//! Walks rows of odd lengths in whole words, with a head and a tail.

use super::problem::Reduction;
use crate::codegen::{Axis, Bound, Element, Expr, Rewrite};
use crate::kernels::Planner;
use crate::kernels::space::{self, ceil_div};

/// With fewer vectors than this, too many of them would be a head or a tail.
const MIN_VECTORS: i64 = 256;

/// `reduction`, with each contiguous piece of a row walked from the aligned address before it,
/// if every tensor can then be moved in words that it could not be before.
pub fn aligned(reduction: &Reduction, planner: &Planner) -> Option<Reduction> {
    let dense = reduction.dense(&reduction.terms);
    (0..dense.len()).find_map(|first| in_pieces(reduction, &dense[first..], planner))
}

fn in_pieces(reduction: &Reduction, piece: &[Axis], planner: &Planner) -> Option<Reduction> {
    let (Reduction { lead, terms, .. }, target) = (reduction, planner.target);
    let elements = space::elements(&reduction.stores());
    let (width, length) = (space::max_width(&elements), Axis::volume(piece));
    if length < MIN_VECTORS * width || space::vector_width(lead, terms, width, target) == width {
        return None;
    }
    let start = Rewrite::default().walk(piece, 0).index(&lead.offset);
    let padded = Axis::open_if(reduction.is_open(), ceil_div(length + width - 1, width) * width);
    let position = padded - start % width;
    let mut rewrite = Rewrite::default().walk(piece, &position);
    let terms = [&terms[..terms.len() - piece.len()], &[padded]].concat();
    let is_in_words = |element: &Element| {
        !element.load().varies_along(piece)
            || space::vector_width(&rewrite.element(element), &terms, width, target) == width
    };
    if !elements.iter().all(is_in_words) {
        return None;
    }
    // Nothing uses what is outside a piece, so heads and tails are read whole where that is safe.
    if target.device.architecture().reads_past_ends && !planner.tests_addresses {
        let overlap = Bound::new(position - padded % width + (width - 1), length + width - 1);
        let fits = |it: &&Element| it.checks().count() == 0 && width * it.data_type.bits() <= 128;
        let nodes = space::value_nodes(&reduction.stores());
        for load in nodes.iter().filter(|node| node.varies_along(piece)) {
            let Some(element) = load.as_load().filter(fits) else {
                continue;
            };
            let mut whole = rewrite.element(element);
            whole.bounds.truncate(element.tensor.dims.len());
            whole.bounds.push(overlap.clone());
            rewrite = rewrite.replace(load, whole.load());
        }
    }
    let mut all =
        |reductions: &Vec<Expr>| reductions.iter().map(|reduce| rewrite.expr(reduce)).collect();
    Some(Reduction {
        stages: reduction.stages.iter().map(&mut all).collect(),
        row_stores: rewrite.stores(&reduction.row_stores),
        term_stores: rewrite.stores(&reduction.term_stores),
        lead: rewrite.element(lead),
        terms,
        ..reduction.clone()
    })
}
