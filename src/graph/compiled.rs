//! A partition that is ready to run on an engine, and its execution.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use super::caches::{self, Prepared};
use super::in_place::IdleCopy;
use super::partition::Recipe;
use super::{LogicalTensor, Partition, Tensor, in_place};
use crate::abi::dnnl_graph_inplace_pair_t;
use crate::desc::{ArgId, DataType, MemoryDesc, ScratchpadMode, arg};
use crate::error::Result;
use crate::opencl::{Event, Events};
use crate::ops::{Problem, Usage};
use crate::plan::SCRATCH_ALIGNMENT;
use crate::runtime::{Engine, EngineKind, ExecArg, Handle, Loan, Memory, Primitive, PrimitiveDesc};
use crate::runtime::{StorageKind, Stream};
use crate::sync::get_or_try;
use crate::{invalid, require};

pub struct Compiled {
    serial: usize,
    recipe: Arc<Recipe>,
    /// For each input port, and each output port, its place in an execution's lists.
    places: [Vec<usize>; 2],
    primitive: Primitive,
    /// The same kernels, with a bit of their number for each idle copy that they leave out, and the
    /// lowest for scratch that is passed to them.
    variants: Vec<OnceLock<Primitive>>,
    idle_copies: Vec<IdleCopy>,
    literals: Vec<(ArgId, Memory)>,
    preparation: Option<Primitive>,
    pub in_place: Vec<dnnl_graph_inplace_pair_t>,
}

/// The tensors of one execution, in the order of the logical tensors that were compiled.
pub struct Arguments<'a> {
    pub inputs: &'a [Option<&'a Tensor>],
    pub outputs: &'a [Option<&'a Tensor>],
    pub scratchpad: Option<&'a Tensor>,
}

fn primitive(engine: &Arc<Engine>, problem: &Problem) -> Result<Primitive> {
    Primitive::new(&PrimitiveDesc::new(engine.clone(), problem.clone())?)
}

fn entries(memories: &[(ArgId, Memory)]) -> impl Iterator<Item = ExecArg<'_>> {
    memories.iter().map(|(id, memory)| ExecArg { id: *id, memory: Some(memory) })
}

/// An event for the end of the work just queued. An in-order stream gives none of its own.
fn end_of(stream: &Stream, event: Option<&Event>) -> Result<Event> {
    event.map_or_else(|| stream.queue()?.submitted_marker(Events::default()), Event::share)
}

impl Compiled {
    pub fn new(
        partition: &Partition,
        ports: [&[LogicalTensor]; 2],
        engine: &Arc<Engine>,
    ) -> Result<Self> {
        static NEXT_SERIAL: AtomicUsize = AtomicUsize::new(0);
        require!(partition.is_supported(), "{} is the caller's to run", partition.body.ops[0])?;
        let kind = engine.kind();
        require!(kind == partition.body.engine_kind, "the partition is not for a {kind:?} engine")?;
        let (body, places) = partition.body.with_ports(ports)?;
        let recipe = caches::recipe(&body, caches::constant_capacity(kind) > 0)?;
        let program = &recipe.program;
        let literals = program.literals.iter().map(|literal| {
            Ok((literal.id, Memory::holding(engine, literal.desc.clone(), &literal.bytes)?))
        });
        let idle_copies = IdleCopy::all(&program.problem);
        Ok(Self {
            serial: NEXT_SERIAL.fetch_add(1, Ordering::Relaxed),
            places,
            primitive: primitive(engine, &program.problem)?,
            variants: (0..2 << idle_copies.len()).map(|_| OnceLock::new()).collect(),
            literals: literals.collect::<Result<_>>()?,
            preparation: program
                .preparation
                .as_ref()
                .map(|it| primitive(engine, it))
                .transpose()?,
            in_place: in_place::pairs(&body, &recipe, &idle_copies),
            idle_copies,
            recipe,
        })
    }

    fn engine(&self) -> &Arc<Engine> {
        self.primitive.desc().engine()
    }

    pub fn port(&self, id: usize) -> Option<&LogicalTensor> {
        self.recipe.inputs.iter().chain(&self.recipe.outputs).find(|port| port.id == id)
    }

    /// A CPU engine's scratch is on the device, where a caller has no memory to offer.
    pub fn scratchpad_bytes(&self) -> usize {
        match (self.engine().kind(), self.primitive.desc().memory_consumption()) {
            (EngineKind::Gpu, bytes @ 1..) => bytes + SCRATCH_ALIGNMENT,
            _ => 0,
        }
    }

