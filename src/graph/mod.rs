//! The Graph API: ops are checked, connected and divided into partitions, and each partition is
//! compiled into one primitive.
//!
//! ```text
//! Op ──> Graph ────> Partition ───────> Recipe ──────────> Compiled
//! check  dag, fusion, rewrite, shapes,  lower: a Problem   a Primitive
//!        joining      lifting
//! ```

mod attention;
mod attribute;
pub mod caches;
pub mod check;
mod compiled;
mod dag;
mod describe;
pub mod dump;
mod fusion;
mod geometry;
mod in_place;
mod joining;
mod kind;
mod lifting;
mod lower;
mod math;
mod op;
mod partition;
mod rewrite;
mod shapes;
mod storage;
mod tensor;
mod whole;

pub use attribute::{Attribute, Value};
pub use compiled::{Arguments, Compiled};
pub use dag::Dag;
pub use kind::{Class, OpKind};
pub use math::Math;
pub use op::Op;
pub use partition::Partition;
pub use storage::Tensor;
pub use tensor::{Layout, LogicalTensor, Property, shape_text};
pub use whole::{Graph, MAX_OPS};
