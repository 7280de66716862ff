//! Data types, memory descriptors and attributes, as plain data.

mod algorithm;
mod arg;
mod attr;
mod data_type;
mod memory;

pub use algorithm::*;
pub use arg::*;
pub use attr::*;
pub use data_type::*;
pub use memory::*;
