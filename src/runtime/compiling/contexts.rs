//! The primitive cache of each device and context, and how long it outlives their last engine.
//!
//! A program holds on to its context, so a cache that stays keeps that alive. The context that the
//! library makes for a device stays. Of the callers' own, only the latest few do.

use std::ops::Deref;
use std::sync::{Arc, LazyLock, Mutex};

use super::cache;
use super::cache::PrimitiveCache;
use crate::error::Result;
use crate::lru::Lru;
use crate::opencl::{Context, DeviceId, is_forked};
use crate::sync::lock;

/// Of the callers' contexts that have no engine. Each may take hundreds of MiB of its device.
const MAX_IDLE_PER_DEVICE: usize = 2;
/// Sub-devices come and go without end.
const MAX_IDLE: usize = 16;

/// By the handles of the context and the device. [`evict`] bounds it, and not a capacity.
static ENTRIES: LazyLock<Lru<[usize; 2], Arc<Entry>>> = LazyLock::new(|| Lru::new(usize::MAX));

/// It is in use while anything but [`ENTRIES`] refers to it.
struct Entry {
    cache: PrimitiveCache,
    origin: Origin,
    context: Context,
    device: DeviceId,
}

/// Who made a context.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Library,
    Caller,
}

/// Keeps the cache of one device and context from being dropped.
pub struct Lease(Option<Arc<Entry>>);

fn key(context: &Context, device: &DeviceId) -> [usize; 2] {
    [context.raw() as usize, device.raw() as usize]
}

impl Lease {
    pub fn new(device: &DeviceId, context: &Context, origin: Origin) -> Result<Self> {
        let key = key(context, device);
        let (device, context) = (device.share()?, context.share()?);
        let entry = || Arc::new(Entry { cache: PrimitiveCache::new(), origin, context, device });
        Ok(Self(Some(ENTRIES.get_or_insert(key, entry))))
    }
}

impl Deref for Lease {
    type Target = PrimitiveCache;

    fn deref(&self) -> &PrimitiveCache {
        &self.0.as_ref().expect("only the drop takes it").cache
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if is_forked() {
            return;
        }
        // An entry's last use is the end of its last lease.
        if let Some(entry) = self.0.take() {
            ENTRIES.get(&key(&entry.context, &entry.device));
        }
        evict();
    }
}

/// The context that the library has made for this device, if it is still there.
pub fn of_library(device: &DeviceId) -> Result<Option<Context>> {
    let found = ENTRIES.find(|_, it| it.origin == Origin::Library && it.device == *device);
    found.map(|entry| entry.context.share()).transpose()
}

/// Sets how many primitives each cache keeps, and brings them all within that.
pub fn set_cache_capacity(capacity: usize) {
    static SETTING: Mutex<()> = Mutex::new(());
    let _alone = (!is_forked()).then(|| lock(&SETTING));
    cache::store_capacity(capacity);
    if !is_forked() {
        ENTRIES.values().iter().for_each(|entry| entry.cache.resize());
        evict();
    }
}

fn evict() {
    // The devices of the callers' idle contexts that stay.
    let mut idle = Vec::new();
    ENTRIES.retain(|_, entry| match entry.origin {
        _ if Arc::strong_count(entry) > 1 => true,
        Origin::Library => cache::capacity() > 0,
        Origin::Caller => {
            let on_device = idle.iter().filter(|&&device| device == entry.device.raw()).count();
            let has_room = idle.len() < MAX_IDLE && on_device < MAX_IDLE_PER_DEVICE;
            let stays = has_room && entry.cache.has_executables();
            idle.extend(stays.then(|| entry.device.raw()));
            stays
        }
    });
}
