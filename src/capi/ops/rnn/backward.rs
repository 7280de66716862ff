//! The descriptors of each cell's backward pass.

use std::ffi::c_uint;

use super::{LSTM, PLAIN, WITH_ATTENTION, backward, gated, vanilla};
use crate::abi::{dnnl_alg_kind_t, dnnl_prop_kind_t, dnnl_rnn_direction_t, dnnl_status_t};
use crate::capi::desc::{const_dnnl_memory_desc_t, const_dnnl_primitive_attr_t};
use crate::capi::ops::create_backward;
use crate::capi::runtime::{const_dnnl_primitive_desc_t, dnnl_engine_t, dnnl_primitive_desc_t};
use crate::ops::rnn::Cell;

/// Describes the gradients of `dnnl_vanilla_rnn_forward_primitive_desc_create`'s network. Those of
/// the weights are added to, unless `flags` says to overwrite them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_vanilla_rnn_backward_primitive_desc_create(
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
    diff_src_layer_desc: const_dnnl_memory_desc_t,
    diff_src_iter_desc: const_dnnl_memory_desc_t,
    diff_weights_layer_desc: const_dnnl_memory_desc_t,
    diff_weights_iter_desc: const_dnnl_memory_desc_t,
    diff_bias_desc: const_dnnl_memory_desc_t,
    diff_dst_layer_desc: const_dnnl_memory_desc_t,
    diff_dst_iter_desc: const_dnnl_memory_desc_t,
    flags: c_uint,
    alpha: f32,
    beta: f32,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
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
    let diffs = [
        diff_src_layer_desc,
        diff_src_iter_desc,
        diff_weights_layer_desc,
        diff_weights_iter_desc,
        diff_bias_desc,
        diff_dst_layer_desc,
        diff_dst_iter_desc,
    ];
    // SAFETY: the module's contract.
    unsafe {
        create_backward(primitive_desc, engine, hint_fwd_pd, attr, || {
            backward(
                vanilla(activation, direction, flags, [alpha, beta])?,
                prop_kind,
                PLAIN,
                descs,
                diffs,
            )
        })
    }
}

/// Describes the gradients of `dnnl_lstm_forward_primitive_desc_create`'s network. Those of the
/// weights are added to, unless `flags` says to overwrite them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_lstm_backward_primitive_desc_create(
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
    diff_src_layer_desc: const_dnnl_memory_desc_t,
    diff_src_iter_desc: const_dnnl_memory_desc_t,
    diff_src_iter_c_desc: const_dnnl_memory_desc_t,
    diff_weights_layer_desc: const_dnnl_memory_desc_t,
    diff_weights_iter_desc: const_dnnl_memory_desc_t,
    diff_weights_peephole_desc: const_dnnl_memory_desc_t,
    diff_weights_projection_desc: const_dnnl_memory_desc_t,
    diff_bias_desc: const_dnnl_memory_desc_t,
    diff_dst_layer_desc: const_dnnl_memory_desc_t,
    diff_dst_iter_desc: const_dnnl_memory_desc_t,
    diff_dst_iter_c_desc: const_dnnl_memory_desc_t,
    flags: c_uint,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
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
    let diffs = [
        diff_src_layer_desc,
        diff_src_iter_desc,
        diff_src_iter_c_desc,
        diff_weights_layer_desc,
        diff_weights_iter_desc,
        diff_weights_peephole_desc,
        diff_weights_projection_desc,
        diff_bias_desc,
        diff_dst_layer_desc,
        diff_dst_iter_desc,
        diff_dst_iter_c_desc,
    ];
    // SAFETY: the module's contract.
    unsafe {
        create_backward(primitive_desc, engine, hint_fwd_pd, attr, || {
            backward(gated(Cell::Lstm, direction, flags)?, prop_kind, LSTM, descs, diffs)
        })
    }
}

/// Describes the gradients of `dnnl_gru_forward_primitive_desc_create`'s network. Those of the
/// weights are added to, unless `flags` says to overwrite them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_gru_backward_primitive_desc_create(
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
    diff_src_layer_desc: const_dnnl_memory_desc_t,
    diff_src_iter_desc: const_dnnl_memory_desc_t,
    diff_weights_layer_desc: const_dnnl_memory_desc_t,
    diff_weights_iter_desc: const_dnnl_memory_desc_t,
    diff_bias_desc: const_dnnl_memory_desc_t,
    diff_dst_layer_desc: const_dnnl_memory_desc_t,
    diff_dst_iter_desc: const_dnnl_memory_desc_t,
    flags: c_uint,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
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
    let diffs = [
        diff_src_layer_desc,
        diff_src_iter_desc,
        diff_weights_layer_desc,
        diff_weights_iter_desc,
        diff_bias_desc,
        diff_dst_layer_desc,
        diff_dst_iter_desc,
    ];
    // SAFETY: the module's contract.
    unsafe {
        create_backward(primitive_desc, engine, hint_fwd_pd, attr, || {
            backward(gated(Cell::Gru, direction, flags)?, prop_kind, PLAIN, descs, diffs)
        })
    }
}

