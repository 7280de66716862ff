//! The functions of engines, streams, memory and primitives.
#![allow(non_camel_case_types)]

mod anydnn;
mod cpu;
mod engine;
mod intel_usm;
mod memory;
mod ocl;
mod primitive;
mod primitive_desc;
mod service;
mod stream;
mod threadpool;

pub use anydnn::*;
pub use cpu::*;
pub use engine::*;
pub use memory::*;
pub use ocl::*;
pub use primitive::*;
pub use primitive_desc::*;
pub use service::*;
pub use stream::*;
pub use threadpool::*;

use super::boundary::arg_mut;
use crate::error::Result;
use crate::require;

/// Answers either call of a blob getter: null `data` asks for the size.
///
/// # Safety
/// `size` is null or writable, and `data` is null or has room for `*size` bytes.
unsafe fn give_blob(
    size: *mut usize,
    data: *mut u8,
    make: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<()> {
    // SAFETY: the caller's contract, above.
    let size = unsafe { arg_mut(size, "size")? };
    let blob = make()?;
    if data.is_null() {
        *size = blob.len();
    } else {
        require!(*size == blob.len(), "size is {size}, but the blob has {} bytes", blob.len())?;
        // SAFETY: the caller's contract, above.
        unsafe { data.copy_from_nonoverlapping(blob.as_ptr(), blob.len()) };
    }
    Ok(())
}
