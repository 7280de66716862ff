//! Memory that kernels reach by pointer: Intel's USM where the device has it, else OpenCL's SVM.

use std::collections::BTreeMap;
use std::ptr::null;
use std::sync::Mutex;

use cl_sys::{cl_int, cl_kernel, cl_uint};

use super::api::{IntelUsm, Svm, api};
use super::info::Info;
use super::pieces::in_pieces;
use super::status::{create, insist};
use super::{Address, Context, DeviceId, Event, Events, Pinned, Queue};
use crate::error::{Error, Result};
use crate::sync::lock;
use crate::{require, unsupported};

pub(super) const EXTENSION: &str = "cl_intel_unified_shared_memory";
/// Each kind's `CL_DEVICE_*_MEM_CAPABILITIES_INTEL`.
pub(super) const CAPABILITIES: [(UsmKind, cl_uint); 3] =
    [(UsmKind::Host, 0x4190), (UsmKind::Device, 0x4191), (UsmKind::Shared, 0x4192)];
/// The same for memory that the system allocated.
pub(super) const SYSTEM_CAPABILITIES: cl_uint = 0x4194;
/// Each kind's `CL_MEM_TYPE_*_INTEL`.
pub const TYPES: [(UsmKind, cl_uint); 3] =
    [(UsmKind::Host, 0x4197), (UsmKind::Device, 0x4198), (UsmKind::Shared, 0x4199)];
pub const CL_MEM_ALLOC_TYPE_INTEL: cl_uint = 0x419A;
pub const CL_MEM_ALLOC_BASE_PTR_INTEL: cl_uint = 0x419B;
pub const CL_MEM_ALLOC_SIZE_INTEL: cl_uint = 0x419C;
const CL_MEM_FLAGS_INTEL: u64 = 0x10001;
/// The longest pattern that OpenCL fills with.
const MAX_PATTERN_BYTES: usize = 128;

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
    claimed: [bool; 3],
    reaches_system: bool,
    /// The live blocks, where they stand in for host and shared USM.
    pinned: Option<Mutex<BTreeMap<Address, Pinned>>>,
}

impl Usm {
    pub fn of(device: &DeviceId) -> Result<Self> {
        if device.has_extension(EXTENSION)? {
            let platform = device.platform()?;
            // SAFETY: the platform gives its own functions, by name.
            if let Some(intel) = unsafe { IntelUsm::load(|f| DeviceId::extension(platform, f)) } {
                let has = |what| device.value::<u64>(what).map(|bits| bits != 0);
                let [host, own, shared] = CAPABILITIES.map(|(_, what)| has(what));
                return Ok(Self {
                    functions: Functions::Intel(intel),
                    claimed: [host?, own?, shared?],
                    reaches_system: has(SYSTEM_CAPABILITIES)?,
                    pinned: None,
                });
            }
        }
        let predates_svm = device.text(cl_sys::CL_DEVICE_VERSION)?.starts_with("OpenCL 1.");
        let svm = api()?.svm.as_ref().filter(|_| !predates_svm);
        let bits: u64 = svm.map_or(Ok(0), |_| device.value(cl_sys::CL_DEVICE_SVM_CAPABILITIES))?;
        // Host and shared USM promise the host direct access, which coarse grains do not give.
        let is_fine = bits & cl_sys::CL_DEVICE_SVM_FINE_GRAIN_BUFFER != 0;
        let pins = bits != 0 && !is_fine && device.has_extension("cl_nv_create_buffer")?;
        Ok(Self {
            functions: svm.filter(|_| bits != 0).map_or(Functions::Absent, Functions::Svm),
            claimed: [is_fine || pins, bits != 0, is_fine || pins],
            reaches_system: bits & cl_sys::CL_DEVICE_SVM_FINE_GRAIN_SYSTEM != 0,
            pinned: pins.then(Mutex::default),
        })
    }

    /// The loader's SVM functions, for commands whose device is not known. It allocates nothing.
    pub fn bare_svm() -> Result<Self> {
        let functions = api()?.svm.as_ref().map_or(Functions::Absent, Functions::Svm);
        Ok(Self { functions, claimed: [false; 3], reaches_system: false, pinned: None })
    }

    /// By the driver's word. One that is pinned must also pass [`Pinned::behaves_as_usm`].
    pub fn claims(&self, kind: UsmKind) -> bool {
        self.claimed[kind as usize]
    }

    pub fn is_pinned(&self, kind: UsmKind) -> bool {
        self.pinned.is_some() && kind != UsmKind::Device
    }

    /// Whether kernels can use any pointer of the process.
    pub fn reaches_system(&self) -> bool {
        self.reaches_system
    }

