//! What a primitive computes, as expressions, and the OpenCL C that they become.
//!
//! A primitive says what is stored where, for each value of some [`Axis`] variables:
//!
//! ```text
//! let [row, column] = [rows, columns].map(Axis::new);
//! let x = src.at([row, column]).load();
//! let raised = (&x - x.fold(Combine::Max, &[column])).exp();
//! planner.run([dst.at([row, column]).store(&raised / raised.sum(&[column]))])?;
//! ```
//!
//! [`crate::kernels::Planner`] picks a kernel for that. The kernel's `.cl` file divides the work
//! among work-items, and calls macros, written by a [`Formula`], for the loads, arithmetic and
//! stores. So types, layouts and post-ops are handled once, for every kernel. Extents, strides
//! and constants other than 0 and 1 are passed at launch.

mod access;
mod centred;
mod expr;
mod formula;
mod index;
mod operators;
pub mod ptx;
mod rewrite;
mod source;
mod view;

pub use centred::{About, Centred};
pub use expr::{Combine, Expr, Fold, Function, Kind, Node};
pub use formula::Formula;
pub use index::{Atom, Axis, Index, gcd};
pub use rewrite::Rewrite;
pub use source::{Launch, Source};
pub use view::{Bound, Element, Store, View};

/// `eltwise_<algorithm>(x, alpha, beta)` and `eltwise_<algorithm>_backward(diff, x, alpha, beta)`.
pub const ELTWISE: &str = include_str!("eltwise.cl");
/// `random_bits`, and what dropout and stochastic rounding make of them.
pub const RANDOM: &str = include_str!("random.cl");
