//! The functions of memory descriptors, attributes, post-ops and names.

mod attr;
mod memory;
mod names;
mod post_ops;
mod quantization;
mod query;

pub use attr::*;
pub use memory::*;
pub use names::*;
pub use post_ops::*;
pub use quantization::*;
pub use query::*;
