//! Finds pairs of GEMMs of many rows that share their source, and that one launch makes sooner.

use std::rc::Rc;

use super::inline::inlined;
use super::steps::{Gathered, Joined, Step, Steps};
use crate::codegen::{Rewrite, Store};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::gemm::{self, Gemm, Siblings};

/// A GEMM's cost leaves out what its epilogue reads, which twins spare. So they may seem this much slower.
const MARGIN: f64 = 1.02;

pub fn join(steps: &mut Steps, planner: &Planner) -> Result<()> {
    let mut position = 0;
    while position < steps.list.len() {
        // A join may move a later step to this position.
        position += usize::from(!join_at(steps, position, planner)?);
    }
    Ok(())
}

fn join_at(steps: &mut Steps, position: usize, planner: &Planner) -> Result<bool> {
    // A reader first, since what it reads then need not pass through memory.
    for is_reader in [true, false] {
        if let Some((gathered, gemm)) = twins_at(steps, position, is_reader)
            && is_quicker(&gemm, &gathered.together, planner)?
        {
            let joined = Step::joining(&gathered.together, Joined::Twins(Rc::new(gemm)));
            steps.replace(gathered, joined);
            return Ok(true);
        }
    }
    Ok(false)
}

fn twins_at(steps: &Steps, position: usize, is_reader: bool) -> Option<(Gathered, Gemm)> {
    let first = &steps.list[position];
    let blank = Siblings::like(first.stores()).filter(|_| first.joined.is_none())?;
    let twins = |next: &Step, along: &[Store]| {
        let stores = in_groups_of(first, next)?;
        let lists = match (is_reader, first.stores()) {
            (true, [only]) => vec![inlined(&stores, only, along)?],
            (true, _) => return None,
            (false, own) => vec![own.to_vec(), stores],
        };
        blank.with(&lists)?.as_twins(first.work.segments)
    };
    let gathered = steps.gather(position, |earlier, next| {
        earlier.len() == 1 && next.reads_from(first) == is_reader && twins(next, &[]).is_some()
    });
    let mut needed = first.stores().to_vec();
    needed.retain(|store| steps.is_needed(store.element.slot, &gathered.after));
    let gemm = twins(gathered.together.get(1)?, &needed)?;
    Some((gathered, gemm))
}

/// The stores of `next`, if it has the arithmetic and the groups of `first`.
fn in_groups_of(first: &Step, next: &Step) -> Option<Vec<Store>> {
    let is_alike = next.has_dot() && next.work.precision == first.work.precision;
    let mut rewrite = match [first, next].map(|step| step.work.segments) {
        [None, None] => Rewrite::default(),
        [Some(own), Some(other)] if own.are_like(&other) => {
            Rewrite::default().walk(&[other.group], own.group)
        }
        _ => return None,
    };
    is_alike.then(|| rewrite.stores(next.stores()))
}

fn is_quicker(twins: &Gemm, steps: &[Step], planner: &Planner) -> Result<bool> {
    let (mut together, mut apart) = (steps[0].planner(planner), planner.fork());
    if !gemm::plan_twins(&mut together, twins)? {
        return Ok(false);
    }
    steps.iter().try_for_each(|step| step.plan(&mut apart))?;
    Ok(together.cycles < MARGIN * apart.cycles)
}
