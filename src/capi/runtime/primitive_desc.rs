//! The functions that every primitive descriptor has.

use std::ffi::{c_int, c_void};
use std::ptr::null;

use super::{dnnl_engine_t, engine_handle, shared_engine};
use crate::abi::{dnnl_query_t, dnnl_status_t};
use crate::capi::boundary::{arg, arg_mut, boundary, boundary_or, create, destroy, out};
use crate::capi::desc::{const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t};
use crate::desc::{MemoryDesc, arg::SCRATCHPAD};
use crate::error::Result;
use crate::ops::{self, Answer, Problem};
use crate::runtime::PrimitiveDesc;
use crate::{invalid, require, unsupported};

/// A problem whose layouts are settled, with the implementation that will run it.
pub type dnnl_primitive_desc_t = *mut PrimitiveDesc;
pub type const_dnnl_primitive_desc_t = *const PrimitiveDesc;

/// A whole entry point that makes the descriptor of the problem that `describe` gives.
///
/// # Safety
/// `primitive_desc` is null or writable, and `engine` is null or a live handle.
pub unsafe fn create_primitive_desc(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    describe: impl FnOnce() -> Result<Problem>,
) -> dnnl_status_t {
    // SAFETY: the caller's contract, above.
    unsafe {
        create(primitive_desc, "primitive_desc", || {
            PrimitiveDesc::new(shared_engine(engine, "engine")?, describe()?)
        })
    }
}

/// Moves the descriptor on to the next slower implementation, with the same layouts. After the
/// last, and for clones and reorders, it gives `dnnl_last_impl_reached` and changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_desc_next_impl(
    primitive_desc: dnnl_primitive_desc_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe { arg_mut(primitive_desc, "primitive_desc")? }.next_implementation())
}

/// Copies a descriptor, at its present implementation.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_desc_clone(
    primitive_desc: *mut dnnl_primitive_desc_t,
    existing_primitive_desc: const_dnnl_primitive_desc_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create(primitive_desc, "primitive_desc", || {
            Ok(arg(existing_primitive_desc, "existing_primitive_desc")?.detached())
        })
    }
}

/// Lends the descriptor's attributes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_desc_get_attr(
    primitive_desc: const_dnnl_primitive_desc_t,
    attr: *mut const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let (desc, attr) = unsafe { (arg(primitive_desc, "primitive_desc")?, out(attr, "attr")?) };
        attr.write(&desc.problem().attr);
        Ok(())
    })
}

/// Destroys a descriptor, which may be null. Its primitives live on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_desc_destroy(
    primitive_desc: dnnl_primitive_desc_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { destroy(primitive_desc) }
}

/// A query's result, by its C type.
enum Reply {
    Int(i32),
    Long(i64),
    Float(f32),
    Desc(*const MemoryDesc),
    Lent(*const c_void),
}

fn reply(desc: &PrimitiveDesc, what: dnnl_query_t, index: c_int) -> Result<Reply> {
    use dnnl_query_t as Query;
    let engine = |engine| Reply::Lent(engine_handle(engine).cast());
    let ends = || desc.reorder_engines().ok_or_else(|| unsupported!("this is not a reorder"));
    Ok(match what {
        Query::dnnl_query_engine => engine(desc.remote_engine().unwrap_or(desc.engine())),
        Query::dnnl_query_scratchpad_engine => engine(desc.engine()),
        Query::dnnl_query_reorder_src_engine => engine(&ends()?[0]),
        Query::dnnl_query_reorder_dst_engine => engine(&ends()?[1]),
        Query::dnnl_query_impl_info_str => Reply::Lent(desc.name().as_ptr().cast()),
        Query::dnnl_query_memory_consumption_s64 => Reply::Long(desc.memory_consumption() as i64),
        Query::dnnl_query_cache_blob_id_size_s64 => Reply::Long(desc.cache_blob_id().len() as i64),
        Query::dnnl_query_cache_blob_id => Reply::Lent(desc.cache_blob_id().as_ptr().cast()),
        Query::dnnl_query_exec_arg_md if index == SCRATCHPAD => Reply::Desc(desc.scratchpad()),
        Query::dnnl_query_scratchpad_md => {
            require!(index == 0, "there is one scratchpad, so index {index} is out of range")?;
            Reply::Desc(desc.scratchpad())
        }
        _ => match ops::query(desc.problem(), what, index)? {
            Answer::Int(value) => Reply::Int(value),
            Answer::Long(value) => Reply::Long(value),
            Answer::Float(value) => Reply::Float(value),
            Answer::Dims(dims) => Reply::Lent(dims.as_ptr().cast()),
            Answer::Floats(values) => Reply::Lent(values.as_ptr().cast()),
            Answer::Desc(desc) => Reply::Desc(desc.unwrap_or(MemoryDesc::zero())),
        },
    })
}

/// Writes the answer to `result`, in the type that `dnnl_query_t` gives. Pointers are lent for the
/// life of the descriptor. A query that is foreign to the primitive is `dnnl_unimplemented`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_desc_query(
    primitive_desc: const_dnnl_primitive_desc_t,
    what: dnnl_query_t,
    index: c_int,
    result: *mut c_void,
) -> dnnl_status_t {
    // SAFETY: the module's contract: `result` has room for the query's type.
    boundary(|| unsafe {
        let desc = arg(primitive_desc, "primitive_desc")?;
        require!(!result.is_null(), "result is null")?;
        match reply(desc, what, index)? {
            Reply::Int(value) => result.cast::<i32>().write(value),
            Reply::Long(value) => result.cast::<i64>().write(value),
            Reply::Float(value) => result.cast::<f32>().write(value),
            Reply::Desc(desc) => result.cast::<*const MemoryDesc>().write(desc),
            Reply::Lent(pointer) => result.cast::<*const c_void>().write(pointer),
        }
        Ok(())
    })
}

/// Lends a tensor's descriptor: the zero descriptor where it is absent, and null on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_desc_query_md(
    primitive_desc: const_dnnl_primitive_desc_t,
    what: dnnl_query_t,
    index: c_int,
) -> const_dnnl_memory_desc_t {
    boundary_or(null(), || {
        // SAFETY: the module's contract.
        match reply(unsafe { arg(primitive_desc, "primitive_desc")? }, what, index)? {
            Reply::Desc(desc) => Ok(desc),
            _ => Err(invalid!("query {} does not give a memory descriptor", what.0)),
        }
    })
}

/// Gives the answer to a query of an `int`, or 0 on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_desc_query_s32(
    primitive_desc: const_dnnl_primitive_desc_t,
    what: dnnl_query_t,
    index: c_int,
) -> c_int {
    boundary_or(0, || {
        // SAFETY: the module's contract.
        match reply(unsafe { arg(primitive_desc, "primitive_desc")? }, what, index)? {
            Reply::Int(value) => Ok(value),
            _ => Err(invalid!("query {} does not give an int", what.0)),
        }
    })
}
