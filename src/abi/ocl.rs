//! The types of OpenCL interoperation.

use open_enum::open_enum;

/// What a memory object's handle is.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_ocl_interop_memory_kind_t {
    /// A pointer to USM, or to SVM where the platform has no USM.
    dnnl_ocl_interop_usm = 0,
    /// A `cl_mem`.
    dnnl_ocl_interop_buffer = 1,
}
