//! From a problem to kernels that are ready to launch, and the caches that keep each stage.

pub mod blob;
mod cache;
pub(super) mod choice;
pub(super) mod compiler;
pub(super) mod contexts;
pub mod disk;
pub(super) mod executable;
pub(super) mod per_stream;
mod planning;
pub(super) mod program;
pub(super) mod signature;

pub use cache::capacity as cache_capacity;
