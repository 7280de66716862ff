//! The C types and constants of the ABI, from which the headers are generated.
//!
//! Each enum is open: to Rust it is an integer newtype, so any value from C is safe. Its `Debug`
//! gives the C name, except where it has aliases. A constant that cbindgen ignores is one whose C
//! form it cannot write.
#![allow(non_camel_case_types)]

mod arg;
mod common;
mod cpu;
mod format_tag;
mod memory;
mod ocl;
mod primitive;
mod query;

pub use arg::*;
pub use common::*;
pub use cpu::*;
pub use format_tag::*;
pub use memory::*;
pub use ocl::*;
pub use primitive::*;
pub use query::*;
