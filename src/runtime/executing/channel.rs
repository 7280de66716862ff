//! A stream's OpenCL side: it puts the steps of a plan in a queue, one after another.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use super::bind::{Binding, Value};
use super::scratch::ScratchPool;
use super::sharing::Sharing;
use crate::error::Result;
use crate::opencl::{Event, Events, KernelArg, Queue, QueueMode, insist, is_forked};
use crate::plan::Step;
use crate::require;
use crate::runtime::backend::Backend;
use crate::runtime::backend::heap::WatchedQueue;
use crate::runtime::compiling::executable::{Launch, Source, Variant};
use crate::runtime::compiling::program::Pattern;
use crate::runtime::diagnostics::profile::Profile;
use crate::runtime::diagnostics::trace;
use crate::runtime::diagnostics::trace::Track;
use crate::runtime::host::system::HostBlock;
use crate::sync::{get_or_try, lock};

pub struct Channel {
    /// Locked for a whole execution, so that two threads cannot mix their steps in one scratch.
    pub state: Mutex<State>,
    pub watched: Arc<WatchedQueue>,
    /// Its place in all that is kept for each stream.
    pub slot: usize,
    pub is_out_of_order: bool,
    is_callers: bool,
    track: Option<Arc<Track>>,
    side_queue: OnceLock<Queue>,
    pub backend: Arc<Backend>,
}

/// Its vectors keep their room, so that a steady run of executions allocates nothing.
#[derive(Default)]
pub struct State {
    pub bindings: Vec<Binding>,
    scalars: Vec<u8>,
    pointers: Vec<KernelArg>,
    sharing: Sharing,
    scratch: ScratchPool,
    pub profile: Option<Profile>,
    /// Host memory of ours that queued work uses, with the end of that work.
    pub lent: Vec<(Event, Vec<Arc<HostBlock>>)>,
    /// Whether anything was ever launched.
    was_used: bool,
}

/// How one execution is ordered among other work.
#[derive(Clone, Copy, Default)]
pub struct Order<'a> {
    pub after: Events<'a>,
    /// Honoured on an out-of-order queue only.
    pub wants_event: bool,
    /// Whether to return before outputs on the host are written, as a caller with events expects.
    pub is_asynchronous: bool,
}

impl State {
    pub fn drop_ended_loans(&mut self) {
        self.lent.retain(|(end, _)| !end.has_ended());
    }
}

impl Channel {
    pub fn open(backend: &Arc<Backend>, mode: QueueMode) -> Result<Self> {
        let timed = QueueMode { profiling: mode.profiling || trace::is_on(), ..mode };
        let queue = Queue::new(&backend.context, &backend.device_id, timed)?;
        Ok(Self::new(backend, queue, mode, false))
    }

    pub fn adopt(backend: &Arc<Backend>, queue: Queue) -> Result<Self> {
        let is_ours = queue.belongs_to(&backend.context, &backend.device_id)?;
        require!(is_ours, "the queue belongs to another device or context than the engine")?;
        let mode = queue.mode()?;
        let channel = Self::new(backend, queue, mode, true);
        channel.watched.expose();
        Ok(channel)
    }

    fn new(backend: &Arc<Backend>, queue: Queue, mode: QueueMode, is_callers: bool) -> Self {
        let profile = (mode.profiling && !mode.out_of_order).then(Profile::default);
        let has_times = mode.profiling || !is_callers;
        if !has_times && trace::is_on() {
            crate::log!(
                Warn,
                "the trace lacks the kernels of a queue without CL_QUEUE_PROFILING_ENABLE"
            );
        }
        Self {
            state: Mutex::new(State { profile, ..State::default() }),
            watched: backend.heap.watch(queue),
            slot: backend.stream_slots.take(),
            is_out_of_order: mode.out_of_order,
            is_callers,
            track: has_times.then(|| Track::new(&backend.device.name)).flatten(),
            side_queue: OnceLock::new(),
            backend: backend.clone(),
        }
    }

    pub fn queue(&self) -> &Queue {
        &self.watched.queue
    }

    /// For a transfer that must not wait for the work in the stream's own queue.
    pub fn side_queue(&self) -> Result<&Queue> {
        get_or_try(&self.side_queue, || self.backend.new_queue())
    }

    pub fn wait(&self) -> Result<()> {
        self.watched.finish()?;
        self.backend.heap.collect();
        self.backend.downloads.forget_ended();
        trace::write_ended();
        let mut state = lock(&self.state);
        state.scratch.trim();
        state.drop_ended_loans();
        Ok(())
    }

