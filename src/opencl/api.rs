//! The OpenCL loader's functions, found at run time so that the library loads without it.

use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

use cl_sys::{
    cl_bitfield, cl_bool, cl_command_queue, cl_context, cl_device_id, cl_event, cl_int, cl_kernel,
    cl_mem, cl_platform_id, cl_program, cl_uint,
};
use libloading::Library;

use super::fork;
use crate::error::{Error, Result};

const LOADER: &str = "libOpenCL.so.1";

pub const INSTALL_ADVICE: &str = "install your GPU's OpenCL driver and a loader \
    (apt install ocl-icd-libopencl1), or a CPU runtime (apt install pocl-opencl-icd)";

type Pointer = *mut c_void;
type Source = *const c_void;
type Status = *mut cl_int;
type Waits = *const cl_event;
type Done = *mut cl_event;

/// Declares a table of functions that is filled by name, whole or not at all.
macro_rules! functions {
    ($table:ident { $($name:ident($($parameter:ty),*) $(-> $result:ty)?;)+ }) => {
        #[allow(non_snake_case)]
        pub struct $table {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)+
        }

        impl $table {
            /// # Safety
            /// `find` gives null, or the OpenCL function that has the NUL-terminated name.
            pub unsafe fn load(find: impl Fn(&str) -> Pointer) -> Option<Self> {
                Some(Self {$($name: {
                    type Function = Option<unsafe extern "C" fn($($parameter),*) $(-> $result)?>;
                    let address = find(concat!(stringify!($name), "\0"));
                    // SAFETY: the caller's contract, and the signature is the specification's.
                    unsafe { std::mem::transmute::<Pointer, Function>(address) }?
                },)+})
            }
        }
    };
}

