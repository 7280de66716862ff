//! Joins neighbouring steps of a plan into fewer launches, where a primitive defers them.
//!
//! | File | Joins |
//! |---|---|
//! | `maps.rs` | A map with the one step that reads it, and maps that do not depend on each other |
//! | `products.rs` | GEMMs of few rows that share their source, the norm before them and the maps after |
//!
//! A value that no longer passes through memory is still rounded to its tensor's type.

mod inline;
mod maps;
mod products;
mod steps;

use steps::{Step, Steps};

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

    /// No later step may read the scratch that the deferred ones write.
    pub fn end_deferral(&mut self) -> Result<()> {
        self.deferral.take().map_or(Ok(()), |deferral| plan(self, deferral.steps, true))
    }
}

fn plan(planner: &mut Planner, mut deferred: Vec<Deferred>, are_last: bool) -> Result<()> {
    // Only the first can be other launches.
    let opening = deferred.first().is_some_and(|it| it.launches.is_some()).then(|| Step::new(deferred.remove(0)));
    let mut steps = Steps::new(deferred, are_last);
    if (2..=MAX_STEPS).contains(&steps.list.len()) {
        maps::join_readers(&mut steps);
        products::join(&mut steps, planner)?;
        maps::join_neighbours(&mut steps);
    }
    // The last step first, so that each knows what the next one reads.
    let mut forks: Vec<Planner> = Vec::new();
    for step in opening.into_iter().chain(steps.list).rev() {
        let mut fork = step.planner(planner);
        fork.next_reads = forks.last().map_or(Vec::new(), |next| next.first_reads.clone());
        match step.siblings {
            Some(siblings) => assert!(siblings.plan(&mut fork)?, "a kernel has taken them before"),
            None => fork.make(step.work)?,
        }
        forks.push(fork);
    }
    forks.into_iter().rev().for_each(|fork| planner.join(fork));
    Ok(())
}
