//! The descriptors of PReLU.

use super::pass::pass;
use super::{create_backward, create_forward, forward, tensor};
use crate::abi::{dnnl_prop_kind_t, dnnl_status_t};
use crate::capi::desc::{const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t};
use crate::capi::runtime::{const_dnnl_primitive_desc_t, dnnl_engine_t, dnnl_primitive_desc_t};
use crate::desc::arg;
use crate::ops::Propagation;
use crate::ops::prelu::Prelu;

/// Describes a leaky ReLU whose slopes are a tensor of src's rank. A dim of 1 in it is broadcast.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_prelu_forward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    src_desc: const_dnnl_memory_desc_t,
    weights_desc: const_dnnl_memory_desc_t,
    dst_desc: const_dnnl_memory_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            Ok(pass(Prelu, forward(prop_kind)?, src_desc, dst_desc)?
                .input(arg::WEIGHTS, tensor(weights_desc, "weights_desc")?))
        })
    }
}

/// Describes the gradients of PReLU's src and weights. `hint_fwd_pd` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_prelu_backward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    src_desc: const_dnnl_memory_desc_t,
    weights_desc: const_dnnl_memory_desc_t,
    diff_src_desc: const_dnnl_memory_desc_t,
    diff_weights_desc: const_dnnl_memory_desc_t,
    diff_dst_desc: const_dnnl_memory_desc_t,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_backward(primitive_desc, engine, hint_fwd_pd, attr, || {
            Ok(pass(Prelu, Propagation::Backward, diff_src_desc, diff_dst_desc)?
                .input(arg::SRC, tensor(src_desc, "src_desc")?)
                .input(arg::WEIGHTS, tensor(weights_desc, "weights_desc")?)
                .output(arg::DIFF_WEIGHTS, tensor(diff_weights_desc, "diff_weights_desc")?))
        })
    }
}
