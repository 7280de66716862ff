//! The primitive cache of each device and context, and how long it outlives their last engine.
//!
//! A program holds on to its context, so a cache that stays keeps that alive. The context that the
//! library makes for a device stays. Of the callers' own, only the latest few do.

use std::ops::Deref;
use std::sync::{Arc, Mutex};

use super::cache;
use super::cache::PrimitiveCache;
use crate::error::Result;
use crate::opencl::{Context, DeviceId, is_forked};
use crate::sync::lock;

/// Of the callers' contexts that have no engine. Each may take hundreds of MiB of its device.
const MAX_IDLE_PER_DEVICE: usize = 2;
/// Sub-devices come and go without end.
const MAX_IDLE: usize = 16;

/// The most recently used first.
static ENTRIES: Mutex<Vec<Entry>> = Mutex::new(Vec::new());

struct Entry {
    cache: Arc<PrimitiveCache>,
    leases: usize,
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
pub struct Lease(Arc<PrimitiveCache>);

impl Lease {
    pub fn new(device: &DeviceId, context: &Context, origin: Origin) -> Result<Self> {
        let (device, context) = (device.share()?, context.share()?);
        let mut entries = lock(&ENTRIES);
        let found = entries.iter().position(|it| it.context == context && it.device == device);
        let at = found.unwrap_or(entries.len());
        if found.is_none() {
            entries.push(Entry { cache: Arc::default(), leases: 0, origin, context, device });
        }
        entries[at].leases += 1;
        Ok(Self(entries[at].cache.clone()))
    }
}

impl Deref for Lease {
    type Target = PrimitiveCache;

    fn deref(&self) -> &PrimitiveCache {
        &self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if is_forked() {
            return;
        }
        let mut entries = lock(&ENTRIES);
        if let Some(at) = entries.iter().position(|it| Arc::ptr_eq(&it.cache, &self.0)) {
            entries[at].leases -= 1;
            entries[..=at].rotate_right(1);
        }
        drop(entries);
        evict();
    }
}

/// The context that the library has made for this device, if it is still there.
pub fn of_library(device: &DeviceId) -> Result<Option<Context>> {
    let entries = lock(&ENTRIES);
    let found = entries.iter().find(|it| it.origin == Origin::Library && it.device == *device);
    found.map(|entry| entry.context.share()).transpose()
}

/// Brings every cache within the capacity.
pub fn trim() {
    if is_forked() {
        return;
    }
    let caches: Vec<_> = lock(&ENTRIES).iter().map(|entry| entry.cache.clone()).collect();
    caches.iter().for_each(|cache| cache.trim());
    evict();
}

fn evict() {
    // The devices of the callers' idle contexts that stay.
    let mut idle = Vec::new();
    let mut stays = |entry: &Entry| match entry.origin {
        _ if entry.leases > 0 => true,
        Origin::Library => cache::capacity() > 0,
        Origin::Caller => {
            let on_device = idle.iter().filter(|&&device| device == entry.device.raw()).count();
            let has_room = idle.len() < MAX_IDLE && on_device < MAX_IDLE_PER_DEVICE;
            let stays = has_room && entry.cache.has_executables();
            idle.extend(stays.then(|| entry.device.raw()));
            stays
        }
    };
    // Releasing a context takes long, so that happens once the lock is free.
    let _evicted: Vec<_> = lock(&ENTRIES).extract_if(.., |entry| !stays(entry)).collect();
}
