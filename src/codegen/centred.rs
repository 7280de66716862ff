//! Sums of terms about a centre that is itself a fold: a softmax's total, or a variance.
//!
//! Such a sum can be taken about a centre of its own and moved to the true one afterwards, so a
//! kernel need not read the values once for the centre and again for the sum.

use super::{CENTRED, Combine, Expr, Fold, Node};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum About {
    /// `exp(value - centre)`
    Exp,
    /// `(value - centre)^2`
    Square,
}

impl About {
    pub fn name(self) -> &'static str {
        match self {
            About::Exp => "exp_about",
            About::Square => "square_about",
        }
    }

    pub fn term(self, value: &Expr, centre: &Expr) -> Expr {
        Expr::call(CENTRED, self.name(), [value.clone(), centre.clone()])
    }

    /// The fold of the values that [`About::centre`] takes.
    pub fn anchor(self) -> Combine {
        match self {
            About::Exp => Combine::Max,
            About::Square => Combine::Sum,
        }
    }

    /// The centre of `count` values that [`About::moved`] can start from.
    pub fn centre(self, anchor: Expr, count: Expr) -> Expr {
        Expr::call(CENTRED, format!("{}_centre", self.name()), [anchor, count])
    }

    /// From the `total` of `count` terms about `from`, their total about `to`.
    pub fn moved(self, from: Expr, total: Expr, count: Expr, to: Expr) -> Expr {
        Expr::call(CENTRED, format!("{}_moved", self.name()), [from, total, count, to])
    }
}

/// The parts of a sum of [`About::term`].
pub struct Centred {
    pub about: About,
    pub value: Expr,
    pub centre: Expr,
    /// A term counts only where none of these is zero.
    pub guards: Vec<Expr>,
}

impl Centred {
    pub fn of(fold: &Fold) -> Option<Self> {
        let (mut term, mut guards) = (&fold.term, Vec::new());
        while let Some((guard, inner)) = fold.combine.guard_of(term) {
            guards.push(guard.clone());
            term = inner;
        }
        let Node::Call(function, arguments) = term.node() else { return None };
        let about =
            [About::Exp, About::Square].into_iter().find(|it| it.name() == function.name)?;
        let [value, centre] = arguments.clone().try_into().ok()?;
        let is_centred = fold.combine == Combine::Sum && !centre.varies_along(&fold.axes);
        is_centred.then_some(Self { about, value, centre, guards })
    }
}

impl Combine {
    /// The condition and the term, if `term` is one that adds nothing where the condition fails.
    fn guard_of(self, term: &Expr) -> Option<(&Expr, &Expr)> {
        let Node::Call(choose, arguments) = term.node() else { return None };
        let [guard, inner, otherwise] = arguments.as_slice() else { return None };
        let identity = format!("{}_identity", self.function(term.kind()));
        let is_nothing = matches!(otherwise.node(), Node::Call(it, _) if it.name == identity);
        (choose.name == "CHOOSE" && is_nothing).then_some((guard, inner))
    }
}
