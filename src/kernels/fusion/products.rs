//! Finds the steps that `gemm::Siblings` can make in one launch.

use std::rc::Rc;

use super::inline::{inlined, with_choices};
use super::steps::{Gathered, Step, Steps, fit_one_kernel};
use crate::codegen::Store;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::gemm::{Lead, Siblings};

pub fn join(steps: &mut Steps, planner: &Planner) -> Result<()> {
    let mut position = 0;
    while position < steps.list.len() {
        // A map may need a product in two places, which the kernel would then make twice.
        for takes_maps in [true, false] {
            if join_at(steps, position, takes_maps, planner)? {
                break;
            }
        }
        position += 1;
    }
    Ok(())
}

fn join_at(steps: &mut Steps, first: usize, takes_maps: bool, planner: &Planner) -> Result<bool> {
    let step = steps.list[first].clone();
    let Some(blank) = Siblings::like(step.stores()).filter(|_| step.siblings.is_none()) else {
        return Ok(false);
    };
    // For each step that joins, its stores with no load of what the earlier ones write.
    let mut lists = vec![step.stores().to_vec()];
    let mut gathered = steps.gather(first, |earlier, next| {
        let is_alike = !next.has_dot() || next.work.precision == step.work.precision;
        let is_free = takes_maps || !earlier.iter().any(|it| next.reads_from(it));
        let mut written = lists.iter().flatten().filter(|it| next.reads.contains(&it.element.slot));
        let stores = written.try_fold(next.stores().to_vec(), |stores, earlier| {
            inlined(&with_choices(&stores, &earlier.element), earlier, &[])
        });
        let stores = stores.filter(|it| is_alike && is_free && blank.part(it).is_some());
        stores.map(|stores| lists.push(stores)).is_some()
    });
    let is_needed = |store: &Store| steps.is_needed(store.element.slot, &gathered.after);
    lists.iter_mut().for_each(|stores| stores.retain(is_needed));
    lists.retain(|stores| !stores.is_empty());
    let Some(mut siblings) = blank.with(&lists) else { return Ok(false) };
    let products = gathered.together.iter().filter(|step| step.has_dot());
    let apart = blank.with(&Vec::from_iter(products.map(|step| step.stores().to_vec())));
    if apart.is_none_or(|apart| apart.columns() < siblings.columns()) {
        return Ok(false);
    }
    let led = lead_of(&gathered, &siblings).map(|(position, lead)| (Some(position), Some(lead)));
    for (position, lead) in led.into_iter().chain((gathered.together.len() > 1).then_some((None, None))) {
        siblings.lead = lead;
        if siblings.plan(&mut step.planner(planner))? {
            let leading = position.map(|position| gathered.before.remove(position));
            let all = leading.iter().chain(&gathered.together).flat_map(Step::stores);
            let mut joined = step.with(all.cloned().collect());
            joined.siblings = Some(Rc::new(siblings));
            steps.replace(gathered, joined);
            return Ok(true);
        }
    }
    Ok(false)
}

/// The step that makes the source, and its place, if the same launch can run it.
fn lead_of(gathered: &Gathered, siblings: &Siblings) -> Option<(usize, Lead)> {
    let before = &gathered.before;
    let position = before.iter().rposition(|step| step.writes.contains(&siblings.src.slot))?;
    let step = &before[position];
    let is_free = step.siblings.is_none()
        && !before[position + 1..].iter().any(|later| later.is_tied_to(step))
        && !siblings.weights().iter().any(|it| step.writes.contains(&it.slot))
        && fit_one_kernel(gathered.together.iter().chain([step]));
    Some((position, Lead::of(step.stores()).filter(|_| is_free)?))
}
