//! One device in one context: what all the engines on that pair share.

mod downloads;
pub mod heap;
mod maps;
mod pinning;
mod spares;
mod spent_queues;
mod trial;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};

use super::compiling::blob::Digest;
use super::compiling::compiler::Compiler;
use super::compiling::contexts::{Lease, Origin};
use super::compiling::per_stream::StreamSlots;
use super::compiling::{blob, contexts};
use super::host::settings::settings;
use crate::device::{Device, Tier};
use crate::error::{Error, Result};
use crate::opencl::{Address, Buffer, Context, DeviceId, Event, Events, Extent, Queue, QueueMode};
use crate::opencl::{Usm, UsmKind, insist, is_forked};
use crate::sync::{get_or_try, lock};
use crate::{require, unsupported};
use downloads::Downloads;
use heap::{Block, Heap};
use maps::Maps;
use spent_queues::SpentQueues;

/// Weak, so that a context's allocations and queues go with its last engine.
static BACKENDS: Mutex<Vec<Weak<Backend>>> = Mutex::new(Vec::new());

pub struct Backend {
    pub cache: Lease,
    pub stream_slots: StreamSlots,
    pub device: Device,
    /// What cache blobs and disk entries are tied to.
    pub id: Digest,
    pub usm: Arc<Usm>,
    /// Shared by the devices of a context.
    pub heap: Arc<Heap>,
    /// Likewise.
    pub downloads: Arc<Downloads>,
    pub spent_queues: SpentQueues,
    tier: OnceLock<Tier>,
    can_pin: OnceLock<bool>,
    maps: OnceLock<Mutex<Maps>>,
    joining_queue: OnceLock<Queue>,
    pub context: Context,
    pub device_id: DeviceId,
}

impl Backend {
    /// On the library's one context for this device.
    pub fn shared(device_id: DeviceId) -> Result<Arc<Self>> {
        static MAKING: Mutex<()> = Mutex::new(());
        let _alone = lock(&MAKING);
        let context = contexts::of_library(&device_id)?;
        let context = context.map_or_else(|| Context::new(&device_id), Ok)?;
        Self::get(device_id, context, Origin::Library)
    }

    pub fn in_context(device_id: DeviceId, context: Context) -> Result<Arc<Self>> {
        require!(context.has(&device_id)?, "the device is not in the context")?;
        Self::get(device_id, context, Origin::Caller)
    }

    fn get(device_id: DeviceId, context: Context, origin: Origin) -> Result<Arc<Self>> {
        let (device, usm) = (device_id.describe()?, Usm::of(&device_id)?.into());
        let (own_heap, cache) =
            (Heap::new(context.share()?), Lease::new(&device_id, &context, origin)?);
        // Declared before the guard, so that a last reference is dropped outside the lock.
        let live: Vec<_>;
        let mut backends = lock(&BACKENDS);
        backends.retain(|backend| backend.strong_count() > 0);
        live = backends.iter().filter_map(Weak::upgrade).collect();
        let mut siblings = live.iter().filter(|backend| backend.context == context);
        if let Some(same) = siblings.clone().find(|backend| backend.device_id == device_id) {
            return Ok(same.clone());
        }
        let sibling = siblings.next();
        let backend = Arc::new(Self {
            cache,
            stream_slots: StreamSlots::default(),
            id: blob::device_id(&device),
            heap: sibling.map_or_else(|| own_heap.into(), |sibling| sibling.heap.clone()),
            downloads: sibling.map_or_else(Arc::default, |sibling| sibling.downloads.clone()),
            spent_queues: SpentQueues::default(),
            tier: OnceLock::new(),
            can_pin: OnceLock::new(),
            maps: OnceLock::new(),
            joining_queue: OnceLock::new(),
            device,
            usm,
            context,
            device_id,
        });
        backends.push(Arc::downgrade(&backend));
        drop(backends);
        backend.compiler().start_loader();
        Ok(backend)
    }

    pub fn all() -> Vec<Arc<Self>> {
        lock(&BACKENDS).iter().filter_map(Weak::upgrade).collect()
    }

