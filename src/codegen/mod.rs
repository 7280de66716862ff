//! The text that a kernel is compiled behind.

pub mod ptx;
