//! A primitive: a descriptor whose kernels are built, and its execution.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::compiling::blob;
use super::compiling::executable::{Binaries, Executable};
use super::diagnostics::verbose;
use super::engine::{Engine, EngineKind};
use super::executing::argument::ExecArg;
use super::executing::channel::{Channel, Order};
use super::executing::staging::Staging;
use super::executing::{bind, relay};
use super::memory::object::Memory;
use super::memory::storage::{Handle, StorageKind};
use super::primitive_desc::PrimitiveDesc;
use super::stream::Stream;
use crate::desc::ArgId;
use crate::error::Result;
use crate::opencl::{Address, Event, Events, QueueMode};
use crate::ops::Problem;
use crate::require;
use crate::sync::{get_or_try, lock};

pub struct Primitive {
    executable: Arc<Executable>,
    desc: PrimitiveDesc,
}

impl Primitive {
    pub fn new(desc: &PrimitiveDesc) -> Result<Self> {
        Self::create(desc, None)
    }

    pub fn from_cache_blob(desc: &PrimitiveDesc, blob: &[u8]) -> Result<Self> {
        let payload = blob::Kind::Primitive.open(desc.cache_blob_id(), blob)?;
        Self::create(desc, Some(&blob::split_binaries(payload)?))
    }

    fn create(desc: &PrimitiveDesc, binaries: Option<&Binaries>) -> Result<Self> {
        let (backend, choice, start) = (desc.engine().backend()?, desc.choice(), Instant::now());
        let build =
            || Executable::new(backend.compiler(), choice.clone(), binaries.unwrap_or_default());
        let (executable, was_cached) = backend.cache.executable(choice.id, build)?;
        if verbose::shows_creation(desc.problem()) {
            let operation = match (was_cached, binaries) {
                (true, _) => "create:cache_hit",
                (false, Some(_)) => "create:persistent_cache_hit",
                (false, None) => "create:cache_miss",
            };
            let planned = desc.name().to_string_lossy();
            let name = executable.main.as_ref().map_or(&*planned, |main| &main.plan.name);
            verbose::timed(
                operation,
                &desc.engine_label(),
                desc.problem(),
                name,
                "",
                start.elapsed(),
            );
        }
        Ok(Self { executable, desc: desc.detached() })
    }

    pub fn desc(&self) -> &PrimitiveDesc {
        &self.desc
    }

    /// Holds the kernels of the main plan.
    pub fn cache_blob(&self) -> Result<Vec<u8>> {
        let backend = self.desc.engine().backend()?;
        let mut binaries = BTreeMap::new();
        for launch in self.executable.main.iter().flat_map(|main| &main.launches) {
            binaries.insert(&launch.program.id, launch.program.binary(&backend.device_id)?);
        }
        Ok(blob::Kind::Primitive.seal(self.desc.cache_blob_id(), &blob::join_binaries(binaries)))
    }

    pub fn execute(&self, stream: &Stream, args: &[ExecArg]) -> Result<()> {
        self.run(stream, args, Order::default()).map(drop)
    }

    /// Starts after `events`. Only an out-of-order stream gives an event for the end.
    pub fn execute_after(
        &self,
        stream: &Stream,
        args: &[ExecArg],
        events: Events,
        wants_event: bool,
    ) -> Result<Option<Event>> {
        stream.engine().gpu()?;
        self.run(stream, args, Order { after: events, wants_event, is_asynchronous: true })
    }

    fn run(&self, stream: &Stream, args: &[ExecArg], order: Order) -> Result<Option<Event>> {
        let is_ours = self.desc.takes_streams_of(stream.engine());
        require!(is_ours, "the stream belongs to another engine than the primitive")?;
        let (channel, backend) = (stream.channel()?, self.desc.engine().backend()?);
        if Arc::ptr_eq(&channel.backend, backend) {
            return self.run_with_remote_inputs(channel, args, order);
        }
        relay::in_turn(channel, order, || {
            let own = Channel::open(backend, QueueMode::default())?;
            self.run_with_remote_inputs(&own, args, Order::default())?;
            own.wait()
        })
    }

    #[inline]
    fn run_with_remote_inputs(
        &self,
        channel: &Channel,
        args: &[ExecArg],
        order: Order,
    ) -> Result<Option<Event>> {
        if self.desc.remote_engine().is_none() {
            return self.run_on(channel, args, order);
        }
        order.after.wait()?;
        let copies = relay::fetch_inputs(&self.desc, &self.executable.signature, args)?;
        let entries = args.iter().zip(&copies);
        let args = entries.map(|(it, copy)| ExecArg { memory: copy.as_ref().or(it.memory), ..*it });
        self.run_on(channel, &args.collect::<Vec<_>>(), order)
    }

    fn run_on(&self, channel: &Channel, args: &[ExecArg], order: Order) -> Result<Option<Event>> {
        let signature = &self.executable.signature;
        let state = &mut *lock(&channel.state);
        bind::bind(signature, &self.desc, args, &mut state.bindings)?;
        let given = |id| bind::given(args, id);
        let unaligned = bind::unaligned(signature, &state.bindings);
        let absent = bind::absent(signature, &state.bindings);
        let compiler = channel.backend.compiler();
        let variant =
            &**self.executable.variant(compiler, channel.slot, unaligned, absent, given)?;
        bind::check(signature, &state.bindings, args, variant)?;
        let is_shown = verbose::shows_execution(&variant.problem);
        let words =
            is_shown.then(|| bind::verbose_words(&variant.problem, signature, &state.bindings));
        let start =
            is_shown.then(|| channel.watched.finish().map(|()| Instant::now())).transpose()?;
        let scratchpad = bind::scratchpad(signature, &state.bindings, &variant.plan);
        let event = if state.bindings.iter().any(|binding| binding.host.is_some()) {
            let staging = Staging { channel, ports: &signature.ports, variant, order };
            staging.run(state, scratchpad, args)?
        } else {
            channel.run(state, variant, scratchpad, order)?
        };
        if let Some((start, words)) = start.zip(words) {
            channel.watched.finish()?;
            let (engine, name) = (self.desc.engine_label(), &variant.plan.name);
            verbose::timed("exec", &engine, &variant.problem, name, &words, start.elapsed());
        }
        Ok(event)
    }
}

/// Runs a problem on the CPU engine. Each pointer holds the tensor that the problem describes.
pub fn run_on_host(problem: Problem, pointers: &[(ArgId, Address)]) -> Result<()> {
    // These calls have no handle whose life could keep their kernels. A static is never dropped.
    static ENGINE: OnceLock<Arc<Engine>> = OnceLock::new();
    let engine = get_or_try(&ENGINE, || Engine::new(EngineKind::Cpu, 0))?;
    let primitive = Primitive::new(&PrimitiveDesc::new(engine.clone(), problem)?)?;
    let mut memories = Vec::new();
    for &(id, address) in pointers {
        let Some(desc) = primitive.desc.problem().desc(id) else { continue };
        let handles = vec![if address.is_null() { Handle::None } else { Handle::Pointer(address) }];
        let memory = match desc.is_host_scalar() {
            true => Memory::host_scalar(desc.clone(), address),
            false => Memory::new(engine.clone(), desc.clone(), StorageKind::Host, handles),
        };
        memories.push((id, memory?));
    }
    let entries = memories.iter().map(|(id, memory)| ExecArg { id: *id, memory: Some(memory) });
    let stream = Stream::new(engine.clone(), QueueMode::default())?;
    primitive.execute(&stream, &entries.collect::<Vec<_>>())
}
