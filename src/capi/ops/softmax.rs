//! The descriptors of softmax.

use std::ffi::c_int;

use super::pass::pass;
use super::{create_backward, create_forward, forward, tensor};
use crate::abi::{dnnl_alg_kind_t, dnnl_prop_kind_t, dnnl_status_t};
use crate::capi::desc::{const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t};
use crate::capi::runtime::{const_dnnl_primitive_desc_t, dnnl_engine_t, dnnl_primitive_desc_t};
use crate::desc::arg;
use crate::ops::Propagation;
use crate::ops::softmax::Softmax;

/// Describes softmax, or its logarithm, along one dim. src and dst may be the same memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_softmax_forward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    alg_kind: dnnl_alg_kind_t,
    src_desc: const_dnnl_memory_desc_t,
    dst_desc: const_dnnl_memory_desc_t,
    softmax_axis: c_int,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            let softmax = Softmax::new(alg_kind.try_into()?, softmax_axis);
            pass(softmax, forward(prop_kind)?, src_desc, dst_desc)
        })
    }
}

/// Describes the gradient of softmax, from the forward pass's dst. `hint_fwd_pd` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_softmax_backward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    alg_kind: dnnl_alg_kind_t,
    diff_src_desc: const_dnnl_memory_desc_t,
    diff_dst_desc: const_dnnl_memory_desc_t,
    dst_desc: const_dnnl_memory_desc_t,
    softmax_axis: c_int,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_backward(primitive_desc, engine, hint_fwd_pd, attr, || {
            let softmax = Softmax::new(alg_kind.try_into()?, softmax_axis);
            Ok(pass(softmax, Propagation::BackwardData, diff_src_desc, diff_dst_desc)?
                .input(arg::DST, tensor(dst_desc, "dst_desc")?))
        })
    }
}
