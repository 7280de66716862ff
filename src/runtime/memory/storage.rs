//! The bytes behind one handle of a memory object.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::error::Result;
use crate::opencl::{Address, Buffer, Extent, UsmKind};
use crate::require;
use crate::runtime::backend::heap::{Block, Heap};
use crate::runtime::engine::Engine;
use crate::runtime::host::system::HostBlock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StorageKind {
    Host,
    Buffer,
    Usm,
}

/// What a caller gives for a handle.
pub enum Handle {
    None,
    Allocate,
    Buffer(Buffer),
    Pointer(Address),
}

pub(crate) struct Storage {
    pub place: Place,
    /// How many bytes there are, where that is known.
    pub bytes: Option<usize>,
    /// Lives as long as the memory object, since a caller may come back to a pointer into it.
    allocation: Option<Allocation>,
}

pub(crate) enum Place {
    None,
    Host(Address),
    /// With the address of the caller's memory that backs it, or 0.
    Buffer(Buffer, usize),
    /// With whether the host can use the pointer as it is.
    Usm(Address, bool),
}

enum Allocation {
    Host(Arc<HostBlock>),
    /// With whether the caller has been told the pointer, and so may use it in work of its own.
    Usm(Arc<Heap>, Address, AtomicBool),
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Self::Usm(heap, address, is_known) = self {
            heap.free(*address, true, *is_known.get_mut());
        }
    }
}

/// Storage that the host can reach, for now.
pub(crate) enum Mapping {
    Direct(Address),
    Buffer(Buffer, Address),
    Copy { copy: HostBlock, of: Address, bytes: usize },
}

impl Storage {
    /// `bytes` is what to allocate, if `handle` asks for that.
    pub fn new(engine: &Engine, kind: StorageKind, handle: Handle, bytes: usize) -> Result<Self> {
        let borrowed = |place, bytes| Self { place, bytes, allocation: None };
        if kind == StorageKind::Usm {
            engine.gpu()?.check_offers(UsmKind::Device)?;
        }
        Ok(match (handle, kind) {
            (Handle::None, _) => borrowed(Place::None, None),
            (Handle::Allocate, _) if bytes == 0 => borrowed(Place::None, None),
            (Handle::Allocate, StorageKind::Host) => {
                let block = Arc::new(HostBlock::new(bytes)?);
                let place = Place::Host(block.address());
                Self { place, bytes: Some(bytes), allocation: Some(Allocation::Host(block)) }
            }
            (Handle::Allocate, StorageKind::Buffer) => {
                borrowed(Place::Buffer(engine.gpu()?.allocate_buffer(bytes)?, 0), Some(bytes))
            }
            (Handle::Allocate, StorageKind::Usm) => {
                let (backend, kind) = (engine.gpu()?, UsmKind::Device);
                let address = backend.allocate_usm(Block { kind, bytes, is_owned: true })?;
                let allocation = Some(Allocation::Usm(backend.heap.clone(), address, false.into()));
                Self { place: Place::Usm(address, false), bytes: Some(bytes), allocation }
            }
            (Handle::Buffer(buffer), _) => {
                let is_ours = buffer.belongs_to(engine.context()?)?;
                require!(is_ours, "the cl_mem is not a buffer of the engine's context")?;
                let (address, bytes) = (buffer.host_address()?, buffer.bytes()?);
                borrowed(Place::Buffer(buffer, address), Some(bytes))
            }
            (Handle::Pointer(address), StorageKind::Host) => borrowed(Place::Host(address), None),
            (Handle::Pointer(address), _) => {
                let backend = engine.gpu()?;
                let extent = backend.reachable_extent(address)?;
                // A caller's own SVM may be coarse-grained.
                let is_system = backend.usm.reaches_system() && backend.usm.is_intels();
                let is_direct =
                    extent.map_or(is_system, |Extent { kind, .. }| kind != UsmKind::Device);
                borrowed(Place::Usm(address, is_direct), extent.map(|extent| extent.bytes_left))
            }
        })
    }

