//! The descriptors of eltwise.

use super::pass::pass;
use super::{create_backward, create_forward, forward, tensor};
use crate::abi::{dnnl_alg_kind_t, dnnl_prop_kind_t, dnnl_status_t};
use crate::capi::desc::{const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t};
use crate::capi::runtime::{const_dnnl_primitive_desc_t, dnnl_engine_t, dnnl_primitive_desc_t};
use crate::desc::Float;
use crate::ops::Propagation;
use crate::ops::eltwise::Eltwise;

/// Describes one function of each element. src and dst may be the same memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_eltwise_forward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    alg_kind: dnnl_alg_kind_t,
    src_desc: const_dnnl_memory_desc_t,
    dst_desc: const_dnnl_memory_desc_t,
    alpha: f32,
    beta: f32,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            let eltwise =
                Eltwise { algorithm: alg_kind.try_into()?, alpha: Float(alpha), beta: Float(beta) };
            pass(eltwise, forward(prop_kind)?, src_desc, dst_desc)
        })
    }
}

/// Describes the gradient of an eltwise function. `data_desc` is its dst for the algorithms that
/// end in `use_dst_for_bwd`, and otherwise its src. `hint_fwd_pd` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_eltwise_backward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    alg_kind: dnnl_alg_kind_t,
    diff_src_desc: const_dnnl_memory_desc_t,
    diff_dst_desc: const_dnnl_memory_desc_t,
    data_desc: const_dnnl_memory_desc_t,
    alpha: f32,
    beta: f32,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_backward(primitive_desc, engine, hint_fwd_pd, attr, || {
            let eltwise =
                Eltwise { algorithm: alg_kind.try_into()?, alpha: Float(alpha), beta: Float(beta) };
            let data = eltwise.data();
            Ok(pass(eltwise, Propagation::BackwardData, diff_src_desc, diff_dst_desc)?
                .input(data, tensor(data_desc, "data_desc")?))
        })
    }
}