/// Describes the gradients of `dnnl_lbr_gru_forward_primitive_desc_create`'s network. Those of the
/// weights are added to, unless `flags` says to overwrite them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_lbr_gru_backward_primitive_desc_create(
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
    diff_src_layer_desc: const_dnnl_memory_desc_t,
    diff_src_iter_desc: const_dnnl_memory_desc_t,
    diff_weights_layer_desc: const_dnnl_memory_desc_t,
    diff_weights_iter_desc: const_dnnl_memory_desc_t,
    diff_bias_desc: const_dnnl_memory_desc_t,
    diff_dst_layer_desc: const_dnnl_memory_desc_t,
    diff_dst_iter_desc: const_dnnl_memory_desc_t,
    flags: c_uint,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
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
    let diffs = [
        diff_src_layer_desc,
        diff_src_iter_desc,
        diff_weights_layer_desc,
        diff_weights_iter_desc,
        diff_bias_desc,
        diff_dst_layer_desc,
        diff_dst_iter_desc,
    ];
    // SAFETY: the module's contract.
    unsafe {
        create_backward(primitive_desc, engine, hint_fwd_pd, attr, || {
            backward(gated(Cell::LbrGru, direction, flags)?, prop_kind, PLAIN, descs, diffs)
        })
    }
}

/// Describes the gradients of `dnnl_augru_forward_primitive_desc_create`'s network. Those of the
/// weights are added to, unless `flags` says to overwrite them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_augru_backward_primitive_desc_create(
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
    diff_src_layer_desc: const_dnnl_memory_desc_t,
    diff_src_iter_desc: const_dnnl_memory_desc_t,
    diff_attention_desc: const_dnnl_memory_desc_t,
    diff_weights_layer_desc: const_dnnl_memory_desc_t,
    diff_weights_iter_desc: const_dnnl_memory_desc_t,
    diff_bias_desc: const_dnnl_memory_desc_t,
    diff_dst_layer_desc: const_dnnl_memory_desc_t,
    diff_dst_iter_desc: const_dnnl_memory_desc_t,
    flags: c_uint,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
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
    let diffs = [
        diff_src_layer_desc,
        diff_src_iter_desc,
        diff_attention_desc,
        diff_weights_layer_desc,
        diff_weights_iter_desc,
        diff_bias_desc,
        diff_dst_layer_desc,
        diff_dst_iter_desc,
    ];
    // SAFETY: the module's contract.
    unsafe {
        create_backward(primitive_desc, engine, hint_fwd_pd, attr, || {
            backward(gated(Cell::Augru, direction, flags)?, prop_kind, WITH_ATTENTION, descs, diffs)
        })
    }
}

/// Describes the gradients of `dnnl_lbr_augru_forward_primitive_desc_create`'s network. Those of
/// the weights are added to, unless `flags` says to overwrite them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_lbr_augru_backward_primitive_desc_create(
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
    diff_src_layer_desc: const_dnnl_memory_desc_t,
    diff_src_iter_desc: const_dnnl_memory_desc_t,
    diff_attention_desc: const_dnnl_memory_desc_t,
    diff_weights_layer_desc: const_dnnl_memory_desc_t,
    diff_weights_iter_desc: const_dnnl_memory_desc_t,
    diff_bias_desc: const_dnnl_memory_desc_t,
    diff_dst_layer_desc: const_dnnl_memory_desc_t,
    diff_dst_iter_desc: const_dnnl_memory_desc_t,
    flags: c_uint,
    hint_fwd_pd: const_dnnl_primitive_desc_t,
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
    let diffs = [
        diff_src_layer_desc,
        diff_src_iter_desc,
        diff_attention_desc,
        diff_weights_layer_desc,
        diff_weights_iter_desc,
        diff_bias_desc,
        diff_dst_layer_desc,
        diff_dst_iter_desc,
    ];
    // SAFETY: the module's contract.
    unsafe {
        create_backward(primitive_desc, engine, hint_fwd_pd, attr, || {
            backward(
                gated(Cell::LbrAugru, direction, flags)?,
                prop_kind,
                WITH_ATTENTION,
                descs,
                diffs,
            )
        })
    }
}
