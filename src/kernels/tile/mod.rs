//! The library that kernels are written over, and the Rust that fills it in.
//! `docs/architecture.md` lists its files.

pub mod copy;
pub mod fragment;
pub mod intel;
pub mod nvidia;
pub mod scheduler;
mod segment_lists;
pub mod segments;

pub const PIPELINE: &str = include_str!("pipeline.cl");
pub const SHARE: &str = include_str!("share.cl");
pub const SOFTMAX: &str = include_str!("softmax.cl");
