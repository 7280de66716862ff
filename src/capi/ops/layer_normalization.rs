//! The descriptors of layer and RMS normalization.

use std::ffi::c_uint;

use super::pass::{backward, pass};
use super::{create_backward, create_forward, forward, tensor};
use crate::abi::{dnnl_data_type_t, dnnl_prop_kind_t, dnnl_status_t};
use crate::capi::boundary::optional;
use crate::capi::desc::{const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t};
use crate::capi::runtime::{const_dnnl_primitive_desc_t, dnnl_engine_t, dnnl_primitive_desc_t};
use crate::desc::{Float, arg};
use crate::ops::layer_normalization::LayerNormalization;
use crate::ops::normalization::Normalization;

/// Describes the normalization of each row of the last dim. `flags` joins values of
/// `dnnl_normalization_flags_t`. `stat_desc` describes the mean and the variance: where it is null,
/// they follow src's layout.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_layer_normalization_forward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    src_desc: const_dnnl_memory_desc_t,
    dst_desc: const_dnnl_memory_desc_t,
    stat_desc: const_dnnl_memory_desc_t,
    epsilon: f32,
    flags: c_uint,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        dnnl_layer_normalization_forward_primitive_desc_create_v2(
            primitive_desc,
            engine,
            prop_kind,
            src_desc,
            dst_desc,
            stat_desc,
            dnnl_data_type_t::dnnl_f32,
            epsilon,
            flags,
            attr,
        )
    }
}

/// As `dnnl_layer_normalization_forward_primitive_desc_create`, with a scale and shift of another
/// type than f32.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_layer_normalization_forward_primitive_desc_create_v2(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    src_desc: const_dnnl_memory_desc_t,
    dst_desc: const_dnnl_memory_desc_t,
    stat_desc: const_dnnl_memory_desc_t,
    scale_shift_data_type: dnnl_data_type_t,
    epsilon: f32,
    flags: c_uint,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            let normalization = Normalization { epsilon: Float(epsilon), flags };
            let layer = LayerNormalization {
                normalization,
                weights_type: scale_shift_data_type.try_into()?,
                diff_weights_type: scale_shift_data_type.try_into()?,
            };
            Ok(pass(layer, forward(prop_kind)?, src_desc, dst_desc)?
                .input(arg::VARIANCE, optional(stat_desc)))
        })
    }
}

/// Describes the gradients of layer normalization. Only `dnnl_backward` writes those of the scale
/// and shift. `stat_desc` and `hint_fwd_pd` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_layer_normalization_backward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    diff_src_desc: const_dnnl_memory_desc_t,
    diff_dst_desc: const_dnnl_memory_desc_t,
    src_desc: const_dnnl_memory_desc_t,
    stat_desc: const_dnnl_memory_desc_t,
    epsilon: f32,
    flags: c_uint,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        dnnl_layer_normalization_backward_primitive_desc_create_v2(
            primitive_desc,
            engine,
            prop_kind,
            diff_src_desc,
            diff_dst_desc,
            src_desc,
            stat_desc,
            dnnl_data_type_t::dnnl_f32,
            dnnl_data_type_t::dnnl_f32,
            epsilon,
            flags,
            hint_fwd_pd,
            attr,
        )
    }
}

/// As `dnnl_layer_normalization_backward_primitive_desc_create`, with a scale and shift, and
/// gradients of them, of other types than f32.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_layer_normalization_backward_primitive_desc_create_v2(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    diff_src_desc: const_dnnl_memory_desc_t,
    diff_dst_desc: const_dnnl_memory_desc_t,
    src_desc: const_dnnl_memory_desc_t,
    stat_desc: const_dnnl_memory_desc_t,
    diff_scale_shift_data_type: dnnl_data_type_t,
    scale_shift_data_type: dnnl_data_type_t,
    epsilon: f32,
    flags: c_uint,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_backward(primitive_desc, engine, hint_fwd_pd, attr, || {
            let normalization = Normalization { epsilon: Float(epsilon), flags };
            let layer = LayerNormalization {
                normalization,
                weights_type: scale_shift_data_type.try_into()?,
                diff_weights_type: diff_scale_shift_data_type.try_into()?,
            };
            Ok(pass(layer, backward(prop_kind)?, diff_src_desc, diff_dst_desc)?
                .input(arg::SRC, tensor(src_desc, "src_desc")?)
                .input(arg::VARIANCE, optional(stat_desc)))
        })
    }
}
