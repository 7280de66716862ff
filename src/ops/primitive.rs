//! What each primitive supplies.

use super::answer::{Answer, Role};
use super::{Accepted, Fields, Lowering, Problem};
use crate::abi::{dnnl_primitive_kind_t, dnnl_query_t};
use crate::desc::ArgId;
use crate::error::Result;

/// A primitive's parameters that are not tensors, and all that is particular to it.
pub trait Primitive {
    fn kind(&self) -> dnnl_primitive_kind_t;

    /// What it takes beyond dense tensors of known shape. Everything else is refused for it.
    fn accepts(&self, _problem: &Problem) -> Accepted {
        Accepted::default()
    }

    /// Checks shapes and types, gives every `any` a layout, and lists the tensors that its flags
    /// imply. The attributes' tensors are checked and listed afterwards. A second call on the
    /// result changes nothing.
    fn resolve(&mut self, problem: &mut Problem) -> Result<()>;

    /// Plans a resolved problem in which some output has elements. The padding of outputs is
    /// zeroed for it.
    fn lower(&self, lowering: &mut Lowering) -> Result<()>;

    /// `None` for a query that is foreign to it.
    fn query(&self, _problem: &Problem, _what: dnnl_query_t) -> Option<Answer<'_>> {
        None
    }

    /// The argument that a descriptor query means. It need not be present.
    fn queried(&self, _problem: &Problem, role: Role, index: i32) -> Option<ArgId> {
        role.usual_argument(index)
    }

    /// Its part of a verbose line.
    fn describe(&self, problem: &Problem) -> Fields;
}
