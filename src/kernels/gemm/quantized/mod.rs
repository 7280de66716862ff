//! What the kernels that dequantize in their main loops share.

pub mod convert;
pub mod tables;
