//! Reductions too brief to repay a kernel of their own. A program meets those at many lengths, as
//! when a sequence grows, so they run over open axes and share a few kernels.

use super::Reduction;
use crate::codegen::{Atom, Axis, Bound, Rewrite, Store};
use crate::kernels::space;
use crate::plan::Slot;

/// Rows of a multiple of this are taken for a model's fixed width.
const ROUND_LENGTH: i64 = 256;
/// The terms in all from which a kernel is fitted to the shape: for such rows, and for the rest.
const MIN_FITTED_ROUND: i64 = 1 << 20;
const MIN_FITTED: i64 = 1 << 22;

impl Reduction {
    fn axes(&self) -> Vec<Axis> {
        [&self.rows[..], &self.terms].concat()
    }

    pub(super) fn is_open(&self) -> bool {
        Axis::any_open(&self.axes())
    }

    /// Its stores over open axes, if it is brief and has none yet.
    pub(super) fn opened(&self) -> Option<Vec<Store>> {
        let inner = *self.terms.last()?;
        let is_along_rows = space::stride(&self.lead, inner) == 1 && self.spread().is_none();
        let is_round = is_along_rows && inner.extent % ROUND_LENGTH == 0;
        let limit = if is_round { MIN_FITTED_ROUND } else { MIN_FITTED };
        // A window, or a count of partial sums, is short and seldom changes.
        let is_steady = Axis::volume(&self.terms) <= super::SHORT_ROW
            && (self.is_window() || self.adds_partial_sums());
        if self.is_open() || is_steady || Axis::volume(&self.axes()) >= limit {
            return None;
        }
        let open = |rewrite: Rewrite, axis: Axis| rewrite.walk(&[axis], Axis::open(axis.extent));
        let mut axes = self.axes();
        axes.sort();
        Some(axes.into_iter().fold(Rewrite::default(), open).stores(&self.stores()))
    }

    pub(super) fn adds_partial_sums(&self) -> bool {
        matches!(self.lead.slot, Slot::Scratch { .. })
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
