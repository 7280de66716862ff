//! The kernel families: `.cl` files beside the Rust that sizes them and estimates their costs.
//!
//! | Family | Runs stores whose values have |
//! |---|---|
//! | `gemm` | one [`crate::codegen::Expr::dot`], perhaps read at several gates |
//! | `reduce` | long reductions along one set of axes, perhaps then applied to each term |
//! | `map` | no reductions, or those that one work-item makes alone, as over a pooling window |
//!
//! `attention`, `sort`, `top_k` and `route` are asked for, as with [`Planner::attend`]. `map` can
//! run anything else, and is all that the general tier uses. `tile` is what the kernels share, and
//! `fusion` joins the steps of a graph's partition.

pub mod attention;
mod candidates;
mod cost;
mod dispatch;
mod fusion;
mod gemm;
mod map;
mod planner;
mod realign;
mod reduce;
mod rounds;
mod route;
mod signals;
mod sort;
mod space;
mod tile;
mod top_k;

pub use planner::{Planner, Precision};
pub use route::Routes;
pub use tile::segments::Segments;
pub use top_k::Ranking;
