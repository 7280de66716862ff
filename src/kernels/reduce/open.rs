//! Reductions too brief to repay a kernel of their own. A program meets those at many lengths, as
//! when a sequence grows, so they run over open axes and share a few kernels.

use super::problem::{Reduction, SHORT_ROW};
use crate::codegen::{Atom, Axis, Bound, Rewrite, Store};
use crate::kernels::space;
use crate::plan::Slot;

impl Reduction {
    fn axes(&self) -> Vec<Axis> {
        [&self.rows[..], &self.terms].concat()
    }

    pub(super) fn is_open(&self) -> bool {
        Axis::any_open(&self.axes())
    }

    /// Its stores over open axes, if it is brief and has none yet.
    pub(super) fn opened(&self) -> Option<Vec<Store>> {
        // A window, or a count of partial sums, seldom changes.
        let is_steady =
            self.adds_partial_sums() || Axis::volume(&self.terms) <= SHORT_ROW && self.is_window();
        if self.is_open() || is_steady || Axis::volume(&self.axes()) >= self.min_fitted_terms() {
            return None;
        }
        let open = |rewrite: Rewrite, axis: Axis| rewrite.walk(&[axis], Axis::open(axis.extent));
        let mut axes = self.axes();
        axes.sort();
        Some(axes.into_iter().fold(Rewrite::default(), open).stores(&self.stores()))
    }

    /// The terms in all from which a kernel is fitted to the shape, which makes it a tenth to
    /// twice as fast. The likelier the length is a model's fixed width, the sooner that is.
    fn min_fitted_terms(&self) -> i64 {
        let loads = space::loads(&space::value_nodes(&self.stores()));
        let has_weights =
            loads.iter().any(|it| it.axes() == self.terms && it.slot != self.lead.slot);
        match self.terms[..] {
            [length] if has_weights && length.extent % 32 == 0 => 0,
            [length] if !has_weights && space::stride(&self.lead, length) == 1 => {
                if length.extent % 256 == 0 { 1 << 20 } else { 1 << 21 }
            }
            _ => 1 << 17,
        }
    }

    pub(super) fn adds_partial_sums(&self) -> bool {
        matches!(self.lead.slot, Slot::Scratch { .. }) && self.term_stores.is_empty()
    }

    /// Whether the terms are only part of a dim of the lead, and are only read.
    fn is_window(&self) -> bool {
        let is_part = |Bound { index, extent }: &Bound| {
            let is_whole = matches!(index.terms(), [(Atom::Axis(it), 1)] if it.extent == *extent);
            !is_whole && self.terms.iter().any(|&axis| index.mentions(axis))
        };
        self.term_stores.is_empty() && self.lead.bounds.iter().any(is_part)
    }
}
