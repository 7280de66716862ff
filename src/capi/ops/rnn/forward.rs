//! The descriptors of each cell's forward pass.

use std::ffi::c_uint;

use super::{LSTM, PLAIN, WITH_ATTENTION, forward, gated, vanilla};
use crate::abi::{dnnl_alg_kind_t, dnnl_prop_kind_t, dnnl_rnn_direction_t, dnnl_status_t};
use crate::capi::desc::{const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t};
use crate::capi::ops::create_forward;
use crate::capi::runtime::{dnnl_engine_t, dnnl_primitive_desc_t};
use crate::ops::rnn::Cell;

/// Describes a recurrent network of one gate, whose `activation` is ReLU with the slope `alpha`,
/// tanh or logistic. The bias and the first and last states may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_vanilla_rnn_forward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    activation: dnnl_alg_kind_t,
    direction: dnnl_rnn_direction_t,
    src_layer_desc: const_dnnl_memory_desc_t,
    src_iter_desc: const_dnnl_memory_desc_t,
    weights_layer_desc: const_dnnl_memory_desc_t,
    weights_iter_desc: const_dnnl_memory_desc_t,
    bias_desc: const_dnnl_memory_desc_t,
    dst_layer_desc: const_dnnl_memory_desc_t,
    dst_iter_desc: const_dnnl_memory_desc_t,
    flags: c_uint,
    alpha: f32,
    beta: f32,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    let descs = [
        src_layer_desc,
        src_iter_desc,
        weights_layer_desc,
        weights_iter_desc,
        bias_desc,
        dst_layer_desc,
        dst_iter_desc,
    ];
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            forward(vanilla(activation, direction, flags, [alpha, beta])?, prop_kind, PLAIN, descs)
        })
    }
}

/// Describes an LSTM, with the gates input, forget, candidate and output. Peephole and projection
/// weights are optional. The bias and the first and last states may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_lstm_forward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    direction: dnnl_rnn_direction_t,
    src_layer_desc: const_dnnl_memory_desc_t,
    src_iter_desc: const_dnnl_memory_desc_t,
    src_iter_c_desc: const_dnnl_memory_desc_t,
    weights_layer_desc: const_dnnl_memory_desc_t,
    weights_iter_desc: const_dnnl_memory_desc_t,
    weights_peephole_desc: const_dnnl_memory_desc_t,
    weights_projection_desc: const_dnnl_memory_desc_t,
    bias_desc: const_dnnl_memory_desc_t,
    dst_layer_desc: const_dnnl_memory_desc_t,
    dst_iter_desc: const_dnnl_memory_desc_t,
    dst_iter_c_desc: const_dnnl_memory_desc_t,
    flags: c_uint,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    let descs = [
        src_layer_desc,
        src_iter_desc,
        src_iter_c_desc,
        weights_layer_desc,
        weights_iter_desc,
        weights_peephole_desc,
        weights_projection_desc,
        bias_desc,
        dst_layer_desc,
        dst_iter_desc,
        dst_iter_c_desc,
    ];
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            forward(gated(Cell::Lstm, direction, flags)?, prop_kind, LSTM, descs)
        })
    }
}

/// Describes a GRU, with the gates update, reset and candidate. The bias and the first and last
/// states may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_gru_forward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    direction: dnnl_rnn_direction_t,
    src_layer_desc: const_dnnl_memory_desc_t,
    src_iter_desc: const_dnnl_memory_desc_t,
    weights_layer_desc: const_dnnl_memory_desc_t,
    weights_iter_desc: const_dnnl_memory_desc_t,
    bias_desc: const_dnnl_memory_desc_t,
    dst_layer_desc: const_dnnl_memory_desc_t,
    dst_iter_desc: const_dnnl_memory_desc_t,
    flags: c_uint,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    let descs = [
        src_layer_desc,
        src_iter_desc,
        weights_layer_desc,
        weights_iter_desc,
        bias_desc,
        dst_layer_desc,
        dst_iter_desc,
    ];
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            forward(gated(Cell::Gru, direction, flags)?, prop_kind, PLAIN, descs)
        })
    }
}

/// Describes a GRU that resets the state's product with its weights. That product has the fourth
/// bias. The bias and the first and last states may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_lbr_gru_forward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    direction: dnnl_rnn_direction_t,
    src_layer_desc: const_dnnl_memory_desc_t,
    src_iter_desc: const_dnnl_memory_desc_t,
    weights_layer_desc: const_dnnl_memory_desc_t,
    weights_iter_desc: const_dnnl_memory_desc_t,
    bias_desc: const_dnnl_memory_desc_t,
    dst_layer_desc: const_dnnl_memory_desc_t,
    dst_iter_desc: const_dnnl_memory_desc_t,
    flags: c_uint,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    let descs = [
        src_layer_desc,
        src_iter_desc,
        weights_layer_desc,
        weights_iter_desc,
        bias_desc,
        dst_layer_desc,
        dst_iter_desc,
    ];
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            forward(gated(Cell::LbrGru, direction, flags)?, prop_kind, PLAIN, descs)
        })
    }
}

/// Describes a GRU whose update gate is multiplied by one less the attention. The bias and the
/// first and last states may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_augru_forward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    direction: dnnl_rnn_direction_t,
    src_layer_desc: const_dnnl_memory_desc_t,
    src_iter_desc: const_dnnl_memory_desc_t,
    attention_desc: const_dnnl_memory_desc_t,
    weights_layer_desc: const_dnnl_memory_desc_t,
    weights_iter_desc: const_dnnl_memory_desc_t,
    bias_desc: const_dnnl_memory_desc_t,
    dst_layer_desc: const_dnnl_memory_desc_t,
    dst_iter_desc: const_dnnl_memory_desc_t,
    flags: c_uint,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    let descs = [
        src_layer_desc,
        src_iter_desc,
        attention_desc,
        weights_layer_desc,
        weights_iter_desc,
        bias_desc,
        dst_layer_desc,
        dst_iter_desc,
    ];
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            forward(gated(Cell::Augru, direction, flags)?, prop_kind, WITH_ATTENTION, descs)
        })
    }
}

/// Describes a linear-before-reset GRU with attention. The bias and the first and last states may
/// be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_lbr_augru_forward_primitive_desc_create(
    primitive_desc: *mut dnnl_primitive_desc_t,
    engine: dnnl_engine_t,
    prop_kind: dnnl_prop_kind_t,
    direction: dnnl_rnn_direction_t,
    src_layer_desc: const_dnnl_memory_desc_t,
    src_iter_desc: const_dnnl_memory_desc_t,
    attention_desc: const_dnnl_memory_desc_t,
    weights_layer_desc: const_dnnl_memory_desc_t,
    weights_iter_desc: const_dnnl_memory_desc_t,
    bias_desc: const_dnnl_memory_desc_t,
    dst_layer_desc: const_dnnl_memory_desc_t,
    dst_iter_desc: const_dnnl_memory_desc_t,
    flags: c_uint,
    attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    let descs = [
        src_layer_desc,
        src_iter_desc,
        attention_desc,
        weights_layer_desc,
        weights_iter_desc,
        bias_desc,
        dst_layer_desc,
        dst_iter_desc,
    ];
    // SAFETY: the module's contract.
    unsafe {
        create_forward(primitive_desc, engine, attr, || {
            forward(gated(Cell::LbrAugru, direction, flags)?, prop_kind, WITH_ATTENTION, descs)
        })
    }
}
