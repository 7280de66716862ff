//! The descriptors of inner product.

use std::ptr::null;

use super::{create_backward, create_forward, forward, gemm_pass};
use crate::abi::{dnnl_prop_kind_t, dnnl_status_t};
use crate::capi::desc::{const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t};
use crate::capi::runtime::{const_dnnl_primitive_desc_t, dnnl_engine_t, dnnl_primitive_desc_t};
use crate::ops::Propagation;
use crate::ops::inner_product::InnerProduct;

/// Describes a fully connected layer: each of dst's channels weighs all of one sample of src.
/// `bias_desc` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_inner_product_forward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    src_desc: const_dnnl_memory_desc_t,
    weights_desc: const_dnnl_memory_desc_t,
    bias_desc: const_dnnl_memory_desc_t,
    dst_desc: const_dnnl_memory_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            let descs = [src_desc, weights_desc, bias_desc, dst_desc];
            gemm_pass(InnerProduct, forward(prop_kind)?, descs)
        })
    }
}

/// Describes the gradient of an inner product's src. `hint_fwd_pd` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_inner_product_backward_data_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    diff_src_desc: const_dnnl_memory_desc_t,
    weights_desc: const_dnnl_memory_desc_t,
    diff_dst_desc: const_dnnl_memory_desc_t,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_backward(primitive_desc, engine, hint_fwd_pd, attr, || {
            let descs = [diff_src_desc, weights_desc, null(), diff_dst_desc];
            gemm_pass(InnerProduct, Propagation::BackwardData, descs)
        })
    }
}

/// Describes the gradients of an inner product's weights and bias. `diff_bias_desc` and
/// `hint_fwd_pd` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_inner_product_backward_weights_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    src_desc: const_dnnl_memory_desc_t,
    diff_weights_desc: const_dnnl_memory_desc_t,
    diff_bias_desc: const_dnnl_memory_desc_t,
    diff_dst_desc: const_dnnl_memory_desc_t,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_backward(primitive_desc, engine, hint_fwd_pd, attr, || {
            let descs = [src_desc, diff_weights_desc, diff_bias_desc, diff_dst_desc];
            gemm_pass(InnerProduct, Propagation::BackwardWeights, descs)
        })
    }
}
