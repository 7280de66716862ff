//! The descriptor of matmul.

use super::{create_forward, gemm_pass};
use crate::abi::dnnl_status_t;
use crate::capi::desc::{const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t};
use crate::capi::runtime::{dnnl_engine_t, dnnl_primitive_desc_t};
use crate::ops::Propagation;
use crate::ops::matmul::Matmul;

/// Describes a product of matrices, which are the last two dims. In the others, and in all of the
/// bias, a dim of 1 broadcasts. Dims and strides may be `DNNL_RUNTIME_DIM_VAL`, or else src or
/// weights may be CSR or COO. A grouped src goes with a grouped dst and a matrix of weights for each
/// group, or with grouped weights and a matrix of dst for each. `bias_desc` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_matmul_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    src_desc: const_dnnl_memory_desc_t,
    weights_desc: const_dnnl_memory_desc_t,
    bias_desc: const_dnnl_memory_desc_t,
    dst_desc: const_dnnl_memory_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            gemm_pass(Matmul, Propagation::Undef, [src_desc, weights_desc, bias_desc, dst_desc])
        })
    }
}
