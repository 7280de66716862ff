//! Compiled kernels: each source is built once on a backend, and shared while anyone needs it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Once, OnceLock, Weak};
use std::time::Instant;

use super::blob::{Digest, digest};
use super::disk::DiskCache;
use super::per_stream::Lanes;
use crate::codegen::ptx;
use crate::error::{Error, Result};
use crate::opencl::{self, BuildError};
use crate::plan::{Build, Kernel, MAX_SCALAR_BYTES};
use crate::runtime::backend::Backend;
use crate::runtime::diagnostics::dump::label;
use crate::runtime::diagnostics::{dump, trace};
use crate::sync::{get_or_try, lock};

type Built<T> = std::result::Result<T, BuildError>;

/// A bit for each pointer parameter that is set to USM, not to a buffer.
pub type Pattern = [u64; MAX_SCALAR_BYTES / size_of::<u64>() / 64];

pub struct Program {
    pub id: Digest,
    entry: &'static str,
    /// For each parameter, whether it is a global pointer, where the driver tells.
    parameters: Vec<Option<bool>>,
    pub max_group_size: usize,
    /// A kernel is not thread-safe, and on NVIDIA a parameter once set to SVM refuses buffers.
    instances: Lanes<Vec<(Pattern, opencl::Kernel)>>,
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
    /// `binary` comes from a cache blob whose checksum and id are checked.
    pub fn get(backend: &Backend, kernel: &Kernel, binary: Option<&[u8]>) -> Built<Arc<Program>> {
        let slot = backend.cache.programs.slot(&kernel.id);
        let mut slot = lock(&slot);
        if let Some(program) = slot.upgrade() {
            return Ok(program);
        }
        if let Some(error) = backend.cache.programs.refusal(kernel) {
            return Err(BuildError::Refused(error));
        }
        let program = Arc::new(Program::new(backend, kernel, binary)?);
        *slot = Arc::downgrade(&program);
        Ok(program)
    }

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

    fn slot(&self, id: &Digest) -> Arc<Mutex<Weak<Program>>> {
        let mut slots = lock(&self.slots);
        if slots.len() == slots.capacity() && !slots.contains_key(id) {
            slots.retain(|_, slot| Arc::strong_count(slot) > 1 || lock(slot).strong_count() > 0);
        }
        slots.entry(*id).or_default().clone()
    }
}

/// NVIDIA's driver takes 3 ms over the first binary that a process loads, and a tenth of that over
/// the others. An engine takes 200 ms to start, so it bears that better than a primitive does.
pub fn start_loader(backend: &Backend) {
    const EMPTY_PTX: &[u8] =
        b".version 7.0\n.target sm_50\n.address_size 64\n.entry empty() { ret; }\n";
    static STARTED: Once = Once::new();
    if backend.device.is_gpu && backend.device.compute_capability.is_some() {
        let load = || opencl::Program::from_binary(&backend.context, &backend.device_id, EMPTY_PTX);
        STARTED.call_once(|| drop(load()));
    }
}

impl Program {
    fn new(backend: &Backend, kernel: &Kernel, from_blob: Option<&[u8]>) -> Built<Self> {
        dump::write(kernel);
        let (disk, key) = (DiskCache::configured(), digest(&(backend.id, kernel.id)));
        let start = Instant::now();
        let log = |how| {
            crate::log!(Info, "{how} {} in {:.1?}", label(kernel), start.elapsed());
            trace::built(how, kernel, start);
        };
        if let Some(binary) = from_blob.map(<[u8]>::to_vec).or_else(|| disk?.load(&key)) {
            match Self::load(backend, kernel, binary) {
                Ok(program) => {
                    log("loaded");
                    return Ok(program);
                }
                Err(error) => {
                    crate::log!(Info, "a stored binary is passed over: {}", Error::from(error))
                }
            }
        }
        let program = Self::compile(backend, kernel)?;
        log("compiled");
        if let Some(disk) = disk.filter(|disk| disk.prepare()) {
            match program.binary(backend) {
                Ok(binary) => disk.store(&key, binary),
                Err(error) => crate::log!(Info, "{} is not cached: {error}", label(kernel)),
            }
        }
        Ok(program)
    }

    fn compile(backend: &Backend, kernel: &Kernel) -> Built<Self> {
        let Backend { context, device_id, device, .. } = backend;
        let (options, tells_kinds) = (device.build_options(), device.describes_parameters());
        let built = opencl::Program::from_source(context, device_id, &kernel.source, &options)?;
        match kernel.build {
            Build::Source => Self::wrap(backend, kernel, built, OnceLock::new(), tells_kinds),
            Build::HopperPtx => {
                let ptx = ptx::retarget(&built.binary(device_id)?).map_err(BuildError::Refused)?;
                Self::load(backend, kernel, ptx.into_bytes())
            }
        }
    }

    fn load(backend: &Backend, kernel: &Kernel, binary: Vec<u8>) -> Built<Self> {
        let built = opencl::Program::from_binary(&backend.context, &backend.device_id, &binary)?;
        Self::wrap(backend, kernel, built, binary.into(), false)
    }

    fn wrap(
        Backend { device, device_id, .. }: &Backend,
        kernel: &Kernel,
        built: opencl::Program,
        binary: OnceLock<Vec<u8>>,
        tells_kinds: bool,
    ) -> Built<Self> {
        let instance = built.kernel(kernel.entry)?;
        let mut max_group_size = device.max_group_size;
        // NVIDIA's driver launches more than it admits to, and refuses to build what it cannot.
        if device.compute_capability.is_none() {
            max_group_size = instance.max_group_size(device_id)?;
            let (taken, limit) = (instance.local_bytes(device_id)?, device.local_bytes);
            if taken > limit as u64 {
                let sentence = format!("a kernel takes {taken} bytes of local memory, of {limit}");
                return Err(BuildError::Refused(Error::Runtime(sentence)));
            }
        }
        let kind = |index| tells_kinds.then(|| instance.takes_global_pointer(index)).flatten();
        let parameters = (0..instance.parameter_count()?).map(kind).collect();
        let (id, entry, instances) = (kernel.id, kernel.entry, Lanes::default());
        Ok(Self { id, entry, parameters, max_group_size, instances, binary, built })
    }

    /// Kept once it is asked for, since a blob's size must not change between its two calls.
    pub fn binary(&self, backend: &Backend) -> Result<&[u8]> {
        Ok(get_or_try(&self.binary, || self.built.binary(&backend.device_id))?)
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

    /// Lends the kernel that belongs to this lane and pattern.
    pub fn with_instance<T>(
        &self,
        lane: usize,
        pattern: Pattern,
        body: impl FnOnce(&mut opencl::Kernel) -> Result<T>,
    ) -> Result<T> {
        let mut instances = self.instances.lock(lane);
        let at = instances.iter().position(|(other, _)| *other == pattern);
        let at = at.unwrap_or(instances.len());
        if at == instances.len() {
            instances.push((pattern, self.built.kernel(self.entry)?));
        }
        body(&mut instances[at].1)
    }
}
