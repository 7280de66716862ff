//! A problem's plans with their programs built: what the primitive cache shares.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::blob::Digest;
use super::choice::Choice;
use super::compiler::Compiler;
use super::per_stream::PerStream;
use super::planning;
use super::program::Program;
use super::signature::{Described, Signature};
use crate::desc::{ArgId, MemoryDesc, arg};
use crate::device::{Target, Tier};
use crate::error::{Error, Result};
use crate::lru::Lru;
use crate::opencl::BuildError;
use crate::ops::Problem;
use crate::plan::{MAX_SCALAR_BYTES, Plan, Slot, Step};
use crate::runtime::diagnostics::verbose;
use crate::sync::lock;

/// How many variants besides the main one are kept for each stream.
const VARIANTS: usize = 8;

pub struct Executable {
    pub signature: Signature,
    /// For aligned arguments, none of them absent. `None` where there are run-time dims.
    pub main: Option<Arc<Variant>>,
    choice: Arc<Choice>,
    others: PerStream<Lru<Deviation, Arc<Variant>>>,
    /// Of every variant so far: shapes come and go, but few sources serve them all.
    programs: Mutex<HashMap<Digest, Arc<Program>>>,
}

/// A plan that is ready to launch.
pub struct Variant {
    /// With no run-time dims.
    pub problem: Arc<Problem>,
    pub plan: Arc<Plan>,
    /// One for each step that has work.
    pub launches: Vec<Launch>,
    /// For each port, the bytes that its storage must have.
    pub needs: Vec<usize>,
    /// For each port, as [`Signature::described`].
    pub described: Vec<Option<Described>>,
}

/// How an execution differs from what the main variant is for.
#[derive(PartialEq, Eq, Hash)]
struct Deviation {
    unaligned: Vec<ArgId>,
    /// The optional arguments that have no storage.
    absent: Vec<ArgId>,
    /// The descriptors that gave the run-time dims.
    given: Vec<(ArgId, MemoryDesc)>,
}

pub struct Launch {
    step: usize,
    pub program: Arc<Program>,
    /// One for each slot.
    pub sources: Vec<Source>,
    /// For each slot, the bytes that it starts past its source, and that it moves with each round.
    pub shifts: Vec<[i64; 2]>,
    /// Its place among the plan's repeats.
    repeat: Option<usize>,
}

#[derive(Clone, Copy)]
pub enum Source {
    Port(usize),
    Scalar(usize),
    Scratch,
    Nonce,
}

impl Source {
    pub fn is_pointer(self) -> bool {
        !matches!(self, Self::Scalar(_) | Self::Nonce)
    }
}

/// Binaries from a cache blob, by kernel id.
pub type Binaries<'a> = [(&'a Digest, &'a [u8])];

impl Executable {
    pub fn new(compiler: Compiler, choice: Arc<Choice>, binaries: &Binaries) -> Result<Self> {
        let signature = Signature::new(&choice.problem, &choice.scratchpad);
        let (others, programs) = Default::default();
        let mut executable = Self { signature, main: None, choice, others, programs };
        if let Some(plan) = executable.choice.plan.clone() {
            let problem = executable.choice.problem.clone();
            executable.main =
                Some(executable.build(compiler, problem, &[], Some(plan), binaries)?);
        }
        Ok(executable)
    }