functions!(Core {
    clGetPlatformIDs(cl_uint, *mut cl_platform_id, *mut cl_uint) -> cl_int;
    clGetPlatformInfo(cl_platform_id, cl_uint, usize, Pointer, *mut usize) -> cl_int;
    clGetExtensionFunctionAddressForPlatform(cl_platform_id, *const c_char) -> Pointer;
    clGetDeviceIDs(cl_platform_id, cl_bitfield, cl_uint, *mut cl_device_id, *mut cl_uint) -> cl_int;
    clGetDeviceInfo(cl_device_id, cl_uint, usize, Pointer, *mut usize) -> cl_int;
    clRetainDevice(cl_device_id) -> cl_int;
    clReleaseDevice(cl_device_id) -> cl_int;
    clCreateContext(*const isize, cl_uint, *const cl_device_id, Source, Pointer, Status)
        -> cl_context;
    clGetContextInfo(cl_context, cl_uint, usize, Pointer, *mut usize) -> cl_int;
    clRetainContext(cl_context) -> cl_int;
    clReleaseContext(cl_context) -> cl_int;
    clCreateCommandQueue(cl_context, cl_device_id, cl_bitfield, Status) -> cl_command_queue;
    clGetCommandQueueInfo(cl_command_queue, cl_uint, usize, Pointer, *mut usize) -> cl_int;
    clRetainCommandQueue(cl_command_queue) -> cl_int;
    clReleaseCommandQueue(cl_command_queue) -> cl_int;
    clFlush(cl_command_queue) -> cl_int;
    clFinish(cl_command_queue) -> cl_int;
    clCreateBuffer(cl_context, cl_bitfield, usize, Pointer, Status) -> cl_mem;
    clGetMemObjectInfo(cl_mem, cl_uint, usize, Pointer, *mut usize) -> cl_int;
    clRetainMemObject(cl_mem) -> cl_int;
    clReleaseMemObject(cl_mem) -> cl_int;
    clCreateProgramWithSource(cl_context, cl_uint, *const *const u8, *const usize, Status)
        -> cl_program;
    clCreateProgramWithBinary(
        cl_context, cl_uint, *const cl_device_id, *const usize, *const *const u8, Status, Status
    ) -> cl_program;
    clBuildProgram(cl_program, cl_uint, *const cl_device_id, *const c_char, Source, Pointer)
        -> cl_int;
    clGetProgramInfo(cl_program, cl_uint, usize, Pointer, *mut usize) -> cl_int;
    clGetProgramBuildInfo(cl_program, cl_device_id, cl_uint, usize, Pointer, *mut usize) -> cl_int;
    clReleaseProgram(cl_program) -> cl_int;
    clCreateKernel(cl_program, *const c_char, Status) -> cl_kernel;
    clGetKernelInfo(cl_kernel, cl_uint, usize, Pointer, *mut usize) -> cl_int;
    clGetKernelArgInfo(cl_kernel, cl_uint, cl_uint, usize, Pointer, *mut usize) -> cl_int;
    clGetKernelWorkGroupInfo(cl_kernel, cl_device_id, cl_uint, usize, Pointer, *mut usize)
        -> cl_int;
    clSetKernelArg(cl_kernel, cl_uint, usize, Source) -> cl_int;
    clReleaseKernel(cl_kernel) -> cl_int;
    clWaitForEvents(cl_uint, Waits) -> cl_int;
    clGetEventInfo(cl_event, cl_uint, usize, Pointer, *mut usize) -> cl_int;
    clGetEventProfilingInfo(cl_event, cl_uint, usize, Pointer, *mut usize) -> cl_int;
    clCreateUserEvent(cl_context, Status) -> cl_event;
    clSetUserEventStatus(cl_event, cl_int) -> cl_int;
    clSetEventCallback(cl_event, cl_int, extern "C" fn(cl_event, cl_int, Pointer), Pointer) -> cl_int;
    clRetainEvent(cl_event) -> cl_int;
    clReleaseEvent(cl_event) -> cl_int;
    clEnqueueNDRangeKernel(
        cl_command_queue, cl_kernel, cl_uint, *const usize, *const usize, *const usize,
        cl_uint, Waits, Done
    ) -> cl_int;
    clEnqueueMarkerWithWaitList(cl_command_queue, cl_uint, Waits, Done) -> cl_int;
    clEnqueueBarrierWithWaitList(cl_command_queue, cl_uint, Waits, Done) -> cl_int;
    clEnqueueReadBuffer(
        cl_command_queue, cl_mem, cl_bool, usize, usize, Pointer, cl_uint, Waits, Done
    ) -> cl_int;
    clEnqueueWriteBuffer(
        cl_command_queue, cl_mem, cl_bool, usize, usize, Source, cl_uint, Waits, Done
    ) -> cl_int;
    clEnqueueCopyBuffer(
        cl_command_queue, cl_mem, cl_mem, usize, usize, usize, cl_uint, Waits, Done
    ) -> cl_int;
    clEnqueueMapBuffer(
        cl_command_queue, cl_mem, cl_bool, cl_bitfield, usize, usize, cl_uint, Waits, Done, Status
    ) -> Pointer;
    clEnqueueUnmapMemObject(cl_command_queue, cl_mem, Pointer, cl_uint, Waits, Done) -> cl_int;
});

functions!(Svm {
    clSVMAlloc(cl_context, cl_bitfield, usize, cl_uint) -> Pointer;
    clSVMFree(cl_context, Pointer);
    clSetKernelArgSVMPointer(cl_kernel, cl_uint, Source) -> cl_int;
    clEnqueueSVMMemcpy(cl_command_queue, cl_bool, Pointer, Source, usize, cl_uint, Waits, Done)
        -> cl_int;
    clEnqueueSVMMemFill(cl_command_queue, Pointer, Source, usize, usize, cl_uint, Waits, Done)
        -> cl_int;
});

