//! From a problem to kernels that are ready to launch, and the caches that keep each stage.

pub mod blob;
pub mod cache;
pub(super) mod contexts;
pub mod disk;
pub(super) mod executable;
pub(super) mod per_stream;
pub(super) mod planning;
pub(super) mod program;
