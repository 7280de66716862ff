//! Builds a plan: its scratch, its steps and its name.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::cost::Cycles;
use super::{Segments, space};
use crate::codegen::{Axis, Element, Expr, Launch, Rewrite, Source, Store, View};
use crate::desc::DataType;
use crate::device::{Target, Tier};
use crate::error::{Error, Result};
use crate::plan::{Kernel, MAX_TERMS, Plan, SCRATCH_ALIGNMENT, Slot, Step};
use crate::unsupported;

/// What the operands of a dot may be rounded to, where that is faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Exact,
    Tf32,
    Bf16,
    F16,
}

impl Precision {
    /// f32 stands for tf32.
    pub fn rounds_to(self) -> Option<DataType> {
        match self {
            Self::Exact => None,
            Self::Tf32 => Some(DataType::F32),
            Self::Bf16 => Some(DataType::Bf16),
            Self::F16 => Some(DataType::F16),
        }
    }
}

/// What a repeated step needs to make all its rounds in one launch. See `rounds.cl`.
pub(super) struct Chain {
    pub counts: Slot,
    pub advances: Vec<(Slot, i64)>,
}

/// The stores of one [`Planner::run`], and the arithmetic that they were to have.
#[derive(Clone)]
pub(super) struct Deferred {
    pub stores: Vec<Store>,
    pub segments: Option<Segments>,
    pub precision: Precision,
    pub allows_short_accumulators: bool,
}

/// Steps that wait to be fused, and what plans them when other work must follow.
#[derive(Clone)]
pub(super) struct Deferral {
    pub steps: Vec<Deferred>,
    pub plan: fn(&mut Planner, Vec<Deferred>) -> Result<()>,
}

type Dispatch = fn(&mut Planner, Vec<Store>, Option<Segments>) -> Result<()>;

#[derive(Clone)]
pub struct Planner<'a> {
    pub target: Target<'a>,
    pub precision: Precision,
    /// Whether a dot's accumulators may have fewer bits than f32, where that is faster.
    pub allows_short_accumulators: bool,
    /// Whether arguments may lie anywhere, though the target has them aligned. The plan must then
    /// end with [`Planner::realign`].
    pub tests_addresses: bool,
    /// Whether the steps being planned will run again, and so read their weights again.
    pub(super) is_repeating: bool,
    pub(super) chain: Option<Rc<Chain>>,
    pub(super) deferral: Option<Deferral>,
    pub(super) plan: Plan,
    /// What the steps so far cannot read or write unless it is aligned.
    pub(super) aligned_slots: Vec<Slot>,
    /// Thousands of steps may have one source, which is kept once.
    kernels: HashMap<[u8; 32], Arc<Kernel>>,
    /// The name of the candidate that is being emitted, and those of all that have launched.
    pub(super) label: String,
    labels: Vec<String>,
    pub(super) scratch_in_use: usize,
    /// The predicted time of the steps so far.
    pub(super) cycles: Cycles,
    /// Kernels hand back work of other families through this, and so need not know them.
    dispatch: Dispatch,
}

impl<'a> Planner<'a> {
    pub(super) fn with_dispatch(target: Target<'a>, dispatch: Dispatch) -> Self {
        Self {
            target,
            precision: Precision::Exact,
            allows_short_accumulators: false,
            tests_addresses: false,
            is_repeating: false,
            chain: None,
            deferral: None,
            plan: Plan::default(),
            aligned_slots: Vec::new(),
            kernels: HashMap::new(),
            label: String::new(),
            labels: Vec::new(),
            scratch_in_use: 0,
            cycles: 0.0,
            dispatch,
        }
    }

    /// A planner for steps that follow these, if it is then given to [`Planner::join`].
    pub(super) fn fork(&self) -> Self {
        Self {
            precision: self.precision,
            allows_short_accumulators: self.allows_short_accumulators,
            tests_addresses: self.tests_addresses,
            is_repeating: self.is_repeating,
            chain: self.chain.clone(),
            scratch_in_use: self.scratch_in_use,
            ..Self::with_dispatch(self.target, self.dispatch)
        }
    }

    /// Appends the steps of a fork that repeats none. Later steps may reuse its scratch.
    pub(super) fn join(&mut self, fork: Planner) {
        fork.plan.steps.into_iter().for_each(|step| self.push(step));
        fork.labels.iter().for_each(|label| self.name(label));
        self.plan.scratch_bytes = self.plan.scratch_bytes.max(fork.plan.scratch_bytes);
        self.plan.decisions.extend(fork.plan.decisions);
        self.aligned_slots.extend(fork.aligned_slots);
        self.cycles += fork.cycles;
    }

