//! The C types and constants of the ABI, from which the headers are generated.
//!
//! Each enum is open: to Rust it is an integer newtype, so any value from C is safe. Its `Debug`
//! gives the C name, except for tags and stream flags. A constant that cbindgen ignores is one whose C
//! form it cannot write.
#![allow(non_camel_case_types)]

/// `Debug` for an enum with aliases, for which `open_enum` writes only numbers.
macro_rules! debug_names {
    ($open:ident: $($name:ident)+) => {
        impl std::fmt::Debug for $open {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match *self {
                    $(Self::$name => f.pad(stringify!($name)),)+
                    Self(number) => write!(f, "{}({number})", stringify!($open)),
                }
            }
        }
    };
}

mod arg;
mod common;
mod cpu;
mod format_tag;
mod graph;
mod memory;
mod ocl;
mod primitive;
mod query;
mod version;

pub use arg::*;
pub use common::*;
pub use cpu::*;
pub use format_tag::*;
pub use graph::*;
pub use memory::*;
pub use ocl::*;
pub use primitive::*;
pub use query::*;
pub use version::*;
