//! Sums of terms about a centre that is itself a reduction: a softmax's total, or a variance.
//!
//! Such a sum can be taken about a centre of its own and moved to the true one afterwards, so a
//! kernel need not read the values once for the centre and again for the sum.

use super::{About, Combine, Expr, Kind, Node, Op, Reduce};

impl About {
    pub fn term(self, value: &Expr, centre: &Expr) -> Expr {
        Expr::op(Op::Term(self), Kind::Real, [value.clone(), centre.clone()])
    }

    /// The centre that [`About::recentred`] starts from: of `count` values with this max or sum.
    pub fn centre(self, anchor: Expr, count: Expr) -> Expr {
        Expr::op(Op::Centre(self), Kind::Real, [anchor, count])
    }

    /// From the `total` of `count` terms about `from`, their total about `to`.
    pub fn recentred(self, from: Expr, total: Expr, count: Expr, to: Expr) -> Expr {
        Expr::op(Op::Recentre(self), Kind::Real, [from, total, count, to])
    }
}

/// The operands of a sum of [`About::term`].
pub struct Centred {
    pub about: About,
    pub value: Expr,
    pub centre: Expr,
    /// A term counts only where none of these is zero.
    pub guards: Vec<Expr>,
}

impl Centred {
    pub fn of(reduce: &Reduce) -> Option<Self> {
        let (term, guards) = reduce.unguarded();
        let &Node::Op(Op::Term(about), _, ref operands) = term.node() else { return None };
        let [value, centre] = operands.clone().try_into().ok()?;
        let is_centred = reduce.combine == Combine::Sum && !centre.varies_along(&reduce.axes);
        is_centred.then_some(Self { about, value, centre, guards })
    }

    /// Whether `reduce` is the one of the values that [`About::centre`] takes.
    pub fn is_anchored_by(&self, reduce: &Reduce) -> bool {
        let combine = if self.about == About::Exp { Combine::Max } else { Combine::Sum };
        reduce.combine == combine && *reduce.unguarded().0 == self.value
    }
}

impl Reduce {
    /// Its term, without the guards that have it add nothing past the end of a walk, and those.
    pub fn unguarded(&self) -> (&Expr, Vec<Expr>) {
        let (mut term, mut guards) = (&self.term, Vec::new());
        while let Some([guard, then, otherwise]) = term.operands_of(Op::Select)
            && otherwise.operands_of(Op::Identity(self.combine)).is_some()
        {
            guards.push(guard.clone());
            term = then;
        }
        (term, guards)
    }
}
