//! Turns a primitive's stores into the steps of a plan.

use std::collections::HashMap;
use std::sync::Arc;

use super::{contract, map, reduce, space};
use crate::codegen::{Axis, Element, Expr, Launch, Rewrite, Source, Store, View};
use crate::desc::DataType;
use crate::device::{Target, Tier};
use crate::error::{Error, Result};
use crate::plan::{Kernel, MAX_TERMS, Plan, Repeat, SCRATCH_ALIGNMENT, Slot, Step};
use crate::unsupported;

/// What the factors of a dot may be rounded to, where that is faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Exact,
    Tf32,
    Bf16,
    F16,
}

pub struct Planner<'a> {
    pub target: Target<'a>,
    pub precision: Precision,
    /// Whether a dot's partial sums may have fewer bits than f32, where that is faster.
    pub may_shorten_sums: bool,
    /// Whether arguments may lie anywhere, though the target has them aligned. The plan must then
    /// end with [`Planner::realign`].
    pub tests_addresses: bool,
    /// Whether the steps being planned will run again, and so read their weights again.
    pub(super) is_repeating: bool,
    pub(super) plan: Plan,
    /// What the steps so far cannot read or write unless it is aligned.
    pub(super) aligned_slots: Vec<Slot>,
    /// Thousands of steps may have one source, which is kept once.
    kernels: HashMap<[u8; 32], Arc<Kernel>>,
    labels: Vec<String>,
    pub(super) scratch_in_use: usize,
}

impl<'a> Planner<'a> {
    pub fn new(target: Target<'a>) -> Self {
        let (plan, labels) = (Plan::default(), Vec::new());
        Self {
            target,
            precision: Precision::Exact,
            may_shorten_sums: false,
            tests_addresses: false,
            is_repeating: false,
            plan,
            aligned_slots: Vec::new(),
            kernels: HashMap::new(),
            labels,
            scratch_in_use: 0,
        }
    }

    pub fn finish(mut self) -> Plan {
        let labels = if self.labels.is_empty() { "empty".into() } else { self.labels.join("+") };
        self.plan.name = format!("ocl:{labels}");
        self.plan
    }

    /// A row-major temporary that holds junk. It lasts to the end of the enclosing
    /// [`Planner::scoped`], or of the plan.
    pub fn scratch(&mut self, data_type: DataType, dims: &[i64]) -> Result<View> {
        let offset = self.scratch_in_use;
        let bits = dims.iter().try_fold(data_type.bits(), |bits, &dim| bits.checked_mul(dim));
        let bytes =
            bits.map(|bits| (bits as usize).div_ceil(8).next_multiple_of(SCRATCH_ALIGNMENT));
        self.scratch_in_use =
            bytes.and_then(|bytes| offset.checked_add(bytes)).ok_or_else(|| {
                Error::OutOfMemory(format!("a temporary of dims {dims:?} is too large to address"))
            })?;
        self.plan.scratch_bytes = self.plan.scratch_bytes.max(self.scratch_in_use);
        Ok(View::dense(Slot::Scratch { offset }, data_type, dims))
    }

    /// A place in scratch for each point of `axes`, outermost first.
    pub fn temporary(&mut self, data_type: DataType, axes: &[Axis]) -> Result<Element> {
        let dims: Vec<i64> = axes.iter().map(|axis| axis.extent).collect();
        Ok(self.scratch(data_type, &dims)?.at(axes))
    }

    /// Lets later steps reuse the scratch that `steps` takes.
    pub fn scoped<T>(&mut self, steps: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mark = self.scratch_in_use;
        let result = steps(self);
        self.scratch_in_use = mark;
        result
    }

    /// Runs the steps of `round`, which repeats nothing itself, `rounds` times. Each time, the
    /// slots of `advances` have moved on by their bytes. Bounds are tested as in the first round.
    pub fn repeat(
        &mut self,
        rounds: i64,
        advances: Vec<(Slot, i64)>,
        round: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let first = self.plan.steps.len();
        if rounds > 0 {
            self.is_repeating = true;
            self.scoped(round)?;
            self.is_repeating = false;
            let steps = first..self.plan.steps.len();
            self.plan.repeats.push(Repeat { steps, rounds, advances });
        }
        Ok(())
    }

    /// Keeps what `steps` adds to the plan only if it returns true.
    pub(super) fn attempt(
        &mut self,
        steps: impl FnOnce(&mut Self) -> Result<bool>,
    ) -> Result<bool> {
        let before = (self.plan.steps.len(), self.plan.scratch_bytes, self.labels.len());
        let aligned_slots = self.aligned_slots.len();
        let is_made = self.scoped(steps)?;
        if !is_made {
            self.plan.steps.truncate(before.0);
            self.plan.scratch_bytes = before.1;
            self.labels.truncate(before.2);
            self.aligned_slots.truncate(aligned_slots);
        }
        Ok(is_made)
    }

    /// Makes `stores`, after all earlier steps.
    ///
    /// A store may overwrite what is loaded at its own point, and what its folds have read along
    /// its own axes, as in a softmax in place. No other load may overlap a store.
    pub fn run(&mut self, stores: impl IntoIterator<Item = Store>) -> Result<()> {
        let stores = Vec::from_iter(stores.into_iter().filter(|it| !it.element.is_nowhere()));
        for expr in space::folds(&stores) {
            let whole = expr.as_fold().filter(|fold| fold.count.is_none());
            whole.map_or(Ok(()), |fold| check_terms(&[expr.axes(), &fold.axes].concat()))?;
        }
        self.scoped(|planner| planner.dispatch(stores))
    }

