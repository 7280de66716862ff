//! The descriptors of shuffle.

use std::ffi::c_int;

use super::pass::pass;
use super::{create_backward, create_forward, forward};
use crate::abi::{dnnl_dim_t, dnnl_prop_kind_t, dnnl_status_t};
use crate::capi::desc::{const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t};
use crate::capi::runtime::{const_dnnl_primitive_desc_t, dnnl_engine_t, dnnl_primitive_desc_t};
use crate::ops::Propagation;
use crate::ops::shuffle::Shuffle;

/// Describes the transposition of dim `axis`, seen as rows of `group_size` elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_shuffle_forward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    src_desc: const_dnnl_memory_desc_t,
    dst_desc: const_dnnl_memory_desc_t,
    axis: c_int,
    group_size: dnnl_dim_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            pass(Shuffle { axis, group_size }, forward(prop_kind)?, src_desc, dst_desc)
        })
    }
}

/// Describes the gradient of a shuffle, which is its inverse. `hint_fwd_pd` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_shuffle_backward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    diff_src_desc: const_dnnl_memory_desc_t,
    diff_dst_desc: const_dnnl_memory_desc_t,
    axis: c_int,
    group_size: dnnl_dim_t,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_backward(primitive_desc, engine, hint_fwd_pd, attr, || {
            let shuffle = Shuffle { axis, group_size };
            pass(shuffle, Propagation::BackwardData, diff_src_desc, diff_dst_desc)
        })
    }
}