    /// Launches every step on `state.bindings`. Without `scratchpad`, scratch comes from the pool.
    pub fn run(
        &self,
        state: &mut State,
        variant: &Variant,
        scratchpad: Option<Value>,
        order: Order,
    ) -> Result<Option<Event>> {
        let needs_block = scratchpad.is_none() && variant.plan.scratch_bytes > 0;
        let take = || state.scratch.take(&self.backend, variant.plan.scratch_bytes);
        let block = needs_block.then(take).transpose()?;
        let pooled = block.as_ref().map(|block| Value::at(KernelArg::buffer(&block.buffer)));
        let scratch = scratchpad.or(pooled).unwrap_or(Value::NULL);
        let wants_event = self.is_out_of_order && order.wants_event;
        let wants_last = wants_event || self.is_out_of_order && needs_block;

        state.was_used = true;
        state.sharing.start_execution(&self.backend, &state.bindings);
        let last = self.launch_all(state, variant, scratch, order.after, wants_last);
        let is_pointer = |value: Value| matches!(value.pointer, KernelArg::Pointer(_));
        if is_pointer(scratch) || state.bindings.iter().any(|bound| is_pointer(bound.value)) {
            self.watched.note_work();
        }
        // After a failure nothing tells when the block is free, so it is left to OpenCL.
        let end = last.and_then(|last| {
            if let Some(mut block) = block {
                block.busy_until = last.as_ref().map(Event::share).transpose()?;
                state.scratch.give_back(block);
            }
            // Work that is not submitted never frees its block, and no other queue may wait for it.
            if wants_last {
                self.queue().flush()?;
            }
            Ok(last.filter(|_| wants_event))
        });
        // The caller has no event for the steps that were queued, and a retry must follow them.
        if end.is_err() && self.is_out_of_order {
            _ = insist(|| self.queue().barrier());
        }
        end
    }

    fn launch_all(
        &self,
        state: &mut State,
        variant: &Variant,
        scratch: Value,
        after: Events,
        wants_last: bool,
    ) -> Result<Option<Event>> {
        let (mut steps, is_profiling) =
            (variant.steps().enumerate().peekable(), state.profile.is_some());
        let (mut first, mut previous) = (None, None);
        while let Some((index, step)) = steps.next() {
            let (is_first, is_last) = (index == 0, steps.peek().is_none());
            let wants_event = is_profiling && (is_first || is_last)
                || if is_last { wants_last } else { self.is_out_of_order };
            let chain =
                Events::default().or_later(previous.as_ref().filter(|_| self.is_out_of_order));
            let after = if is_first { after } else { chain };
            previous =
                self.launch(state, step, scratch, after, wants_event || self.track.is_some())?;
            if let (Some(track), Some(event)) = (&self.track, &previous) {
                track.launched(
                    event.share()?,
                    &step.0.kernel,
                    &variant.problem,
                    &variant.plan.name,
                );
                previous = previous.filter(|_| wants_event);
            }
            if is_first && is_profiling {
                first = previous.as_ref().map(Event::share).transpose()?;
            }
        }
        if let Some(profile) = &mut state.profile {
            profile.record(first.zip(previous.take()));
        }
        // With nothing to launch, later work must still follow what this was to wait for.
        if variant.launches.is_empty() && (wants_last || !after.is_empty()) {
            return Ok(Some(self.queue().marker(after)?).filter(|_| wants_last));
        }
        Ok(previous)
    }

    fn launch(
        &self,
        State { bindings, scalars, pointers, sharing, .. }: &mut State,
        (step, launch, round): (&Step, &Launch, i64),
        scratch: Value,
        after: Events,
        wants_event: bool,
    ) -> Result<Option<Event>> {
        scalars.clone_from(&step.scalars);
        pointers.clear();
        sharing.start_launch();
        let slots = launch.sources.iter().zip(&launch.shifts);
        for (word, (source, [start, advance])) in
            scalars.chunks_exact_mut(size_of::<u64>()).zip(slots)
        {
            let value = match *source {
                Source::Port(port) => sharing.passed(port, bindings[port].value),
                Source::Scalar(port) => bindings[port].value,
                Source::Scratch => scratch,
                Source::Nonce => Value { word: next_nonce(), ..Value::NULL },
            };
            word.copy_from_slice(
                &value.word.wrapping_add_signed(start + round * advance).to_le_bytes(),
            );
            pointers.extend(source.is_pointer().then_some(value.pointer));
        }
        let mut pattern = Pattern::default();
        for (index, pointer) in pointers.iter().enumerate() {
            pattern[index / 64] |=
                u64::from(matches!(pointer, KernelArg::Pointer(_))) << (index % 64);
        }
        launch.program.with_instance(self.slot, pattern, |kernel| {
            let mut index = 0;
            for &pointer in pointers.iter() {
                kernel.set_pointer(index, pointer, &self.backend.usm)?;
                index += 1;
            }
            kernel.set_bytes(index, scalars)?;
            let groups = step.first_group..step.first_group + step.groups;
            kernel.launch(self.queue(), (groups, step.group_size, step.rounds), after, wants_event)
        })
    }
}

/// They start anywhere, since device memory outlives a process. Each is far from all recent ones.
fn next_nonce() -> u64 {
    const GOLDEN_STEP: u64 = 0x9e37_79b9_7f4a_7c15;
    static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| RandomState::new().hash_one(0).into());
    NEXT.fetch_add(GOLDEN_STEP, Ordering::Relaxed)
}

impl Drop for Channel {
    fn drop(&mut self) {
        if is_forked() {
            return;
        }
        // Once the queue is forgotten, nothing holds back the freeing of the pointers that it
        // uses. And nobody could wait for a queue of our own, though drivers crash at an exit
        // with work in flight.
        let mut state = lock(&self.state);
        let is_spent = !self.is_callers && state.was_used;
        if self.watched.has_work() || !state.lent.is_empty() || is_spent {
            self.watched.settle();
            state.scratch.hand_on(&self.backend);
        }
        if is_spent && self.is_out_of_order && !self.backend.device.is_gpu {
            _ = self.queue().share().map(|queue| self.backend.spent_queues.keep(queue));
        }
        trace::write_ended();
        self.backend.downloads.forget_ended();
        self.backend.heap.forget(&self.watched);
        self.backend.stream_slots.give_back(self.slot);
    }
}
