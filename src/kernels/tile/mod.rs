//! The library that kernels are written over, and the Rust that fills it in.
//!
//! | File | Has |
//! |---|---|
//! | `scheduler.cl` | Which tile a work-group makes, and its range of K |
//! | `copy.cl`, `swizzle.cl` | A tile's way into local memory, and its layout there |
//! | `pipeline.cl` | The ring of stages |
//! | `fragment.cl` | An accumulator's row and column, and reductions along a row |
//! | `softmax.cl` | Online softmax |
//! | `nvidia/` | The back ends of NVIDIA's matrix units: their instructions, as functions |

pub mod copy;
pub mod fragment;
pub mod nvidia;
pub mod scheduler;

pub const SOFTMAX: &str = include_str!("softmax.cl");
