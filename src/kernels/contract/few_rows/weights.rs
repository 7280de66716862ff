//! Takes a quantized factor apart again.

use crate::codegen::{Atom, Axis, Element, Expr, Index, Node, gcd};

/// `(element - zero_point) * scale`.
pub struct Weights {
    pub element: Element,
    pub scale: Option<Expr>,
    pub zero_point: Option<Expr>,
}

impl Weights {
    /// None unless `factor` has that form, with one load in each of the scale and the zero point.
    pub fn of(factor: &Expr) -> Option<Self> {
        let peel = |whole: &Expr, operation: &str| match whole.node() {
            Node::Call(function, operands) if function.name.starts_with(operation) => {
                (operands[0].clone(), Some(operands[1].clone()))
            }
            _ => (whole.clone(), None),
        };
        let (shifted, scale) = peel(factor, "mul_");
        let (stored, zero_point) = peel(&shifted, "sub_");
        let has_one_load =
            |value: &Expr| Expr::parts([value]).iter().filter_map(Expr::as_load).count() == 1;
        let weights = Self { element: stored.as_load()?.clone(), scale, zero_point };
        let is_simple = weights.shared().all(has_one_load);
        is_simple.then_some(weights)
    }

    /// What neighbouring elements share: the scale, then the zero point.
    pub fn shared(&self) -> impl Iterator<Item = &Expr> {
        self.scale.iter().chain(&self.zero_point)
    }

    /// How many neighbours along `k` share all of it, or 0 if they all do.
    pub fn group(&self, k: Axis) -> i64 {
        let parts = Expr::parts(self.shared());
        let indices = parts.iter().filter_map(Expr::as_load).flat_map(Element::indices);
        let atoms = indices.flat_map(Index::terms).filter(|term| term.0.mentions(k));
        atoms.fold(0, |group, term| match &term.0 {
            Atom::Quotient(dividend, divisor) if **dividend == k.into() => gcd(group, *divisor),
            _ => 1,
        })
    }
}
