//! Finds the steps that `gemm::Siblings` can make in one launch.

use std::rc::Rc;

use super::inline::{inlined, with_choices};
use super::steps::{Gathered, Joined, Step, Steps, fit_one_kernel};
use crate::codegen::Store;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::gemm::{self, Lead, Siblings};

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

fn of_few_rows(step: &Step) -> Option<Siblings> {
    Siblings::like(step.stores()).filter(|it| step.is_plain() && it.has_few_rows())
}

fn join_at(steps: &mut Steps, first: usize, takes_maps: bool, planner: &Planner) -> Result<bool> {
    let step = steps.list[first].clone();
    let Some(blank) = of_few_rows(&step) else { return Ok(false) };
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
    let Some(siblings) = blank.with(&lists) else { return Ok(false) };
    let products = gathered.together.iter().filter(|step| step.has_dot());
    let apart = blank.with(&Vec::from_iter(products.map(|step| step.stores().to_vec())));
    if apart.is_none_or(|apart| apart.columns() < siblings.columns()) {
        return Ok(false);
    }
    let led = lead_of(&gathered, &siblings).map(|(position, lead)| (Some(position), Some(lead)));
    for (position, lead) in
        led.into_iter().chain((gathered.together.len() > 1).then_some((None, None)))
    {
        let links = vec![Rc::new(Siblings { lead, ..siblings.clone() })];
        if gemm::plan_chain(&mut step.planner(planner), links.clone())? {
            let leading = position.map(|position| gathered.before.remove(position));
            let all = Vec::from_iter(leading.into_iter().chain(gathered.together.clone()));
            steps.replace(gathered, Step::joining(&all, Joined::Chain(links)));
            return Ok(true);
        }
    }
    Ok(false)
}

/// Has steps of products that follow each other share a launch.
pub fn chain(steps: &mut Steps, planner: &Planner) -> Result<()> {
    let links = |step: &Step| match &step.joined {
        Some(Joined::Chain(links)) => Some(links.clone()),
        _ => Some(vec![Rc::new(of_few_rows(step)?.with(&[step.stores().to_vec()])?)]),
    };
    let mut position = 0;
    while let [first, second, ..] = &steps.list[position..] {
        let both = links(first).zip(links(second)).map(|(first, second)| [first, second].concat());
        let both = both.filter(|_| {
            first.work.precision == second.work.precision && fit_one_kernel([first, second])
        });
        match both {
            Some(links) if gemm::plan_chain(&mut first.planner(planner), links.clone())? => {
                steps.list[position] =
                    Step::joining(&steps.list[position..][..2], Joined::Chain(links));
                steps.list.remove(position + 1);
            }
            _ => position += 1,
        }
    }
    Ok(())
}

/// The step that makes the source, and its place, if the same launch can run it.
fn lead_of(gathered: &Gathered, siblings: &Siblings) -> Option<(usize, Lead)> {
    let before = &gathered.before;
    let position = before.iter().rposition(|step| step.writes.contains(&siblings.src.slot))?;
    let step = &before[position];
    let is_free = step.is_plain()
        && !before[position + 1..].iter().any(|later| later.is_tied_to(step))
        && fit_one_kernel(gathered.together.iter().chain([step]));
    Some((position, Lead::of(step.stores()).filter(|_| is_free)?))
}
