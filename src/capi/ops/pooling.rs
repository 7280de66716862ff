//! The descriptors of pooling.

use super::pass::pass;
use super::{create_backward, create_forward, forward, window};
use crate::abi::{dnnl_alg_kind_t, dnnl_dim_t, dnnl_prop_kind_t, dnnl_status_t};
use crate::capi::boundary::{dims, optional};
use crate::capi::desc::{const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t};
use crate::capi::runtime::{const_dnnl_primitive_desc_t, dnnl_engine_t, dnnl_primitive_desc_t};
use crate::error::Result;
use crate::ops::Propagation;
use crate::ops::pooling::Pooling;

/// Describes the maximum or mean of a sliding window. Each array has an entry for each spatial dim.
/// A dilation of 0 is a dense window. A null `padding_r` equals `padding_l`. Max pooling for
/// training also writes a workspace.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_pooling_forward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    alg_kind: dnnl_alg_kind_t,
    src_desc: const_dnnl_memory_desc_t,
    dst_desc: const_dnnl_memory_desc_t,
    strides: *const dnnl_dim_t,
    kernel: *const dnnl_dim_t,
    dilation: *const dnnl_dim_t,
    padding_l: *const dnnl_dim_t,
    padding_r: *const dnnl_dim_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            let pooling =
                pooling(alg_kind, src_desc, kernel, [strides, dilation, padding_l, padding_r])?;
            pass(pooling, forward(prop_kind)?, src_desc, dst_desc)
        })
    }
}

/// Describes the gradient of pooling. Max pooling reads the workspace of `hint_fwd_pd`. Where that
/// is null, the workspace is taken to have diff_dst's layout.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_pooling_backward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    alg_kind: dnnl_alg_kind_t,
    diff_src_desc: const_dnnl_memory_desc_t,
    diff_dst_desc: const_dnnl_memory_desc_t,
    strides: *const dnnl_dim_t,
    kernel: *const dnnl_dim_t,
    dilation: *const dnnl_dim_t,
    padding_l: *const dnnl_dim_t,
    padding_r: *const dnnl_dim_t,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_backward(primitive_desc, engine, hint_fwd_pd, attr, || {
            let pooling = pooling(
                alg_kind,
                diff_src_desc,
                kernel,
                [strides, dilation, padding_l, padding_r],
            )?;
            pass(pooling, Propagation::BackwardData, diff_src_desc, diff_dst_desc)
        })
    }
}

/// # Safety
/// `src` is null or a live handle. Each array is null or has an entry for each spatial dim.
unsafe fn pooling(
    alg_kind: dnnl_alg_kind_t,
    src: const_dnnl_memory_desc_t,
    kernel: *const dnnl_dim_t,
    [strides, dilation, padding_l, padding_r]: [*const dnnl_dim_t; 4],
) -> Result<Pooling> {
    // SAFETY: the caller's contract, above.
    unsafe {
        let rank = optional(src).rank();
        Ok(Pooling {
            algorithm: alg_kind.try_into()?,
            kernel: dims(kernel, rank.saturating_sub(2), "kernel")?,
            window: window(rank, strides, dilation, padding_l, padding_r)?,
        })
    }
}