    /// Starts after `after`. Only an out-of-order stream gives an event for the end.
    pub fn execute(
        &self,
        stream: &Stream,
        Arguments { inputs, outputs, scratchpad }: Arguments,
        after: Events,
        wants_event: bool,
    ) -> Result<Option<Event>> {
        let mut args = Vec::from_iter(entries(&self.literals));
        for (role, first, tensors, places, ports) in [
            ("input", arg::MULTIPLE_SRC, inputs, &self.places[0], &self.recipe.inputs),
            ("output", arg::MULTIPLE_DST, outputs, &self.places[1], &self.recipe.outputs),
        ] {
            for ((id, &place), port) in (first..).zip(places).zip(ports) {
                let tensor = tensors.get(place).copied().flatten();
                let tensor = tensor.ok_or_else(|| invalid!("{role} {place} is missing"))?;
                tensor.logical.check_agreement(port)?;
                args.push(ExecArg { id, memory: Some(&tensor.memory) });
            }
        }
        let prepared = self.preparation.as_ref().map(|it| self.prepared(it, stream, &args, after));
        let prepared = prepared.transpose()?;
        let mut after = after;
        if let Some((prepared, is_new)) = &prepared {
            args.extend(entries(&prepared.memories));
            after = after.or_later(prepared.ready.as_ref().filter(|_| *is_new));
        }

        let (engine, bytes) = (self.engine(), self.scratchpad_bytes());
        if engine.kind() == EngineKind::Cpu {
            return self.variant(&args, false)?.execute(stream, &args).map(|()| None);
        }
        if let Some(scratchpad) = scratchpad.filter(|_| bytes > 0) {
            return self.execute_in(&scratchpad.memory, stream, args, after, wants_event);
        }
        let Some(mut loan) = Loan::new(engine, bytes)? else {
            return self.variant(&args, false)?.execute_after(stream, &args, after, wants_event);
        };
        let desc = MemoryDesc::row_major(&[bytes as i64], DataType::U8)?;
        let lent = Memory::new(
            engine.clone(),
            desc,
            StorageKind::Usm,
            vec![Handle::Pointer(loan.address)],
        )?;
        let event = self.execute_in(&lent, stream, args, after, true)?;
        loan.busy_until = Some(end_of(stream, event.as_ref())?);
        Ok(event.filter(|_| wants_event))
    }

    fn execute_in<'a>(
        &self,
        scratchpad: &'a Memory,
        stream: &Stream,
        mut args: Vec<ExecArg<'a>>,
        after: Events,
        wants_event: bool,
    ) -> Result<Option<Event>> {
        args.push(ExecArg { id: arg::SCRATCHPAD, memory: Some(scratchpad) });
        self.variant(&args, true)?.execute_after(stream, &args, after, wants_event)
    }

    /// The primitive for an execution with these arguments.
    fn variant(&self, args: &[ExecArg], has_scratchpad: bool) -> Result<&Primitive> {
        let handle = |id| args.iter().find(|it| it.id == id)?.memory?.handle(0).ok();
        let skipped = || {
            let copies = self.idle_copies.iter().enumerate();
            copies.filter(|(_, it)| handle(it.ports[0]) == handle(it.ports[1]))
        };
        let number = usize::from(has_scratchpad) + skipped().map(|it| 2 << it.0).sum::<usize>();
        if number == 0 {
            return Ok(&self.primitive);
        }
        get_or_try(&self.variants[number], || {
            let mut problem = self.recipe.program.problem.clone();
            if has_scratchpad {
                problem.attr.scratchpad = ScratchpadMode::User;
            }
            IdleCopy::remove(&Vec::from_iter(skipped().map(|it| *it.1)), &mut problem);
            primitive(self.engine(), &problem)
        })
    }

    /// What `preparation` makes of the constants among `args`, and whether it was queued just now.
    /// The host never waits: what another execution is still making is made again.
    fn prepared(
        &self,
        preparation: &Primitive,
        stream: &Stream,
        args: &[ExecArg],
        after: Events,
    ) -> Result<(Arc<Prepared>, bool)> {
        let (engine, problem) = (self.engine(), preparation.desc().problem());
        let constants = args.iter().filter(|it| problem.argument(it.id).is_some());
        let handles = constants.filter_map(|it| it.memory?.handle(0).ok()).map(|it| it as usize);
        let key = (self.serial, handles.collect());
        let is_ready = |it: &Arc<Prepared>| it.outcome() == Some(true);
        if let Some(prepared) = caches::prepared(engine.kind(), &key).filter(is_ready) {
            return Ok((prepared, false));
        }
        let (kind, mut memories) = (Memory::default_kind(engine), Vec::new());
        for made in problem.arguments.iter().filter(|it| it.usage == Usage::Output) {
            let memory =
                Memory::new(engine.clone(), made.desc.clone(), kind, vec![Handle::Allocate]);
            memories.push((made.id, memory?));
        }
        let args = Vec::from_iter(args.iter().copied().chain(entries(&memories)));
        let ready = match engine.kind() {
            EngineKind::Cpu => preparation.execute(stream, &args).map(|()| None)?,
            EngineKind::Gpu => Some(end_of(
                stream,
                preparation.execute_after(stream, &args, after, true)?.as_ref(),
            )?),
        };
        let prepared = Arc::new(Prepared { memories, ready });
        caches::offer(engine.kind(), key, &prepared);
        Ok((prepared, true))
    }
}

impl Drop for Compiled {
    fn drop(&mut self) {
        if self.preparation.is_some() {
            caches::forget(self.engine().kind(), self.serial);
        }
    }
}
