//! The functions of logical tensors, and the way between their C and Rust forms.

use super::ask;
use crate::abi::{
    DNNL_GRAPH_UNKNOWN_DIM, DNNL_GRAPH_UNKNOWN_NDIMS, dnnl_data_type_t, dnnl_dim_t,
    dnnl_graph_layout, dnnl_graph_layout_type_t, dnnl_graph_logical_tensor_t,
    dnnl_graph_tensor_property_t, dnnl_status_t,
};
use crate::capi::boundary::{self, arg, boundary, out};
use crate::desc::{DataType, Dims, MAX_RANK};
use crate::error::Result;
use crate::graph::{Layout, LogicalTensor, Property};
use crate::{invalid, require};

const UNKNOWN: [i64; MAX_RANK] = [DNNL_GRAPH_UNKNOWN_DIM; MAX_RANK];

/// # Safety
/// `tensor` is null or readable.
pub(super) unsafe fn logical(tensor: *const dnnl_graph_logical_tensor_t) -> Result<LogicalTensor> {
    use dnnl_graph_layout_type_t as Type;
    // SAFETY: the caller's contract, above.
    let tensor = unsafe { arg(tensor, "a logical tensor")? };
    let rank = usize::try_from(tensor.ndims).ok();
    require!(rank <= Some(MAX_RANK), "a logical tensor cannot have {} dims", tensor.ndims)?;
    let first = |values: &[i64]| Dims::from_iter(values.iter().copied().take(rank.unwrap_or(0)));
    let layout = match tensor.layout_type {
        Type::dnnl_graph_layout_type_undef => Layout::Undef,
        Type::dnnl_graph_layout_type_any => Layout::Any,
        Type::dnnl_graph_layout_type_strided => {
            // SAFETY: the layout's type says which member holds.
            Layout::Strided(first(unsafe { &tensor.layout.strides }))
        }
        // SAFETY: as above.
        Type::dnnl_graph_layout_type_opaque => Layout::Opaque(unsafe { tensor.layout.layout_id }),
        other => return Err(invalid!("{other:?} is not a layout type")),
    };
    let (data_type, property) = (tensor.data_type.try_into()?, tensor.property.try_into()?);
    if property == Property::HostScalar {
        let is_typed = matches!(data_type, DataType::F32 | DataType::S32 | DataType::S64);
        require!(rank == Some(0) && is_typed, "a host scalar has no dims, and is f32, s32 or s64")?;
    }
    Ok(LogicalTensor {
        id: tensor.id,
        data_type,
        dims: rank.map(|_| first(&tensor.dims)),
        layout,
        property,
    })
}

pub(super) fn c_tensor(tensor: &LogicalTensor) -> dnnl_graph_logical_tensor_t {
    use dnnl_graph_layout_type_t as Type;
    let padded = |values: &[i64]| {
        let mut all =
            if tensor.dims.is_some_and(|it| it.is_empty()) { [0; MAX_RANK] } else { UNKNOWN };
        all[..values.len()].copy_from_slice(values);
        all
    };
    let mut layout = dnnl_graph_layout { strides: padded(&[]) };
    let layout_type = match &tensor.layout {
        Layout::Undef => Type::dnnl_graph_layout_type_undef,
        Layout::Any => Type::dnnl_graph_layout_type_any,
        Layout::Strided(strides) => {
            layout.strides = padded(strides);
            Type::dnnl_graph_layout_type_strided
        }
        Layout::Opaque(id) => {
            layout.layout_id = *id;
            Type::dnnl_graph_layout_type_opaque
        }
    };
    dnnl_graph_logical_tensor_t {
        id: tensor.id,
        ndims: tensor.dims.map_or(DNNL_GRAPH_UNKNOWN_NDIMS, |dims| dims.len() as i32),
        dims: padded(&tensor.dims.unwrap_or_default()),
        data_type: tensor.data_type.into(),
        property: tensor.property.into(),
        layout_type,
        layout,
    }
}

