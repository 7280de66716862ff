//! The functions of memory objects.

use std::ffi::{c_int, c_void};

use super::{dnnl_engine_t, engine_handle, shared_engine};
use crate::abi::{DNNL_MEMORY_ALLOCATE, dnnl_status_t};
use crate::capi::boundary::{arg, arg_mut, boundary, create, destroy, out, slice};
use crate::capi::desc::const_dnnl_memory_desc_t;
use crate::desc::MemoryDesc;
use crate::error::Result;
use crate::opencl::{Address, Buffer};
use crate::require;
use crate::runtime::{Engine, Handle, Memory, StorageKind};

/// A memory descriptor with storage on an engine.
pub type dnnl_memory_t = *mut Memory;
pub type const_dnnl_memory_t = *const Memory;

/// # Safety
/// `raw` is `DNNL_MEMORY_NONE`, `DNNL_MEMORY_ALLOCATE`, or live storage of this kind.
pub unsafe fn handle_of(kind: StorageKind, raw: *mut c_void) -> Result<Handle> {
    Ok(match kind {
        _ if raw.is_null() => Handle::None,
        _ if raw == DNNL_MEMORY_ALLOCATE => Handle::Allocate,
        // SAFETY: the caller's contract, above.
        StorageKind::Buffer => Handle::Buffer(unsafe { Buffer::retain(raw)? }),
        // SAFETY: the caller's contract, above.
        StorageKind::Host | StorageKind::Usm => Handle::Pointer(unsafe { Address::new(raw) }),
    })
}

/// A whole entry point that makes a memory object, with handles of the kind that `kind` gives.
///
/// # Safety
/// The module's contract.
pub(super) unsafe fn create_memory(
    memory: *mut dnnl_memory_t,
    desc: const_dnnl_memory_desc_t,
    engine: dnnl_engine_t,
    (count, handles): (c_int, *const *mut c_void),
    kind: impl FnOnce(&Engine) -> Result<StorageKind>,
) -> dnnl_status_t {
    // SAFETY: the caller's contract, above.
    unsafe {
        create(memory, "memory", || {
            let (desc, engine) = (arg(desc, "memory_desc")?, shared_engine(engine, "engine")?);
            let (kind, wanted) = (kind(&engine)?, desc.handle_count());
            let is_right = usize::try_from(count) == Ok(wanted);
            require!(is_right, "{count} handles are given, but the descriptor has {wanted}")?;
            let handles = slice(handles, count, "handles")?.iter().map(|&raw| handle_of(kind, raw));
            Memory::new(engine, desc.clone(), kind, handles.collect::<Result<_>>()?)
        })
    }
}

/// Makes a memory object. `handle` is `DNNL_MEMORY_ALLOCATE`, `DNNL_MEMORY_NONE`, a pointer on a
/// CPU engine, or a `cl_mem` on a GPU engine, which is retained. Padding is left as it is. A null
/// descriptor gives empty memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_create(
    memory: *mut dnnl_memory_t,
    memory_desc: const_dnnl_memory_desc_t,
    engine: dnnl_engine_t,
    mut handle: *mut c_void,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { dnnl_memory_create_v2(memory, memory_desc, engine, 1, &mut handle) }
}

/// As `dnnl_memory_create`, with one handle for each buffer of a sparse descriptor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_create_v2(
    memory: *mut dnnl_memory_t,
    memory_desc: const_dnnl_memory_desc_t,
    engine: dnnl_engine_t,
    nhandles: c_int,
    handles: *mut *mut c_void,
) -> dnnl_status_t {
    let kind = |engine: &Engine| Ok(Memory::default_kind(engine));
    let memory_desc = if memory_desc.is_null() { MemoryDesc::zero() } else { memory_desc };
    // SAFETY: the module's contract.
    unsafe { create_memory(memory, memory_desc, engine, (nhandles, handles), kind) }
}

/// Makes a host scalar, which has no engine, from a copy of the value at `scalar_ptr`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_create_host_scalar(
    memory: *mut dnnl_memory_t,
    memory_desc: const_dnnl_memory_desc_t,
    scalar_ptr: *mut c_void,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create(memory, "memory", || {
            Memory::host_scalar(arg(memory_desc, "memory_desc")?.clone(), Address::new(scalar_ptr))
        })
    }
}

