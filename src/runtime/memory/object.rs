//! A memory object: a descriptor with storage on an engine, or a host scalar with its value.

use std::ffi::c_void;
use std::sync::{Arc, Mutex};

use super::storage::{Handle, Mapping, Storage, StorageKind};
use crate::desc::{Encoding, Format, MemoryDesc};
use crate::error::Result;
use crate::opencl::{Address, insist, is_forked};
use crate::runtime::engine::{Engine, EngineKind};
use crate::runtime::host::system;
use crate::runtime::host::system::{HostBlock, HostWord};
use crate::sync::lock;
use crate::{invalid, require, unsupported};

pub struct Memory {
    desc: MemoryDesc,
    fingerprint: u64,
    kind: StorageKind,
    /// The bits of a host scalar.
    scalar: HostWord,
    mappings: Mutex<Vec<Mapping>>,
    storage: Vec<Storage>,
    /// `None` for a host scalar.
    engine: Option<Arc<Engine>>,
}

impl Memory {
    /// The kind of handle that an engine takes where the caller does not say.
    pub fn default_kind(engine: &Engine) -> StorageKind {
        match engine.kind() {
            EngineKind::Cpu => StorageKind::Host,
            EngineKind::Gpu => StorageKind::Buffer,
        }
    }

    /// There is a handle for each of the descriptor's buffers.
    pub fn new(
        engine: Arc<Engine>,
        desc: MemoryDesc,
        kind: StorageKind,
        handles: Vec<Handle>,
    ) -> Result<Self> {
        if kind != StorageKind::Host {
            engine.gpu()?;
        }
        require!(!desc.is_any(), "a memory object needs a layout, but its format is any")?;
        require!(!desc.is_host_scalar(), "a host scalar needs dnnl_memory_create_host_scalar")?;
        let is_open = desc.has_runtime_dims_or_strides();
        require!(!is_open, "a memory object cannot have run-time dims or strides")?;
        if matches!(desc.format, Format::Sparse(sparse) if sparse.encoding == Encoding::Packed) {
            return Err(unsupported!("memory with the packed encoding is not supported"));
        }
        let attach = |(index, handle)| Storage::new(&engine, kind, handle, room(&desc, index));
        let storage = handles.into_iter().enumerate().map(attach).collect::<Result<_>>()?;
        let (scalar, mappings) = Default::default();
        let fingerprint = desc.fingerprint();
        Ok(Self { desc, fingerprint, kind, scalar, mappings, storage, engine: Some(engine) })
    }

    /// Copies the value at `value`.
    pub fn host_scalar(desc: MemoryDesc, value: Address) -> Result<Self> {
        let (scalar, mappings, storage) = Default::default();
        let (fingerprint, kind) = (desc.fingerprint(), StorageKind::Host);
        let memory = Self { desc, fingerprint, kind, scalar, mappings, storage, engine: None };
        memory.set_scalar(value)?;
        Ok(memory)
    }

    /// Memory of the engine's usual kind, or a host scalar, that starts with a copy of `bytes`.
    pub fn holding(engine: &Arc<Engine>, desc: MemoryDesc, bytes: &[u8]) -> Result<Self> {
        assert_eq!(bytes.len(), desc.size(), "the bytes fill the memory");
        // SAFETY: the slice has every byte that is read, and outlives the call.
        let from = unsafe { Address::new(bytes.as_ptr().cast()) };
        if desc.is_host_scalar() {
            return Self::host_scalar(desc, from);
        }
        let memory =
            Self::new(engine.clone(), desc, Self::default_kind(engine), vec![Handle::Allocate])?;
        let mapped = memory.map(0)?;
        // SAFETY: the mapping has the descriptor's size until it is unmapped.
        system::copy(unsafe { Address::new(mapped) }, from, bytes.len());
        memory.unmap(0, mapped).map(|()| memory)
    }

    /// The same bytes in a buffer of another GPU engine. As a map, it waits for no stream.
    pub(crate) fn copy_to(&self, engine: &Arc<Engine>) -> Result<Self> {
        let (source, desc) = (self.locate(0)?.0, self.desc.clone());
        let copy = |(index, storage): (usize, &Storage)| {
            storage.copy_between(source, engine, room(&desc, index))
        };
        let storage = self.storage.iter().enumerate().map(copy).collect::<Result<_>>()?;
        let ((scalar, mappings), engine) = (Default::default(), Some(engine.clone()));
        let (fingerprint, kind) = (self.fingerprint, StorageKind::Buffer);
        Ok(Self { desc, fingerprint, kind, scalar, mappings, storage, engine })
    }

