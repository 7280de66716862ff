//! The functions of post-ops.

use std::{ffi::c_int, ptr};

use super::const_dnnl_memory_desc_t;
use crate::{
    abi::{dnnl_alg_kind_t, dnnl_data_type_t, dnnl_dim_t, dnnl_primitive_kind_t, dnnl_status_t},
    capi::boundary::{arg, arg_mut, boundary, boundary_or, create, destroy, write_optional},
    desc::{BinaryAlgorithm, Float, MemoryDesc, PostOp, PostOps},
    error::{Error, Result},
    invalid,
};

/// Up to 32 operations that a primitive applies to its result, in order, before it stores it.
pub type dnnl_post_ops_t = *mut PostOps;
pub type const_dnnl_post_ops_t = *const PostOps;

/// Makes an empty list of post-ops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_create(post_ops: *mut dnnl_post_ops_t) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { create(post_ops, "post_ops", || Ok(PostOps::default())) }
}

/// Copies post-ops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_clone(
    post_ops: *mut dnnl_post_ops_t,
    existing_post_ops: const_dnnl_post_ops_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { create(post_ops, "post_ops", || arg(existing_post_ops, "existing_post_ops").cloned()) }
}

/// Frees post-ops that the caller owns. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_destroy(post_ops: dnnl_post_ops_t) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { destroy(post_ops) }
}

/// Returns the number of post-ops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_len(post_ops: const_dnnl_post_ops_t) -> c_int {
    // SAFETY: the module's contract.
    boundary_or(0, || Ok(unsafe { arg(post_ops, "post_ops")? }.0.len() as c_int))
}

/// Returns the kind of a post-op, or `dnnl_undefined_primitive` where there is none. A depthwise
/// one is `dnnl_convolution`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_get_kind(
    post_ops: const_dnnl_post_ops_t,
    index: c_int,
) -> dnnl_primitive_kind_t {
    let none = dnnl_primitive_kind_t::dnnl_undefined_primitive;
    // SAFETY: the module's contract.
    boundary_or(none, || unsafe { entry(post_ops, index) }.map(PostOp::kind))
}

/// Appends `result += scale * (dst - zero_point)`, where dst's old contents are read as
/// `data_type`, or as dst's own type for `dnnl_data_type_undef`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_append_sum(
    post_ops: dnnl_post_ops_t,
    scale: f32,
    zero_point: i32,
    data_type: dnnl_data_type_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        append(post_ops, || {
            Ok(PostOp::Sum { scale: Float(scale), zero_point, data_type: data_type.try_into()? })
        })
    }
}

/// Gets the parameters of a sum post-op. Any output may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_get_params_sum(
    post_ops: const_dnnl_post_ops_t,
    index: c_int,
    scale: *mut f32,
    zero_point: *mut i32,
    data_type: *mut dnnl_data_type_t,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        unsafe {
            let &PostOp::Sum { scale: factor, zero_point: zero, data_type: read_as } =
                entry(post_ops, index)?
            else {
                return Err(is_not("a sum", index));
            };
            write_optional(scale, factor.0);
            write_optional(zero_point, zero);
            write_optional(data_type, read_as.into());
        }
        Ok(())
    })
}

/// Appends an eltwise function, whose `alpha` and `beta` are as for the primitive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_append_eltwise(
    post_ops: dnnl_post_ops_t,
    alg_kind: dnnl_alg_kind_t,
    alpha: f32,
    beta: f32,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        append(post_ops, || {
            let (alpha, beta) = (Float(alpha), Float(beta));
            Ok(PostOp::Eltwise { algorithm: alg_kind.try_into()?, alpha, beta })
        })
    }
}

/// Gets the parameters of an eltwise post-op. Any output may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_get_params_eltwise(
    post_ops: const_dnnl_post_ops_t,
    index: c_int,
    alg_kind: *mut dnnl_alg_kind_t,
    alpha: *mut f32,
    beta: *mut f32,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        unsafe {
            let &PostOp::Eltwise { algorithm, alpha: a, beta: b } = entry(post_ops, index)? else {
                return Err(is_not("an eltwise", index));
            };
            write_optional(alg_kind, algorithm.into());
            write_optional(alpha, a.0);
            write_optional(beta, b.0);
        }
        Ok(())
    })
}

/// Appends `result = op(result, src1)`. Each execution passes src1, which may broadcast, as
/// `DNNL_ARG_ATTR_MULTIPLE_POST_OP(index) | DNNL_ARG_SRC_1`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_append_binary(
    post_ops: dnnl_post_ops_t,
    alg_kind: dnnl_alg_kind_t,
    src1_desc: const_dnnl_memory_desc_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { dnnl_post_ops_append_binary_v2(post_ops, alg_kind, src1_desc, ptr::null()) }
}

/// As `dnnl_post_ops_append_binary`. `src2_desc` is the condition of `dnnl_binary_select`, and is
/// ignored for other algorithms.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_append_binary_v2(
    post_ops: dnnl_post_ops_t,
    alg_kind: dnnl_alg_kind_t,
    src1_desc: const_dnnl_memory_desc_t,
    src2_desc: const_dnnl_memory_desc_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        append(post_ops, || {
            let (algorithm, src1) = (alg_kind.try_into()?, arg(src1_desc, "src1_desc")?);
            let src2 = match algorithm {
                BinaryAlgorithm::Select => arg(src2_desc, "select's src2_desc")?,
                _ => MemoryDesc::zero(),
            };
            Ok(PostOp::Binary { algorithm, src1: src1.clone().into(), src2: src2.clone().into() })
        })
    }
}

