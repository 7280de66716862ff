//! The descriptors of concat.

use std::ffi::c_int;

use super::create_forward;
use super::pass::listed;
use crate::abi::dnnl_status_t;
use crate::capi::desc::{const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t};
use crate::capi::runtime::{dnnl_engine_t, dnnl_primitive_desc_t};
use crate::ops::concat::Concat;

/// Describes `n` tensors of one type, joined along one dim. A null `dst_desc` is `any`, of that
/// type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_concat_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    dst_desc: const_dnnl_memory_desc_t,
    n: c_int,
    concat_dimension: c_int,
    src_descs: *const const_dnnl_memory_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            listed(Concat { axis: concat_dimension }, n, src_descs, dst_desc)
        })
    }
}
