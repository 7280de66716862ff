//! A context's USM allocations, and the queues that may be using them.
//!
//! OpenCL frees a pointer at once, even under a running kernel. So a pointer that is given up
//! while a queue is busy waits here, behind a marker in that queue. Nobody blocks, and no
//! callback can outlive the library.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use super::lock;
use crate::error::{Error, Result};
use crate::opencl::{Address, Context, Event, Events, Extent, Queue, Usm, UsmKind};

pub struct Heap {
    context: Context,
    usm: Usm,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    live: BTreeMap<Address, Block>,
    retired: Vec<Retired>,
    queues: Vec<Arc<WatchedQueue>>,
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
    bytes: usize,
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

    fn marker(&self) -> Result<Event> {
        let marker = self.queue.marker(Events::default())?;
        self.note_work();
        self.queue.flush()?;
        Ok(marker)
    }
}

impl Heap {
    pub fn new(context: Context, usm: Usm) -> Self {
        Self { context, usm, state: Mutex::default() }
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

    /// Records what `allocate` gives. `backlog` bounds the bytes that wait to be freed.
    pub fn allocate(
        &self,
        block: Block,
        backlog: u64,
        allocate: impl Fn() -> Result<Address>,
    ) -> Result<Address> {
        self.collect();
        let waiting: u64 = lock(&self.state).retired.iter().map(|old| old.bytes as u64).sum();
        // Drivers may commit memory only when it is used, too late for a second try.
        if waiting > backlog {
            self.drain();
        }
        let address = match allocate() {
            Err(Error::OutOfMemory(_)) if waiting > 0 => {
                self.drain();
                allocate()
            }
            result => result,
        }?;
        lock(&self.state).live.insert(address, block);
        Ok(address)
    }

    /// Frees the allocation that starts at `address`, once the work queued so far has ended.
    /// False if there is none whose `is_owned` is as given.
    pub fn free(&self, address: Address, is_owned: bool) -> bool {
        let mut state = lock(&self.state);
        let block = state.live.get(&address).filter(|block| block.is_owned == is_owned);
        let Some(&Block { bytes, .. }) = block else { return false };
        state.live.remove(&address);
        let mut after = Vec::new();
        for queue in &state.queues {
            if queue.has_work() || !is_owned && queue.is_exposed.load(SeqCst) {
                match queue.marker() {
                    Ok(marker) => after.push(marker),
                    Err(_) => _ = queue.finish(),
                }
            }
        }
        state.retired.push(Retired { address, bytes, after });
        drop(state);
        self.collect();
        true
    }

    /// Knows our own allocations only.
    pub fn extent(&self, address: Address) -> Option<Extent> {
        let state = lock(&self.state);
        let (start, block) = state.live.range(..=address).next_back()?;
        let bytes_left = block.bytes.saturating_sub(address.value() - start.value());
        (bytes_left > 0).then_some(Extent { kind: block.kind, bytes_left })
    }

    /// Frees what no queue can be using any more.
    pub fn collect(&self) {
        let has_ended = |old: &mut Retired| old.after.iter().all(Event::has_ended);
        let ended: Vec<_> = lock(&self.state).retired.extract_if(.., has_ended).collect();
        ended.iter().for_each(|old| self.usm.free(&self.context, old.address));
    }

    fn drain(&self) {
        let retired = std::mem::take(&mut lock(&self.state).retired);
        for old in retired {
            // A marker that failed has ended too.
            old.after.iter().for_each(|marker| _ = marker.wait());
            self.usm.free(&self.context, old.address);
        }
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.drain();
        // Without an engine, nobody could free these.
        lock(&self.state).live.keys().for_each(|&address| self.usm.free(&self.context, address));
    }
}
