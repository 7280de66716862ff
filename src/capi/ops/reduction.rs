//! The descriptors of reduction.

use super::create_forward;
use super::pass::pass;
use crate::abi::{dnnl_alg_kind_t, dnnl_status_t};
use crate::capi::desc::{const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t};
use crate::capi::runtime::{dnnl_engine_t, dnnl_primitive_desc_t};
use crate::desc::Float;
use crate::ops::Propagation;
use crate::ops::reduction::Reduction;

/// Describes a reduction of src along the dims that are 1 in dst. Only the norms use `p` and `eps`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_reduction_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    alg_kind: dnnl_alg_kind_t,
    src_desc: const_dnnl_memory_desc_t,
    dst_desc: const_dnnl_memory_desc_t,
    p: f32,
    eps: f32,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            let reduction =
                Reduction { algorithm: alg_kind.try_into()?, p: Float(p), epsilon: Float(eps) };
            pass(reduction, Propagation::Undef, src_desc, dst_desc)
        })
    }
}
