//! The release of oneDNN whose ABI this is, and the values that name its runtimes.

use std::ffi::{c_int, c_uint};

pub const DNNL_VERSION_MAJOR: c_int = 3;
pub const DNNL_VERSION_MINOR: c_int = 13;
pub const DNNL_VERSION_PATCH: c_int = 4;

/// cbindgen:ignore
pub const DNNL_RUNTIME_NONE: c_uint = 0;
/// cbindgen:ignore
pub const DNNL_RUNTIME_SEQ: c_uint = 1;
/// cbindgen:ignore
pub const DNNL_RUNTIME_OMP: c_uint = 2;
/// cbindgen:ignore
pub const DNNL_RUNTIME_TBB: c_uint = 4;
/// cbindgen:ignore
pub const DNNL_RUNTIME_THREADPOOL: c_uint = 8;
/// cbindgen:ignore
pub const DNNL_RUNTIME_OCL: c_uint = 256;
/// cbindgen:ignore
pub const DNNL_RUNTIME_SYCL: c_uint = 512;
/// cbindgen:ignore
pub const DNNL_RUNTIME_ZE: c_uint = 1024;