    /// The variant for one execution, which is built on its first use.
    /// `given` answers with the descriptor of the memory that was passed for an argument.
    pub fn variant<'a>(
        &self,
        compiler: Compiler,
        stream_slot: usize,
        unaligned: impl Iterator<Item = ArgId> + Clone,
        absent: impl Iterator<Item = ArgId> + Clone,
        given: impl Fn(ArgId) -> &'a MemoryDesc,
    ) -> Result<Cow<'_, Arc<Variant>>> {
        let is_usual = unaligned.clone().chain(absent.clone()).next().is_none();
        // Borrowed, so that streams do not contend for its count of references.
        if let Some(main) = self.main.as_ref().filter(|_| is_usual) {
            return Ok(Cow::Borrowed(main));
        }
        let others = self.others.get_or_init(stream_slot, || Lru::new(VARIANTS));
        let found = others.find(|known, _| {
            unaligned.clone().eq(known.unaligned.iter().copied())
                && absent.clone().eq(known.absent.iter().copied())
                && known.given.iter().all(|(id, desc)| desc == given(*id))
        });
        if let Some(variant) = found {
            return Ok(Cow::Owned(variant));
        }
        let mut deviation = Deviation {
            unaligned: unaligned.collect(),
            absent: absent.collect(),
            given: Vec::new(),
        };
        let mut problem = self.choice.problem.clone();
        if !deviation.absent.is_empty() {
            problem = problem.without(&deviation.absent).into();
        }
        if self.main.is_none() {
            let ask = |id| {
                deviation.given.push((id, given(id).clone()));
                given(id)
            };
            problem = problem.with_runtime_descs(ask)?.into();
        }
        let variant = self.build(compiler, problem, &deviation.unaligned, None, &[])?;
        Ok(Cow::Owned(others.get_or_insert(deviation, || variant)))
    }

    /// Builds `plan`, or one made here, and plans again while the driver will not have it: with
    /// smaller work-groups, or on a slower tier.
    fn build(
        &self,
        compiler: Compiler,
        problem: Arc<Problem>,
        unaligned: &[ArgId],
        mut plan: Option<Arc<Plan>>,
        binaries: &Binaries,
    ) -> Result<Arc<Variant>> {
        let (mut tier, mut device) = (self.choice.tier, compiler.device.clone());
        loop {
            let target = Target { unaligned, ..planning::target(&problem, &device, tier) };
            let plan = match plan.take() {
                Some(plan) => plan,
                None => {
                    let allowance = self.choice.allowance(compiler);
                    let (fitting, plan) = planning::within_allowance(&problem, target, allowance)?;
                    tier = fitting;
                    Arc::new(plan)
                }
            };
            let launches = match (self.launches(compiler, &plan, tier, binaries), tier.next()) {
                (Err(BuildError::Refused(_)), Some(next)) => {
                    tier = next;
                    continue;
                }
                (launches, _) => launches?,
            };
            let limits = launches.iter().map(|it| (it.program.max_group_size, it.step));
            let exceeded = limits.filter(|&(limit, at)| limit < plan.steps[at].group_size);
            let Some((limit, _)) = exceeded.min() else {
                let needs = self.signature.needs(&problem, &plan);
                let described = self.signature.described(&problem);
                return Ok(Arc::new(Variant { problem, plan, launches, needs, described }));
            };
            if (1..device.max_group_size).contains(&limit) {
                device.max_group_size = limit;
            } else {
                let sentence = || format!("{} cannot have work-groups of only {limit}", plan.name);
                tier = tier.next().ok_or_else(|| Error::Runtime(sentence()))?;
            }
        }
    }

    fn launches(
        &self,
        compiler: Compiler,
        plan: &Plan,
        tier: Tier,
        binaries: &Binaries,
    ) -> std::result::Result<Vec<Launch>, BuildError> {
        let mut launches = Vec::new();
        for (index, step) in plan.steps.iter().enumerate().filter(|(_, step)| step.groups > 0) {
            let kernel = &step.kernel;
            let binary = binaries.iter().find(|(id, _)| **id == kernel.id).map(|found| found.1);
            let program = compiler.program(kernel, binary).inspect_err(|error| match error {
                // The last tier has no substitute, so it is tried again each time.
                BuildError::Refused(_) if tier.next().is_none() => compiler.programs.pardon(kernel),
                BuildError::Refused(error) if compiler.programs.refuse(kernel, error) => {
                    let name = &plan.name;
                    verbose::warn(&format!("{name} is passed over for a slower kernel: {error}"));
                }
                _ => {}
            })?;
            lock(&self.programs).entry(program.id).or_insert_with(|| program.clone());
            launches.push(self.connect(plan, index, program)?);
        }
        Ok(launches)
    }

    /// Finds each slot's port, and holds the step against its kernel's parameters.
    fn connect(&self, plan: &Plan, index: usize, program: Arc<Program>) -> Result<Launch> {
        let step = &plan.steps[index];
        let entry = step.kernel.entry;
        let port = |slot, id, handle, is_scalar| {
            let stray =
                || Error::Runtime(format!("kernel {entry} wants {slot:?}, which is absent"));
            self.signature.port(id, handle, is_scalar).ok_or_else(stray)
        };
        let source = |&slot: &Slot| match slot {
            Slot::Argument { id, handle } => port(slot, id, handle.into(), false).map(Source::Port),
            Slot::HostScalar(id) => port(slot, id, 0, true).map(Source::Scalar),
            Slot::Workspace { .. } => port(slot, arg::WORKSPACE, 0, false).map(Source::Port),
            Slot::Scratch { .. } => Ok(Source::Scratch),
            Slot::Nonce => Ok(Source::Nonce),
        };
        let repeat = plan.repeats.iter().position(|repeat| repeat.steps.contains(&index));
        let advances = repeat.map_or(&[][..], |repeat| &plan.repeats[repeat].advances);
        let shift = |slot: &Slot| {
            let start = match *slot {
                Slot::Workspace { offset } | Slot::Scratch { offset } => offset as i64,
                _ => 0,
            };
            [start, advances.iter().find(|pair| pair.0 == *slot).map_or(0, |pair| pair.1)]
        };
        let shifts = step.slots.iter().map(shift).collect();
        let sources = step.slots.iter().map(source).collect::<Result<_>>()?;
        if !(step.slots.len() * size_of::<u64>()..=MAX_SCALAR_BYTES).contains(&step.scalars.len()) {
            let bytes = step.scalars.len();
            return Err(Error::Runtime(format!("kernel {entry} cannot take {bytes} scalar bytes")));
        }
        let launch = Launch { step: index, program, sources, shifts, repeat };
        launch
            .program
            .check_parameters(launch.sources.iter().filter(|it| it.is_pointer()).count())?;
        Ok(launch)
    }
}

impl Variant {
    /// Every launch of an execution, in order, with its round.
    pub fn steps(&self) -> impl Iterator<Item = (&Step, &Launch, i64)> {
        // Nested iterators would take a tenth of an execution's time on the host.
        let (mut next, mut first, mut round) = (0, 0, 0);
        std::iter::from_fn(move || {
            let launch = self.launches.get(next)?;
            let item = (&self.plan.steps[launch.step], launch, round);
            next += 1;
            if self.launches.get(next).is_none_or(|it| it.repeat != launch.repeat) {
                round += 1;
                if launch.repeat.is_some_and(|repeat| round < self.plan.repeats[repeat].rounds) {
                    next = first;
                } else {
                    (first, round) = (next, 0);
                }
            }
            Some(item)
        })
    }
}