/// A whole entry point that describes a tensor whose dims are unknown, and has `complete` add to it.
///
/// # Safety
/// `tensor` is null or writable.
unsafe fn initialize(
    tensor: *mut dnnl_graph_logical_tensor_t,
    (id, data_type, ndims): (usize, dnnl_data_type_t, i32),
    (layout_type, property): (dnnl_graph_layout_type_t, dnnl_graph_tensor_property_t),
    complete: impl FnOnce(LogicalTensor) -> Result<LogicalTensor>,
) -> dnnl_status_t {
    let (dims, layout) = (UNKNOWN, dnnl_graph_layout { strides: UNKNOWN });
    let open =
        dnnl_graph_logical_tensor_t { id, ndims, dims, data_type, property, layout_type, layout };
    // SAFETY: the caller's contract, above.
    boundary(|| unsafe {
        out(tensor, "logical_tensor")?.write(c_tensor(&complete(logical(&open)?)?));
        Ok(())
    })
}

/// Describes a tensor whose dims are unknown. `ndims` may be `DNNL_GRAPH_UNKNOWN_NDIMS`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_logical_tensor_init(
    logical_tensor: *mut dnnl_graph_logical_tensor_t,
    tid: usize,
    dtype: dnnl_data_type_t,
    ndims: i32,
    ltype: dnnl_graph_layout_type_t,
    ptype: dnnl_graph_tensor_property_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { initialize(logical_tensor, (tid, dtype, ndims), (ltype, ptype), Ok) }
}

/// Describes a tensor by its dims. If it is strided and all are known, it is row-major.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_logical_tensor_init_with_dims(
    logical_tensor: *mut dnnl_graph_logical_tensor_t,
    tid: usize,
    dtype: dnnl_data_type_t,
    ndims: i32,
    dims: *const dnnl_dim_t,
    ltype: dnnl_graph_layout_type_t,
    ptype: dnnl_graph_tensor_property_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        initialize(logical_tensor, (tid, dtype, ndims), (ltype, ptype), |open| {
            let tensor = LogicalTensor { dims: Some(boundary::dims(dims, ndims, "dims")?), ..open };
            Ok(if matches!(tensor.layout, Layout::Strided(_)) {
                tensor.row_major()
            } else {
                tensor
            })
        })
    }
}

/// Describes a tensor by its dims and strides. Those of an input may overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_logical_tensor_init_with_strides(
    logical_tensor: *mut dnnl_graph_logical_tensor_t,
    tid: usize,
    dtype: dnnl_data_type_t,
    ndims: i32,
    dims: *const dnnl_dim_t,
    strides: *const dnnl_dim_t,
    ptype: dnnl_graph_tensor_property_t,
) -> dnnl_status_t {
    let ltype = dnnl_graph_layout_type_t::dnnl_graph_layout_type_strided;
    // SAFETY: the module's contract.
    unsafe {
        initialize(logical_tensor, (tid, dtype, ndims), (ltype, ptype), |open| {
            let dims = Some(boundary::dims(dims, ndims, "dims")?);
            let layout = Layout::Strided(boundary::dims(strides, ndims, "strides")?);
            Ok(LogicalTensor { dims, layout, ..open })
        })
    }
}

/// Gives the bytes to allocate, or `SIZE_MAX` while the dims or strides are unknown.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_logical_tensor_get_mem_size(
    logical_tensor: *const dnnl_graph_logical_tensor_t,
    size: *mut usize,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        ask((logical_tensor, "logical_tensor"), size, |it| {
            Ok(logical(it)?.size().unwrap_or(usize::MAX))
        })
    }
}

/// Compares everything, the ids too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_logical_tensor_is_equal(
    lt1: *const dnnl_graph_logical_tensor_t,
    lt2: *const dnnl_graph_logical_tensor_t,
    is_equal: *mut u8,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { ask((lt1, "lt1"), is_equal, |lt1| Ok((logical(lt1)? == logical(lt2)?).into())) }
}
