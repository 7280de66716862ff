//! A file for each primitive: it validates, resolves `any`, and lowers to a kernel family.

mod problem;

pub use problem::*;
