//! The descriptors of group normalization.

use std::ffi::c_uint;

use super::pass::{backward, pass};
use super::{create_backward, create_forward, forward, tensor};
use crate::abi::{dnnl_dim_t, dnnl_prop_kind_t, dnnl_status_t};
use crate::capi::desc::{const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t};
use crate::capi::runtime::{const_dnnl_primitive_desc_t, dnnl_engine_t, dnnl_primitive_desc_t};
use crate::desc::{Float, arg};
use crate::ops::group_normalization::GroupNormalization;
use crate::ops::normalization::Normalization;

/// Describes the normalization of each sample's channels, in `groups` equal groups. `flags` joins
/// values of `dnnl_normalization_flags_t`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_group_normalization_forward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    src_desc: const_dnnl_memory_desc_t,
    dst_desc: const_dnnl_memory_desc_t,
    groups: dnnl_dim_t,
    epsilon: f32,
    flags: c_uint,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            let normalization = Normalization { epsilon: Float(epsilon), flags };
            let group = GroupNormalization { normalization, groups };
            pass(group, forward(prop_kind)?, src_desc, dst_desc)
        })
    }
}

/// Describes the gradients of group normalization. `hint_fwd_pd` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_group_normalization_backward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    diff_src_desc: const_dnnl_memory_desc_t,
    diff_dst_desc: const_dnnl_memory_desc_t,
    src_desc: const_dnnl_memory_desc_t,
    groups: dnnl_dim_t,
    epsilon: f32,
    flags: c_uint,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_backward(primitive_desc, engine, hint_fwd_pd, attr, || {
            let normalization = Normalization { epsilon: Float(epsilon), flags };
            let group = GroupNormalization { normalization, groups };
            Ok(pass(group, backward(prop_kind)?, diff_src_desc, diff_dst_desc)?
                .input(arg::SRC, tensor(src_desc, "src_desc")?))
        })
    }
}
