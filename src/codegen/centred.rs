//! Sums of terms about a centre that is itself a fold: a softmax's total, or a variance.
//!
//! Such a sum can be taken about a centre of its own and moved to the true one afterwards, so a
//! kernel need not read the values once for the centre and again for the sum.

use super::{Combine, Expr, Fold, Node};

const CENTRED: &str = include_str!("centred.cl");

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

    /// The centre that [`About::moved`] starts from, of `count` values with this maximum or sum.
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
        let (term, guards) = fold.unguarded();
        let Node::Call(function, arguments) = term.node() else { return None };
        let about =
            [About::Exp, About::Square].into_iter().find(|it| it.name() == function.name)?;
        let [value, centre] = arguments.clone().try_into().ok()?;
        let is_centred = fold.combine == Combine::Sum && !centre.varies_along(&fold.axes);
        is_centred.then_some(Self { about, value, centre, guards })
    }

    /// Whether `fold` is the one of the values that [`About::centre`] takes.
    pub fn is_anchored_by(&self, fold: &Fold) -> bool {
        let combine = if self.about == About::Exp { Combine::Max } else { Combine::Sum };
        fold.combine == combine && *fold.unguarded().0 == self.value
    }
}

impl Fold {
    /// Its term, without the guards that have it add nothing past the end of a walk, and those.
    pub fn unguarded(&self) -> (&Expr, Vec<Expr>) {
        let is_call =
            |expr: &Expr, name: &str| matches!(expr.node(), Node::Call(it, _) if it.name == name);
        let identity = format!("{}_identity", self.combine.function(self.term.kind()));
        let (mut term, mut guards) = (&self.term, Vec::new());
        while let Node::Call(_, arguments) = term.node()
            && is_call(term, "CHOOSE")
            && is_call(&arguments[2], &identity)
        {
            guards.push(arguments[0].clone());
            term = &arguments[1];
        }
        (term, guards)
    }
}
