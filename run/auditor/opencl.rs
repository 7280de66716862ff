//! Sends the OpenCL calls by which a program finds and uses Intel's USM extension to anyDNN.
//!
//! The OpenCL loader's own symbols are redirected. `la_symbind64` would miss a function whose
//! address is taken, as `opencl.hpp` does, and a preloaded library would miss `dlsym`.

use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::object::Object;
use crate::{library, say};

type Handle = *mut c_void;
type GetDeviceInfo = unsafe extern "C" fn(Handle, u32, usize, *mut c_void, *mut usize) -> i32;
type GetAddress = unsafe extern "C" fn(Handle, *const c_char) -> *mut c_void;
type Sizes = *const usize;
type Launch =
    unsafe extern "C" fn(Handle, Handle, u32, Sizes, Sizes, Sizes, u32, Handle, Handle) -> i32;

/// The cookie of the OpenCL loader, while one is open.
static LOADER: AtomicUsize = AtomicUsize::new(0);
static DEVICE_INFO: Hook = Hook::new(c"clGetDeviceInfo", c"anydnn_ocl_get_device_info");
static ADDRESS: Hook = Hook::new(
    c"clGetExtensionFunctionAddressForPlatform",
    c"anydnn_ocl_get_extension_function_address",
);
static LAUNCH: Hook = Hook::new(c"clEnqueueNDRangeKernel", c"anydnn_ocl_enqueue_kernel");

struct Hook {
    opencl_name: &'static CStr,
    anydnn_name: &'static CStr,
    original: AtomicUsize,
    replacement: AtomicUsize,
}

impl Hook {
    const fn new(opencl_name: &'static CStr, anydnn_name: &'static CStr) -> Self {
        let (original, replacement) = (AtomicUsize::new(0), AtomicUsize::new(0));
        Self { opencl_name, anydnn_name, original, replacement }
    }

    /// anyDNN's function, which the first call loads, or the loader's if the library has none.
    /// Threads may race here: a lock could deadlock with a constructor that calls OpenCL.
    fn target(&self) -> usize {
        if self.replacement.load(SeqCst) == 0 {
            // SAFETY: both names are C strings, and the handle is used only if it is one.
            let found = unsafe {
                let handle = libc::dlmopen(libc::LM_ID_BASE, library().as_ptr(), libc::RTLD_NOW);
                if handle.is_null() {
                    handle
                } else {
                    libc::dlsym(handle, self.anydnn_name.as_ptr())
                }
            };
            self.replacement.store(found as usize, SeqCst);
        }
        match self.replacement.load(SeqCst) {
            0 => self.original.load(SeqCst),
            replacement => replacement,
        }
    }
}

fn hooks() -> [(&'static Hook, usize); 3] {
    [
        (&DEVICE_INFO, get_device_info as GetDeviceInfo as usize),
        (&LAUNCH, launch as Launch as usize),
        (&ADDRESS, get_address as GetAddress as usize),
    ]
}

/// Only if the object is the OpenCL loader that anyDNN will call.
pub fn interpose(object: &mut Object, cookie: usize) {
    let is_loader = object.soname() == Some(c"libOpenCL.so.1");
    if !is_loader || LOADER.compare_exchange(0, cookie, SeqCst, SeqCst).is_err() {
        return;
    }
    for (hook, entry) in hooks() {
        match object.redirect_export(hook.opencl_name, entry) {
            Ok(original) => hook.original.store(original, SeqCst),
            Err(error) => say(&format!("{:?} could not be redirected: {error}", hook.opencl_name)),
        }
    }
}

/// For an object that is being unloaded.
pub fn forget(cookie: usize) {
    if LOADER.load(SeqCst) == cookie {
        LOADER.store(0, SeqCst);
    }
}

/// # Safety
/// As for `clGetDeviceInfo`.
unsafe extern "C" fn get_device_info(
    device: Handle,
    name: u32,
    size: usize,
    value: *mut c_void,
    size_out: *mut usize,
) -> i32 {
    // SAFETY: either target has this signature and this contract.
    unsafe {
        transmute::<usize, GetDeviceInfo>(DEVICE_INFO.target())(device, name, size, value, size_out)
    }
}

/// # Safety
/// As for `clGetExtensionFunctionAddressForPlatform`.
unsafe extern "C" fn get_address(platform: Handle, name: *const c_char) -> *mut c_void {
    // SAFETY: the caller's contract, above.
    let asked = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_bytes());
    // So anyDNN gets past the hooks. Who looks a symbol up would not tell, since `dlsym` may be wrapped.
    if let Some(asked) = asked.and_then(|asked| asked.strip_prefix(b"unhooked ")) {
        let hook = hooks().into_iter().find(|(hook, _)| hook.opencl_name.to_bytes() == asked);
        return hook.map_or(0, |(hook, _)| hook.original.load(SeqCst)) as *mut c_void;
    }
    // SAFETY: either target has this signature and this contract.
    unsafe { transmute::<usize, GetAddress>(ADDRESS.target())(platform, name) }
}

/// # Safety
/// As for `clEnqueueNDRangeKernel`.
unsafe extern "C" fn launch(
    queue: Handle,
    kernel: Handle,
    dims: u32,
    offset: Sizes,
    items: Sizes,
    group: Sizes,
    count: u32,
    list: Handle,
    event: Handle,
) -> i32 {
    // SAFETY: either target has this signature and this contract.
    unsafe {
        let target = transmute::<usize, Launch>(LAUNCH.target());
        target(queue, kernel, dims, offset, items, group, count, list, event)
    }
}
