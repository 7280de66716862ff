//! The functions that make, compare, measure and store memory descriptors.

use std::ffi::{CStr, c_char, c_int};

use crate::{
    abi::dnnl_status_t,
    abi::{dnnl_data_type_t, dnnl_dim_t, dnnl_format_tag_t},
    capi::boundary::{self, arg, boundary, boundary_or, create, destroy, out, slice},
    desc::{BLOB_BYTES, BLOB_HEADER_BYTES, DataType, Dims, Encoding, Grouping, MemoryDesc, Sparse},
    error::Result,
    invalid, require,
};

/// A tensor's shape, type and layout.
pub type dnnl_memory_desc_t = *mut MemoryDesc;
pub type const_dnnl_memory_desc_t = *const MemoryDesc;

/// Describes a dense tensor in the layout that `tag` names. No dims, or `dnnl_format_tag_undef`,
/// give the zero descriptor, which stands for an absent tensor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_create_with_tag(
    memory_desc: *mut dnnl_memory_desc_t,
    ndims: c_int,
    dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
    tag: dnnl_format_tag_t,
) -> dnnl_status_t {
    let make = |dims: Dims, data_type| MemoryDesc::from_tag(&dims, data_type, tag);
    let ndims = if tag == dnnl_format_tag_t::dnnl_format_tag_undef { 0 } else { ndims };
    // SAFETY: the module's contract.
    unsafe { create_tensor(memory_desc, ndims, dims, data_type, make) }
}

/// As `dnnl_memory_desc_create_with_tag`, for a layout in the letters of a verbose line, such as
/// "acdb" or "aBcd8b". It need not have a tag.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anydnn_memory_desc_create_with_layout(
    memory_desc: *mut dnnl_memory_desc_t,
    ndims: c_int,
    dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
    layout: *const c_char,
) -> dnnl_status_t {
    let make = |dims: Dims, data_type| {
        require!(!layout.is_null(), "layout is null")?;
        // SAFETY: the module's contract.
        let letters = unsafe { CStr::from_ptr(layout) }.to_string_lossy();
        MemoryDesc::with_layout(&dims, data_type, &letters.parse()?)
    };
    // SAFETY: the module's contract.
    unsafe { create_tensor(memory_desc, ndims, dims, data_type, make) }
}

/// Describes a tensor by the elements between neighbours along each dim. Strides may leave gaps but
/// not overlap. Null `strides` mean dense, with the last dim innermost.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_create_with_strides(
    memory_desc: *mut dnnl_memory_desc_t,
    ndims: c_int,
    dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
    strides: *const dnnl_dim_t,
) -> dnnl_status_t {
    let make = |dims: Dims, data_type| {
        // SAFETY: the module's contract.
        match unsafe { boundary::optional_dims(strides, ndims, "strides")? } {
            Some(strides) => MemoryDesc::from_strides(&dims, data_type, &strides),
            None => MemoryDesc::with_default_strides(&dims, data_type),
        }
    };
    // SAFETY: the module's contract.
    unsafe { create_tensor(memory_desc, ndims, dims, data_type, make) }
}

/// Describes a sparse matrix in three buffers: `nnz` values, their columns, and where each row
/// starts, with one more entry for the end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_create_with_csr_encoding(
    memory_desc: *mut dnnl_memory_desc_t,
    ndims: c_int,
    dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
    nnz: dnnl_dim_t,
    indices_dt: dnnl_data_type_t,
    pointers_dt: dnnl_data_type_t,
) -> dnnl_status_t {
    let make = |dims: Dims, data_type| {
        let encoding =
            Encoding::Csr { indices: indices_dt.try_into()?, pointers: pointers_dt.try_into()? };
        MemoryDesc::sparse(&dims, data_type, Sparse { encoding, nonzeros: nnz })
    };
    // SAFETY: the module's contract.
    unsafe { create_tensor(memory_desc, ndims, dims, data_type, make) }
}

/// Describes a sparse matrix as a buffer of `nnz` values, then one of coordinates for each dim.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_create_with_coo_encoding(
    memory_desc: *mut dnnl_memory_desc_t,
    ndims: c_int,
    dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
    nnz: dnnl_dim_t,
    indices_dt: dnnl_data_type_t,
) -> dnnl_status_t {
    let make = |dims: Dims, data_type| {
        let encoding = Encoding::Coo { indices: indices_dt.try_into()? };
        MemoryDesc::sparse(&dims, data_type, Sparse { encoding, nonzeros: nnz })
    };
    // SAFETY: the module's contract.
    unsafe { create_tensor(memory_desc, ndims, dims, data_type, make) }
}