    pub fn compiler(&self) -> Compiler<'_> {
        let Self { context, device_id, device, id, cache, .. } = self;
        Compiler { context, device_id, device, id, programs: &cache.programs }
    }

    /// The fastest that the device has, the settings allow, and a trial has not found wrong.
    pub fn tier(&self) -> Tier {
        *self.tier.get_or_init(|| trial::proven_tier(self.compiler(), &self.usm, settings().tier))
    }

    pub fn maps(&self) -> Result<MutexGuard<'_, Maps>> {
        get_or_try(&self.maps, || Ok(Maps::new(self.new_queue()?).into())).map(lock)
    }

    /// One event for the end of all the work so far that may use a caller's pointer. `None` once
    /// there is no such work.
    pub fn end_of_work(&self) -> Option<Event> {
        let mut ends = self.heap.ends_of_work(true);
        if ends.len() < 2 {
            return ends.pop();
        }
        // On any other queue, the marker would hold later commands back.
        let queue = || get_or_try(&self.joining_queue, || self.new_queue());
        let join = || queue()?.submitted_marker(Events::of(&ends));
        insist(join).inspect_err(|_| ends.iter().for_each(|end| _ = end.settle())).ok()
    }

    pub fn new_queue(&self) -> Result<Queue> {
        Queue::new(&self.context, &self.device_id, QueueMode::default())
    }

    pub fn allocate_buffer(&self, bytes: usize) -> Result<Buffer> {
        self.check_size(bytes)?;
        self.heap.with_room(|| Buffer::new(&self.context, &self.device_id, bytes))
    }

    /// A buffer of junk, with its bytes: at least so many. Once idle, it may go back to the spares.
    pub fn temporary(&self, bytes: usize) -> Result<(Buffer, usize)> {
        self.heap.spares.take(bytes).map_or_else(|| Ok((self.allocate_buffer(bytes)?, bytes)), Ok)
    }

    /// No bytes give a null pointer.
    pub fn allocate_usm(&self, block: Block) -> Result<Address> {
        self.check_offers(block.kind)?;
        self.check_size(block.bytes)?;
        if block.bytes == 0 {
            return Ok(Address::NULL);
        }
        let allocate =
            || self.usm.allocate(&self.context, &self.device_id, block.kind, block.bytes);
        // Not of the true limit, which on Intel's GPUs is all their memory.
        let backlog = self.device_id.stated_allocation_bytes()? / 2;
        self.heap.allocate(block, &self.usm, backlog, allocate)
    }

    pub fn offers_usm(&self, kind: UsmKind) -> Result<bool> {
        if !self.usm.is_pinned(kind) {
            return Ok(self.usm.claims(kind));
        }
        get_or_try(&self.can_pin, || pinning::probe(self.compiler(), &self.usm)).copied()
    }

    pub fn check_offers(&self, kind: UsmKind) -> Result<()> {
        if self.offers_usm(kind)? {
            return Ok(());
        }
        let (device, kind) = (&self.device.name, format!("{kind:?}").to_lowercase());
        Err(unsupported!("{device} has no {kind} USM, nor the SVM that can stand in for it"))
    }

    /// `None` where neither we nor the driver know the pointer.
    pub fn extent(&self, address: Address) -> Result<Option<Extent>> {
        match self.heap.extent(address) {
            None if !address.is_null() => self.usm.extent(&self.context, address),
            known => Ok(known),
        }
    }

    /// As `extent`, but refuses a pointer that the device is known not to reach.
    pub fn reachable_extent(&self, address: Address) -> Result<Option<Extent>> {
        self.check_offers(UsmKind::Device)?;
        let extent = self.extent(address)?;
        if extent.is_none() && !address.is_null() {
            let pointer = address.raw();
            let is_foreign = Self::all().iter().any(|other| other.heap.extent(address).is_some());
            require!(!is_foreign, "{pointer:?} is USM of another engine's context")?;
            let is_buffer = self.context.has_buffer_at(address);
            require!(!is_buffer, "{pointer:?} is a cl_mem, but a USM pointer is needed")?;
            let is_trusted = self.usm.reaches_system() || !self.usm.is_intels();
            require!(is_trusted, "{pointer:?} is not USM of the engine's context")?;
        }
        Ok(extent)
    }

    fn check_size(&self, bytes: usize) -> Result<()> {
        let Device { name, max_allocation_bytes: limit, .. } = &self.device;
        if bytes as u64 > *limit {
            let sentence =
                format!("{bytes} bytes are asked for, but {name} allows {limit} at once");
            return Err(Error::OutOfMemory(sentence));
        }
        Ok(())
    }
}

/// Sets how many primitives each cache keeps. With none, the spare buffers go too.
pub fn set_cache_capacity(capacity: usize) {
    contexts::set_cache_capacity(capacity);
    if capacity == 0 && !is_forked() {
        Backend::all().iter().for_each(|backend| _ = backend.heap.spares.release());
    }
}