/// As `dnnl_post_ops_get_params_binary_v2`, without src2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_get_params_binary(
    post_ops: const_dnnl_post_ops_t,
    index: c_int,
    alg_kind: *mut dnnl_alg_kind_t,
    src1_desc: *mut const_dnnl_memory_desc_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        dnnl_post_ops_get_params_binary_v2(post_ops, index, alg_kind, src1_desc, ptr::null_mut())
    }
}

/// Gets the parameters of a binary post-op. Its descriptors are lent. Any output may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_get_params_binary_v2(
    post_ops: const_dnnl_post_ops_t,
    index: c_int,
    alg_kind: *mut dnnl_alg_kind_t,
    src1_desc: *mut const_dnnl_memory_desc_t,
    src2_desc: *mut const_dnnl_memory_desc_t,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        unsafe {
            let PostOp::Binary { algorithm, src1, src2 } = entry(post_ops, index)? else {
                return Err(is_not("a binary", index));
            };
            write_optional(alg_kind, (*algorithm).into());
            write_optional(src1_desc, src1.as_ref());
            write_optional(src2_desc, src2.as_ref());
        }
        Ok(())
    })
}

/// Appends a PReLU, whose f32 slopes vary along the dims in `mask`. Each execution passes them as
/// `DNNL_ARG_ATTR_MULTIPLE_POST_OP(index) | DNNL_ARG_WEIGHTS`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_append_prelu(
    post_ops: dnnl_post_ops_t,
    mask: c_int,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { append(post_ops, || Ok(PostOp::Prelu { mask })) }
}

/// Gets the parameters of a PReLU post-op. Any output may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_get_params_prelu(
    post_ops: const_dnnl_post_ops_t,
    index: c_int,
    mask: *mut c_int,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        unsafe {
            let &PostOp::Prelu { mask: dims } = entry(post_ops, index)? else {
                return Err(is_not("a PReLU", index));
            };
            write_optional(mask, dims);
        }
        Ok(())
    })
}

/// Appends a square depthwise convolution. Each execution passes its weights and bias with
/// `DNNL_ARG_ATTR_POST_OP_DW`. A `bias_data_type` of `dnnl_data_type_undef` means no bias.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_append_dw(
    post_ops: dnnl_post_ops_t,
    weights_data_type: dnnl_data_type_t,
    bias_data_type: dnnl_data_type_t,
    dst_data_type: dnnl_data_type_t,
    kernel_size: dnnl_dim_t,
    stride_size: dnnl_dim_t,
    padding_l_size: dnnl_dim_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        append(post_ops, || {
            Ok(PostOp::Depthwise {
                weights: weights_data_type.try_into()?,
                bias: bias_data_type.try_into()?,
                dst: dst_data_type.try_into()?,
                kernel: kernel_size,
                stride: stride_size,
                padding: padding_l_size,
            })
        })
    }
}

/// Gets the parameters of a depthwise post-op. Any output may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_post_ops_get_params_dw(
    post_ops: const_dnnl_post_ops_t,
    index: c_int,
    weights_data_type: *mut dnnl_data_type_t,
    bias_data_type: *mut dnnl_data_type_t,
    dst_data_type: *mut dnnl_data_type_t,
    kernel_size: *mut dnnl_dim_t,
    stride_size: *mut dnnl_dim_t,
    padding_l_size: *mut dnnl_dim_t,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        unsafe {
            let &PostOp::Depthwise { weights, bias, dst, kernel, stride, padding } =
                entry(post_ops, index)?
            else {
                return Err(is_not("a depthwise", index));
            };
            write_optional(weights_data_type, weights.into());
            write_optional(bias_data_type, bias.into());
            write_optional(dst_data_type, dst.into());
            write_optional(kernel_size, kernel);
            write_optional(stride_size, stride);
            write_optional(padding_l_size, padding);
        }
        Ok(())
    })
}

/// A whole appender. `make` runs first, since it may read a descriptor that `post_ops` lent.
unsafe fn append(
    post_ops: dnnl_post_ops_t,
    make: impl FnOnce() -> Result<PostOp>,
) -> dnnl_status_t {
    boundary(|| {
        let post_op = make()?;
        // SAFETY: the module's contract.
        unsafe { arg_mut(post_ops, "post_ops")? }.append(post_op)
    })
}

unsafe fn entry<'a>(post_ops: const_dnnl_post_ops_t, index: c_int) -> Result<&'a PostOp> {
    // SAFETY: the module's contract.
    let PostOps(entries) = unsafe { arg(post_ops, "post_ops")? };
    let entry = usize::try_from(index).ok().and_then(|index| entries.get(index));
    entry.ok_or_else(|| invalid!("there is no post-op {index} among {}", entries.len()))
}

fn is_not(kind: &str, index: c_int) -> Error {
    invalid!("post-op {index} is not {kind} post-op")
}
