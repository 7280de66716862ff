//! Programs, and the kernels that are launched from them.

use std::ffi::{CStr, CString};
use std::ops::Range;
use std::ptr::{null, null_mut};

use cl_sys::{cl_int, cl_mem};

use super::api::cl;
use super::handle::handle;
use super::info::info;
use super::status::{check, create, created, failure};
use super::{Address, Buffer, Context, DeviceId, Event, Events, Queue, Usm};
use crate::device::Maker;
use crate::error::{Error, Result};

handle!(Program, clReleaseProgram);
handle!(Kernel, clReleaseKernel);

#[derive(Debug)]
pub enum BuildError {
    /// The driver will not take this program, and another may do.
    Refused(Error),
    /// The driver failed, and may succeed later.
    Failed(Error),
}

impl BuildError {
    /// Intel's driver is out of resources for a kernel whose local or private memory the device
    /// cannot hold, in its build or once it is created. It has another status for its own want.
    fn of(device: &DeviceId, status: cl_int, error: Error) -> Self {
        if status == cl_sys::CL_OUT_OF_RESOURCES
            && matches!(device.maker(), Ok(Maker::Intel { .. }))
        {
            let sentence = format!("{error}: the kernel takes too much local or private memory");
            return Self::Refused(Error::OutOfMemory(sentence));
        }
        Self::Failed(error)
    }
}

impl From<Error> for BuildError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<BuildError> for Error {
    fn from((BuildError::Refused(error) | BuildError::Failed(error)): BuildError) -> Self {
        error
    }
}

impl Program {
    pub fn from_source(
        context: &Context,
        device: &DeviceId,
        source: &str,
        options: &[&str],
    ) -> std::result::Result<Self, BuildError> {
        let options = CString::new(options.join(" ")).expect("options are text");
        // SAFETY: one string is passed with its length.
        let make = |status| unsafe {
            (cl().clCreateProgramWithSource)(context.0, 1, &source.as_ptr(), &source.len(), status)
        };
        Self(create("clCreateProgramWithSource", make)?).build(device, Some(&options))
    }

    /// Drivers crash on damaged binaries: pass only one that a checksum vouches for.
    pub fn from_binary(
        context: &Context,
        device: &DeviceId,
        binary: &[u8],
    ) -> std::result::Result<Self, BuildError> {
        // A binary may be text, which its driver reads up to a NUL.
        let ended = [binary, &[0]].concat();
        // SAFETY: one device is passed, and one binary with its length.
        let make = |status| unsafe {
            let create = cl().clCreateProgramWithBinary;
            create(context.0, 1, &device.0, &binary.len(), &ended.as_ptr(), null_mut(), status)
        };
        match create("clCreateProgramWithBinary", make) {
            Ok(program) => Self(program).build(device, None),
            Err(error @ Error::OutOfMemory(_)) => Err(BuildError::Failed(error)),
            Err(error) => Err(BuildError::Refused(error)),
        }
    }

    /// Without options, a binary keeps those that it was made with.
    fn build(
        self,
        device: &DeviceId,
        options: Option<&CStr>,
    ) -> std::result::Result<Self, BuildError> {
        let options = options.map_or(null(), CStr::as_ptr);
        // SAFETY: the handles are live, and without a callback the call blocks.
        let status =
            unsafe { (cl().clBuildProgram)(self.0, 1, &device.0, options, null(), null_mut()) };
        match status {
            cl_sys::CL_SUCCESS => Ok(self),
            cl_sys::CL_BUILD_PROGRAM_FAILURE | cl_sys::CL_INVALID_BINARY => {
                let log =
                    info!(clGetProgramBuildInfo(self.0, device.0, cl_sys::CL_PROGRAM_BUILD_LOG));
                let (cause, log) = (failure("clBuildProgram", status), log.text());
                let sentence = format!("{cause}: {}", log.unwrap_or_default());
                Err(BuildError::Refused(Error::Runtime(sentence)))
            }
            _ => Err(BuildError::of(device, status, failure("clBuildProgram", status))),
        }
    }

    pub fn binary(&self, device: &DeviceId) -> Result<Vec<u8>> {
        // The answers cover every device of the context.
        let list = |what| info!(clGetProgramInfo(self.0, what)).list::<usize>();
        let sizes = list(cl_sys::CL_PROGRAM_BINARY_SIZES)?;
        let ours = list(cl_sys::CL_PROGRAM_DEVICES)?.iter().position(|&d| d == device.0 as usize);
        let ours = ours.filter(|&at| sizes.get(at).is_some_and(|&size| size > 0));
        let ours = ours.ok_or_else(|| Error::Runtime("the driver gives no binary".into()))?;
        // Some drivers write a NUL after a binary that is text.
        let mut binaries: Vec<_> = sizes.iter().map(|&size| vec![0u8; size + 1]).collect();
        let mut rooms: Vec<_> = binaries.iter_mut().map(|binary| binary.as_mut_ptr()).collect();
        let (size, rooms) = (size_of_val(&rooms[..]), rooms.as_mut_ptr().cast());
        // SAFETY: each device has room for the size that the driver gave.
        check("clGetProgramInfo", unsafe {
            (cl().clGetProgramInfo)(self.0, cl_sys::CL_PROGRAM_BINARIES, size, rooms, null_mut())
        })?;
        binaries[ours].pop();
        Ok(binaries.swap_remove(ours))
    }

