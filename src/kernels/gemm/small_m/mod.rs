//! Small-M GEMM and GEMV, as when a language model decodes. They take as long as memory takes to
//! give B, so it is read once, as it is stored.

mod columns;
pub mod matrix;
pub mod portable;
mod shape;
mod streamed;
mod tile;

pub use shape::oriented;
