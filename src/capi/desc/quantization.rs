//! The attributes of quantization: scales, zero points, precomputed reductions and RNN's own.

use std::{ffi::c_int, ptr};

use super::{
    attr::{inspect, set},
    const_dnnl_primitive_attr_t, dnnl_primitive_attr_t,
};
use crate::{
    abi::{dnnl_data_type_t, dnnl_dim_t, dnnl_quantization_mode_t, dnnl_status_t},
    capi::boundary::{arg_mut, boundary, dims, slice, write_optional},
    desc::{Float, Quantization, QuantizationMode, RnnDataQuantization, RnnWeightsQuantization},
    error::Result,
};

/// Gives an argument f32 scales, which each execution passes as `DNNL_ARG_ATTR_SCALES | arg`. Bit
/// `d` of `mask` is set where they vary along dim `d`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_scales_mask(
    attr: dnnl_primitive_attr_t,
    arg: c_int,
    mask: c_int,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        dnnl_primitive_attr_set_scales(attr, arg, mask, 0, ptr::null(), dnnl_data_type_t::dnnl_f32)
    }
}

/// As `dnnl_primitive_attr_set_scales_mask`, with a data type, and with no groups or two: how many
/// neighbours share a scale along each of two dims.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_scales(
    attr: dnnl_primitive_attr_t,
    arg: c_int,
    mask: c_int,
    group_ndims: c_int,
    group_dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        dnnl_primitive_attr_set_scales_v2(attr, arg, mask, group_ndims, group_dims, data_type, 0)
    }
}

/// As `dnnl_primitive_attr_set_scales`. With `is_on_host`, the one scale is a host scalar.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_scales_v2(
    attr: dnnl_primitive_attr_t,
    arg: c_int,
    mask: c_int,
    group_ndims: c_int,
    group_dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
    is_on_host: c_int,
) -> dnnl_status_t {
    let mode = QuantizationMode::Static.into();
    // SAFETY: the module's contract.
    unsafe {
        dnnl_primitive_attr_set_scales_v3(
            attr,
            arg,
            mask,
            group_ndims,
            group_dims,
            data_type,
            is_on_host,
            mode,
        )
    }
}

/// As `dnnl_primitive_attr_set_scales_v2`. In a dynamic mode, the primitive writes the scales.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_scales_v3(
    attr: dnnl_primitive_attr_t,
    arg: c_int,
    mask: c_int,
    group_ndims: c_int,
    group_dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
    is_on_host: c_int,
    qmode: dnnl_quantization_mode_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        set(attr, |attr| {
            let scales = quantization(mask, group_ndims, group_dims, data_type, is_on_host)?;
            attr.set_scales(arg, Quantization { mode: qmode.try_into()?, ..scales })
        })
    }
}

/// Gives an argument s32 zero points, which each execution passes as `DNNL_ARG_ATTR_ZERO_POINTS |
/// arg`. `mask` is as for scales.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_zero_points_mask(
    attr: dnnl_primitive_attr_t,
    arg: c_int,
    mask: c_int,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        dnnl_primitive_attr_set_zero_points(
            attr,
            arg,
            mask,
            0,
            ptr::null(),
            dnnl_data_type_t::dnnl_s32,
        )
    }
}

/// As `dnnl_primitive_attr_set_zero_points_mask`, with groups and a data type. Those of dst are
/// s32, with no groups.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_zero_points(
    attr: dnnl_primitive_attr_t,
    arg: c_int,
    mask: c_int,
    group_ndims: c_int,
    group_dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        dnnl_primitive_attr_set_zero_points_v2(
            attr,
            arg,
            mask,
            group_ndims,
            group_dims,
            data_type,
            0,
        )
    }
}

/// As `dnnl_primitive_attr_set_zero_points`. With `is_on_host`, the one zero point is a host
/// scalar.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_zero_points_v2(
    attr: dnnl_primitive_attr_t,
    arg: c_int,
    mask: c_int,
    group_ndims: c_int,
    group_dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
    is_on_host: c_int,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        set(attr, |attr| {
            let zero_points = quantization(mask, group_ndims, group_dims, data_type, is_on_host)?;
            attr.set_zero_points(arg, zero_points)
        })
    }
}

