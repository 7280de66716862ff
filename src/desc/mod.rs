//! Data types, memory descriptors and attributes, as plain data.

mod algorithm;
pub mod arg;
mod attr;
mod blob;
mod c_enum;
mod data_type;
mod dims;
mod layout;
mod memory;
mod post_ops;
mod setting;
mod size;
mod text;
mod view;

pub use algorithm::*;
pub use arg::ArgId;
pub use attr::*;
pub use blob::{BLOB_BYTES, BLOB_HEADER_BYTES};
pub use c_enum::short_name;
pub use data_type::*;
pub use dims::*;
pub use layout::Layout;
pub use memory::*;
pub use post_ops::*;
pub use setting::*;
pub use size::RUNTIME_SIZE;

#[cfg(test)]
mod tests;
