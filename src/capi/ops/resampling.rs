//! The descriptors of resampling.

use super::pass::pass;
use super::{create_backward, create_forward, forward, tensor};
use crate::abi::{dnnl_alg_kind_t, dnnl_prop_kind_t, dnnl_status_t};
use crate::capi::boundary::{optional, slice};
use crate::capi::desc::{const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t};
use crate::capi::runtime::{const_dnnl_primitive_desc_t, dnnl_engine_t, dnnl_primitive_desc_t};
use crate::desc::{Float, arg};
use crate::ops::resampling::Resampling;
use crate::ops::{Problem, Propagation};

/// Describes a stretch of src's spatial dims to dst's. Where `dst_desc` is null, they are src's
/// times `factors`, rounded down. Otherwise `factors` is not read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_resampling_forward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    alg_kind: dnnl_alg_kind_t,
    factors: *const f32,
    src_desc: const_dnnl_memory_desc_t,
    dst_desc: const_dnnl_memory_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            let src = tensor(src_desc, "src_desc")?;
            let count = if dst_desc.is_null() { src.rank().saturating_sub(2) } else { 0 };
            let factors = slice(factors, count, "factors")?.iter().copied().map(Float).collect();
            let resampling = Resampling::new(alg_kind.try_into()?, factors);
            Ok(Problem::new(resampling, forward(prop_kind)?)
                .input(arg::SRC, src)
                .output(arg::DST, optional(dst_desc)))
        })
    }
}

/// Describes the gradient of resampling. The descriptors give the factors, so `factors` is not
/// read. `hint_fwd_pd` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_resampling_backward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    alg_kind: dnnl_alg_kind_t,
    factors: *const f32,
    diff_src_desc: const_dnnl_memory_desc_t,
    diff_dst_desc: const_dnnl_memory_desc_t,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_backward(primitive_desc, engine, hint_fwd_pd, attr, || {
            let _ = factors;
            let resampling = Resampling::new(alg_kind.try_into()?, Vec::new());
            pass(resampling, Propagation::BackwardData, diff_src_desc, diff_dst_desc)
        })
    }
}
