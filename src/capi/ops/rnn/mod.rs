//! The descriptors of recurrent networks.

mod backward;
mod forward;

use crate::abi::{dnnl_alg_kind_t, dnnl_prop_kind_t, dnnl_rnn_direction_t};
use crate::capi::boundary::optional;
use crate::capi::desc::const_dnnl_memory_desc_t;
use crate::desc::{ArgId, Float, arg};
use crate::error::Result;
use crate::ops::rnn::{Activation, Cell, Rnn, tensors};
use crate::ops::{Problem, Propagation};
use crate::require;

// The tensors of each kind of cell, in the order of its functions' parameters.
const PLAIN: [ArgId; 7] = [
    arg::SRC_LAYER,
    arg::SRC_ITER,
    arg::WEIGHTS_LAYER,
    arg::WEIGHTS_ITER,
    arg::BIAS,
    arg::DST_LAYER,
    arg::DST_ITER,
];
const WITH_ATTENTION: [ArgId; 8] = [
    arg::SRC_LAYER,
    arg::SRC_ITER,
    arg::AUGRU_ATTENTION,
    arg::WEIGHTS_LAYER,
    arg::WEIGHTS_ITER,
    arg::BIAS,
    arg::DST_LAYER,
    arg::DST_ITER,
];
const LSTM: [ArgId; 11] = [
    arg::SRC_LAYER,
    arg::SRC_ITER,
    arg::SRC_ITER_C,
    arg::WEIGHTS_LAYER,
    arg::WEIGHTS_ITER,
    arg::WEIGHTS_PEEPHOLE,
    arg::WEIGHTS_PROJECTION,
    arg::BIAS,
    arg::DST_LAYER,
    arg::DST_ITER,
    arg::DST_ITER_C,
];

fn gated(cell: Cell, direction: dnnl_rnn_direction_t, flags: u32) -> Result<Rnn> {
    Ok(Rnn { cell, direction: direction.try_into()?, activation: None, flags })
}

fn vanilla(
    activation: dnnl_alg_kind_t,
    direction: dnnl_rnn_direction_t,
    flags: u32,
    parameters: [f32; 2],
) -> Result<Rnn> {
    let [alpha, beta] = parameters.map(Float);
    let activation = Some(Activation { algorithm: activation.try_into()?, alpha, beta });
    Ok(Rnn { activation, ..gated(Cell::Vanilla, direction, flags)? })
}

/// # Safety
/// Each descriptor is null or a live handle.
unsafe fn forward<const N: usize>(
    rnn: Rnn,
    prop_kind: dnnl_prop_kind_t,
    ids: [ArgId; N],
    descs: [const_dnnl_memory_desc_t; N],
) -> Result<Problem> {
    let problem = Problem::new(rnn, super::forward(prop_kind)?);
    // SAFETY: the caller's contract, above.
    Ok(unsafe { with_tensors(problem, ids.into_iter().zip(descs)) })
}

/// # Safety
/// Each descriptor is null or a live handle.
unsafe fn backward<const N: usize>(
    rnn: Rnn,
    prop_kind: dnnl_prop_kind_t,
    ids: [ArgId; N],
    descs: [const_dnnl_memory_desc_t; N],
    diffs: [const_dnnl_memory_desc_t; N],
) -> Result<Problem> {
    let propagation = Propagation::try_from(prop_kind)?;
    require!(
        propagation == Propagation::Backward,
        "prop_kind is {propagation}, but must be backward"
    )?;
    let all = ids.into_iter().zip(descs).chain(ids.map(tensors::gradient).into_iter().zip(diffs));
    // SAFETY: the caller's contract, above.
    Ok(unsafe { with_tensors(Problem::new(rnn, propagation), all) })
}

/// # Safety
/// Each descriptor is null or a live handle.
unsafe fn with_tensors(
    mut problem: Problem,
    descs: impl Iterator<Item = (ArgId, const_dnnl_memory_desc_t)>,
) -> Problem {
    for (id, desc) in descs {
        // SAFETY: the caller's contract, above. Resolving reports a null one that is required.
        problem.set(id, unsafe { optional(desc) }, tensors::usage(id, problem.propagation));
    }
    problem
}
