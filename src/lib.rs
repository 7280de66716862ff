//! oneDNN's C ABI on any OpenCL device. The C ABI is the product: the Rust items
//! are public only for the project's own tests. See `docs/architecture.md`.

pub mod abi;
pub mod capi;
pub mod codegen;
pub mod desc;
pub mod device;
pub mod error;
pub mod graph;
pub mod kernels;
pub mod logger;
mod lru;
pub mod opencl;
pub mod ops;
pub mod plan;
pub mod runtime;
mod sync;
