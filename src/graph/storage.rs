//! A tensor of the Graph API: a logical tensor with storage, or a host scalar with its value.

use std::sync::Arc;

use super::{LogicalTensor, Property};
use crate::desc::{DataType, MemoryDesc};
use crate::error::Result;
use crate::opencl::Address;
use crate::runtime::{Engine, EngineKind, Handle, Loan, Memory, StorageKind};
use crate::{invalid, require};

/// Stands for the size of a caller's storage that its logical tensor does not give.
const UNKNOWN_BYTES: usize = 1 << 56;

pub struct Tensor {
    pub logical: LogicalTensor,
    /// Plain bytes: the compiled partition knows how they are laid out.
    pub memory: Memory,
    /// What the caller's allocator gave.
    loan: Option<Loan>,
}

impl Tensor {
    pub fn new(logical: LogicalTensor, engine: Arc<Engine>, handle: Handle) -> Result<Self> {
        require!(logical.property != Property::HostScalar, "{logical} is a host scalar")?;
        // Strides that overlap reach past the size.
        let extent = logical.desc().map_or(0, |desc| desc.extent(0));
        let bytes = logical.size().map_or(UNKNOWN_BYTES, |size| size.max(extent));
        let kind = match engine.kind() {
            EngineKind::Cpu => StorageKind::Host,
            EngineKind::Gpu => StorageKind::Usm,
        };
        let desc = MemoryDesc::row_major(&[bytes as i64], DataType::U8)?;
        let memory = Memory::new(engine, desc, kind, vec![Handle::None])?;
        let mut tensor = Self { logical, memory, loan: None };
        tensor.set_handle(handle).map(|()| tensor)
    }

    /// Copies the value at `value`.
    pub fn scalar(logical: LogicalTensor, value: Address) -> Result<Self> {
        require!(logical.property == Property::HostScalar, "{logical} is not a host scalar")?;
        let memory = Memory::host_scalar(MemoryDesc::host_scalar(logical.data_type)?, value)?;
        Ok(Self { logical, memory, loan: None })
    }

    pub fn set_handle(&mut self, handle: Handle) -> Result<()> {
        let (logical, bytes) = (&self.logical, self.memory.desc().size());
        let engine = self.memory.engine().ok_or_else(|| invalid!("a host scalar has no handle"))?;
        if matches!(handle, Handle::Allocate) {
            require!(logical.size().is_some(), "{logical} needs dims and strides to be allocated")?;
            if let Some(loan) = Loan::new(engine, bytes)? {
                self.memory.set_handle(0, Handle::Pointer(loan.address))?;
                self.loan = Some(loan);
                return Ok(());
            }
        }
        self.memory.set_handle(0, handle)
    }
}
