//! A file for each primitive: it validates, resolves `any`, and lowers to a kernel family.
//!
//! To add one, implement [`Primitive`] for its parameters, and name it in `operation.rs`.

mod attributes;
pub mod describe;
pub mod epilogue;
pub mod layout;
mod limits;
mod lowering;
mod operation;
mod optional;
mod problem;
mod quantization;
mod query;
mod random;
mod resolve;
mod window;

pub mod attention;
mod contraction;
pub mod convolution;
mod depthwise;
pub mod gemm;
pub mod inner_product;
pub mod matmul;
mod sparse;

pub mod batch_normalization;
pub mod binary;
pub mod concat;
pub mod eltwise;
mod ends;
pub mod group_normalization;
pub mod layer_normalization;
pub mod lrn;
pub mod normalization;
pub mod partition;
pub mod pooling;
pub mod prelu;
pub mod reduction;
pub mod reorder;
pub mod resampling;
pub mod rnn;
pub mod shuffle;
pub mod softmax;
pub mod sources;
pub mod sum;

pub use attributes::Accepted;
pub use contraction::Tensors;
pub use describe::{Description, Fields, describe};
pub use lowering::{Lowering, indices, plan};
pub use operation::{Operation, Primitive};
pub use problem::{Argument, Problem, Propagation, Usage};
pub use query::{Answer, Role, query};
pub use resolve::{complete, resolve};
pub use window::{Slide, Window, spatial_letters};
