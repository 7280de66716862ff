//! The functions that create each primitive descriptor.

mod batch_normalization;
mod binary;
mod concat;
mod convolution;
mod eltwise;
mod gemm;
mod group_normalization;
mod inner_product;
mod layer_normalization;
mod lrn;
mod matmul;
mod pass;
mod pooling;
mod prelu;
mod reduction;
mod reorder;
mod resampling;
mod rnn;
mod shuffle;
mod softmax;
mod sum;

use super::boundary::{arg, dims, optional, optional_dims};
use super::desc::{const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t};
use super::runtime::{
    const_dnnl_primitive_desc_t, create_primitive_desc, dnnl_engine_t, dnnl_primitive_desc_t,
};
use crate::abi::{dnnl_dim_t, dnnl_prop_kind_t, dnnl_status_t};
use crate::desc::MemoryDesc;
use crate::error::Result;
use crate::ops::{Operation, Problem, Propagation, Tensors, Window};
use crate::require;

/// A whole entry point that makes the descriptor of the problem that `build` gives.
/// # Safety
/// Each pointer is null, or valid as `dnnl.h` describes.
unsafe fn create_forward(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    attr: const_dnnl_primitive_attr_t,
    build: impl FnOnce() -> Result<Problem>,
) -> dnnl_status_t {
    // SAFETY: the caller's contract, above.
    unsafe {
        create_primitive_desc(primitive_desc, engine, || {
            Ok(Problem { attr: optional(attr), ..build()? })
        })
    }
}

/// As [`create_forward`], with the forward descriptor that the caller may pass as a hint.
/// # Safety
/// Each pointer is null, or valid as `dnnl.h` describes.
unsafe fn create_backward(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
    attr: const_dnnl_primitive_attr_t,
    build: impl FnOnce() -> Result<Problem>,
) -> dnnl_status_t {
    // SAFETY: the caller's contract, above.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            let problem = build()?;
            let hint = hint_fwd_pd.as_ref().map(|hint| Box::new(hint.problem().clone()));
            if let Some(hint) = &hint {
                let (name, hinted) = (problem.operation.name(), hint.operation.name());
                require!(name == hinted, "{name}: hint_fwd_pd is of another primitive, {hinted}")?;
            }
            Ok(Problem { hint, ..problem })
        })
    }
}

fn forward(prop_kind: dnnl_prop_kind_t) -> Result<Propagation> {
    let propagation = Propagation::try_from(prop_kind)?;
    require!(
        matches!(propagation, Propagation::ForwardTraining | Propagation::ForwardInference),
        "prop_kind is {propagation}, but must be forward_training or forward_inference"
    )?;
    Ok(propagation)
}

/// A copy of a descriptor that must be there.
/// # Safety
/// `desc` is null or a live handle.
unsafe fn tensor(desc: const_dnnl_memory_desc_t, name: &str) -> Result<MemoryDesc> {
    // SAFETY: the caller's contract, above.
    unsafe { arg(desc, name) }.cloned()
}

/// The window over a tensor of `rank` dims. Null dilations are zeros, and a null right padding
/// equals the left.
/// # Safety
/// Each pointer is null or has `rank - 2` elements.
unsafe fn window(
    rank: usize,
    strides: *const dnnl_dim_t,
    dilations: *const dnnl_dim_t,
    padding_l: *const dnnl_dim_t,
    padding_r: *const dnnl_dim_t,
) -> Result<Window> {
    let count = rank.saturating_sub(2);
    let zeros = || std::iter::repeat_n(0, count).collect();
    // SAFETY: the caller's contract, above.
    unsafe {
        let padding_left = dims(padding_l, count, "padding_l")?;
        Ok(Window {
            strides: dims(strides, count, "strides")?,
            dilations: optional_dims(dilations, count, "dilations")?.unwrap_or_else(zeros),
            padding_left,
            padding_right: optional_dims(padding_r, count, "padding_r")?.unwrap_or(padding_left),
        })
    }
}

/// A pass of a GEMM-like primitive, from its src, weights, bias and dst, or their gradients.
/// # Safety
/// Each descriptor is null or a live handle.
unsafe fn gemm_pass(
    operation: impl Into<Operation>,
    propagation: Propagation,
    descs: [const_dnnl_memory_desc_t; 4],
) -> Result<Problem> {
    let mut problem = Problem::new(operation, propagation);
    for ((id, usage), desc) in Tensors::of(&problem).with_usages().into_iter().zip(descs) {
        // SAFETY: the caller's contract, above. Resolving reports a null one that is required.
        problem.set(id, unsafe { optional(desc) }, usage);
    }
    Ok(problem)
}
