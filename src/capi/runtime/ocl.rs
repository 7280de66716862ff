//! The functions that share OpenCL objects with the caller. Those that the library is given it
//! retains, and those that it gives are lent.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use cl_sys::{cl_command_queue, cl_context, cl_device_id, cl_event, cl_mem};

use super::{const_dnnl_memory_t, const_dnnl_primitive_t, dnnl_engine_t, dnnl_exec_arg_t};
use super::{create_engine, create_memory, exec_args, give_blob, handle_of, shared_engine};
use super::{dnnl_memory_t, dnnl_stream_t};
use crate::abi::{dnnl_ocl_interop_memory_kind_t, dnnl_status_t};
use crate::capi::boundary::{arg, arg_mut, boundary, create, out, slice, write_optional};
use crate::capi::desc::const_dnnl_memory_desc_t;
use crate::error::Result;
use crate::opencl::{Context, DeviceId, Event, Events, Queue};
use crate::runtime::{Engine, Memory, StorageKind, Stream};
use crate::{invalid, require};

/// Makes memory on a GPU engine. With `dnnl_ocl_interop_usm`, `DNNL_MEMORY_ALLOCATE` gives device
/// USM, and a caller's pointer, which is never freed, may be anywhere inside an allocation.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_ocl_interop_memory_create(
    memory: *mut dnnl_memory_t,
    memory_desc: const_dnnl_memory_desc_t,
    engine: dnnl_engine_t,
    memory_kind: dnnl_ocl_interop_memory_kind_t,
    mut handle: *mut c_void,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        dnnl_ocl_interop_memory_create_v2(memory, memory_desc, engine, memory_kind, 1, &mut handle)
    }
}

/// As `dnnl_ocl_interop_memory_create`, with one handle for each buffer of a sparse descriptor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_ocl_interop_memory_create_v2(
    memory: *mut dnnl_memory_t,
    memory_desc: const_dnnl_memory_desc_t,
    engine: dnnl_engine_t,
    memory_kind: dnnl_ocl_interop_memory_kind_t,
    nhandles: c_int,
    handles: *mut *mut c_void,
) -> dnnl_status_t {
    let kind = |engine: &Engine| {
        engine.context()?;
        match memory_kind {
            dnnl_ocl_interop_memory_kind_t::dnnl_ocl_interop_usm => Ok(StorageKind::Usm),
            dnnl_ocl_interop_memory_kind_t::dnnl_ocl_interop_buffer => Ok(StorageKind::Buffer),
            _ => Err(invalid!("memory kind {} is neither USM nor buffer", memory_kind.0)),
        }
    };
    // SAFETY: the module's contract.
    unsafe { create_memory(memory, memory_desc, engine, (nhandles, handles), kind) }
}

/// Tells whether a GPU engine's memory is USM or a buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_ocl_interop_memory_get_memory_kind(
    memory: const_dnnl_memory_t,
    memory_kind: *mut dnnl_ocl_interop_memory_kind_t,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let (memory, kind) = unsafe { (arg(memory, "memory")?, out(memory_kind, "memory_kind")?) };
        kind.write(match memory.kind() {
            StorageKind::Usm => dnnl_ocl_interop_memory_kind_t::dnnl_ocl_interop_usm,
            StorageKind::Buffer => dnnl_ocl_interop_memory_kind_t::dnnl_ocl_interop_buffer,
            StorageKind::Host => return Err(invalid!("the memory is the host's")),
        });
        Ok(())
    })
}

fn require_buffer(memory: &Memory) -> Result<()> {
    require!(memory.kind() != StorageKind::Host, "the memory is the host's, not a buffer")?;
    require!(memory.kind() != StorageKind::Usm, "the memory is USM, not a buffer")
}

/// Lends the `cl_mem` of memory that is a buffer. Null memory has a null one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_ocl_interop_memory_get_mem_object(
    memory: const_dnnl_memory_t,
    mem_object: *mut cl_mem,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let (memory, object) = unsafe { (memory.as_ref(), out(mem_object, "mem_object")?) };
        let buffer = |memory| require_buffer(memory).and_then(|()| memory.handle(0));
        object.write(memory.map_or(Ok(null_mut()), buffer)?);
        Ok(())
    })
}