/// Lends the memory's descriptor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_get_memory_desc(
    memory: const_dnnl_memory_t,
    memory_desc: *mut const_dnnl_memory_desc_t,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let (memory, desc) = unsafe { (arg(memory, "memory")?, out(memory_desc, "memory_desc")?) };
        desc.write(memory.desc());
        Ok(())
    })
}

/// Lends the memory's engine, which is null for a host scalar.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_get_engine(
    memory: const_dnnl_memory_t,
    engine: *mut dnnl_engine_t,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let (memory, engine) = unsafe { (arg(memory, "memory")?, out(engine, "engine")?) };
        engine.write(memory.engine().map_or(std::ptr::null_mut(), engine_handle));
        Ok(())
    })
}

/// Gives the host a pointer to the data, until the unmap. It waits for no stream, so wait first.
/// Device USM is copied. Empty memory maps to null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_map_data(
    memory: const_dnnl_memory_t,
    mapped_ptr: *mut *mut c_void,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { dnnl_memory_map_data_v2(memory, mapped_ptr, 0) }
}

/// As `dnnl_memory_map_data`, for one buffer of sparse memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_map_data_v2(
    memory: const_dnnl_memory_t,
    mapped_ptr: *mut *mut c_void,
    index: c_int,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let (memory, mapped) = unsafe { (arg(memory, "memory")?, out(mapped_ptr, "mapped_ptr")?) };
        mapped.write(memory.map(index)?);
        Ok(())
    })
}

/// Ends a map, and blocks until the device has the host's changes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_unmap_data(
    memory: const_dnnl_memory_t,
    mapped_ptr: *mut c_void,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { dnnl_memory_unmap_data_v2(memory, mapped_ptr, 0) }
}

/// As `dnnl_memory_unmap_data`, for one buffer of sparse memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_unmap_data_v2(
    memory: const_dnnl_memory_t,
    mapped_ptr: *mut c_void,
    index: c_int,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe { arg(memory, "memory")? }.unmap(index, mapped_ptr))
}

/// Lends the memory's pointer or `cl_mem`. Null memory has a null handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_get_data_handle(
    memory: const_dnnl_memory_t,
    handle: *mut *mut c_void,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { dnnl_memory_get_data_handle_v2(memory, handle, 0) }
}

/// As `dnnl_memory_get_data_handle`, for one buffer of sparse memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_get_data_handle_v2(
    memory: const_dnnl_memory_t,
    handle: *mut *mut c_void,
    index: c_int,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let (memory, handle) = unsafe { (memory.as_ref(), out(handle, "handle")?) };
        handle.write(memory.map_or(Ok(std::ptr::null_mut()), |memory| memory.handle(index))?);
        Ok(())
    })
}

/// Replaces the storage with another of its kind, or with none. Queued work keeps the old one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_set_data_handle(
    memory: dnnl_memory_t,
    handle: *mut c_void,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { dnnl_memory_set_data_handle_v2(memory, handle, 0) }
}

/// As `dnnl_memory_set_data_handle`, for one buffer of sparse memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_set_data_handle_v2(
    memory: dnnl_memory_t,
    handle: *mut c_void,
    index: c_int,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe {
        let memory = arg_mut(memory, "memory")?;
        memory.set_handle(index, handle_of(memory.kind(), handle)?)
    })
}

/// Copies a host scalar's value out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_get_host_scalar_value(
    memory: const_dnnl_memory_t,
    value: *mut c_void,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe { arg(memory, "memory")?.get_scalar(Address::new(value)) })
}

/// Changes a host scalar's value. Executions that are already queued keep the old one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_set_host_scalar_value(
    memory: dnnl_memory_t,
    value: *const c_void,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe { arg(memory, "memory")?.set_scalar(Address::new(value)) })
}

/// Destroys a memory object, which may be null. Storage that it allocated is freed once the work
/// that is queued on it has finished.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_destroy(memory: dnnl_memory_t) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { destroy(memory) }
}
