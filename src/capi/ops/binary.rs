//! The descriptors of binary.

use std::ptr::null;

use super::pass::pass;
use super::{create_forward, tensor};
use crate::abi::{dnnl_alg_kind_t, dnnl_status_t};
use crate::capi::boundary::optional;
use crate::capi::desc::{const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t};
use crate::capi::runtime::{dnnl_engine_t, dnnl_primitive_desc_t};
use crate::desc::arg;
use crate::ops::Propagation;
use crate::ops::binary::Binary;

/// Describes one function of the same element of two tensors. A dim of 1 in either is broadcast.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_binary_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    alg_kind: dnnl_alg_kind_t,
    src0_desc: const_dnnl_memory_desc_t,
    src1_desc: const_dnnl_memory_desc_t,
    dst_desc: const_dnnl_memory_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        dnnl_binary_primitive_desc_create_v2(
            primitive_desc,
            engine,
            alg_kind,
            src0_desc,
            src1_desc,
            null(),
            dst_desc,
            attr,
        )
    }
}

/// As `dnnl_binary_primitive_desc_create`, with the condition of `dnnl_binary_select`, which picks
/// src0 where it is not zero. For other algorithms `src2_desc` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_binary_primitive_desc_create_v2(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    alg_kind: dnnl_alg_kind_t,
    src0_desc: const_dnnl_memory_desc_t,
    src1_desc: const_dnnl_memory_desc_t,
    src2_desc: const_dnnl_memory_desc_t,
    dst_desc: const_dnnl_memory_desc_t,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            let binary = Binary { algorithm: alg_kind.try_into()? };
            Ok(pass(binary, Propagation::Undef, src0_desc, dst_desc)?
                .input(arg::SRC_1, tensor(src1_desc, "src1_desc")?)
                .input(arg::SRC_2, optional(src2_desc)))
        })
    }
}