/// Describes `group_count` matrices that lie one after another, and differ in the dim
/// `variable_dim_idx`: 0 for row-major ones, 1 for column-major ones. That dim holds their total.
/// Buffer 0 has the values. Buffer 1 has where each matrix ends along that dim, as s32.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_create_with_grouped_encoding(
    memory_desc: *mut dnnl_memory_desc_t,
    ndims: c_int,
    dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
    variable_dim_idx: c_int,
    group_count: dnnl_dim_t,
    offsets_dt: dnnl_data_type_t,
) -> dnnl_status_t {
    let make = |dims: Dims, data_type| {
        let variable_dim = usize::try_from(variable_dim_idx)
            .map_err(|_| invalid!("variable_dim_idx must be 0 or 1, not {variable_dim_idx}"))?;
        let grouping = Grouping { variable_dim, groups: group_count };
        let desc = MemoryDesc::grouped(&dims, data_type, grouping)?;
        let offsets = DataType::try_from(offsets_dt)?;
        require!(offsets == DataType::S32, "offsets_dt must be s32, not {offsets}").map(|()| desc)
    };
    // SAFETY: the module's contract.
    unsafe { create_tensor(memory_desc, ndims, dims, data_type, make) }
}

/// Describes a sparse tensor in oneDNN's packed CPU format. No primitive accepts one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_create_with_packed_encoding(
    memory_desc: *mut dnnl_memory_desc_t,
    ndims: c_int,
    dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
    nnz: dnnl_dim_t,
) -> dnnl_status_t {
    let make = |dims: Dims, data_type| {
        let encoding = Encoding::Packed;
        MemoryDesc::sparse(&dims, data_type, Sparse { encoding, nonzeros: nnz })
    };
    // SAFETY: the module's contract.
    unsafe { create_tensor(memory_desc, ndims, dims, data_type, make) }
}

/// Describes one value that stays on the host and is passed with each execution.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_create_host_scalar(
    memory_desc: *mut dnnl_memory_desc_t,
    data_type: dnnl_data_type_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { create(memory_desc, "memory_desc", || MemoryDesc::host_scalar(data_type.try_into()?)) }
}

/// Describes the box of `dims` that starts at `offsets` in the parent's storage. It must start on a
/// whole block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_create_submemory(
    memory_desc: *mut dnnl_memory_desc_t,
    parent_memory_desc: const_dnnl_memory_desc_t,
    dims: *const dnnl_dim_t,
    offsets: *const dnnl_dim_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create(memory_desc, "memory_desc", || {
            let parent = arg(parent_memory_desc, "parent_memory_desc")?;
            let rank = parent.rank();
            parent.submemory(slice(dims, rank, "dims")?, slice(offsets, rank, "offsets")?)
        })
    }
}

/// Describes the same storage with other dims. Dims of 1 may be added or dropped. Dims that are not
/// blocked may be split, or joined where they are dense and in order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_reshape(
    out_memory_desc: *mut dnnl_memory_desc_t,
    in_memory_desc: const_dnnl_memory_desc_t,
    ndims: c_int,
    dims: *const dnnl_dim_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create(out_memory_desc, "out_memory_desc", || {
            arg(in_memory_desc, "in_memory_desc")?.reshape(&boundary::dims(dims, ndims, "dims")?)
        })
    }
}

/// Describes the same storage with dim `d` renamed to dim `permutation[d]`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_permute_axes(
    out_memory_desc: *mut dnnl_memory_desc_t,
    in_memory_desc: const_dnnl_memory_desc_t,
    permutation: *const c_int,
) -> dnnl_status_t {
    let position = |&to| usize::try_from(to).map_err(|_| invalid!("permutation has the dim {to}"));
    // SAFETY: the module's contract.
    unsafe {
        create(out_memory_desc, "out_memory_desc", || {
            let desc = arg(in_memory_desc, "in_memory_desc")?;
            let permutation = slice(permutation, desc.rank(), "permutation")?;
            desc.permute(&permutation.iter().map(position).collect::<Result<Vec<_>>>()?)
        })
    }
}

