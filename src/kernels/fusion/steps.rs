//! Deferred steps, and the orders in which they may run.

use std::rc::Rc;

use crate::codegen::{Expr, Store};
use crate::error::Result;
use crate::kernels::gemm::{self, Gemm, Siblings};
use crate::kernels::planner::Deferred;
use crate::kernels::{Planner, space};
use crate::plan::Slot;

/// Keeps a joined kernel's parameters within any device's.
const MAX_SLOTS: usize = 44;

/// What several steps have become, where stores cannot say it.
#[derive(Clone)]
pub enum Joined {
    Chain(Vec<Rc<Siblings>>),
    /// With a twin, or with later parts.
    Gemm(Rc<Gemm>),
}

#[derive(Clone)]
pub struct Step {
    pub work: Deferred,
    /// With this, its stores only tell what it reads and writes.
    pub joined: Option<Joined>,
    pub reads: Vec<Slot>,
    pub writes: Vec<Slot>,
}

impl Step {
    fn new(work: Deferred) -> Self {
        let mut writes = Vec::from_iter(space::elements(&work.stores).iter().map(|it| it.slot));
        let mut reads = writes.split_off(work.stores.len());
        reads.extend(work.segments.map(|it| it.ends));
        Self { work, joined: None, reads, writes }
    }

    /// In the place of `steps`, with the arithmetic of the last product among them.
    pub fn joining(steps: &[Step], joined: Joined) -> Self {
        let stores = steps.iter().flat_map(Step::stores).cloned().collect();
        let product = steps.iter().rfind(|step| step.has_dot()).expect("it has a product");
        Self { joined: Some(joined), ..product.with(stores) }
    }

    /// Whether its stores say all that it does.
    pub fn is_plain(&self) -> bool {
        self.joined.is_none() && self.work.segments.is_none()
    }

    pub fn plan(&self, planner: &mut Planner) -> Result<()> {
        let mut fork = self.planner(planner);
        let is_taken = match &self.joined {
            Some(Joined::Chain(links)) => gemm::plan_chain(&mut fork, links.clone())?,
            Some(Joined::Gemm(gemm)) => gemm::plan_siblings(&mut fork, gemm)?,
            None => fork.dispatch_in(self.stores().to_vec(), self.work.segments).map(|()| true)?,
        };
        assert!(is_taken, "a kernel took it before");
        planner.join(fork);
        Ok(())
    }

    /// Other stores, with the same arithmetic.
    pub fn with(&self, stores: Vec<Store>) -> Self {
        Self::new(Deferred { stores, ..self.work })
    }

    pub fn stores(&self) -> &[Store] {
        &self.work.stores
    }

    /// A fork of `planner`, with this step's arithmetic.
    pub fn planner<'p>(&self, planner: &Planner<'p>) -> Planner<'p> {
        let mut fork = planner.fork();
        fork.precision = self.work.precision;
        fork.allows_short_accumulators = self.work.allows_short_accumulators;
        fork
    }

    pub fn reductions(&self) -> Vec<Expr> {
        space::reductions(self.stores())
    }

    pub fn has_dot(&self) -> bool {
        self.reductions().iter().filter_map(Expr::as_reduce).any(|it| it.is_dot)
    }

    pub fn reads_from(&self, other: &Step) -> bool {
        self.reads.iter().any(|slot| other.writes.contains(slot))
    }

    /// Whether it writes where `other` reads or writes.
    pub fn disturbs(&self, other: &Step) -> bool {
        self.writes.iter().any(|slot| other.reads.contains(slot) || other.writes.contains(slot))
    }

    /// Whether the two must keep their order.
    pub fn is_tied_to(&self, other: &Step) -> bool {
        self.reads_from(other) || self.disturbs(other)
    }
}

/// Whether one kernel can take all the tensors of `steps`.
pub fn fit_one_kernel<'s>(steps: impl IntoIterator<Item = &'s Step>) -> bool {
    let mut slots: Vec<Slot> = Vec::new();
    for &slot in steps.into_iter().flat_map(|step| step.reads.iter().chain(&step.writes)) {
        if !slots.contains(&slot) {
            slots.push(slot);
        }
    }
    slots.len() <= MAX_SLOTS
}

pub struct Steps {
    pub list: Vec<Step>,
    /// Whether the plan ends with them.
    are_last: bool,
}

/// The steps in an order that has some of them together.
pub struct Gathered {
    pub before: Vec<Step>,
    pub together: Vec<Step>,
    pub after: Vec<Step>,
}

impl Steps {
    pub fn new(deferred: Vec<Deferred>, are_last: bool) -> Self {
        let busy = deferred.into_iter().filter(|it| !it.stores.is_empty());
        Self { list: busy.map(Step::new).collect(), are_last }
    }

    /// Whether `slot` must be written, if of these steps only `others` could read it.
    pub fn is_needed(&self, slot: Slot, others: &[Step]) -> bool {
        !self.are_last
            || !matches!(slot, Slot::Scratch { .. })
            || others.iter().any(|step| step.reads.contains(&slot))
    }

    /// Brings to the step at `first` each later one that `joins` those so far, and that need not
    /// wait for a step between them.
    pub fn gather(&self, first: usize, mut joins: impl FnMut(&[Step], &Step) -> bool) -> Gathered {
        let (mut before, mut together) =
            (self.list[..first].to_vec(), vec![self.list[first].clone()]);
        let mut after: Vec<Step> = Vec::new();
        for step in &self.list[first + 1..] {
            let is_tied = |steps: &[Step]| steps.iter().any(|earlier| step.is_tied_to(earlier));
            let may_join = step.joined.is_none()
                && step.work.segments.is_some() == together[0].work.segments.is_some()
                && !together.iter().any(|earlier| step.disturbs(earlier))
                && fit_one_kernel(together.iter().chain([step]));
            match is_tied(&after) {
                false if may_join && joins(&together, step) => &mut together,
                false if !is_tied(&together) => &mut before,
                _ => &mut after,
            }
            .push(step.clone());
        }
        Gathered { before, together, after }
    }

    /// Takes the order of `gathered`, with `joined` in the place of the steps that are together.
    pub fn replace(&mut self, gathered: Gathered, joined: Step) {
        self.list = gathered.before.into_iter().chain([joined]).chain(gathered.after).collect();
    }
}