    /// See [`Plan::transfer`].
    pub fn transfer(&mut self, ends: [std::ops::Range<usize>; 2]) {
        self.plan.transfer = Some(ends);
        self.name("copy");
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

    /// Lets later steps reuse the scratch that `steps` takes. They come after any that were deferred.
    pub fn scoped<T>(&mut self, steps: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (mark, mut deferral) = (self.scratch_in_use, self.deferral.take());
        if let Some(Deferral { steps, plan }) = &mut deferral {
            plan(self, std::mem::take(steps))?;
        }
        let result = steps(self);
        (self.scratch_in_use, self.deferral) = (mark, deferral);
        result
    }

    /// Makes `stores`, after all earlier steps.
    ///
    /// A store may overwrite what is loaded at its own point, and what its reductions have read
    /// along its own axes, as in a softmax in place. No other load may overlap a store.
    pub fn run(&mut self, stores: impl IntoIterator<Item = Store>) -> Result<()> {
        self.run_in(stores.into_iter().filter(|it| !it.element.is_nowhere()).collect(), None)
    }

    pub(super) fn run_in(&mut self, stores: Vec<Store>, segments: Option<Segments>) -> Result<()> {
        space::reductions(&stores).iter().try_for_each(check_reduction)?;
        let Self { precision, allows_short_accumulators, .. } = *self;
        match &mut self.deferral {
            Some(it) => {
                it.steps.push(Deferred { stores, segments, precision, allows_short_accumulators })
            }
            None => self.scoped(|planner| planner.dispatch_in(stores, segments))?,
        }
        Ok(())
    }

    /// As [`Planner::run`], for a kernel's own further work, which keeps its scratch.
    pub(super) fn dispatch(&mut self, stores: Vec<Store>) -> Result<()> {
        self.dispatch_in(stores, None)
    }

    pub(super) fn dispatch_in(
        &mut self,
        stores: Vec<Store>,
        segments: Option<Segments>,
    ) -> Result<()> {
        (self.dispatch)(self, stores, segments)
    }

    /// Stores `values`, which have the same axes, in scratch, and then makes `stores` from there.
    pub(super) fn store_first(&mut self, values: &[Expr], stores: Vec<Store>) -> Result<()> {
        let (axes, real) = (values[0].axes(), space::real_type(&stores));
        let known = Expr::nodes(values);
        let is_ready = |store: &Store| {
            let reductions = space::reductions(std::slice::from_ref(store));
            store.element.axes() == axes && reductions.iter().all(|reduce| known.contains(reduce))
        };
        let (mut early, late): (Vec<_>, Vec<_>) = stores.into_iter().partition(is_ready);
        let mut rewrite = Rewrite::default();
        for value in values {
            let place = self.temporary(value.kind().data_type(real), axes)?;
            early.push(place.store(value));
            rewrite = rewrite.replace(value, place.load());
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

    /// Appends a step of the candidate that is being emitted.
    pub(super) fn launch(&mut self, source: Source, launch: Launch) -> Result<()> {
        self.aligned_slots.extend(&source.aligned_slots);
        let step = source.finish(launch)?;
        let most = self.target.device.max_groups(step.group_size);
        for first_group in (0..step.groups.max(1)).step_by(most) {
            let groups = most.min(step.groups - first_group);
            self.push(Step { first_group, groups, ..step.clone() });
        }
        let label =
            if self.target.tier == Tier::General { "ref".into() } else { self.label.clone() };
        self.name(&label);
        Ok(())
    }

    fn push(&mut self, step: Step) {
        assert!(self.deferral.is_none(), "only `scoped` can launch amid deferred steps");
        let kernel = self.kernels.entry(step.kernel.id).or_insert(step.kernel).clone();
        self.plan.steps.push(Step { kernel, ..step });
    }

    fn name(&mut self, label: &str) {
        if !self.labels.iter().any(|known| known == label) {
            self.labels.push(label.to_string());
        }
    }
}

fn check_reduction(expr: &Expr) -> Result<()> {
    let whole = expr.as_reduce().filter(|reduce| reduce.count.is_none());
    whole.map_or(Ok(()), |reduce| check_terms(&[expr.axes(), &reduce.axes].concat()))
}

/// Refuses a step that has a term for each point of `axes`, if those are too many.
pub(super) fn check_terms(axes: &[Axis]) -> Result<()> {
    let extents = axes.iter().map(|axis| axis.extent.max(1));
    match extents.fold(1, i64::saturating_mul) {
        ..=MAX_TERMS => Ok(()),
        _ => {
            Err(unsupported!("its reductions have more than 2^{} terms in all", MAX_TERMS.ilog2()))
        }
    }
}
