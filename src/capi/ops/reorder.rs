//! The descriptors of reorder.

use super::pass::pass;
use crate::abi::dnnl_status_t;
use crate::capi::boundary::{create, optional};
use crate::capi::desc::{const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t};
use crate::capi::runtime::{dnnl_engine_t, dnnl_primitive_desc_t, shared_engine};
use crate::ops::reorder::Reorder;
use crate::ops::{Problem, Propagation};
use crate::runtime::PrimitiveDesc;

/// Describes a copy into another layout or type, which may also cross between any two engines.
/// Values saturate, and round to nearest even. Dims and strides may be left to run time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_reorder_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    src_desc: const_dnnl_memory_desc_t,
    src_engine: dnnl_engine_t,
    dst_desc: const_dnnl_memory_desc_t,
    dst_engine: dnnl_engine_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create(primitive_desc, "primitive_desc", || {
            let (src, dst) = (
                shared_engine(src_engine, "src_engine")?,
                shared_engine(dst_engine, "dst_engine")?,
            );
            let reorder = Reorder { crosses_host: src.kind() != dst.kind() };
            let problem = pass(reorder, Propagation::Undef, src_desc, dst_desc)?;
            PrimitiveDesc::reorder(src, dst, Problem { attr: optional(attr), ..problem })
        })
    }
}