    pub fn desc(&self) -> &MemoryDesc {
        &self.desc
    }

    /// Of its descriptor.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    pub fn engine(&self) -> Option<&Arc<Engine>> {
        self.engine.as_ref()
    }

    pub fn kind(&self) -> StorageKind {
        self.kind
    }

    pub fn get_scalar(&self, value: Address) -> Result<()> {
        system::copy(value, self.scalar.address(), self.scalar_bytes(value)?);
        Ok(())
    }

    pub fn set_scalar(&self, value: Address) -> Result<()> {
        system::copy(self.scalar.address(), value, self.scalar_bytes(value)?);
        Ok(())
    }

    pub fn handle(&self, index: i32) -> Result<*mut c_void> {
        Ok(self.storage[self.locate(index)?.1].raw())
    }

    pub fn set_handle(&mut self, index: i32, handle: Handle) -> Result<()> {
        let (engine, index) = self.locate(index)?;
        // A new allocation frees the old one, which the unmap would then write to.
        let frees_mapped = matches!(handle, Handle::Allocate) && !lock(&self.mappings).is_empty();
        require!(!frees_mapped, "the memory cannot be allocated anew while it is mapped")?;
        let storage = Storage::new(engine, self.kind, handle, room(&self.desc, index))?;
        self.storage[index].replace(storage);
        Ok(())
    }

    pub fn map(&self, index: i32) -> Result<*mut c_void> {
        if self.desc.is_host_scalar() && index == 0 {
            return Ok(self.scalar.address().raw());
        }
        let (engine, index) = self.locate(index)?;
        let bytes = room(&self.desc, index);
        if bytes == 0 {
            return Ok(std::ptr::null_mut());
        }
        let mapping = self.storage[index].map(engine, bytes)?;
        let pointer = mapping.pointer();
        if !matches!(mapping, Mapping::Direct(_)) {
            lock(&self.mappings).push(mapping);
        }
        Ok(pointer)
    }

    pub fn unmap(&self, index: i32, pointer: *mut c_void) -> Result<()> {
        if self.desc.is_host_scalar() && index == 0 {
            return Ok(());
        }
        let (engine, index) = self.locate(index)?;
        let mut mappings = lock(&self.mappings);
        let Some(at) = mappings.iter().position(|mapping| mapping.pointer() == pointer) else {
            let is_direct = pointer.is_null() || self.storage[index].is_direct();
            return require!(is_direct, "{pointer:?} is not a mapping of this memory");
        };
        mappings[at].finish(engine)?;
        mappings.swap_remove(at);
        Ok(())
    }

    pub(crate) fn scalar_bits(&self) -> u64 {
        self.scalar.get()
    }

    /// The storage, and how many bytes it has: where only the caller knows, as its descriptor says.
    pub(crate) fn storage(&self, index: usize) -> Option<(&Storage, usize)> {
        let storage = self.storage.get(index)?;
        Some((storage, storage.bytes.unwrap_or_else(|| room(&self.desc, index))))
    }

    /// The host memory that this object would free.
    pub(crate) fn host_blocks(&self) -> impl Iterator<Item = Arc<HostBlock>> {
        self.storage.iter().filter_map(Storage::host_block)
    }

    fn scalar_bytes(&self, value: Address) -> Result<usize> {
        require!(self.desc.is_host_scalar(), "the memory is not a host scalar")?;
        require!(!value.is_null(), "the pointer to the scalar's value is null")?;
        Ok(self.desc.size())
    }

    fn locate(&self, index: i32) -> Result<(&Engine, usize)> {
        let engine = self.engine.as_ref().ok_or_else(|| invalid!("a host scalar has no handle"))?;
        let count = self.storage.len();
        let found = usize::try_from(index).ok().filter(|&index| index < count);
        Ok((engine, found.ok_or_else(|| invalid!("the memory has {count} handles, not {index}"))?))
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if is_forked() {
            return;
        }
        let (Some(engine), mappings) = (&self.engine, lock(&self.mappings)) else { return };
        for mapping in mappings.iter().filter(|mapping| matches!(mapping, Mapping::Buffer(..))) {
            if let Err(error) = insist(|| mapping.finish(engine)) {
                crate::log!(Warn, "a buffer stays mapped: {error}");
            }
        }
    }
}

/// The size leaves the offset out, and the extent the gap after the last row. Callers use both.
pub(crate) fn room(desc: &MemoryDesc, handle: usize) -> usize {
    desc.handle_size(handle).max(desc.extent(handle))
}
