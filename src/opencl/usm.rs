//! Memory that kernels reach by pointer: Intel's USM where the device has it, else OpenCL's SVM.

use std::ptr::null;

use cl_sys::{CL_TRUE, cl_kernel, cl_uint};

use super::api::{IntelUsm, Svm, api};
use super::info::Info;
use super::pieces::pieces;
use super::status::{check, create, insist};
use super::{Address, Context, DeviceId, Event, Queue};
use crate::error::{Error, Result};
use crate::unsupported;

const CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL: cl_uint = 0x4190;
const CL_DEVICE_DEVICE_MEM_CAPABILITIES_INTEL: cl_uint = 0x4191;
const CL_DEVICE_SINGLE_DEVICE_SHARED_MEM_CAPABILITIES_INTEL: cl_uint = 0x4192;
const CL_DEVICE_SHARED_SYSTEM_MEM_CAPABILITIES_INTEL: cl_uint = 0x4194;
const CL_MEM_TYPE_HOST_INTEL: cl_uint = 0x4197;
const CL_MEM_TYPE_DEVICE_INTEL: cl_uint = 0x4198;
const CL_MEM_TYPE_SHARED_INTEL: cl_uint = 0x4199;
const CL_MEM_ALLOC_TYPE_INTEL: cl_uint = 0x419A;
const CL_MEM_ALLOC_BASE_PTR_INTEL: cl_uint = 0x419B;
const CL_MEM_ALLOC_SIZE_INTEL: cl_uint = 0x419C;
const CL_MEM_FLAGS_INTEL: u64 = 0x10001;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UsmKind {
    Host,
    Device,
    Shared,
}

/// What is known of the allocation that a pointer lies in.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub kind: UsmKind,
    /// From the pointer to the end of the allocation.
    pub bytes_left: usize,
}

enum Functions {
    Intel(IntelUsm),
    Svm(&'static Svm),
    Absent,
}

/// One device's way to pointers.
pub struct Usm {
    functions: Functions,
    /// By `UsmKind`.
    offered: [bool; 3],
    reaches_system: bool,
}

impl Usm {
    pub fn of(device: &DeviceId) -> Result<Self> {
        if device.has_extension("cl_intel_unified_shared_memory")? {
            let platform = device.platform()?;
            // SAFETY: the platform gives its own functions, by name.
            if let Some(intel) = unsafe { IntelUsm::load(|f| DeviceId::extension(platform, f)) } {
                let has = |what| device.value::<u64>(what).map(|bits| bits != 0);
                return Ok(Self {
                    functions: Functions::Intel(intel),
                    offered: [
                        has(CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL)?,
                        has(CL_DEVICE_DEVICE_MEM_CAPABILITIES_INTEL)?,
                        has(CL_DEVICE_SINGLE_DEVICE_SHARED_MEM_CAPABILITIES_INTEL)?,
                    ],
                    reaches_system: has(CL_DEVICE_SHARED_SYSTEM_MEM_CAPABILITIES_INTEL)?,
                });
            }
        }
        let predates_svm = device.text(cl_sys::CL_DEVICE_VERSION)?.starts_with("OpenCL 1.");
        let svm = api()?.svm.as_ref().filter(|_| !predates_svm);
        let bits: u64 = svm.map_or(Ok(0), |_| device.value(cl_sys::CL_DEVICE_SVM_CAPABILITIES))?;
        // Host and shared USM promise the host direct access, which coarse grains do not give.
        let is_fine = bits & cl_sys::CL_DEVICE_SVM_FINE_GRAIN_BUFFER != 0;
        Ok(Self {
            functions: svm.filter(|_| bits != 0).map_or(Functions::Absent, Functions::Svm),
            offered: [is_fine, bits != 0, is_fine],
            reaches_system: bits & cl_sys::CL_DEVICE_SVM_FINE_GRAIN_SYSTEM != 0,
        })
    }

    pub fn offers(&self, kind: UsmKind) -> bool {
        self.offered[kind as usize]
    }

    /// Whether kernels can use any pointer of the process.
    pub fn reaches_system(&self) -> bool {
        self.reaches_system
    }

    /// Whether `extent` knows every allocation of a context. SVM has no such query.
    pub fn knows_extents(&self) -> bool {
        matches!(self.functions, Functions::Intel(_))
    }

