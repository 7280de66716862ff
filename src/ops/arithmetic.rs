//! Arithmetic that primitives, post-ops and chains share.

use crate::codegen::{Expr, Kind};
use crate::desc::BinaryAlgorithm;

/// A binary algorithm, for the primitive and the post-op. Only select has a `condition`.
pub fn binary(algorithm: BinaryAlgorithm, a: &Expr, b: &Expr, condition: Option<Expr>) -> Expr {
    match algorithm {
        BinaryAlgorithm::Add => a + b,
        BinaryAlgorithm::Mul => a * b,
        BinaryAlgorithm::Max => a.max(b),
        BinaryAlgorithm::Min => a.min(b),
        BinaryAlgorithm::Div => a / b,
        BinaryAlgorithm::Sub => a - b,
        BinaryAlgorithm::Ge => b.less_or_equal(a),
        BinaryAlgorithm::Gt => b.less(a),
        BinaryAlgorithm::Le => a.less_or_equal(b),
        BinaryAlgorithm::Lt => a.less(b),
        BinaryAlgorithm::Eq => a.equals(b),
        BinaryAlgorithm::Ne => a.equals(b).equals(0),
        BinaryAlgorithm::Select => condition.map_or(a.clone(), |condition| condition.choose(a, b)),
    }
}

/// An integer in 64 bits, so that adding to it is exact and saturates only when it is stored.
pub fn extended(value: &Expr) -> Expr {
    value.to(value.kind().max(Kind::Long))
}
