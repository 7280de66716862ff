//! A context's USM allocations, and the queues that may be using them.
//!
//! OpenCL frees a pointer at once, even under a running kernel. So a pointer that is given up
//! while a queue is busy waits here, behind a marker in that queue. Nobody blocks, and no
//! callback can outlive the library.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use super::spares::Spares;
use crate::error::{Error, Result};
use crate::opencl::{Address, Context, Event, Events, Extent, Queue, Usm, UsmKind};
use crate::opencl::{insist, is_forked};
use crate::sync::lock;

pub struct Heap {
    pub spares: Spares,
    context: Context,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Each with the functions that made it, since a context's devices may differ in theirs.
    live: BTreeMap<Address, (Block, Arc<Usm>)>,
    /// The oldest first.
    retired: VecDeque<Retired>,
    retired_bytes: u64,
    queues: Vec<Arc<WatchedQueue>>,
}

impl State {
    fn block_at(&self, address: Address) -> Option<(Address, Block)> {
        let (&start, &(block, _)) = self.live.range(..=address).next_back()?;
        (address < start.plus(block.bytes)).then_some((start, block))
    }
}

#[derive(Clone, Copy)]
pub struct Block {
    pub kind: UsmKind,
    pub bytes: usize,
    /// Whether a memory object frees it, so that the caller may not.
    pub is_owned: bool,
}

struct Retired {
    address: Address,
    bytes: u64,
    usm: Arc<Usm>,
    after: Vec<Event>,
}

/// A stream's queue, and whether it may hold work that uses pointers.
pub struct WatchedQueue {
    pub queue: Queue,
    submitted: AtomicU64,
    finished: AtomicU64,
    /// The caller has the queue too, and may have put work of its own in it.
    is_exposed: AtomicBool,
}

impl WatchedQueue {
    /// Call after queueing work that uses pointers.
    pub fn note_work(&self) {
        self.submitted.fetch_add(1, SeqCst);
    }

    pub fn expose(&self) {
        self.is_exposed.store(true, SeqCst);
    }

    pub fn has_work(&self) -> bool {
        self.submitted.load(SeqCst) > self.finished.load(SeqCst)
    }

    pub fn finish(&self) -> Result<()> {
        let submitted = self.submitted.load(SeqCst);
        self.queue.finish()?;
        self.finished.fetch_max(submitted, SeqCst);
        Ok(())
    }

    /// As `finish`, for when memory is about to go and nobody can be told of a failure.
    pub fn settle(&self) {
        _ = insist(|| self.finish());
    }

    /// The end of what is queued so far. Where the driver gives no event, waits for it.
    fn end(&self) -> Option<Event> {
        insist(|| self.queue.submitted_marker(Events::default()))
            .inspect_err(|_| self.settle())
            .ok()
    }
}

impl Heap {
    pub fn new(context: Context) -> Self {
        Self { spares: Spares::default(), context, state: Mutex::default() }
    }

    pub fn watch(&self, queue: Queue) -> Arc<WatchedQueue> {
        let [submitted, finished] = Default::default();
        let queue = Arc::new(WatchedQueue { queue, submitted, finished, is_exposed: false.into() });
        lock(&self.state).queues.push(queue.clone());
        queue
    }

    pub fn forget(&self, queue: &Arc<WatchedQueue>) {
        lock(&self.state).queues.retain(|watched| !Arc::ptr_eq(watched, queue));
        self.collect();
    }

    /// Records what `allocate` gives through `usm`. `backlog` bounds the bytes that wait to be freed.
    pub fn allocate(
        &self,
        block: Block,
        usm: &Arc<Usm>,
        backlog: u64,
        allocate: impl Fn() -> Result<Address>,
    ) -> Result<Address> {
        self.collect();
        // Drivers may commit memory only when it is used, too late for a second try.
        if lock(&self.state).retired_bytes > backlog {
            self.drain();
        }
        let address = self.with_room(allocate)?;
        lock(&self.state).live.insert(address, (block, usm.clone()));
        Ok(address)
    }

    /// If `allocate` finds no room, tries again without the spares and all that waits to be freed.
    pub fn with_room<T>(&self, allocate: impl Fn() -> Result<T>) -> Result<T> {
        match allocate() {
            Err(Error::OutOfMemory(_))
                if self.spares.release() || lock(&self.state).retired_bytes > 0 =>
            {
                self.drain();
                allocate()
            }
            result => result,
        }
    }

    /// The ends of the work queued so far that may use a pointer. Where `is_known` to the caller,
    /// that includes what it may have put in the queues itself.
    pub fn ends_of_work(&self, is_known: bool) -> Vec<Event> {
        let may_use = |queue: &&Arc<WatchedQueue>| {
            queue.has_work() || is_known && queue.is_exposed.load(SeqCst)
        };
        let queues: Vec<_> = lock(&self.state).queues.iter().filter(may_use).cloned().collect();
        queues.iter().filter_map(|queue| queue.end()).collect()
    }

    /// Frees the allocation that starts at `address`, after `ends_of_work(is_known)`. False if
    /// there is none whose `is_owned` is as given.
    pub fn free(&self, address: Address, is_owned: bool, is_known: bool) -> bool {
        if is_forked() {
            return true;
        }
        let (block, usm) = match lock(&self.state).live.entry(address) {
            Entry::Occupied(found) if found.get().0.is_owned == is_owned => found.remove(),
            _ => return false,
        };
        let (bytes, after) = (block.bytes as u64, self.ends_of_work(is_known));
        if after.is_empty() {
            usm.free(&self.context, address);
        } else {
            let mut state = lock(&self.state);
            state.retired.push_back(Retired { address, bytes, usm, after });
            state.retired_bytes += bytes;
        }
        self.collect();
        true
    }

    /// The allocation that `address` lies in, with its start. Knows our own only.
    pub fn block_at(&self, address: Address) -> Option<(Address, Block)> {
        lock(&self.state).block_at(address)
    }

    /// Moves each address to the start of its allocation, or drops it if that is not ours.
    pub fn round_to_starts(&self, addresses: &mut [Option<Address>]) {
        let state = lock(&self.state);
        addresses.iter_mut().for_each(|it| *it = it.and_then(|it| Some(state.block_at(it)?.0)));
    }

    pub fn extent(&self, address: Address) -> Option<Extent> {
        let (start, Block { kind, bytes, .. }) = self.block_at(address)?;
        Some(Extent { kind, bytes_left: start.value() + bytes - address.value() })
    }

    /// Frees what no queue can be using any more. The first that must wait ends the search, since
    /// later ones are behind the same queue.
    pub fn collect(&self) {
        while let Some(old) = self.oldest_if(|old| old.after.iter().all(Event::has_ended)) {
            old.usm.free(&self.context, old.address);
        }
    }

    fn drain(&self) {
        while let Some(old) = self.oldest_if(|_| true) {
            // A marker that failed has ended too.
            old.after.iter().for_each(|marker| _ = marker.settle());
            old.usm.free(&self.context, old.address);
        }
    }

    fn oldest_if(&self, is_wanted: impl Fn(&Retired) -> bool) -> Option<Retired> {
        let mut state = lock(&self.state);
        state.retired_bytes -= state.retired.front().filter(|old| is_wanted(old))?.bytes;
        state.retired.pop_front()
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        if is_forked() {
            return;
        }
        self.drain();
        // Without an engine, nobody could free these.
        for (&address, (_, usm)) in &lock(&self.state).live {
            usm.free(&self.context, address);
        }
    }
}