    pub fn allocate(
        &self,
        context: &Context,
        device: &DeviceId,
        kind: UsmKind,
        bytes: usize,
    ) -> Result<Address> {
        let flags = device.allocation_flags(bytes)?;
        let (context, device, listed) = (context.0, device.0, [CL_MEM_FLAGS_INTEL, flags, 0]);
        let properties = if flags == 0 { null() } else { listed.as_ptr().cast() };
        let pointer = match &self.functions {
            // SAFETY: the handles are live, and any properties end in 0.
            Functions::Intel(f) => create("allocating USM", |status| unsafe {
                match kind {
                    UsmKind::Host => (f.clHostMemAllocINTEL)(context, properties, bytes, 0, status),
                    UsmKind::Device => {
                        (f.clDeviceMemAllocINTEL)(context, device, properties, bytes, 0, status)
                    }
                    UsmKind::Shared => {
                        (f.clSharedMemAllocINTEL)(context, device, properties, bytes, 0, status)
                    }
                }
            }),
            Functions::Svm(f) => {
                let is_fine = kind != UsmKind::Device;
                let grain = if is_fine { cl_sys::CL_MEM_SVM_FINE_GRAIN_BUFFER } else { 0 };
                let flags = flags | cl_sys::CL_MEM_READ_WRITE | grain;
                // SAFETY: the context is live, and its device has SVM.
                let allocate = |_| unsafe { (f.clSVMAlloc)(context, flags, bytes, 0) };
                // It tells no cause, and NVIDIA's has refused a small block among many threads.
                insist(|| create("clSVMAlloc", allocate))
            }
            Functions::Absent => Err(absent()),
        };
        Ok(Address(pointer? as usize))
    }

    /// `address` came from `allocate` on this context, and no queued command uses it.
    pub fn free(&self, context: &Context, address: Address) {
        match &self.functions {
            // SAFETY: as stated above. The call cannot fail on such a pointer.
            Functions::Intel(f) => unsafe {
                (f.clMemBlockingFreeINTEL)(context.0, address.raw());
            },
            // SAFETY: as stated above.
            Functions::Svm(f) => unsafe { (f.clSVMFree)(context.0, address.raw()) },
            Functions::Absent => {}
        }
    }

    pub fn extent(&self, context: &Context, address: Address) -> Result<Option<Extent>> {
        let Functions::Intel(f) = &self.functions else { return Ok(None) };
        let ask = |what| {
            // SAFETY: the query takes any pointer, and `Info` passes room for `size` bytes.
            Info("clGetMemAllocInfoINTEL", move |size, value, size_out| unsafe {
                (f.clGetMemAllocInfoINTEL)(context.0, address.raw(), what, size, value, size_out)
            })
        };
        let kind = match ask(CL_MEM_ALLOC_TYPE_INTEL).value()? {
            CL_MEM_TYPE_HOST_INTEL => UsmKind::Host,
            CL_MEM_TYPE_DEVICE_INTEL => UsmKind::Device,
            CL_MEM_TYPE_SHARED_INTEL => UsmKind::Shared,
            _ => return Ok(None),
        };
        let base: usize = ask(CL_MEM_ALLOC_BASE_PTR_INTEL).value()?;
        let size: usize = ask(CL_MEM_ALLOC_SIZE_INTEL).value()?;
        Ok(Some(Extent { kind, bytes_left: (base + size).saturating_sub(address.0) }))
    }

    /// Blocks until the copy is done. Either side may be plain host memory.
    pub fn copy(&self, queue: &Queue, to: Address, from: Address, bytes: usize) -> Result<()> {
        let copy = match &self.functions {
            Functions::Intel(f) => f.clEnqueueMemcpyINTEL,
            Functions::Svm(f) => f.clEnqueueSVMMemcpy,
            Functions::Absent => return Err(absent()),
        };
        pieces(bytes).try_for_each(|piece| {
            let (to, from) = (to.plus(piece.start).raw(), from.plus(piece.start).raw());
            // SAFETY: both addresses are valid for these bytes, until the wait. A blocking call
            // alone may return once the source is read, before other queues can see the bytes.
            let enqueue =
                |done| unsafe { copy(queue.0, CL_TRUE, to, from, piece.len(), 0, null(), done) };
            Event::of("copying USM", enqueue)?.settle()
        })
    }

    /// Blocks until the fill is done.
    pub fn fill(&self, queue: &Queue, to: Address, pattern: &[u8], bytes: usize) -> Result<()> {
        let fill = match &self.functions {
            Functions::Intel(f) => f.clEnqueueMemFillINTEL,
            Functions::Svm(f) => f.clEnqueueSVMMemFill,
            Functions::Absent => return Err(absent()),
        };
        pieces(bytes).try_for_each(|piece| {
            let (to, unit) = (to.plus(piece.start).raw(), pattern.len());
            // SAFETY: the address is valid for these bytes, and the driver copies the pattern.
            let enqueue = |done| unsafe {
                fill(queue.0, to, pattern.as_ptr().cast(), unit, piece.len(), 0, null(), done)
            };
            Event::of("filling USM", enqueue)?.settle()
        })
    }

    /// # Safety
    /// `kernel` is live, and no other thread uses it.
    pub(super) unsafe fn set_argument(
        &self,
        kernel: cl_kernel,
        index: u32,
        to: Address,
    ) -> Result<()> {
        let set = match &self.functions {
            Functions::Intel(f) => f.clSetKernelArgMemPointerINTEL,
            Functions::Svm(f) => f.clSetKernelArgSVMPointer,
            Functions::Absent => return Err(absent()),
        };
        // SAFETY: the caller's contract, above.
        check("setting a USM argument", unsafe { set(kernel, index, to.raw()) })
    }
}

fn absent() -> Error {
    unsupported!("the device has neither USM nor SVM: use buffers")
}
