//! The Graph API: ops are checked, connected and divided into partitions, and each partition is
//! compiled into one primitive.

mod attribute;
mod check;
mod dag;
mod kind;
mod op;
mod tensor;

pub use attribute::{Attribute, Value};
pub use dag::Dag;
pub use kind::{Class, OpKind};
pub use op::Op;
pub use tensor::{Layout, LogicalTensor, Property, shape_text};