    /// If so, `extent` knows every allocation of a context. SVM has no such query.
    pub fn is_intels(&self) -> bool {
        matches!(self.functions, Functions::Intel(_))
    }

    pub(super) fn is_svm(&self) -> bool {
        matches!(self.functions, Functions::Svm(_))
    }

    pub fn allocate(
        &self,
        context: &Context,
        device: &DeviceId,
        kind: UsmKind,
        bytes: usize,
    ) -> Result<Address> {
        if let Some(pinned) = self.pinned.as_ref().filter(|_| self.is_pinned(kind)) {
            let block = Pinned::new(context, device, bytes)?;
            return Ok(lock(pinned).entry(block.address).or_insert(block).address);
        }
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
        let pinned = self.pinned.as_ref().and_then(|pinned| lock(pinned).remove(&address));
        match &self.functions {
            _ if pinned.is_some() => drop(pinned),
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
        let found: cl_uint = ask(CL_MEM_ALLOC_TYPE_INTEL).value()?;
        let Some(&(kind, _)) = TYPES.iter().find(|it| it.1 == found) else { return Ok(None) };
        let base: usize = ask(CL_MEM_ALLOC_BASE_PTR_INTEL).value()?;
        let size: usize = ask(CL_MEM_ALLOC_SIZE_INTEL).value()?;
        Ok(Some(Extent { kind, bytes_left: (base + size).saturating_sub(address.0) }))
    }

    /// Blocks until the copy is done. Either side may be plain host memory.
    pub fn copy(&self, queue: &Queue, to: Address, from: Address, bytes: usize) -> Result<()> {
        // A blocking call alone may return once the source is read, before other queues can see
        // the bytes.
        queue.settle(self.copy_after(queue, (to, from), bytes, Events::default(), true))
    }

    /// Queues a copy, whose memory must live until the event.
    pub fn copy_after(
        &self,
        queue: &Queue,
        (to, from): (Address, Address),
        bytes: usize,
        after: Events,
        blocks: bool,
    ) -> Result<Event> {
        let copy = match &self.functions {
            Functions::Intel(f) => f.clEnqueueMemcpyINTEL,
            Functions::Svm(f) => f.clEnqueueSVMMemcpy,
            Functions::Absent => return Err(absent()),
        };
        in_pieces("copying USM", bytes, after, |piece, (count, list), done| {
            let (to, from) = (to.plus(piece.start).raw(), from.plus(piece.start).raw());
            // SAFETY: both addresses are valid for these bytes, for as long as stated above.
            unsafe { copy(queue.0, blocks.into(), to, from, piece.len(), count, list, done) }
        })
    }

    /// Queues a fill that has passed [`check_fill`], whose memory must live until the event.
    pub fn fill_after(
        &self,
        queue: &Queue,
        to: Address,
        pattern: &[u8],
        bytes: usize,
        after: Events,
    ) -> Result<Event> {
        let fill = match &self.functions {
            Functions::Intel(f) => f.clEnqueueMemFillINTEL,
            Functions::Svm(f) => f.clEnqueueSVMMemFill,
            Functions::Absent => return Err(absent()),
        };
        in_pieces("filling USM", bytes, after, |piece, (count, list), done| {
            let (to, unit) = (to.plus(piece.start).raw(), pattern.len());
            // SAFETY: the address is valid for these bytes, and the driver copies the pattern.
            unsafe {
                fill(queue.0, to, pattern.as_ptr().cast(), unit, piece.len(), count, list, done)
            }
        })
    }

    /// Sets a kernel's argument, and gives the driver's status.
    /// # Safety
    /// `kernel` is live, and no other thread uses it.
    pub unsafe fn set_argument(&self, kernel: cl_kernel, index: u32, to: Address) -> cl_int {
        let set = match &self.functions {
            Functions::Intel(f) => f.clSetKernelArgMemPointerINTEL,
            Functions::Svm(f) => f.clSetKernelArgSVMPointer,
            Functions::Absent => return cl_sys::CL_INVALID_OPERATION,
        };
        // SAFETY: the caller's contract, above.
        unsafe { set(kernel, index, to.raw()) }
    }
}

pub fn check_fill(to: Address, pattern: &[u8], bytes: usize) -> Result<()> {
    let unit = pattern.len();
    require!(
        unit.is_power_of_two() && unit <= MAX_PATTERN_BYTES,
        "the pattern has {unit} bytes, not a power of two up to {MAX_PATTERN_BYTES}"
    )?;
    require!(
        bytes.is_multiple_of(unit) && to.value().is_multiple_of(unit),
        "dst and size must be multiples of the pattern's {unit} bytes"
    )
}

fn absent() -> Error {
    unsupported!("the device has neither USM nor SVM: use buffers")
}
