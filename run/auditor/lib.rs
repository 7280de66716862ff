//! What `anydnn run` puts into each process: an auditor of glibc's dynamic loader (rtld-audit(7)).
//!
//! Unlike a preloaded library or a search path, an auditor sees each request for oneDNN, under any
//! name or path, and each object before it is bound. It lies in a namespace of its own, so a process
//! that uses neither oneDNN nor OpenCL gains no symbol from it.

mod object;
mod opencl;
mod process;
mod soname;

use std::env;
use std::ffi::{CStr, CString, c_char, c_uint};
use std::os::unix::ffi::OsStringExt;
use std::sync::{Mutex, OnceLock, PoisonError};

use libc::Lmid_t;
use object::{LinkMap, Object};
use process::Process;

const LAV_CURRENT: c_uint = 2;
const LA_SER_ORIG: c_uint = 1;

static LIBRARY: OnceLock<CString> = OnceLock::new();
static PROCESS: Mutex<Process> = Mutex::new(Process::new());

/// The path of anyDNN.
fn library() -> &'static CStr {
    LIBRARY.get().expect("la_version comes first")
}

fn say(message: &str) {
    let line = format!("anydnn run: {message}\n");
    // SAFETY: the pointer and the length are one string's. `eprintln` would panic on a closed pipe,
    // and needs thread-local storage that the loader may still be setting up.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}

/// Declines, with 0, in a process that was given no library.
#[unsafe(no_mangle)]
extern "C" fn la_version(version: c_uint) -> c_uint {
    let path = env::var_os("ANYDNN_LIBRARY").filter(|path| !path.is_empty());
    let Some(path) = path.and_then(|path| CString::new(path.into_vec()).ok()) else { return 0 };
    LIBRARY.get_or_init(|| path);
    version.min(LAV_CURRENT)
}

/// # Safety
/// `name` is a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(
    name: *const c_char,
    _cookie: *mut usize,
    flag: c_uint,
) -> *const c_char {
    // SAFETY: the caller's contract, above.
    let asked = unsafe { CStr::from_ptr(name) };
    let is_ours = flag == LA_SER_ORIG && soname::onednn(asked) == Some(soname::OneDnn::Current);
    if is_ours { library().as_ptr() } else { name }
}

/// # Safety
/// `map` is an object that is mapped but not yet bound, and `cookie` points to its cookie.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objopen(map: &LinkMap, namespace: Lmid_t, cookie: &usize) -> c_uint {
    // SAFETY: the caller's contract, above.
    let Some(mut object) = (unsafe { Object::new(map) }) else { return 0 };
    PROCESS.lock().unwrap_or_else(PoisonError::into_inner).admit(&mut object);
    if namespace == libc::LM_ID_BASE {
        opencl::interpose(&mut object, *cookie);
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn la_objclose(cookie: &usize) -> c_uint {
    opencl::forget(*cookie);
    0
}
