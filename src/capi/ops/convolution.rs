//! The descriptors of convolution and deconvolution.

use std::ptr::null;

use super::{create_backward, create_forward, forward, gemm_pass, tensor, window};
use crate::abi::{dnnl_alg_kind_t, dnnl_dim_t, dnnl_prop_kind_t, dnnl_status_t};
use crate::capi::desc::{const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t};
use crate::capi::runtime::{const_dnnl_primitive_desc_t, dnnl_engine_t, dnnl_primitive_desc_t};
use crate::error::Result;
use crate::ops::convolution::{Algorithm, Convolution};
use crate::ops::{Problem, Propagation};
use crate::require;

/// # Safety
/// Each pointer is null, or valid as `dnnl.h` describes.
unsafe fn problem(
    name: &str,
    propagation: Propagation,
    alg_kind: dnnl_alg_kind_t,
    descs: [const_dnnl_memory_desc_t; 4],
    [strides, dilates, padding_l, padding_r]: [*const dnnl_dim_t; 4],
) -> Result<Problem> {
    let algorithm = Algorithm::try_from(alg_kind)?;
    // SAFETY: the caller's contract, above.
    let problem = unsafe {
        let rank = tensor(descs[0], "src_desc or diff_src_desc")?.rank();
        let window = window(rank, strides, dilates, padding_l, padding_r)?;
        gemm_pass(Convolution { algorithm, window }, propagation, descs)?
    };
    require!(problem.operation.name() == name, "{name}: alg_kind cannot be {algorithm}")?;
    Ok(problem)
}

/// Describes a convolution over 1 to 3 spatial dims. Weights with one dim more than src have
/// groups. A dilation of 0 is a dense window. `bias_desc` and `dilates` may be null, and a null
/// `padding_r` equals `padding_l`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_convolution_forward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    alg_kind: dnnl_alg_kind_t,
    src_desc: const_dnnl_memory_desc_t,
    weights_desc: const_dnnl_memory_desc_t,
    bias_desc: const_dnnl_memory_desc_t,
    dst_desc: const_dnnl_memory_desc_t,
    strides: *const dnnl_dim_t,
    dilates: *const dnnl_dim_t,
    padding_l: *const dnnl_dim_t,
    padding_r: *const dnnl_dim_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            let descs = [src_desc, weights_desc, bias_desc, dst_desc];
            let window = [strides, dilates, padding_l, padding_r];
            problem("convolution", forward(prop_kind)?, alg_kind, descs, window)
        })
    }
}

/// Describes the gradient of a convolution's src. `hint_fwd_pd` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_convolution_backward_data_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    alg_kind: dnnl_alg_kind_t,
    diff_src_desc: const_dnnl_memory_desc_t,
    weights_desc: const_dnnl_memory_desc_t,
    diff_dst_desc: const_dnnl_memory_desc_t,
    strides: *const dnnl_dim_t,
    dilates: *const dnnl_dim_t,
    padding_l: *const dnnl_dim_t,
    padding_r: *const dnnl_dim_t,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_backward(primitive_desc, engine, hint_fwd_pd, attr, || {
            let descs = [diff_src_desc, weights_desc, null(), diff_dst_desc];
            let window = [strides, dilates, padding_l, padding_r];
            problem("convolution", Propagation::BackwardData, alg_kind, descs, window)
        })
    }
}

/// Describes the gradients of a convolution's weights and bias. `diff_bias_desc` and `hint_fwd_pd`
/// may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_convolution_backward_weights_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    alg_kind: dnnl_alg_kind_t,
    src_desc: const_dnnl_memory_desc_t,
    diff_weights_desc: const_dnnl_memory_desc_t,
    diff_bias_desc: const_dnnl_memory_desc_t,
    diff_dst_desc: const_dnnl_memory_desc_t,
    strides: *const dnnl_dim_t,
    dilates: *const dnnl_dim_t,
    padding_l: *const dnnl_dim_t,
    padding_r: *const dnnl_dim_t,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_backward(primitive_desc, engine, hint_fwd_pd, attr, || {
            let descs = [src_desc, diff_weights_desc, diff_bias_desc, diff_dst_desc];
            let window = [strides, dilates, padding_l, padding_r];
            problem("convolution", Propagation::BackwardWeights, alg_kind, descs, window)
        })
    }
}

/// Describes a transposed convolution. Its parameters are those of the convolution that would take
/// dst to src, but its weights list dst's channels first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_deconvolution_forward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    alg_kind: dnnl_alg_kind_t,
    src_desc: const_dnnl_memory_desc_t,
    weights_desc: const_dnnl_memory_desc_t,
    bias_desc: const_dnnl_memory_desc_t,
    dst_desc: const_dnnl_memory_desc_t,
    strides: *const dnnl_dim_t,
    dilates: *const dnnl_dim_t,
    padding_l: *const dnnl_dim_t,
    padding_r: *const dnnl_dim_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            let descs = [src_desc, weights_desc, bias_desc, dst_desc];
            let window = [strides, dilates, padding_l, padding_r];
            problem("deconvolution", forward(prop_kind)?, alg_kind, descs, window)
        })
    }
}

/// Describes the gradient of a deconvolution's src. `hint_fwd_pd` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_deconvolution_backward_data_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    alg_kind: dnnl_alg_kind_t,
    diff_src_desc: const_dnnl_memory_desc_t,
    weights_desc: const_dnnl_memory_desc_t,
    diff_dst_desc: const_dnnl_memory_desc_t,
    strides: *const dnnl_dim_t,
    dilates: *const dnnl_dim_t,
    padding_l: *const dnnl_dim_t,
    padding_r: *const dnnl_dim_t,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_backward(primitive_desc, engine, hint_fwd_pd, attr, || {
            let descs = [diff_src_desc, weights_desc, null(), diff_dst_desc];
            let window = [strides, dilates, padding_l, padding_r];
            problem("deconvolution", Propagation::BackwardData, alg_kind, descs, window)
        })
    }
}

/// Describes the gradients of a deconvolution's weights and bias. `diff_bias_desc` and
/// `hint_fwd_pd` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_deconvolution_backward_weights_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    alg_kind: dnnl_alg_kind_t,
    src_desc: const_dnnl_memory_desc_t,
    diff_weights_desc: const_dnnl_memory_desc_t,
    diff_bias_desc: const_dnnl_memory_desc_t,
    diff_dst_desc: const_dnnl_memory_desc_t,
    strides: *const dnnl_dim_t,
    dilates: *const dnnl_dim_t,
    padding_l: *const dnnl_dim_t,
    padding_r: *const dnnl_dim_t,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_backward(primitive_desc, engine, hint_fwd_pd, attr, || {
            let descs = [src_desc, diff_weights_desc, diff_bias_desc, diff_dst_desc];
            let window = [strides, dilates, padding_l, padding_r];
            problem("deconvolution", Propagation::BackwardWeights, alg_kind, descs, window)
        })
    }
}
