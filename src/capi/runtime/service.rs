//! The functions that set the primitive cache and the verbose output.

use std::ffi::c_int;

use crate::abi::dnnl_status_t;
use crate::capi::boundary::{boundary, out};
use crate::invalid;
use crate::runtime::compiling::cache_capacity;
use crate::runtime::diagnostics::verbose;
use crate::runtime::set_cache_capacity;

/// Gives how many primitives the cache keeps for each device and context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_get_primitive_cache_capacity(capacity: *mut c_int) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        unsafe { out(capacity, "capacity")? }.write(cache_capacity() as c_int);
        Ok(())
    })
}

/// Sets that capacity, and drops the least recently used primitives beyond it. 0 turns the cache
/// off, and gives back every program that no live primitive needs.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_set_primitive_cache_capacity(capacity: c_int) -> dnnl_status_t {
    boundary(|| {
        let negative = |_| invalid!("the cache's capacity cannot be {capacity}");
        capacity.try_into().map(set_cache_capacity).map_err(negative)
    })
}

/// Overrides `ONEDNN_VERBOSE`: 0 prints nothing, 1 each execution, and 2 each creation too.
/// Printed executions are waited for.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_set_verbose(level: c_int) -> dnnl_status_t {
    boundary(|| verbose::set_level(level))
}

/// Writes 1 if creations or executions are printed, and else 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_verbose_profiling_enabled(enabled: *mut c_int) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        unsafe { out(enabled, "enabled")? }.write(verbose::is_profiling().into());
        Ok(())
    })
}
