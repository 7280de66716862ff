//! The descriptors of local response normalization.

use super::pass::pass;
use super::{create_backward, create_forward, forward, tensor};
use crate::abi::{dnnl_alg_kind_t, dnnl_dim_t, dnnl_prop_kind_t, dnnl_status_t};
use crate::capi::desc::{const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t};
use crate::capi::runtime::{const_dnnl_primitive_desc_t, dnnl_engine_t, dnnl_primitive_desc_t};
use crate::desc::{Float, arg};
use crate::ops::Propagation;
use crate::ops::lrn::Lrn;

/// Describes `src * pow(k + alpha * mean, -beta)`, where `mean` is that of the squares in a window
/// of `local_size` channels, or of that size in each spatial dim. It needs no workspace.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_lrn_forward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    alg_kind: dnnl_alg_kind_t,
    src_desc: const_dnnl_memory_desc_t,
    dst_desc: const_dnnl_memory_desc_t,
    local_size: dnnl_dim_t,
    alpha: f32,
    beta: f32,
    k: f32,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            let [alpha, beta, k] = [alpha, beta, k].map(Float);
            let lrn = Lrn { algorithm: alg_kind.try_into()?, local_size, alpha, beta, k };
            pass(lrn, forward(prop_kind)?, src_desc, dst_desc)
        })
    }
}

/// Describes the gradient of local response normalization. `hint_fwd_pd` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_lrn_backward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    alg_kind: dnnl_alg_kind_t,
    diff_src_desc: const_dnnl_memory_desc_t,
    diff_dst_desc: const_dnnl_memory_desc_t,
    src_desc: const_dnnl_memory_desc_t,
    local_size: dnnl_dim_t,
    alpha: f32,
    beta: f32,
    k: f32,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_backward(primitive_desc, engine, hint_fwd_pd, attr, || {
            let [alpha, beta, k] = [alpha, beta, k].map(Float);
            let lrn = Lrn { algorithm: alg_kind.try_into()?, local_size, alpha, beta, k };
            Ok(pass(lrn, Propagation::BackwardData, diff_src_desc, diff_dst_desc)?
                .input(arg::SRC, tensor(src_desc, "src_desc")?))
        })
    }
}