    /// As `kernel`, where the driver may yet refuse the program.
    pub fn first_kernel(
        &self,
        entry: &str,
        device: &DeviceId,
    ) -> std::result::Result<Kernel, BuildError> {
        let (kernel, status) = self.kernel_and_status(entry);
        kernel.map_err(|error| BuildError::of(device, status, error))
    }

    pub fn kernel(&self, entry: &str) -> Result<Kernel> {
        self.kernel_and_status(entry).0
    }

    fn kernel_and_status(&self, entry: &str) -> (Result<Kernel>, cl_int) {
        let entry = CString::new(entry).expect("an entry point is an identifier");
        let mut status = cl_sys::CL_SUCCESS;
        // SAFETY: the program is built, and the name is terminated.
        let raw = unsafe { (cl().clCreateKernel)(self.0, entry.as_ptr(), &mut status) };
        (created("clCreateKernel", raw, status).map(Kernel), status)
    }
}

/// The value of a pointer parameter. It borrows: its storage must live until the launch.
#[derive(Clone, Copy, Debug)]
pub enum KernelArg {
    Buffer(BufferRef),
    Pointer(Address),
}

#[derive(Clone, Copy, Debug)]
pub struct BufferRef(usize);

impl BufferRef {
    pub fn share(self) -> Result<Buffer> {
        // SAFETY: it is null or borrows a live buffer.
        unsafe { Buffer::retain(self.0 as cl_mem) }
    }
}

impl KernelArg {
    pub const NULL: Self = Self::Buffer(BufferRef(0));

    pub fn buffer(buffer: &Buffer) -> Self {
        Self::Buffer(BufferRef(buffer.0 as usize))
    }
}

impl Kernel {
    pub fn parameter_count(&self) -> Result<u32> {
        info!(clGetKernelInfo(self.0, cl_sys::CL_KERNEL_NUM_ARGS)).value()
    }

    /// The largest work-group that it can have, which its registers may hold below the device's.
    pub fn max_group_size(&self, device: &DeviceId) -> Result<usize> {
        info!(clGetKernelWorkGroupInfo(self.0, device.0, cl_sys::CL_KERNEL_WORK_GROUP_SIZE)).value()
    }

    /// The local memory that it declares, and that the driver adds.
    pub fn local_bytes(&self, device: &DeviceId) -> Result<u64> {
        info!(clGetKernelWorkGroupInfo(self.0, device.0, cl_sys::CL_KERNEL_LOCAL_MEM_SIZE)).value()
    }

    /// Drivers must tell this only of a source that was built with `-cl-kernel-arg-info`.
    pub fn takes_global_pointer(&self, index: u32) -> Option<bool> {
        let space =
            info!(clGetKernelArgInfo(self.0, index, cl_sys::CL_KERNEL_ARG_ADDRESS_QUALIFIER));
        space.value::<u32>().ok().map(|space| space == cl_sys::CL_KERNEL_ARG_ADDRESS_GLOBAL)
    }

    #[inline]
    pub fn set_pointer(&mut self, index: u32, value: KernelArg, usm: &Usm) -> Result<()> {
        match value {
            // SAFETY: the value is null or a live buffer, and `&mut` keeps other threads off.
            KernelArg::Buffer(BufferRef(handle)) => check("clSetKernelArg", unsafe {
                (cl().clSetKernelArg)(
                    self.0,
                    index,
                    size_of::<cl_mem>(),
                    (&raw const handle).cast(),
                )
            }),
            KernelArg::Pointer(address) => {
                // SAFETY: the kernel is live, and `&mut` keeps other threads off it.
                let status = unsafe { usm.set_argument(self.0, index, address) };
                check("setting a USM argument", status)
            }
        }
    }

    #[inline]
    pub fn set_bytes(&mut self, index: u32, bytes: &[u8]) -> Result<()> {
        // SAFETY: the driver copies these bytes, and `&mut` keeps other threads off the kernel.
        check("clSetKernelArg", unsafe {
            (cl().clSetKernelArg)(self.0, index, bytes.len(), bytes.as_ptr().cast())
        })
    }

    /// An event costs time, so there is one only where it is wanted.
    #[inline]
    pub fn launch(
        &mut self,
        queue: &Queue,
        (groups, group_size, rounds): (Range<usize>, usize, usize),
        after: Events,
        wants_event: bool,
    ) -> Result<Option<Event>> {
        let end = groups.end.checked_mul(group_size);
        let end = end.ok_or_else(|| Error::Runtime("a launch has too many items".into()))?;
        let first = [groups.start * group_size, 0];
        let (items, group) = ([end - first[0], rounds], [group_size, 1]);
        let offset = if first[0] > 0 { first.as_ptr() } else { null() };
        let dims = if rounds > 1 { 2 } else { 1 };
        let ((count, list), mut event) = (after.parts(), null_mut());
        let done = if wants_event { &raw mut event } else { null_mut() };
        // SAFETY: the handles are live, and each size has two dims.
        check("clEnqueueNDRangeKernel", unsafe {
            let launch = cl().clEnqueueNDRangeKernel;
            launch(queue.0, self.0, dims, offset, items.as_ptr(), group.as_ptr(), count, list, done)
        })?;
        Ok(wants_event.then(|| Event(event)))
    }
}
