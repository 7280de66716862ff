//! What a problem holds of each primitive besides its tensors, as plain data.

mod attention;
mod basic;
mod chain;
mod normalization;
mod operand;
mod rnn;
mod spatial;

pub use attention::*;
pub use basic::*;
pub use chain::*;
pub use normalization::*;
pub use operand::*;
pub use rnn::*;
pub use spatial::*;
