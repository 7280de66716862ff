//! The functions of ops.

use std::ffi::{CStr, c_char};

use super::{ask, logical};
use crate::abi::{
    dnnl_graph_logical_tensor_t, dnnl_graph_op_attr_t, dnnl_graph_op_kind_t, dnnl_status_t,
};
use crate::capi::boundary::{arg, arg_mut, boundary, create, destroy, slice};
use crate::desc::Float;
use crate::error::Result;
use crate::graph::{Attribute, Op, Value};
use crate::require;

/// One node of a graph. It is checked when it is added to one.
pub type dnnl_graph_op_t = *mut Op;
pub type const_dnnl_graph_op_t = *const Op;

/// # Safety
/// `pointer` is null or a C string.
unsafe fn text(pointer: *const c_char, name: &str) -> Result<String> {
    // SAFETY: the caller's contract, above.
    Ok(unsafe { arg(pointer, name).map(|_| CStr::from_ptr(pointer))? }.to_string_lossy().into())
}

/// A whole entry point that sets an attribute to what `convert` makes of the caller's values.
///
/// # Safety
/// The module's contract.
unsafe fn set<T>(
    op: dnnl_graph_op_t,
    name: dnnl_graph_op_attr_t,
    (value, count): (*const T, usize),
    convert: impl FnOnce(&[T]) -> Result<Value>,
) -> dnnl_status_t {
    // SAFETY: the caller's contract, above.
    boundary(|| unsafe {
        let (op, name) = (arg_mut(op, "op")?, Attribute::try_from(name)?);
        let count = if name.is_number() { 1 } else { count };
        op.attributes.insert(name, convert(slice(value, count, "value")?)?);
        Ok(())
    })
}

/// Makes an op with no tensors or attributes. Sentences about it quote `verbose_name`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_op_create(
    op: *mut dnnl_graph_op_t,
    id: usize,
    kind: dnnl_graph_op_kind_t,
    verbose_name: *const c_char,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create(op, "op", || {
            let (kind, name) = (kind.try_into()?, text(verbose_name, "verbose_name")?);
            let (inputs, outputs, attributes) = Default::default();
            Ok(Op { id, kind, name, inputs, outputs, attributes })
        })
    }
}

/// Destroys an op, which may be null. A graph has its own copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_op_destroy(op: dnnl_graph_op_t) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { destroy(op) }
}

/// Appends an input.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_op_add_input(
    op: dnnl_graph_op_t,
    input: *const dnnl_graph_logical_tensor_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe {
        logical(input).and_then(|it| arg_mut(op, "op").map(|op| op.inputs.push(it)))
    })
}

/// Appends an output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_op_add_output(
    op: dnnl_graph_op_t,
    output: *const dnnl_graph_logical_tensor_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe {
        logical(output).and_then(|it| arg_mut(op, "op").map(|op| op.outputs.push(it)))
    })
}

/// Sets an attribute that holds one float, or a list of `value_len`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_op_set_attr_f32(
    op: dnnl_graph_op_t,
    name: dnnl_graph_op_attr_t,
    value: *const f32,
    value_len: usize,
) -> dnnl_status_t {
    let convert = |floats: &[f32]| Ok(Value::Floats(floats.iter().copied().map(Float).collect()));
    // SAFETY: the module's contract.
    unsafe { set(op, name, (value, value_len), convert) }
}

/// Sets an attribute that holds a truth value. `value_len` is 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_op_set_attr_bool(
    op: dnnl_graph_op_t,
    name: dnnl_graph_op_attr_t,
    value: *const u8,
    value_len: usize,
) -> dnnl_status_t {
    let convert = |flags: &[u8]| {
        require!(value_len == 1, "value_len is {value_len}, not 1")
            .map(|()| Value::Flag(flags[0] != 0))
    };
    // SAFETY: the module's contract.
    unsafe { set(op, name, (value, value_len), convert) }
}

/// Sets an attribute that holds one integer, or a list of `value_len`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_op_set_attr_s64(
    op: dnnl_graph_op_t,
    name: dnnl_graph_op_attr_t,
    value: *const i64,
    value_len: usize,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { set(op, name, (value, value_len), |ints| Ok(Value::Ints(ints.into()))) }
}

/// Sets an attribute to a C string. `value_len` only has to be positive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_op_set_attr_str(
    op: dnnl_graph_op_t,
    name: dnnl_graph_op_attr_t,
    value: *const c_char,
    value_len: usize,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        set(op, name, (value, 1), |_| {
            require!(value_len > 0, "value_len is 0").and(text(value, "value")).map(Value::Text)
        })
    }
}

/// Gives the id that the op was made with.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_op_get_id(
    op: const_dnnl_graph_op_t,
    id: *mut usize,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { ask((op, "op"), id, |op| Ok(op.id)) }
}

/// Gives the kind that the op was made with.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_op_get_kind(
    op: const_dnnl_graph_op_t,
    kind: *mut dnnl_graph_op_kind_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { ask((op, "op"), kind, |op| Ok(op.kind.into())) }
}
