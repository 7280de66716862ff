//! Brings a GEMM's operands into the form that matrix units load.

mod few_channels;
pub mod groups;
pub mod pack;
mod prepare;
mod quantized;
mod sides;

pub use prepare::{
    check_shape, data_type, has_rows, is_k_major, prepared, prepared_as, prepared_in_slices,
};
pub use quantized::{Quantized, stored};
