//! The ids by which an execution names its arguments.

/// A `DNNL_ARG_*` value.
pub type ArgId = i32;
