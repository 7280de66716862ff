//! Gather and Scatter.

use super::Builder;
use crate::desc::arg;
use crate::error::Result;
use crate::graph::{Attribute, Op};
use crate::ops::partition::{Chain, Home, Term};
use crate::ops::scatter::{INDICES, Scatter, UPDATES};
use crate::ops::{Problem, Propagation, layout};

impl Builder<'_> {
    pub(super) fn gather(&mut self, op: &Op) -> Result<Term> {
        let (data, indices) = (self.place(op.input(0))?, self.place(op.input(1))?);
        Ok(Term::Gather { data, indices, slices: op.slices()? })
    }

    /// Adds two stages: a copy of the data, which a run in place leaves out, and the updates.
    pub(super) fn scatter(&mut self, op: &Op) -> Result<()> {
        let [data, indices, updates] = [0, 1, 2].map(|index| self.place(op.input(index)));
        let (data, inputs) = (data?, [(INDICES, indices?), (UPDATES, updates?)]);
        let dst = self.output_in_order(op.output(0), layout::order(&data.desc))?;
        let is_input = matches!(data.home, Home::Argument(id) if id < arg::MULTIPLE_DST);
        let may_be_in_place = is_input && matches!(dst.home, Home::Argument(_));
        let follows_readers = may_be_in_place && self.is_read(data.home);
        let copy = Chain::copy(data, dst.clone());
        match may_be_in_place {
            true => self.push_first(copy),
            false => self.push(None, Some(copy)),
        }
        let has_unique_indices = op.flag(Attribute::UniqueIndices);
        let scatter = Scatter { slices: op.slices()?, follows_readers, has_unique_indices };
        self.run(Problem::new(scatter, Propagation::Undef), &inputs, &[(arg::DST, dst)])
    }
}
