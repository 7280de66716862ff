//! The functions that make, run and store primitives.

use std::ffi::c_int;

use super::{const_dnnl_primitive_desc_t, dnnl_memory_t, dnnl_stream_t, give_blob};
use crate::abi::dnnl_status_t;
use crate::capi::boundary::{arg, boundary, create, destroy, out, slice};
use crate::error::Result;
use crate::runtime::{ExecArg, Primitive};

/// A compiled computation. Any thread may execute it, on any stream of its engine.
pub type dnnl_primitive_t = *mut Primitive;
pub type const_dnnl_primitive_t = *const Primitive;

/// One argument of an execution.
#[repr(C)]
pub struct dnnl_exec_arg_t {
    /// A `DNNL_ARG_*` value.
    pub arg: c_int,
    /// Null skips the entry.
    pub memory: dnnl_memory_t,
}

/// # Safety
/// `args` has `count` entries, each with null or a live memory object.
pub(super) unsafe fn exec_args<'a>(
    args: *const dnnl_exec_arg_t,
    count: c_int,
) -> Result<&'a [ExecArg<'a>]> {
    // SAFETY: the caller's contract, above, and the two structures have one layout.
    unsafe { slice(args.cast(), count, "args") }
}

/// Makes a primitive. Its kernels come from the primitive cache, the disk cache or the compiler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_create(
    primitive: *mut dnnl_primitive_t,
    primitive_desc: const_dnnl_primitive_desc_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create(primitive, "primitive", || Primitive::new(arg(primitive_desc, "primitive_desc")?))
    }
}

/// Makes a primitive from the blob of one whose descriptor has the same `dnnl_query_cache_blob_id`.
/// A blob that is damaged, or another primitive's, is `dnnl_invalid_arguments`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_create_from_cache_blob(
    primitive: *mut dnnl_primitive_t,
    primitive_desc: const_dnnl_primitive_desc_t,
    size: usize,
    cache_blob: *const u8,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create(primitive, "primitive", || {
            let desc = arg(primitive_desc, "primitive_desc")?;
            Primitive::from_cache_blob(desc, slice(cache_blob, size, "cache_blob")?)
        })
    }
}

/// Queues an execution. It returns at once, unless an argument is a CPU engine's memory. Ids that
/// the primitive does not use are ignored. An argument that is missing, given twice, too small, on
/// another engine, or in another type or layout than the primitive's is `dnnl_invalid_arguments`. A
/// bias, or another optional tensor, whose memory has a null handle is left out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_execute(
    primitive: const_dnnl_primitive_t,
    stream: dnnl_stream_t,
    nargs: c_int,
    args: *const dnnl_exec_arg_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe {
        arg(primitive, "primitive")?.execute(arg(stream, "stream")?, exec_args(args, nargs)?)
    })
}

/// Lends the primitive's descriptor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_get_primitive_desc(
    primitive: const_dnnl_primitive_t,
    primitive_desc: *mut const_dnnl_primitive_desc_t,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let (primitive, desc) =
            unsafe { (arg(primitive, "primitive")?, out(primitive_desc, "primitive_desc")?) };
        desc.write(primitive.desc());
        Ok(())
    })
}

/// Gives the compiled kernels, for another process to load. Call it with a null `cache_blob` for
/// the size, and then with that size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_get_cache_blob(
    primitive: const_dnnl_primitive_t,
    size: *mut usize,
    cache_blob: *mut u8,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe {
        give_blob(size, cache_blob, || arg(primitive, "primitive")?.cache_blob())
    })
}

/// Destroys a primitive, which may be null. Its queued executions still run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_destroy(primitive: dnnl_primitive_t) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { destroy(primitive) }
}