functions!(IntelUsm {
    clHostMemAllocINTEL(cl_context, Source, usize, cl_uint, Status) -> Pointer;
    clDeviceMemAllocINTEL(cl_context, cl_device_id, Source, usize, cl_uint, Status) -> Pointer;
    clSharedMemAllocINTEL(cl_context, cl_device_id, Source, usize, cl_uint, Status) -> Pointer;
    clMemBlockingFreeINTEL(cl_context, Pointer) -> cl_int;
    clGetMemAllocInfoINTEL(cl_context, Source, cl_uint, usize, Pointer, *mut usize) -> cl_int;
    clSetKernelArgMemPointerINTEL(cl_kernel, cl_uint, Source) -> cl_int;
    clEnqueueMemcpyINTEL(cl_command_queue, cl_bool, Pointer, Source, usize, cl_uint, Waits, Done)
        -> cl_int;
    clEnqueueMemFillINTEL(cl_command_queue, Pointer, Source, usize, usize, cl_uint, Waits, Done)
        -> cl_int;
});

functions!(NvBuffers {
    clCreateBufferNV(cl_context, cl_bitfield, cl_bitfield, usize, Pointer, Status) -> cl_mem;
});

pub struct Api {
    pub core: Core,
    /// Absent from an OpenCL 1.2 loader.
    pub svm: Option<Svm>,
    _loader: Library,
}

pub fn api() -> Result<&'static Api> {
    fork::refuse_if_forked()?;
    fork::watch();
    loaded()
}

static API: OnceLock<Result<Api>> = OnceLock::new();

pub fn loaded() -> Result<&'static Api> {
    API.get_or_init(open).as_ref().map_err(Error::clone)
}

/// For those that hold a handle, which proves that the loader is open.
#[inline]
pub fn cl() -> &'static Core {
    let Some(Ok(api)) = API.get() else { panic!("a handle exists only once OpenCL is loaded") };
    &api.core
}

fn open() -> Result<Api> {
    let failure = |cause: &str| Error::Invalid(format!("{LOADER} {cause}: {INSTALL_ADVICE}"));
    // SAFETY: the system's OpenCL loader has no initializer with preconditions.
    let loader = unsafe { Library::new(LOADER) }.map_err(|_| failure("cannot be loaded"))?;
    let find = |name: &str| {
        // SAFETY: the symbol is read as a bare address.
        let symbol = unsafe { loader.get::<Pointer>(name.as_bytes()) };
        symbol.map_or(std::ptr::null_mut(), |symbol| *symbol)
    };
    let find = |name: &str| unhooked(name, find).unwrap_or_else(|| find(name));
    // SAFETY: these are the loader's own symbols, and it is never closed.
    let (core, svm) = unsafe { (Core::load(find), Svm::load(find)) };
    let core = core.ok_or_else(|| failure("is older than OpenCL 1.2"))?;
    Ok(Api { core, svm, _loader: loader })
}

/// `anydnn run` points some of the loader's symbols at functions of ours, and gives the originals to
/// one who asks by a name that no driver has.
fn unhooked(name: &str, find: impl Fn(&str) -> Pointer) -> Option<Pointer> {
    const ASK: &str = "clGetExtensionFunctionAddressForPlatform\0";
    type Ask = Option<unsafe extern "C" fn(cl_platform_id, *const c_char) -> Pointer>;
    if find(name).is_null() || object_of(find(name)) == object_of(find("clGetPlatformIDs\0")) {
        return None;
    }
    // SAFETY: that is the function's signature, it takes a null platform, and the name is terminated.
    let found = unsafe {
        let ask = std::mem::transmute::<Pointer, Ask>(find(ASK))?;
        ask(std::ptr::null_mut(), format!("unhooked {name}").as_ptr().cast())
    };
    (!found.is_null()).then_some(found)
}

/// The start of the shared object that holds a function, or null.
fn object_of(function: Pointer) -> Pointer {
    let mut info = std::mem::MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: the call takes any address, and zeros are a valid answer.
    unsafe {
        libc::dladdr(function, info.as_mut_ptr());
        info.assume_init().dli_fbase
    }
}
