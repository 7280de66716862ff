//! The descriptors of sum.

use std::ffi::c_int;

use super::create_forward;
use super::pass::{listed, source_count};
use crate::abi::dnnl_status_t;
use crate::capi::boundary::slice;
use crate::capi::desc::{const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t};
use crate::capi::runtime::{dnnl_engine_t, dnnl_primitive_desc_t};
use crate::desc::Float;
use crate::ops::sum::Sum;

/// Describes the sum of `n` tensors of one shape, each times its scale. A null `dst_desc` is `any`,
/// of the first source's type. The first source may be dst's memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_sum_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    dst_desc: const_dnnl_memory_desc_t,
    n: c_int,
    scales: *const f32,
    src_descs: *const const_dnnl_memory_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            let scales =
                slice(scales, source_count(n)?, "scales")?.iter().copied().map(Float).collect();
            listed(Sum { scales }, n, src_descs, dst_desc)
        })
    }
}
