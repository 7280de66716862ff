//! Small-M GEMM and GEMV, as when a language model decodes. They take as long as memory takes to
//! give B, so it is read once, as it is stored.

mod chain;
mod columns;
mod epilogue;
mod layout;
mod lead;
pub mod matrix;
pub mod portable;
mod shape;
mod streamed;
mod tile;

pub use chain::plan_chain;
pub use lead::Lead;
pub use shape::{MIN_K, oriented};
pub use streamed::TILE_M;