/// Copies a memory descriptor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_clone(
    memory_desc: *mut dnnl_memory_desc_t,
    existing_memory_desc: const_dnnl_memory_desc_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create(memory_desc, "memory_desc", || {
            arg(existing_memory_desc, "existing_memory_desc").cloned()
        })
    }
}

/// Frees a memory descriptor that the caller owns. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_destroy(
    memory_desc: dnnl_memory_desc_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { destroy(memory_desc) }
}

/// Stores a descriptor as bytes that every later anyDNN opens, on any machine. With a null `blob`,
/// sets `*size` to the bytes needed; otherwise `*size` is the room in `blob`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_get_blob(
    blob: *mut u8,
    size: *mut usize,
    memory_desc: const_dnnl_memory_desc_t,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let (desc, room) = unsafe { (arg(memory_desc, "memory_desc")?, out(size, "size")?) };
        if blob.is_null() {
            room.write(BLOB_BYTES);
            return Ok(());
        }
        // SAFETY: the module's contract.
        let room = unsafe { room.assume_init() };
        require!(room >= BLOB_BYTES, "blob has {room} bytes, but needs {BLOB_BYTES}")?;
        // SAFETY: the module's contract.
        unsafe { blob.copy_from_nonoverlapping(desc.to_blob().as_ptr(), BLOB_BYTES) };
        Ok(())
    })
}

/// Opens a blob from `dnnl_memory_desc_get_blob`. A damaged one is refused, and so is one that
/// oneDNN wrote.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_create_with_blob(
    memory_desc: *mut dnnl_memory_desc_t,
    blob: *const u8,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create(memory_desc, "memory_desc", || {
            let length = MemoryDesc::blob_length(slice(blob, BLOB_HEADER_BYTES, "blob")?)?;
            MemoryDesc::from_blob(slice(blob, length, "blob")?)
        })
    }
}

/// Returns 1 if two descriptors are equal, else 0. The stride of a dim of 1 does not count.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_equal(
    lhs: const_dnnl_memory_desc_t,
    rhs: const_dnnl_memory_desc_t,
) -> c_int {
    // SAFETY: the module's contract.
    let both = unsafe { lhs.as_ref().zip(rhs.as_ref()) };
    boundary_or(false, || Ok(both.map_or(lhs == rhs, |(lhs, rhs)| lhs.is_equivalent(rhs)))).into()
}

/// Returns the bytes of a tensor, with its padding and the gaps of its strides, but without a sub-
/// memory's offset. That is 0 for format `any`, and `DNNL_RUNTIME_SIZE_VAL` where a dim or a stride
/// is `DNNL_RUNTIME_DIM_VAL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_get_size(memory_desc: const_dnnl_memory_desc_t) -> usize {
    // SAFETY: the module's contract.
    unsafe { dnnl_memory_desc_get_size_v2(memory_desc, 0) }
}

/// As `dnnl_memory_desc_get_size`, for buffer `index` of a sparse tensor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_get_size_v2(
    memory_desc: const_dnnl_memory_desc_t,
    index: c_int,
) -> usize {
    boundary_or(0, || {
        // SAFETY: the module's contract.
        let desc = unsafe { arg(memory_desc, "memory_desc")? };
        Ok(usize::try_from(index).map_or(0, |index| desc.handle_size(index)))
    })
}

/// Returns the bytes of one element, which is 1 for a 4-bit type, or `(size_t)-1` for a value that
/// is no type.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_data_type_size(data_type: dnnl_data_type_t) -> usize {
    boundary_or(usize::MAX, || match DataType::try_from(data_type)? {
        DataType::Undef => Err(invalid!("the data type undef has no size")),
        data_type => Ok((data_type.bits() as usize).div_ceil(8)),
    })
}

/// What the creators that take dims share. With no dims, nothing else is looked at.
unsafe fn create_tensor(
    memory_desc: *mut dnnl_memory_desc_t,
    ndims: c_int,
    dims: *const dnnl_dim_t,
    data_type: dnnl_data_type_t,
    make: impl FnOnce(Dims, DataType) -> Result<MemoryDesc>,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create(memory_desc, "memory_desc", || match ndims {
            0 => Ok(MemoryDesc::default()),
            _ => {
                let desc = make(boundary::dims(dims, ndims, "dims")?, data_type.try_into()?)?;
                desc.require_rows_on_bytes().map(|()| desc)
            }
        })
    }
}
