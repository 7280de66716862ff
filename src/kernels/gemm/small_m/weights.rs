//! B as memory holds it, and what dequantizes it.

use crate::codegen::{Atom, Axis, Dequantize, Element, Expr, Index, Node, gcd};
use crate::error::Result;
use crate::kernels::candidates::decline_unless;
use crate::unsupported;

pub struct Weights {
    pub element: Element,
    pub dequantize: Dequantize,
}

impl Weights {
    /// It declines unless `b` is a load, with one more load for any scale and for any zero point.
    pub fn of(b: &Expr) -> Result<Self> {
        let dequantize = match b.node() {
            Node::Dequantize(dequantize) => dequantize.clone(),
            _ => Dequantize { value: b.clone(), zero_point: None, scale: None },
        };
        let element = dequantize
            .value
            .as_load()
            .ok_or_else(|| unsupported!("the weights are computed, not loaded"))?
            .clone();
        let has_one_load =
            |value| Expr::nodes([value]).iter().filter_map(Expr::as_load).count() == 1;
        decline_unless!(
            dequantize.parameters().all(has_one_load),
            "a scale or zero point of the weights is computed, not loaded"
        );
        Ok(Self { element, dequantize })
    }

    /// How many neighbours along `k` share their scale and zero point, or 0 if they all do.
    pub fn group(&self, k: Axis) -> i64 {
        let nodes = Expr::nodes(self.dequantize.parameters());
        let indices = nodes.iter().filter_map(Expr::as_load).flat_map(Element::indices);
        let atoms = indices.flat_map(Index::terms).filter(|term| term.0.mentions(k));
        atoms.fold(0, |group, term| match &term.0 {
            Atom::Quotient(dividend, divisor) if **dividend == k.into() => gcd(group, *divisor),
            _ => 1,
        })
    }
}
