//! The Graph API's settings, which hold for the whole process.

use std::ffi::c_int;

use crate::abi::{dnnl_engine_kind_t, dnnl_graph_dump_mode_t, dnnl_status_t};
use crate::capi::boundary::{boundary, out};
use crate::capi::runtime::engine_kind;
use crate::graph::{caches, dump};
use crate::runtime::EngineKind;
use crate::{invalid, require};

const KINDS: [EngineKind; 2] = [EngineKind::Cpu, EngineKind::Gpu];

/// Gets how many partitions are remembered with their shapes, so that compiling again is quick.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_get_compiled_partition_cache_capacity(
    capacity: *mut c_int,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        unsafe { out(capacity, "capacity")? }.write(caches::partition_capacity() as c_int);
        Ok(())
    })
}

/// Sets that number, and forgets the oldest beyond it.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_graph_set_compiled_partition_cache_capacity(
    capacity: c_int,
) -> dnnl_status_t {
    let count =
        usize::try_from(capacity).map_err(|_| invalid!("the capacity {capacity} is negative"));
    boundary(|| count.map(caches::set_partition_capacity))
}

/// Gives the constant tensor caches of both kinds of engine no limit, or with 0 no room.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_graph_set_constant_tensor_cache(flag: c_int) -> dnnl_status_t {
    boundary(|| {
        require!(flag >= 0, "the flag {flag} is negative")?;
        for kind in KINDS {
            caches::set_constant_capacity(kind, if flag == 0 { 0 } else { usize::MAX });
        }
        Ok(())
    })
}

/// Tells whether either kind of engine has room for constant tensors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_get_constant_tensor_cache(flag: *mut c_int) -> dnnl_status_t {
    boundary(|| {
        let has_room = KINDS.into_iter().any(|kind| caches::constant_capacity(kind) > 0);
        // SAFETY: the module's contract.
        unsafe { out(flag, "flag")? }.write(has_room.into());
        Ok(())
    })
}

/// Empties one kind's constant tensor cache, and sets its room in MiB. Only partitions that are
/// compiled while there is room use it.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_graph_set_constant_tensor_cache_capacity(
    eng_kind: dnnl_engine_kind_t,
    size: usize,
) -> dnnl_status_t {
    boundary(|| engine_kind(eng_kind).map(|kind| caches::set_constant_capacity(kind, size)))
}

/// Gets that room, in MiB.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_get_constant_tensor_cache_capacity(
    eng_kind: dnnl_engine_kind_t,
    size: *mut usize,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        unsafe { out(size, "size")? }.write(caches::constant_capacity(engine_kind(eng_kind)?));
        Ok(())
    })
}

/// Sets what is dumped, in place of `ONEDNN_GRAPH_DUMP`.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_graph_set_dump_mode(modes: dnnl_graph_dump_mode_t) -> dnnl_status_t {
    boundary(|| dump::set_modes(modes.0 as u32))
}
