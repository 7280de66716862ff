//! The problems of the primitives that have one dst, and one src or a list of them.

use std::ffi::c_int;

use super::tensor;
use crate::abi::dnnl_prop_kind_t;
use crate::capi::boundary::{optional, slice};
use crate::capi::desc::const_dnnl_memory_desc_t;
use crate::desc::arg;
use crate::error::Result;
use crate::ops::sources::MAX_SOURCES;
use crate::ops::{Operation, Problem, Propagation};
use crate::require;

/// A problem with src and dst, or in a backward pass with their gradients.
///
/// # Safety
/// Each descriptor is null or a live handle.
pub unsafe fn pass(
    operation: impl Into<Operation>,
    propagation: Propagation,
    src: const_dnnl_memory_desc_t,
    dst: const_dnnl_memory_desc_t,
) -> Result<Problem> {
    let problem = Problem::new(operation, propagation);
    // SAFETY: the caller's contract, above.
    Ok(unsafe {
        if propagation.is_backward() {
            problem
                .output(arg::DIFF_SRC, tensor(src, "diff_src_desc")?)
                .input(arg::DIFF_DST, tensor(dst, "diff_dst_desc")?)
        } else {
            problem
                .input(arg::SRC, tensor(src, "src_desc")?)
                .output(arg::DST, tensor(dst, "dst_desc")?)
        }
    })
}

/// A problem with `n` sources. Resolving makes up a dst that is null.
///
/// # Safety
/// `sources` is null or has `n` elements. Each descriptor is null or a live handle.
pub unsafe fn listed(
    operation: impl Into<Operation>,
    n: c_int,
    sources: *const const_dnnl_memory_desc_t,
    dst: const_dnnl_memory_desc_t,
) -> Result<Problem> {
    let mut problem = Problem::new(operation, Propagation::Undef);
    // SAFETY: the caller's contract, above.
    unsafe {
        for (index, &source) in slice(sources, source_count(n)?, "src_descs")?.iter().enumerate() {
            let name = format!("src_descs[{index}]");
            let source = tensor(source, &name)?;
            require!(!source.is_zero(), "{name} is the zero descriptor")?;
            problem = problem.input(arg::multiple_src(index), source);
        }
        require!(dst.as_ref().is_none_or(|dst| !dst.is_zero()), "dst_desc is the zero descriptor")?;
        Ok(problem.output(arg::DST, optional(dst)))
    }
}

pub fn source_count(n: c_int) -> Result<c_int> {
    require!((1..=MAX_SOURCES).contains(&n), "n is {n}, but must be 1 to {MAX_SOURCES}")?;
    Ok(n)
}

/// The direction of a normalization's backward pass.
pub fn backward(prop_kind: dnnl_prop_kind_t) -> Result<Propagation> {
    let propagation = Propagation::try_from(prop_kind)?;
    require!(
        matches!(propagation, Propagation::Backward | Propagation::BackwardData),
        "prop_kind is {propagation}, but must be backward or backward_data"
    )?;
    Ok(propagation)
}
