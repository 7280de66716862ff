//! What a primitive computes, as expressions, and the OpenCL C that they become.
//!
//! A primitive says what is stored where, for each value of some [`Axis`] variables:
//!
//! ```text
//! let [row, column] = [rows, columns].map(Axis::new);
//! let x = src.at([row, column]).load();
//! let exp = (&x - x.reduce(Combine::Max, &[column])).exp();
//! planner.run([dst.at([row, column]).store(&exp / exp.sum(&[column]))])?;
//! ```
//!
//! The planner picks a kernel for that. The kernel's `.cl` file divides the work among work-items,
//! and calls functions, written by a [`Formula`], for the loads, arithmetic and stores. So types,
//! layouts and post-ops are handled once, for every kernel. Extents, strides and constants other
//! than 0 and 1 are passed at launch.

mod access;
mod centred;
mod expr;
mod formula;
mod index;
mod ir;
mod op;
mod operators;
pub mod ptx;
mod rewrite;
mod source;
mod view;

pub use centred::Centred;
pub use formula::{Formula, Signature};
pub use index::gcd;
pub use ir::{Atom, Axis, Bound, Dequantize, Element, Expr, Index, Node, Reduce, Store, View};
pub use op::{About, Combine, Kind, Op, Random};
pub use rewrite::Rewrite;
pub use source::{Launch, Source};
