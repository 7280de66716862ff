//! The types and constants of memory descriptors.

use open_enum::open_enum;

/// cbindgen:ignore
pub const DNNL_RUNTIME_DIM_VAL: i64 = i64::MIN;
/// cbindgen:ignore
pub const DNNL_RUNTIME_SIZE_VAL: usize = DNNL_RUNTIME_DIM_VAL as usize;
/// cbindgen:ignore
pub const DNNL_RUNTIME_F32_VAL: f32 = f32::from_bits(0x7fc0_00d0);
/// cbindgen:ignore
pub const DNNL_RUNTIME_S32_VAL: i32 = i32::MIN;

/// The way in which a memory descriptor gives its layout.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_format_kind_t {
    dnnl_format_kind_undef = 0,
    /// A primitive descriptor will choose the layout.
    dnnl_format_kind_any = 1,
    /// Strides, with or without inner blocks.
    dnnl_blocked = 2,
    dnnl_format_kind_opaque = 3,
    dnnl_format_kind_sparse = 4,
    /// One value that the host passes with each execution.
    dnnl_format_kind_host_scalar = 5,
    dnnl_format_kind_max = 0x7fff,
}

/// How a sparse tensor stores its nonzeros.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_sparse_encoding_t {
    dnnl_sparse_encoding_undef = 0,
    /// Values, column indices and row pointers, in three buffers.
    dnnl_csr = 1,
    dnnl_packed = 2,
    /// Values, then a buffer of coordinates for each dim.
    dnnl_coo = 3,
    /// Dense matrices that differ in one dim, one after another, and then where each ends.
    dnnl_grouped = 4,
}
