//! The functions that oneDNN does not have.

use std::ffi::{c_char, c_int, c_void};

use open_enum::open_enum;

use super::{dnnl_engine_t, dnnl_stream_t};
use crate::abi::dnnl_status_t;
use crate::capi::boundary::{arg, boundary, last_error, out, slice};
use crate::error::Result;
use crate::invalid;
use crate::opencl::{Address, UsmKind};

/// A kind of memory that kernels reach by pointer.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum anydnn_usm_kind_t {
    /// Not known to be USM of the engine's context.
    anydnn_usm_unknown = 0,
    /// On the host, which can use the pointer directly.
    anydnn_usm_host = 1,
    /// On the device. The host reaches it by copy or by map.
    anydnn_usm_device = 2,
    /// Moves to whichever side uses it. The host can use the pointer directly.
    anydnn_usm_shared = 3,
}

const KINDS: [(anydnn_usm_kind_t, UsmKind); 3] = [
    (anydnn_usm_kind_t::anydnn_usm_host, UsmKind::Host),
    (anydnn_usm_kind_t::anydnn_usm_device, UsmKind::Device),
    (anydnn_usm_kind_t::anydnn_usm_shared, UsmKind::Shared),
];

fn usm_kind(kind: anydnn_usm_kind_t) -> Result<UsmKind> {
    let known = KINDS.iter().find(|known| known.0 == kind).map(|known| known.1);
    known.ok_or_else(|| invalid!("USM kind {} is not host, device or shared", kind.0))
}

/// Gives a sentence that names the cause of this thread's latest failed call. It is empty before
/// the first, and valid until the next.
#[unsafe(no_mangle)]
pub extern "C" fn anydnn_last_error() -> *const c_char {
    last_error()
}

/// Lends the name of the OpenCL device that the engine computes on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anydnn_engine_get_device_name(
    engine: dnnl_engine_t,
    name: *mut *const c_char,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let (engine, name) = unsafe { (arg(engine, "engine")?, out(name, "name")?) };
        name.write(engine.device_words()?.name.as_ptr());
        Ok(())
    })
}

/// Lends the version of that device's driver, with its platform's in brackets.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anydnn_engine_get_driver_version(
    engine: dnnl_engine_t,
    version: *mut *const c_char,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let (engine, version) = unsafe { (arg(engine, "engine")?, out(version, "version")?) };
        version.write(engine.device_words()?.driver.as_ptr());
        Ok(())
    })
}

/// Lends the name of the fastest class of kernels that the engine tries, in the words of
/// `ANYDNN_TIER`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anydnn_engine_get_kernel_tier(
    engine: dnnl_engine_t,
    tier: *mut *const c_char,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let (engine, tier) = unsafe { (arg(engine, "engine")?, out(tier, "tier")?) };
        tier.write(engine.tier()?.c_name().as_ptr());
        Ok(())
    })
}

/// Writes 1 if the engine can allocate this kind, and else 0. A CPU engine can allocate none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anydnn_usm_is_supported(
    engine: dnnl_engine_t,
    kind: anydnn_usm_kind_t,
    supported: *mut c_int,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let (engine, supported) = unsafe { (arg(engine, "engine")?, out(supported, "supported")?) };
        supported.write(engine.offers_usm(usm_kind(kind)?)?.into());
        Ok(())
    })
}

/// Allocates USM in a GPU engine's context, or SVM where the platform has no USM. It lasts until
/// it is freed, or the context's last engine is gone. A size of 0 gives null, and a kind that is
/// not supported is `dnnl_unimplemented`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anydnn_usm_alloc(
    pointer: *mut *mut c_void,
    engine: dnnl_engine_t,
    kind: anydnn_usm_kind_t,
    size: usize,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let (pointer, engine) = unsafe { (out(pointer, "pointer")?, arg(engine, "engine")?) };
        pointer.write(engine.allocate_usm(usm_kind(kind)?, size)?.raw());
        Ok(())
    })
}

/// Frees what `anydnn_usm_alloc` gave, or null. It does not block: the memory stays until the work
/// that is already in the context's streams has finished.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anydnn_usm_free(
    engine: dnnl_engine_t,
    pointer: *mut c_void,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe { arg(engine, "engine")?.free_usm(Address::new(pointer)) })
}

/// Copies between USM and plain host memory, in any pairing, after the stream's earlier work. It
/// blocks until the copy is done. The ranges may not overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anydnn_usm_memcpy(
    stream: dnnl_stream_t,
    dst: *mut c_void,
    src: *const c_void,
    size: usize,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe { arg(stream, "stream")?.copy(Address::new(dst), Address::new(src), size) })
}

/// Repeats a pattern over `size` bytes of USM, after the stream's earlier work, and blocks until
/// that is done. `pattern_size` is a power of two up to 128, and divides `size` and `dst`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anydnn_usm_fill(
    stream: dnnl_stream_t,
    dst: *mut c_void,
    pattern: *const c_void,
    pattern_size: usize,
    size: usize,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe {
        let pattern = slice(pattern.cast::<u8>(), pattern_size, "pattern")?;
        arg(stream, "stream")?.fill(Address::new(dst), pattern, size)
    })
}

/// Gives the kind of the allocation that `pointer` lies in. SVM that the caller allocated through
/// OpenCL is `anydnn_usm_unknown`, since no driver can be asked about it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anydnn_usm_get_pointer_kind(
    engine: dnnl_engine_t,
    pointer: *const c_void,
    kind: *mut anydnn_usm_kind_t,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract, and nothing is read through the address.
        let (engine, address, kind) =
            unsafe { (arg(engine, "engine")?, Address::new(pointer), out(kind, "kind")?) };
        let found = engine.usm_kind(address)?;
        let known = KINDS.iter().find(|known| Some(known.1) == found);
        kind.write(known.map_or(anydnn_usm_kind_t::anydnn_usm_unknown, |known| known.0));
        Ok(())
    })
}
