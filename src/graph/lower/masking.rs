//! Keeps a masked score masked, where IEEE arithmetic would let its key or value make it NaN.

use crate::desc::BinaryAlgorithm;
use crate::graph::OpKind;
use crate::ops::partition::{Chain, Term};

/// How far a tensor is on the way from inputs to weights.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It follows from no MatMul.
    Given,
    Score,
    /// It is -inf where a mask says so.
    MaskedScore,
    /// It is zero there.
    MaskedWeight,
}

/// A tensor in a chain.
#[derive(Clone, Copy)]
pub struct Value {
    pub term: usize,
    pub role: Role,
}

impl Role {
    pub fn after_exp(self) -> Self {
        if self == Role::MaskedScore { Role::MaskedWeight } else { self }
    }
}

/// The output of an op, of which `term` is the plain formula. Adding a mask of -inf gives -inf, and
/// a gradient through a masked weight is zero, whatever the other operand is.
pub fn guarded(kind: OpKind, inputs: &[Value], term: usize, chain: &mut Chain) -> Value {
    use Role::*;
    let role = inputs.iter().map(|input| input.role).max().unwrap_or(Given);
    let find = |role: Role| inputs.iter().find(|input| input.role == role).map(|input| input.term);
    let is_through = |diff| inputs.iter().any(|it| it.term == diff && it.role == MaskedWeight);
    let (absorbing, role) = match (kind, role, &chain.terms[term]) {
        (OpKind::Add, Score | MaskedScore, _) if find(Given).is_some() => {
            (find(Given).zip(Some(f32::NEG_INFINITY)), MaskedScore)
        }
        (OpKind::Select, Score, _) => (None, MaskedScore),
        (OpKind::Exp, ..) => (None, role.after_exp()),
        (OpKind::Multiply, ..) if find(Given).is_none() => {
            (find(MaskedWeight).zip(Some(0.0)), role)
        }
        (_, _, &Term::Gradient { diff, .. }) if is_through(diff) => (Some((diff, 0.0)), role),
        _ => (None, role),
    };
    let Some((operand, element)) = absorbing else { return Value { term, role } };
    let element = chain.constant(element);
    let condition = chain.binary(BinaryAlgorithm::Eq, operand, element);
    Value { term: chain.push(Term::Select { condition, then: element, otherwise: term }), role }
}
