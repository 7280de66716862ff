//! An engine: where memory lives, and which device computes on it.

use std::ffi::CString;
use std::sync::{Arc, Once, OnceLock};

use super::backend::Backend;
use super::backend::heap::Block;
use super::compiling::blob;
use super::compiling::blob::Digest;
use super::diagnostics::verbose;
use super::host::devices;
use super::host::settings::settings;
use crate::device::Tier;
use crate::error::Result;
use crate::opencl::{Address, Context, DeviceId, Event, UsmKind, refuse_if_forked};
use crate::sync::get_or_try;
use crate::{invalid, require};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EngineKind {
    /// Its memory is the host's. It needs OpenCL only once it computes.
    Cpu,
    Gpu,
}

pub struct Engine {
    kind: EngineKind,
    /// Its place among the GPU engines, where there are several.
    index: Option<usize>,
    backend: OnceLock<Arc<Backend>>,
    words: OnceLock<DeviceWords>,
    /// The caller's, for the Graph API.
    pub allocator: OnceLock<Box<dyn Allocator>>,
}

/// Gives host memory to a CPU engine, or USM to a GPU engine.
pub trait Allocator: Send + Sync {
    /// Null if it has none.
    fn allocate(&self, engine: &Engine, bytes: usize) -> Address;

    /// The memory is in use until `busy_until` ends.
    fn free(&self, engine: &Engine, address: Address, busy_until: Option<&Event>);
}

/// What a caller may be lent about the device.
pub struct DeviceWords {
    pub name: CString,
    pub driver: CString,
}

impl Engine {
    /// Fails, with advice, where there is none.
    pub fn count(kind: EngineKind) -> Result<usize> {
        match kind {
            EngineKind::Cpu => Ok(1),
            EngineKind::Gpu => Ok(devices::for_gpu_engines()?.len()),
        }
    }

    pub fn new(kind: EngineKind, index: usize) -> Result<Arc<Self>> {
        if kind == EngineKind::Cpu {
            require!(index == 0, "there is one CPU engine, so index {index} is out of range")?;
            return Ok(Self::with(kind, None, OnceLock::new()));
        }
        let mut devices = devices::for_gpu_engines()?;
        let count = devices.len();
        require!(index < count, "index {index} is out of range for {count} GPU engines")?;
        let backend = Backend::shared(devices.swap_remove(index))?;
        if !backend.device.is_gpu && settings().device.is_none() {
            static WARNING: Once = Once::new();
            let sentence = format!("there is no OpenCL GPU, so {} stands in", backend.device.name);
            WARNING.call_once(|| verbose::warn(&sentence));
        }
        Ok(Self::with(kind, (count > 1).then_some(index), backend.into()))
    }

    pub fn in_context(device: DeviceId, context: Context) -> Result<Arc<Self>> {
        let listed = devices::for_gpu_engines().unwrap_or_default();
        let index = listed.iter().position(|other| *other == device).filter(|_| listed.len() > 1);
        Ok(Self::with(EngineKind::Gpu, index, Backend::in_context(device, context)?.into()))
    }

    pub fn from_cache_blob(device: DeviceId, context: Context, blob: &[u8]) -> Result<Arc<Self>> {
        blob::Kind::Engine.open(&Self::cache_blob_id(&device)?, blob)?;
        Self::in_context(device, context)
    }

    fn with(kind: EngineKind, index: Option<usize>, backend: OnceLock<Arc<Backend>>) -> Arc<Self> {
        Arc::new(Self { kind, index, backend, words: OnceLock::new(), allocator: OnceLock::new() })
    }

    pub fn kind(&self) -> EngineKind {
        self.kind
    }

    pub fn cache_blob_id(device: &DeviceId) -> Result<Digest> {
        Ok(blob::device_id(&device.describe()?))
    }

    /// Starting an engine compiles nothing, so the blob only names the device.
    pub fn cache_blob(&self) -> Result<Vec<u8>> {
        Ok(blob::Kind::Engine.seal(&self.gpu()?.id, &[]))
    }

    pub fn context(&self) -> Result<&Context> {
        Ok(&self.gpu()?.context)
    }

    pub fn device(&self) -> Result<&DeviceId> {
        Ok(&self.gpu()?.device_id)
    }

    pub fn device_words(&self) -> Result<&DeviceWords> {
        let backend = self.backend()?;
        Ok(self.words.get_or_init(|| {
            let words = [&backend.device.name, &backend.device.driver];
            let [name, driver] = words.map(|text| CString::new(&**text).unwrap_or_default());
            DeviceWords { name, driver }
        }))
    }

    /// Unlike the device's words, this may run a matrix unit's trial.
    pub fn tier(&self) -> Result<Tier> {
        Ok(self.backend()?.tier())
    }

    pub fn offers_usm(&self, kind: UsmKind) -> Result<bool> {
        self.gpu().map_or(Ok(false), |backend| backend.offers_usm(kind))
    }

    pub fn allocate_usm(&self, kind: UsmKind, bytes: usize) -> Result<Address> {
        self.gpu()?.allocate_usm(Block { kind, bytes, is_owned: false })
    }

    pub fn free_usm(&self, address: Address) -> Result<()> {
        let heap = &self.gpu()?.heap;
        require!(
            address.is_null() || heap.free(address, false, true),
            "{:?} did not come from anydnn_usm_alloc on this context, or is already freed",
            address.raw()
        )
    }

    pub fn usm_kind(&self, address: Address) -> Result<Option<UsmKind>> {
        Ok(self.gpu()?.extent(address)?.map(|extent| extent.kind))
    }

    #[inline]
    pub(super) fn backend(&self) -> Result<&Arc<Backend>> {
        refuse_if_forked()?;
        get_or_try(&self.backend, || Backend::shared(devices::for_cpu_engine()?))
    }

    /// The backend, for calls that make no sense on host memory.
    pub(super) fn gpu(&self) -> Result<&Arc<Backend>> {
        match self.kind {
            EngineKind::Gpu => self.backend(),
            EngineKind::Cpu => Err(invalid!("the call needs a GPU engine, but this is a CPU one")),
        }
    }

    /// Whether this engine's memory can be used on `other`.
    pub(super) fn shares_memory_with(&self, other: &Self) -> bool {
        self.kind == other.kind
            && (self.kind == EngineKind::Cpu || self.context().ok() == other.context().ok())
    }

    pub(super) fn label(&self) -> String {
        match (self.kind, self.index) {
            (EngineKind::Cpu, _) => "cpu".into(),
            (EngineKind::Gpu, None) => "gpu".into(),
            (EngineKind::Gpu, Some(index)) => format!("gpu:{index}"),
        }
    }
}
