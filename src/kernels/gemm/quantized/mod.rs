//! What the kernels that dequantize in their main loops share.

pub mod convert;
pub mod tables;
mod weights;

pub use weights::{aligned, with_weights_as_a};
