//! Data types, memory descriptors and attributes, as plain data.

mod algorithm;
pub mod arg;
mod attr;
mod c_enum;
mod data_type;
mod memory;
mod setting;

pub use algorithm::*;
pub use arg::ArgId;
pub use attr::*;
pub use c_enum::short_name;
pub use data_type::*;
pub use memory::*;
pub use setting::*;
