//! GEMMs of a few rows by a large matrix, as when a language model decodes. They take as long as
//! memory takes to give that matrix, so it is read once, as it is stored.

pub mod matrix;
pub mod portable;
mod shape;
mod weights;

pub use shape::oriented;
