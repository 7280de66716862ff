//! The kernel families: `.cl` files beside the Rust that sizes them.
//!
//! | Family | Runs stores whose values have |
//! |---|---|
//! | `map` | no folds, or folds that one work-item makes alone, as over a pooling window |
//! | `reduce` | long folds along one set of axes, perhaps then applied to each term |
//! | `contract` | one [`crate::codegen::Expr::dot`], perhaps read at several gates |
//!
//! `attention` and `sort` are asked for by name, with [`Planner::attend`] and [`Planner::sort`].
//!
//! `map` can run anything, and is all that the general tier uses.

pub mod attention;
mod contract;
mod map;
mod planner;
mod realign;
mod reduce;
mod sm90;
mod sort;
mod space;

pub use planner::{Planner, Precision};
