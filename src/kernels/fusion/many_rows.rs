//! Finds GEMMs of many rows that share their source, and that one launch makes sooner.

use std::iter::once_with;
use std::rc::Rc;

use super::inline::inlined;
use super::steps::{Gathered, Joined, Step, Steps};
use crate::codegen::{Rewrite, Store};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::gemm::{self, Gemm, MAX_PARTS, Siblings};

/// One launch may seem this much slower. That is within the costs' error, and those leave out the
/// reads that twins spare.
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
    let first = &steps.list[position];
    let Some(blank) = Siblings::like(first.stores()).filter(|_| first.joined.is_none()) else {
        return Ok(false);
    };
    // A reader first, since what it reads then need not pass through memory.
    let twins = once_with(|| twins_at(steps, position, &blank));
    let parts = (2..=MAX_PARTS).rev().map(|count| parts_at(steps, position, &blank, count));
    for (gathered, gemm) in twins.chain(parts).flatten() {
        if is_quicker(&gemm, &gathered.together, planner)? {
            let joined = Step::joining(&gathered.together, Joined::Gemm(Rc::new(gemm)));
            steps.replace(gathered, joined);
            return Ok(true);
        }
    }
    Ok(false)
}

/// The step at `position`, with a later product that reads its result.
fn twins_at(steps: &Steps, position: usize, blank: &Siblings) -> Option<(Gathered, Gemm)> {
    let first = &steps.list[position];
    let [only] = first.stores() else { return None };
    let twins = |next: &Step, along: &[Store]| {
        let stores = inlined(&in_groups_of(first, next)?, only, along)?;
        blank.with(&[stores])?.as_gemm(first.work.segments)
    };
    let gathered = steps.gather(position, |earlier, next| {
        earlier.len() == 1 && next.reads_from(first) && twins(next, &[]).is_some()
    });
    let is_needed = steps.is_needed(only.element.slot, &gathered.after);
    let gemm = twins(gathered.together.get(1)?, if is_needed { first.stores() } else { &[] })?;
    Some((gathered, gemm))
}

/// That step and later products, `count` in all, none of which reads another.
fn parts_at(
    steps: &Steps,
    position: usize,
    blank: &Siblings,
    count: usize,
) -> Option<(Gathered, Gemm)> {
    let first = &steps.list[position];
    let as_gemm = |parts: &[Step]| {
        let lists: Option<Vec<_>> = parts.iter().map(|part| in_groups_of(first, part)).collect();
        blank.with(&lists?)?.as_gemm(first.work.segments)
    };
    let gathered = steps.gather(position, |earlier, next| {
        earlier.len() < count
            && !earlier.iter().any(|it| next.reads_from(it))
            && as_gemm(&[first.clone(), next.clone()]).is_some()
    });
    let gemm = as_gemm(&gathered.together).filter(|_| gathered.together.len() == count)?;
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

fn is_quicker(gemm: &Gemm, steps: &[Step], planner: &Planner) -> Result<bool> {
    let (mut together, mut apart) = (steps[0].planner(planner), planner.fork());
    if !gemm::plan_siblings(&mut together, gemm)? {
        return Ok(false);
    }
    steps.iter().try_for_each(|step| step.plan(&mut apart))?;
    Ok(together.cycles < MARGIN * apart.cycles)
}