    /// Makes the stores that `finish` gives for the values of `product` at each `gate`. They all
    /// run along the product's other axes, of which `channel` is the innermost, and have no folds.
    pub fn run_gated(
        &mut self,
        product: Expr,
        [gate, channel]: [Axis; 2],
        finish: impl Fn(&[Expr]) -> Vec<Store>,
    ) -> Result<()> {
        self.scoped(|planner| {
            let axes = [&space::without(product.axes(), &[gate, channel])[..], &[gate, channel]];
            let store = planner.temporary(DataType::F32, &axes.concat())?.store(product);
            if contract::plan_gated(planner, &store, [gate, channel], &finish)? {
                return Ok(());
            }
            let at_gate = |number| Rewrite::default().walk(&[gate], number).element(&store.element);
            let values: Vec<Expr> =
                (0..gate.extent).map(|number: i64| at_gate(number).load()).collect();
            planner.run([store])?;
            planner.run(finish(&values))
        })
    }

    /// Gives `stores` to the family that suits them, first storing any folds that none can fuse.
    pub(super) fn dispatch(&mut self, stores: Vec<Store>) -> Result<()> {
        let is_fast = self.target.tier < Tier::General;
        if is_fast && (contract::plan(self, &stores)? || reduce::plan(self, &stores)?) {
            return Ok(());
        }
        match folds_to_store_first(&stores) {
            Some(folds) => self.store_first(&folds, stores),
            None => space::grouped(stores).iter().try_for_each(|stores| map::plan(self, stores)),
        }
    }

    /// Stores `parts`, which have the same axes, in scratch, and then makes `stores` from there.
    pub(super) fn store_first(&mut self, parts: &[Expr], stores: Vec<Store>) -> Result<()> {
        let (axes, real) = (parts[0].axes(), space::real_type(&stores));
        let known = Expr::parts(parts);
        let is_ready = |store: &Store| {
            let folds = space::folds(std::slice::from_ref(store));
            store.element.axes() == axes && folds.iter().all(|fold| known.contains(fold))
        };
        let (mut early, late): (Vec<_>, Vec<_>) = stores.into_iter().partition(is_ready);
        let mut rewrite = Rewrite::default();
        for part in parts {
            let place = self.temporary(part.kind().data_type(real), axes)?;
            early.push(place.store(part));
            rewrite = rewrite.replace(part, place.load());
        }
        self.dispatch(early)?;
        self.dispatch(rewrite.stores(&late))
    }

    /// The largest power of two, up to `wanted`, that the device takes as a work-group's size.
    pub(super) fn group_size(&self, wanted: i64) -> i64 {
        wanted.min(1 << self.target.device.max_group_size.ilog2())
    }

    pub(super) fn source(&self) -> Source<'a> {
        let mut source = Source::new(self.target);
        source.tests_addresses = self.tests_addresses;
        source
    }

    /// Appends a step. `label` goes into the plan's name.
    pub(super) fn launch(&mut self, label: &str, source: Source, launch: Launch) -> Result<()> {
        self.aligned_slots.extend(&source.aligned_slots);
        let step = source.finish(launch)?;
        let kernel = self.kernels.entry(step.kernel.id).or_insert(step.kernel).clone();
        self.plan.steps.push(Step { kernel, ..step });
        let label = if self.target.tier == Tier::General { "ref" } else { label };
        if !self.labels.iter().any(|known| known == label) {
            self.labels.push(label.to_string());
        }
        Ok(())
    }
}

/// Refuses a step that has a term for each point of `axes`, if those are too many.
pub(super) fn check_terms(axes: &[Axis]) -> Result<()> {
    let extents = axes.iter().map(|axis| axis.extent.max(1));
    match extents.fold(1, i64::saturating_mul) {
        ..=MAX_TERMS => Ok(()),
        _ => Err(unsupported!("its sums have more than 2^{} terms in all", MAX_TERMS.ilog2())),
    }
}

/// The earliest folds that one kernel can make together, unless nothing is gained by a step of
/// their own: each result would be used once, and no other kind of fold is waiting.
fn folds_to_store_first(stores: &[Store]) -> Option<Vec<Expr>> {
    let spaces: Vec<Vec<Axis>> = stores.iter().map(|store| store.element.axes()).collect();
    let mut folds = space::folds(stores);
    folds.retain(|fold| spaces.iter().any(|axes| space::within(fold.axes(), axes)));
    let first = folds.first()?.clone();
    let shape = |expr: &Expr| (expr.axes().to_vec(), expr.as_fold().map(|fold| fold.axes.clone()));
    let (mut alike, others): (Vec<_>, Vec<_>) =
        folds.into_iter().partition(|f| shape(f) == shape(&first));
    alike.retain(|fold| !Expr::parts([fold]).iter().any(|part| others.contains(part)));
    let is_reused =
        spaces.iter().any(|axes| axes != first.axes() && space::within(first.axes(), axes));
    (is_reused || !others.is_empty()).then_some(alike)
}
