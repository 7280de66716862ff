//! A file for each primitive: it validates, resolves `any`, and lowers to a kernel family.
//! To add one, declare its parameters in `parameters/`, implement [`Primitive`] for them, and name
//! it in `problem.rs` and `dispatch.rs`.

mod answer;
mod arithmetic;
mod attributes;
pub mod describe;
mod description;
mod dispatch;
mod epilogue;
mod key_range;
pub mod layout;
mod limits;
mod lowering;
mod optional;
mod parameters;
mod planning;
mod primitive;
mod problem;
mod quantization;
mod query;
mod random;
mod resolve;
mod staged;
mod window;

pub mod attention;
pub mod blas;
pub mod convolution;
mod depthwise;
mod gemm;
pub mod grouped;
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
pub mod route;
pub mod scatter;
pub mod shuffle;
pub mod softmax;
pub mod sources;
pub mod sum;
pub mod top_k;

pub use answer::{Answer, Role};
pub use attributes::Accepted;
pub use describe::Fields;
pub use description::{Description, describe};
pub use dispatch::primitive_of;
pub use gemm::Tensors;
pub use lowering::{Lowering, indices};
pub use planning::plan;
pub use primitive::Primitive;
pub use problem::{Argument, Operation, Problem, Propagation, Usage};
pub use query::query;
pub use resolve::{complete, resolve};
pub use window::{Slide, Window, spatial_letters};
