//! The functions of tensors.

use std::ffi::c_void;
use std::ptr::null_mut;

use super::{ask, c_tensor, logical};
use crate::abi::{DNNL_MEMORY_ALLOCATE, dnnl_graph_logical_tensor_t, dnnl_status_t};
use crate::capi::boundary::{arg_mut, boundary, create, destroy};
use crate::capi::runtime::{dnnl_engine_t, engine_handle, handle_of, shared_engine};
use crate::graph::Tensor;
use crate::opencl::Address;
use crate::require;
use crate::runtime::StorageKind;

/// A logical tensor with storage on an engine, or a host scalar with its value.
pub type dnnl_graph_tensor_t = *mut Tensor;
pub type const_dnnl_graph_tensor_t = *const Tensor;

/// Makes a tensor. `handle` is `DNNL_MEMORY_NONE`, `DNNL_MEMORY_ALLOCATE`, which asks the engine's
/// allocator, or a pointer: on a GPU engine USM, and never a `cl_mem`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_tensor_create(
    tensor: *mut dnnl_graph_tensor_t,
    logical_tensor: *const dnnl_graph_logical_tensor_t,
    engine: dnnl_engine_t,
    handle: *mut c_void,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create(tensor, "tensor", || {
            let handle = handle_of(StorageKind::Usm, handle)?;
            Tensor::new(logical(logical_tensor)?, shared_engine(engine, "engine")?, handle)
        })
    }
}

/// Makes a host scalar from a copy of the value at `handle`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_tensor_create_scalar(
    tensor: *mut dnnl_graph_tensor_t,
    logical_tensor: *const dnnl_graph_logical_tensor_t,
    handle: *mut c_void,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create(tensor, "tensor", || {
            require!(handle != DNNL_MEMORY_ALLOCATE, "a host scalar needs a value to copy")?;
            Tensor::scalar(logical(logical_tensor)?, Address::new(handle))
        })
    }
}

/// Destroys a tensor, which may be null, and the storage that was allocated for it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_tensor_destroy(tensor: dnnl_graph_tensor_t) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { destroy(tensor) }
}

/// Gives the pointer to its storage. That of a host scalar is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_tensor_get_data_handle(
    tensor: const_dnnl_graph_tensor_t,
    handle: *mut *mut c_void,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { ask((tensor, "tensor"), handle, |it| Ok(it.memory.handle(0).unwrap_or(null_mut()))) }
}

/// Gives it other storage. A host scalar cannot have any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_tensor_set_data_handle(
    tensor: dnnl_graph_tensor_t,
    handle: *mut c_void,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe {
        arg_mut(tensor, "tensor")?.set_handle(handle_of(StorageKind::Usm, handle)?)
    })
}

/// Lends its engine. That of a host scalar is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_tensor_get_engine(
    tensor: const_dnnl_graph_tensor_t,
    engine: *mut dnnl_engine_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        ask((tensor, "tensor"), engine, |it| {
            Ok(it.memory.engine().map_or(null_mut(), engine_handle))
        })
    }
}

/// Gives the logical tensor that it was made with.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_tensor_get_logical_tensor(
    tensor: const_dnnl_graph_tensor_t,
    logical_tensor: *mut dnnl_graph_logical_tensor_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { ask((tensor, "tensor"), logical_tensor, |it| Ok(c_tensor(&it.logical))) }
}
