//! The functions of allocators, and of the engines that have one.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use cl_sys::{cl_context, cl_device_id, cl_event};

use crate::abi::{
    dnnl_engine_kind_t, dnnl_graph_host_allocate_f, dnnl_graph_host_deallocate_f, dnnl_status_t,
};
use crate::capi::boundary::{arg, boundary, create, destroy, slice};
use crate::capi::runtime::{create_engine, dnnl_engine_t, engine_kind};
use crate::error::Result;
use crate::opencl::{Address, Context, DeviceId, Event};
use crate::runtime::{Allocator, Engine, EngineKind};

/// Gives USM of the context, or null. An alignment of 0 asks for the usual one.
pub type dnnl_graph_ocl_allocate_f = Option<
    unsafe extern "C" fn(
        size: usize,
        alignment: usize,
        device: cl_device_id,
        context: cl_context,
    ) -> *mut c_void,
>;
/// Takes memory back. It is in use until `event` ends, which is lent, and may be null.
pub type dnnl_graph_ocl_deallocate_f = Option<
    unsafe extern "C" fn(
        buf: *mut c_void,
        device: cl_device_id,
        context: cl_context,
        event: cl_event,
    ),
>;

/// As oneDNN asks for host memory.
const HOST_ALIGNMENT: usize = 64;

#[derive(Clone, Copy)]
pub enum Callbacks {
    Host(dnnl_graph_host_allocate_f, dnnl_graph_host_deallocate_f),
    Device(dnnl_graph_ocl_allocate_f, dnnl_graph_ocl_deallocate_f),
}

/// Where an engine gets tensors that it allocates, and on a GPU each execution's scratch.
pub type dnnl_graph_allocator_t = *mut Callbacks;
pub type const_dnnl_graph_allocator_t = *const Callbacks;

impl Callbacks {
    fn serves(self, kind: EngineKind) -> bool {
        match self {
            Self::Host(Some(_), Some(_)) => kind == EngineKind::Cpu,
            Self::Device(Some(_), Some(_)) => kind == EngineKind::Gpu,
            _ => false,
        }
    }
}

impl Allocator for Callbacks {
    fn allocate(&self, engine: &Engine, bytes: usize) -> Address {
        // SAFETY: the callbacks are the caller's, who vouches for them and for what they give.
        unsafe {
            Address::new(match (*self, engine.device(), engine.context()) {
                (Self::Host(Some(allocate), _), ..) => allocate(bytes, HOST_ALIGNMENT),
                (Self::Device(Some(allocate), _), Ok(device), Ok(context)) => {
                    allocate(bytes, 0, device.raw(), context.raw())
                }
                _ => null_mut(),
            })
        }
    }

    fn free(&self, engine: &Engine, address: Address, busy_until: Option<&Event>) {
        let event = busy_until.map_or(null_mut(), Event::raw);
        // SAFETY: as above, and the address came from `allocate`.
        unsafe {
            match (*self, engine.device(), engine.context()) {
                (Self::Host(_, Some(free)), ..) => free(address.raw()),
                (Self::Device(_, Some(free)), Ok(device), Ok(context)) => {
                    free(address.raw(), device.raw(), context.raw(), event)
                }
                _ => {}
            }
        }
    }
}

/// A whole entry point that makes an engine. It takes the callbacks if they are for its kind.
///
/// # Safety
/// The module's contract.
unsafe fn create_with(
    engine: *mut dnnl_engine_t,
    allocator: const_dnnl_graph_allocator_t,
    make: impl FnOnce() -> Result<Arc<Engine>>,
) -> dnnl_status_t {
    // SAFETY: the caller's contract, above.
    unsafe {
        create_engine(engine, || {
            let (callbacks, engine) = (*arg(allocator, "alloc")?, make()?);
            if callbacks.serves(engine.kind()) {
                engine.allocator.get_or_init(|| Box::new(callbacks));
            }
            Ok(engine)
        })
    }
}

/// Makes an allocator for CPU engines. If either function is null, the library allocates.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_allocator_create(
    allocator: *mut dnnl_graph_allocator_t,
    host_malloc: dnnl_graph_host_allocate_f,
    host_free: dnnl_graph_host_deallocate_f,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { create(allocator, "allocator", || Ok(Callbacks::Host(host_malloc, host_free))) }
}

/// Makes an allocator for GPU engines. If either function is null, the library allocates.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_ocl_interop_allocator_create(
    allocator: *mut dnnl_graph_allocator_t,
    ocl_malloc: dnnl_graph_ocl_allocate_f,
    ocl_free: dnnl_graph_ocl_deallocate_f,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { create(allocator, "allocator", || Ok(Callbacks::Device(ocl_malloc, ocl_free))) }
}

/// Destroys an allocator, which cannot be null. An engine has its own copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_allocator_destroy(
    allocator: dnnl_graph_allocator_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        match allocator.is_null() {
            true => boundary(|| arg(allocator, "allocator").map(drop)),
            false => destroy(allocator),
        }
    }
}

/// As `dnnl_engine_create`, with an allocator.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_make_engine_with_allocator(
    engine: *mut dnnl_engine_t,
    kind: dnnl_engine_kind_t,
    index: usize,
    alloc: const_dnnl_graph_allocator_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { create_with(engine, alloc, || Engine::new(engine_kind(kind)?, index)) }
}

/// As `dnnl_ocl_interop_engine_create`, with an allocator.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_ocl_interop_make_engine_with_allocator(
    engine: *mut dnnl_engine_t,
    device: cl_device_id,
    context: cl_context,
    alloc: const_dnnl_graph_allocator_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_with(engine, alloc, || {
            Engine::in_context(DeviceId::retain(device)?, Context::retain(context)?)
        })
    }
}

/// As `dnnl_ocl_interop_engine_create_from_cache_blob`, with an allocator.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_ocl_interop_make_engine_from_cache_blob_with_allocator(
    engine: *mut dnnl_engine_t,
    device: cl_device_id,
    context: cl_context,
    alloc: const_dnnl_graph_allocator_t,
    size: usize,
    cache_blob: *const u8,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_with(engine, alloc, || {
            let (device, context) = (DeviceId::retain(device)?, Context::retain(context)?);
            Engine::from_cache_blob(device, context, slice(cache_blob, size, "cache_blob")?)
        })
    }
}
