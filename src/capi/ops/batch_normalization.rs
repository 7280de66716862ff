//! The descriptors of batch normalization.

use std::ffi::c_uint;

use super::pass::{backward, pass};
use super::{create_backward, create_forward, forward, tensor};
use crate::abi::{dnnl_prop_kind_t, dnnl_status_t};
use crate::capi::desc::{const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t};
use crate::capi::runtime::{const_dnnl_primitive_desc_t, dnnl_engine_t, dnnl_primitive_desc_t};
use crate::desc::{Float, arg};
use crate::ops::batch_normalization::BatchNormalization;
use crate::ops::normalization::Normalization;

/// Describes the normalization of each channel over the whole batch. `flags` joins values of
/// `dnnl_normalization_flags_t`. Training writes the mean and variance, unless they are given.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_batch_normalization_forward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    src_desc: const_dnnl_memory_desc_t,
    dst_desc: const_dnnl_memory_desc_t,
    epsilon: f32,
    flags: c_uint,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            let normalization = Normalization { epsilon: Float(epsilon), flags };
            pass(BatchNormalization { normalization }, forward(prop_kind)?, src_desc, dst_desc)
        })
    }
}

/// Describes the gradients of batch normalization. A fused ReLU reads the workspace of
/// `hint_fwd_pd`. Where that is null, the workspace is taken to have src's layout.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_batch_normalization_backward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    diff_src_desc: const_dnnl_memory_desc_t,
    diff_dst_desc: const_dnnl_memory_desc_t,
    src_desc: const_dnnl_memory_desc_t,
    epsilon: f32,
    flags: c_uint,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_backward(primitive_desc, engine, hint_fwd_pd, attr, || {
            let normalization = Normalization { epsilon: Float(epsilon), flags };
            let batch = BatchNormalization { normalization };
            Ok(pass(batch, backward(prop_kind)?, diff_src_desc, diff_dst_desc)?
                .input(arg::SRC, tensor(src_desc, "src_desc")?))
        })
    }
}
