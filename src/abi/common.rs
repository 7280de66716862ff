//! The types that the primitive API and the Graph API share.

use std::ffi::{c_char, c_int, c_uint, c_void};

use open_enum::open_enum;

/// The most dims that a tensor can have.
pub const DNNL_MAX_NDIMS: usize = 12;

/// An extent, a stride or an offset, in elements.
pub type dnnl_dim_t = i64;

/// One value for each dim. Entries past the rank are not read.
pub type dnnl_dims_t = [dnnl_dim_t; DNNL_MAX_NDIMS];

/// cbindgen:ignore
pub const DNNL_MEMORY_NONE: *mut c_void = std::ptr::null_mut();
/// cbindgen:ignore
pub const DNNL_MEMORY_ALLOCATE: *mut c_void = std::ptr::without_provenance_mut(usize::MAX);

/// How a call ended. After a failure, `anydnn_last_error` names the cause.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_status_t {
    dnnl_success = 0,
    dnnl_out_of_memory = 1,
    /// The call is malformed.
    dnnl_invalid_arguments = 2,
    /// The call is well formed, but this engine cannot run it.
    dnnl_unimplemented = 3,
    /// A primitive descriptor has no further implementation.
    dnnl_last_impl_reached = 4,
    /// The driver or the system failed.
    dnnl_runtime_error = 5,
    dnnl_not_required = 6,
    dnnl_invalid_graph = 7,
    dnnl_invalid_graph_op = 8,
    dnnl_invalid_shape = 9,
    dnnl_invalid_data_type = 10,
}

/// The type of a tensor's elements. Two 4-bit elements share a byte, the first in its low half.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_data_type_t {
    dnnl_data_type_undef = 0,
    dnnl_f16 = 1,
    dnnl_bf16 = 2,
    dnnl_f32 = 3,
    dnnl_s32 = 4,
    dnnl_s8 = 5,
    dnnl_u8 = 6,
    dnnl_f64 = 7,
    /// One byte: zero or not.
    dnnl_boolean = 8,
    dnnl_f8_e5m2 = 9,
    dnnl_f8_e4m3 = 10,
    dnnl_s4 = 11,
    dnnl_u4 = 12,
    /// A power of two, for scales.
    dnnl_e8m0 = 13,
    dnnl_f4_e2m1 = 14,
    dnnl_f4_e3m0 = 15,
    dnnl_s64 = 16,
    dnnl_data_type_max = 0x7fff,
}

/// The narrowest type to which a primitive may convert f32 operands.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_fpmath_mode_t {
    dnnl_fpmath_mode_strict = 0,
    dnnl_fpmath_mode_bf16 = 1,
    dnnl_fpmath_mode_f16 = 2,
    dnnl_fpmath_mode_any = 3,
    dnnl_fpmath_mode_tf32 = 4,
}

/// The type in which a primitive may keep partial sums.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_accumulation_mode_t {
    dnnl_accumulation_mode_strict = 0,
    dnnl_accumulation_mode_relaxed = 1,
    dnnl_accumulation_mode_any = 2,
    dnnl_accumulation_mode_s32 = 3,
    dnnl_accumulation_mode_f32 = 4,
    dnnl_accumulation_mode_f16 = 5,
}

/// Where an engine's memory lives.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_engine_kind_t {
    dnnl_any_engine = 0,
    dnnl_cpu = 1,
    dnnl_gpu = 2,
}

/// Bits that say how a stream runs its work.
#[open_enum(allow_alias)]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_stream_flags_t {
    dnnl_stream_in_order = 0x1,
    dnnl_stream_out_of_order = 0x2,
    dnnl_stream_default_flags = 0x1,
    /// Times each execution. The stream must be in order.
    dnnl_stream_profiling = 0x4,
    dnnl_stream_flags_max = 0x7fff,
}

/// The release of oneDNN whose ABI the library has.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct dnnl_version_t {
    pub major: c_int,
    pub minor: c_int,
    pub patch: c_int,
    /// Names the build.
    pub hash: *const c_char,
    /// A `DNNL_RUNTIME_*` value.
    pub cpu_runtime: c_uint,
    /// A `DNNL_RUNTIME_*` value.
    pub gpu_runtime: c_uint,
}