/// Promises the s32 sums of src over groups, which weights' zero points need. Each execution passes
/// them as `DNNL_ARG_ATTR_PRECOMPUTED_REDUCTIONS | DNNL_ARG_SRC`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_precomputed_reductions(
    attr: dnnl_primitive_attr_t,
    arg: c_int,
    mask: c_int,
    group_ndims: c_int,
    group_dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        set(attr, |attr| {
            let sums = quantization(mask, group_ndims, group_dims, data_type, 0)?;
            attr.set_precomputed_reductions(arg, sums)
        })
    }
}

/// Sets how an int8 RNN's data is quantized: `scale * value + shift`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_rnn_data_qparams(
    attr: dnnl_primitive_attr_t,
    scale: f32,
    shift: f32,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        set(attr, |attr| {
            attr.rnn_data = Some(RnnDataQuantization { scale: Float(scale), shift: Float(shift) });
            Ok(())
        })
    }
}

/// Gets the scale and shift of an RNN's data. Either output may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_rnn_data_qparams(
    attr: const_dnnl_primitive_attr_t,
    scale: *mut f32,
    shift: *mut f32,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        inspect(attr, |attr| {
            write_optional(scale, attr.rnn_data.map_or(1.0, |data| data.scale.0));
            write_optional(shift, attr.rnn_data.map_or(0.0, |data| data.shift.0));
        })
    }
}

/// Sets the scales of an int8 RNN's weights: `count` values, which vary along the dims in `mask`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_rnn_weights_qparams(
    attr: dnnl_primitive_attr_t,
    count: dnnl_dim_t,
    mask: c_int,
    scales: *const f32,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let scales = RnnWeightsQuantization::new(mask, unsafe { slice(scales, count, "scales")? })?;
        // SAFETY: the module's contract.
        unsafe { arg_mut(attr, "attr")? }.rnn_weights = Some(scales);
        Ok(())
    })
}

/// Lends the scales of an RNN's weights, until they are set again. Any output may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_rnn_weights_qparams(
    attr: const_dnnl_primitive_attr_t,
    count: *mut dnnl_dim_t,
    mask: *mut c_int,
    scales: *mut *const f32,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { inspect(attr, |attr| lend_rnn_scales(attr.rnn_weights.as_ref(), count, mask, scales)) }
}

/// Sets the scales of an int8 RNN's projection weights: `count` values, which vary along the dims
/// in `mask`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_rnn_weights_projection_qparams(
    attr: dnnl_primitive_attr_t,
    count: dnnl_dim_t,
    mask: c_int,
    scales: *const f32,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let scales = RnnWeightsQuantization::new(mask, unsafe { slice(scales, count, "scales")? })?;
        // SAFETY: the module's contract.
        unsafe { arg_mut(attr, "attr")? }.rnn_projection_weights = Some(scales);
        Ok(())
    })
}

/// Lends the scales of an RNN's projection weights, until they are set again. Any output may be
/// null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_rnn_weights_projection_qparams(
    attr: const_dnnl_primitive_attr_t,
    count: *mut dnnl_dim_t,
    mask: *mut c_int,
    scales: *mut *const f32,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        inspect(attr, |attr| {
            lend_rnn_scales(attr.rnn_projection_weights.as_ref(), count, mask, scales)
        })
    }
}

unsafe fn quantization(
    mask: c_int,
    group_ndims: c_int,
    group_dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
    is_on_host: c_int,
) -> Result<Quantization> {
    Ok(Quantization {
        mask,
        // SAFETY: the module's contract.
        groups: unsafe { dims(group_dims, group_ndims, "group_dims")? },
        data_type: data_type.try_into()?,
        on_host: is_on_host != 0,
        mode: QuantizationMode::Static,
    })
}

unsafe fn lend_rnn_scales(
    weights: Option<&RnnWeightsQuantization>,
    count: *mut dnnl_dim_t,
    mask: *mut c_int,
    scales: *mut *const f32,
) {
    let values: &[Float] = weights.map_or(&[Float(1.0)], |weights| &weights.scales);
    // SAFETY: the module's contract. A `Float` is an `f32`.
    unsafe {
        write_optional(count, values.len() as dnnl_dim_t);
        write_optional(mask, weights.map_or(0, |weights| weights.mask));
        write_optional(scales, values.as_ptr().cast());
    }
}
