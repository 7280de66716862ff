//! Attention by `mma.sync`, and what it shares with Hopper's, whose accumulators lie the same way.

pub mod decode;
mod decode_operand;
pub mod mma;
pub mod results;
pub mod scores;
pub mod streams;
