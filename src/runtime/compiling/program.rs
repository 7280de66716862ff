//! Compiled kernels: each source is built once on a backend, and shared while anyone needs it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::blob::Digest;
use super::per_stream::PerStream;
use crate::error::{Error, Result};
use crate::opencl::{self, DeviceId};
use crate::plan::{Kernel, MAX_SCALAR_BYTES};
use crate::sync::{get_or_try, lock};

/// Of one kernel in one stream. Tensors from a caller's pools may meet in ever new patterns.
const MAX_INSTANCES: usize = 32;

/// A bit for each pointer parameter that is set to USM, not to a buffer.
pub type Pattern = [u64; MAX_SCALAR_BYTES / size_of::<u64>() / 64];

pub struct Program {
    pub id: Digest,
    entry: &'static str,
    /// For each parameter, whether it is a global pointer, where the driver tells.
    parameters: Vec<Option<bool>>,
    pub max_group_size: usize,
    /// A kernel is not thread-safe, and on NVIDIA a parameter once set to SVM refuses buffers.
    instances: PerStream<Mutex<Vec<(Pattern, opencl::Kernel)>>>,
    binary: OnceLock<Vec<u8>>,
    built: opencl::Program,
}

#[derive(Default)]
pub struct Programs {
    /// Each slot is locked while its program builds, so only threads that want that one wait.
    slots: Mutex<HashMap<Digest, Arc<Mutex<Weak<Program>>>>>,
    refused: Mutex<HashMap<Digest, Error>>,
}

impl Programs {
    /// Remembers that the driver will not build a kernel. True the first time.
    pub fn refuse(&self, kernel: &Kernel, error: &Error) -> bool {
        lock(&self.refused).insert(kernel.id, error.clone()).is_none()
    }

    pub fn pardon(&self, kernel: &Kernel) {
        lock(&self.refused).remove(&kernel.id);
    }

    pub fn refusal(&self, kernel: &Kernel) -> Option<Error> {
        lock(&self.refused).get(&kernel.id).cloned()
    }

    pub fn refuses_any<'a>(&self, mut kernels: impl Iterator<Item = &'a Kernel>) -> bool {
        let refused = lock(&self.refused);
        !refused.is_empty() && kernels.any(|kernel| refused.contains_key(&kernel.id))
    }

    pub(super) fn slot(&self, id: &Digest) -> Arc<Mutex<Weak<Program>>> {
        let mut slots = lock(&self.slots);
        if slots.len() == slots.capacity() && !slots.contains_key(id) {
            slots.retain(|_, slot| Arc::strong_count(slot) > 1 || lock(slot).strong_count() > 0);
        }
        slots.entry(*id).or_default().clone()
    }
}

impl Program {
    pub(super) fn new(
        kernel: &Kernel,
        built: opencl::Program,
        binary: OnceLock<Vec<u8>>,
        parameters: Vec<Option<bool>>,
        max_group_size: usize,
    ) -> Self {
        let (id, entry, instances) = (kernel.id, kernel.entry, PerStream::default());
        Self { id, entry, parameters, max_group_size, instances, binary, built }
    }

    /// Kept once it is asked for, since a blob's size must not change between its two calls.
    pub fn binary(&self, device_id: &DeviceId) -> Result<&[u8]> {
        Ok(get_or_try(&self.binary, || self.built.binary(device_id))?)
    }

    /// Checks that the kernel takes this many global pointers, and then one value.
    pub fn check_parameters(&self, pointers: usize) -> Result<()> {
        let agrees = |(index, is_global): (usize, &Option<bool>)| {
            is_global.is_none_or(|is_global| is_global == (index < pointers))
        };
        if self.parameters.len() == pointers + 1 && self.parameters.iter().enumerate().all(agrees) {
            return Ok(());
        }
        Err(Error::Runtime(format!(
            "kernel {} has {} parameters, which are not {pointers} pointers and a structure",
            self.entry,
            self.parameters.len()
        )))
    }

    /// Lends the kernel that belongs to this stream and pattern.
    #[inline]
    pub fn with_instance<T>(
        &self,
        stream_slot: usize,
        pattern: Pattern,
        body: impl FnOnce(&mut opencl::Kernel) -> Result<T>,
    ) -> Result<T> {
        let mut instances = lock(self.instances.get_or_init(stream_slot, Mutex::default));
        let known = instances.iter().position(|(other, _)| *other == pattern);
        if known.is_none() {
            if instances.len() == MAX_INSTANCES {
                instances.remove(0);
            }
            instances.push((pattern, self.built.kernel(self.entry)?));
        }
        let at = known.unwrap_or(instances.len() - 1);
        body(&mut instances[at].1)
    }
}