    /// A new buffer on the GPU engine `to`, with up to `bytes` of this storage, which is on `from`.
    pub fn copy_between(&self, from: &Engine, to: &Engine, bytes: usize) -> Result<Self> {
        let (backend, bytes) = (from.gpu()?, bytes.min(self.bytes.unwrap_or(bytes)));
        let handle =
            if matches!(self.place, Place::None) { Handle::None } else { Handle::Allocate };
        let copy = Self::new(to, StorageKind::Buffer, handle, bytes)?;
        let Place::Buffer(target, _) = &copy.place else { return Ok(copy) };
        let host = HostBlock::new(bytes)?;
        match &self.place {
            Place::Buffer(buffer, _) => {
                buffer.read_now(&backend.maps()?.queue, 0..bytes, host.address())?
            }
            Place::Usm(address, _) => {
                backend.usm.copy(&backend.maps()?.queue, host.address(), *address, bytes)?
            }
            Place::None | Place::Host(_) => unreachable!("the storage is on a GPU engine"),
        }
        target.write_now(&to.gpu()?.maps()?.queue, 0..bytes, host.address())?;
        Ok(copy)
    }

    pub fn replace(&mut self, other: Self) {
        (self.place, self.bytes) = (other.place, other.bytes);
        self.allocation = other.allocation.or(self.allocation.take());
    }

    /// Lends the `cl_mem` or the pointer.
    pub fn raw(&self) -> *mut c_void {
        if let Some(Allocation::Usm(.., is_known)) = &self.allocation {
            is_known.store(true, SeqCst);
        }
        match &self.place {
            Place::None => std::ptr::null_mut(),
            Place::Buffer(buffer, _) => buffer.raw(),
            Place::Host(address) | Place::Usm(address, _) => address.raw(),
        }
    }

    pub fn host_block(&self) -> Option<Arc<HostBlock>> {
        match &self.allocation {
            Some(Allocation::Host(block)) => Some(block.clone()),
            _ => None,
        }
    }

    /// Whether the host can use it without a map.
    pub fn is_direct(&self) -> bool {
        matches!(self.place, Place::Host(_) | Place::Usm(_, true))
    }

    /// `bytes` is what a copy would hold.
    pub fn map(&self, engine: &Engine, bytes: usize) -> Result<Mapping> {
        Ok(match self.place {
            Place::None => Mapping::Direct(Address::NULL),
            Place::Host(address) | Place::Usm(address, true) => Mapping::Direct(address),
            Place::Buffer(ref buffer, _) => {
                let buffer = buffer.share()?;
                let address = engine.gpu()?.maps()?.open(&buffer)?;
                Mapping::Buffer(buffer, address)
            }
            Place::Usm(of, false) => {
                let (backend, copy) = (engine.gpu()?, HostBlock::new(bytes)?);
                let bytes = bytes.min(self.bytes.unwrap_or(bytes));
                backend.usm.copy(&backend.maps()?.queue, copy.address(), of, bytes)?;
                Mapping::Copy { copy, of, bytes }
            }
        })
    }
}

impl Mapping {
    pub fn pointer(&self) -> *mut c_void {
        match self {
            Self::Direct(address) | Self::Buffer(_, address) => address.raw(),
            Self::Copy { copy, .. } => copy.address().raw(),
        }
    }

    /// Gives the host's changes back. After a failure it can be called again.
    pub fn finish(&self, engine: &Engine) -> Result<()> {
        match self {
            Self::Direct(_) => Ok(()),
            Self::Buffer(buffer, _) => engine.gpu()?.maps()?.close(buffer),
            Self::Copy { copy, of, bytes } => {
                let backend = engine.gpu()?;
                backend.usm.copy(&backend.maps()?.queue, *of, copy.address(), *bytes)
            }
        }
    }
}
