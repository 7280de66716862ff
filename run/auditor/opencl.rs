//! Sends the two OpenCL calls by which a program finds Intel's USM extension to anyDNN.
//!
//! The OpenCL loader's own symbols are redirected. `la_symbind64` alone would miss a function whose
//! address is taken, as `opencl.hpp` does, and a preloaded library would miss `dlsym`.

use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::object::Object;
use crate::{library, say};

type Handle = *mut c_void;
type GetDeviceInfo = unsafe extern "C" fn(Handle, u32, usize, *mut c_void, *mut usize) -> i32;
type GetAddress = unsafe extern "C" fn(Handle, *const c_char) -> *mut c_void;

/// The cookie of the OpenCL loader, while one is open.
static LOADER: AtomicUsize = AtomicUsize::new(0);
static DEVICE_INFO: Hook = Hook::new(c"clGetDeviceInfo", c"anydnn_ocl_get_device_info");
static ADDRESS: Hook = Hook::new(
    c"clGetExtensionFunctionAddressForPlatform",
    c"anydnn_ocl_get_extension_function_address",
);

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

fn hooks() -> [(&'static Hook, usize); 2] {
    [
        (&DEVICE_INFO, get_device_info as GetDeviceInfo as usize),
        (&ADDRESS, get_address as GetAddress as usize),
    ]
}

/// Returns whether the object is the OpenCL loader that anyDNN will call.
pub fn interpose(object: &mut Object, cookie: usize) -> bool {
    let is_loader = object.soname() == Some(c"libOpenCL.so.1");
    if !is_loader || LOADER.compare_exchange(0, cookie, SeqCst, SeqCst).is_err() {
        return false;
    }
    for (hook, entry) in hooks() {
        match object.redirect_export(hook.opencl_name, entry) {
            Ok(original) => hook.original.store(original, SeqCst),
            Err(error) => say(&format!("{:?} could not be redirected: {error}", hook.opencl_name)),
        }
    }
    true
}

/// For an object that is being unloaded.
pub fn forget(cookie: usize) {
    if LOADER.load(SeqCst) == cookie {
        LOADER.store(0, SeqCst);
    }
}

/// What a lookup that found `address` would have found without us.
pub fn bypass(address: usize) -> usize {
    let hook = hooks().into_iter().find(|&(_, entry)| entry == address);
    hook.map_or(address, |(hook, _)| hook.original.load(SeqCst))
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
    // SAFETY: either target has this signature and this contract.
    unsafe { transmute::<usize, GetAddress>(ADDRESS.target())(platform, name) }
}
