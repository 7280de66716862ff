//! Joins neighbouring steps of a plan into fewer launches, where a primitive defers them.
//!
//! | File | Joins |
//! |---|---|
//! | `maps.rs` | A map with the one step that reads it, and maps that do not depend on each other |
//! | `products.rs` | GEMMs of few rows that share their source, the norm before them and the maps after, and chains of those |
//! | `many_rows.rs` | GEMMs of many rows that share their source |
//!
//! A value that no longer passes through memory is still rounded to its tensor's type.

mod inline;
mod many_rows;
mod maps;
mod products;
mod steps;

use steps::Steps;

use super::Planner;
use super::planner::{Deferral, Deferred};
use crate::device::Tier;
use crate::error::Result;

/// Looking for partners takes time with the square of the steps.
const MAX_STEPS: usize = 64;

impl Planner<'_> {
    /// Has [`Planner::run`] keep its stores for [`Planner::end_deferral`], or until other work comes.
    pub fn defer(&mut self) {
        let deferral = Deferral { steps: Vec::new(), plan: |it, steps| plan(it, steps, false) };
        self.deferral = (self.target.tier < Tier::General).then_some(deferral);
    }

    /// Has all later steps start after those so far have ended.
    pub fn plan_deferred(&mut self) -> Result<()> {
        self.scoped(|_| Ok(()))
    }

    /// No later step may read the scratch that the deferred ones write.
    pub fn end_deferral(&mut self) -> Result<()> {
        self.deferral.take().map_or(Ok(()), |deferral| plan(self, deferral.steps, true))
    }
}

fn plan(planner: &mut Planner, deferred: Vec<Deferred>, are_last: bool) -> Result<()> {
    let mut steps = Steps::new(deferred, are_last);
    if (2..=MAX_STEPS).contains(&steps.list.len()) {
        maps::join_readers(&mut steps, planner.target.device);
        products::join(&mut steps, planner)?;
        many_rows::join(&mut steps, planner)?;
        maps::join_neighbours(&mut steps);
        products::chain(&mut steps, planner)?;
    }
    steps.list.iter().try_for_each(|step| step.plan(planner))
}
