//! The `extern "C"` layer: it checks pointers, converts, calls inward and returns a status.
//!
//! Every function has one safety contract: each pointer is null, or valid as its header describes.
#![allow(non_camel_case_types, clippy::missing_safety_doc, clippy::too_many_arguments)]

pub mod boundary;
pub mod desc;
pub mod graph;
pub mod ops;
pub mod runtime;
