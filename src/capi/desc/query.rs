//! The questions that a memory descriptor answers.

use std::ffi::{c_int, c_void};

use super::const_dnnl_memory_desc_t;
use crate::{
    abi::{
        dnnl_data_type_t, dnnl_dims_t, dnnl_format_kind_t, dnnl_query_t, dnnl_sparse_encoding_t,
        dnnl_status_t,
    },
    capi::boundary::{arg, boundary, out},
    desc::{Dims, Format, MAX_RANK, MemoryDesc},
    error::Result,
    invalid, require, unsupported,
};

/// Writes a property of a descriptor to `*result`. An array comes as a `const dnnl_dims_t *` that
/// lives as long as the descriptor. Only a blocked layout has strides and inner blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_query(
    memory_desc: const_dnnl_memory_desc_t,
    what: dnnl_query_t,
    result: *mut c_void,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        unsafe { query(arg(memory_desc, "memory_desc")?, what, result) }
    })
}

/// As `dnnl_memory_desc_query`, and also the encoding, nonzeros and number of buffers. `index`
/// picks the buffer of a sparse tensor whose data type is wanted, and is otherwise 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_memory_desc_query_v2(
    memory_desc: const_dnnl_memory_desc_t,
    what: dnnl_query_t,
    index: c_int,
    result: *mut c_void,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let desc = unsafe { arg(memory_desc, "memory_desc")? };
        let indexed = what == dnnl_query_t::dnnl_query_data_type;
        require!(indexed || index == 0, "{what:?} takes index 0, not {index}")?;
        let sparse = || match desc.format {
            Format::Sparse(sparse) => Ok(sparse),
            _ => Err(invalid!("{what:?} needs a sparse tensor, not {desc}")),
        };
        // SAFETY: the module's contract.
        unsafe {
            match what {
                dnnl_query_t::dnnl_query_data_type => {
                    let data_type = usize::try_from(index).ok().and_then(|i| desc.handle_type(i));
                    let data_type =
                        data_type.ok_or_else(|| invalid!("{desc} has no buffer {index}"))?;
                    answer::<dnnl_data_type_t>(result, data_type.into())
                }
                dnnl_query_t::dnnl_query_sparse_encoding => {
                    answer::<dnnl_sparse_encoding_t>(result, sparse()?.encoding.into())
                }
                dnnl_query_t::dnnl_query_nnz_s64 => answer(result, sparse()?.nonzeros),
                dnnl_query_t::dnnl_query_num_handles_s32 => {
                    answer(result, desc.handle_count() as i32)
                }
                _ => query(desc, what, result),
            }
        }
    })
}

unsafe fn query(desc: &MemoryDesc, what: dnnl_query_t, result: *mut c_void) -> Result<()> {
    use dnnl_query_t as Query;
    static NO_OFFSETS: dnnl_dims_t = [0; MAX_RANK];
    let blocking =
        || desc.blocking().ok_or_else(|| invalid!("{what:?} needs a blocked layout, not {desc}"));
    let lend = |dims: &Dims| dims.as_inner().as_ptr();
    // SAFETY: the module's contract: `result` has the type that `what` names.
    unsafe {
        match what {
            Query::dnnl_query_ndims_s32 => answer(result, desc.rank() as i32),
            Query::dnnl_query_dims => answer(result, lend(&desc.dims)),
            Query::dnnl_query_data_type => {
                answer::<dnnl_data_type_t>(result, desc.data_type.into())
            }
            Query::dnnl_query_submemory_offset_s64 => answer(result, desc.offset),
            Query::dnnl_query_padded_dims => answer(result, lend(&desc.padded_dims)),
            Query::dnnl_query_padded_offsets => answer(result, NO_OFFSETS.as_ptr()),
            Query::dnnl_query_format_kind => answer(result, dnnl_format_kind_t::from(&desc.format)),
            Query::dnnl_query_strides => answer(result, lend(&blocking()?.strides)),
            Query::dnnl_query_inner_nblks_s32 => {
                answer(result, blocking()?.block_sizes.len() as i32)
            }
            Query::dnnl_query_inner_blks => answer(result, lend(&blocking()?.block_sizes)),
            Query::dnnl_query_inner_idxs => answer(result, lend(&blocking()?.block_dims)),
            _ => Err(unsupported!("this query of a memory descriptor does not answer {what:?}")),
        }
    }
}

unsafe fn answer<T>(result: *mut c_void, value: T) -> Result<()> {
    // SAFETY: `result` is null or has room for a `T`, as the caller has checked `what`.
    unsafe { out(result.cast(), "result")? }.write(value);
    Ok(())
}