/// Retains `mem_object` as the storage of memory that is a buffer, and releases the old one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_ocl_interop_memory_set_mem_object(
    memory: dnnl_memory_t,
    mem_object: cl_mem,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe {
        let memory = arg_mut(memory, "memory")?;
        require_buffer(memory)?;
        memory.set_handle(0, handle_of(StorageKind::Buffer, mem_object)?)
    })
}

/// Gives the key for a device's engine blob, which covers its driver and the library's version.
/// Call it with a null `cache_blob_id` for the size, and then with that size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_ocl_interop_engine_get_cache_blob_id(
    device: cl_device_id,
    size: *mut usize,
    cache_blob_id: *mut u8,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe {
        let id = || Ok(Engine::cache_blob_id(&DeviceId::retain(device)?)?.into());
        give_blob(size, cache_blob_id, id)
    })
}

/// Gives an engine's blob. Call it with a null `cache_blob` for the size, and then with that size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_ocl_interop_engine_get_cache_blob(
    engine: dnnl_engine_t,
    size: *mut usize,
    cache_blob: *mut u8,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe { give_blob(size, cache_blob, || arg(engine, "engine")?.cache_blob()) })
}

/// As `dnnl_ocl_interop_engine_create`. A blob that is damaged, or was made for another device,
/// driver or version, is `dnnl_invalid_arguments`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_ocl_interop_engine_create_from_cache_blob(
    engine: *mut dnnl_engine_t,
    device: cl_device_id,
    context: cl_context,
    size: usize,
    cache_blob: *const u8,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_engine(engine, || {
            let blob = slice(cache_blob, size, "cache_blob")?;
            Engine::from_cache_blob(DeviceId::retain(device)?, Context::retain(context)?, blob)
        })
    }
}

/// Makes a GPU engine on a device of the caller's context, whatever the device's type and maker.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_ocl_interop_engine_create(
    engine: *mut dnnl_engine_t,
    device: cl_device_id,
    context: cl_context,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_engine(engine, || {
            Engine::in_context(DeviceId::retain(device)?, Context::retain(context)?)
        })
    }
}

/// Lends a GPU engine's context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_ocl_interop_engine_get_context(
    engine: dnnl_engine_t,
    context: *mut cl_context,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let (engine, context) = unsafe { (arg(engine, "engine")?, out(context, "context")?) };
        context.write(engine.context()?.raw());
        Ok(())
    })
}

/// Lends a GPU engine's device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_ocl_interop_get_device(
    engine: dnnl_engine_t,
    device: *mut cl_device_id,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let (engine, device) = unsafe { (arg(engine, "engine")?, out(device, "device")?) };
        device.write(engine.device()?.raw());
        Ok(())
    })
}

/// Makes a stream on the caller's queue, which decides whether it is in order and profiles.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_ocl_interop_stream_create(
    stream: *mut dnnl_stream_t,
    engine: dnnl_engine_t,
    queue: cl_command_queue,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create(stream, "stream", || {
            Stream::on_queue(shared_engine(engine, "engine")?, Queue::retain(queue)?)
        })
    }
}

/// Lends the queue that all of a GPU stream's work goes on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_ocl_interop_stream_get_command_queue(
    stream: dnnl_stream_t,
    queue: *mut cl_command_queue,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let (stream, queue) = unsafe { (arg(stream, "stream")?, out(queue, "queue")?) };
        queue.write(stream.queue()?.raw());
        Ok(())
    })
}

/// As `dnnl_primitive_execute`, but the execution starts after `deps`. Where `return_event` is not
/// null, it gets the event of the execution's end, for the caller to release, or null on a stream
/// that is in order. It does not wait for a reorder to or from a CPU engine either. Inputs on the
/// host are read during the call, unless a download or one of `deps` has yet to write them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_ocl_interop_primitive_execute(
    primitive: const_dnnl_primitive_t,
    stream: dnnl_stream_t,
    nargs: c_int,
    args: *const dnnl_exec_arg_t,
    deps: *const cl_event,
    ndeps: c_int,
    return_event: *mut cl_event,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe {
        let (primitive, stream) = (arg(primitive, "primitive")?, arg(stream, "stream")?);
        let (args, deps) = (exec_args(args, nargs)?, slice(deps, ndeps, "deps")?);
        require!(!deps.contains(&null_mut()), "an event in deps is null")?;
        let wants_event = !return_event.is_null();
        let event = primitive.execute_after(stream, args, Events::new(deps), wants_event)?;
        write_optional(return_event, event.map_or(null_mut(), Event::into_raw));
        Ok(())
    })
}
