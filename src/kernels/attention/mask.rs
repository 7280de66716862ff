//! Which scores are masked, read off their expression without the raw scores.

use std::collections::HashMap;

use super::{Attention, Output};
use crate::codegen::{Combine, Expr, Node, Op};

/// Where `when` is not zero, some expression equals `value`. Neither reads a raw score.
#[derive(Clone)]
struct Fixed {
    when: Expr,
    value: Expr,
}

impl Attention {
    /// Whether a key's value counts for a row. Under a score of NaN it does not: the row is NaN.
    pub(super) fn has_weight(&self, score: &Expr) -> Expr {
        match self.softmax {
            Some(_) => Expr::from(f64::NEG_INFINITY).less(score),
            None => Expr::from(0.0).less(score.abs()),
        }
    }

    /// A test that `score` has no weight whatever the raw scores are, unless only they decide.
    pub(super) fn is_masked(&self, score: &Expr) -> Option<Expr> {
        // Holds the nodes that read a raw score.
        let mut scored: HashMap<Expr, Option<Fixed>> =
            self.gemms.iter().map(|gemm| (gemm.raw.clone(), None)).collect();
        for node in Expr::nodes([score]) {
            let operands = node.node().children();
            if !operands.iter().any(|operand| scored.contains_key(operand)) {
                continue;
            }
            let fixed = |operand: &Expr| match scored.get(operand) {
                Some(known) => known.clone(),
                None => Some(Fixed::always(operand)),
            };
            let made = Fixed::of(&node, operands.iter().map(fixed).collect());
            scored.insert(node, made);
        }
        let Fixed { when, value } = scored.remove(score)??;
        Some(when * self.has_weight(&value).equals(0))
    }

    /// Whether something other than the range of keys may mask a score.
    pub(super) fn masks_in_range(&self) -> bool {
        self.scores_in_range().iter().any(|score| self.is_masked(score).is_some())
    }

    /// The score of a key that has no weight.
    fn hidden(&self) -> f64 {
        if self.softmax.is_some() { f64::NEG_INFINITY } else { 0.0 }
    }

    /// A uniform test that no output has a weight wherever `test` gives `holds`, unless that cannot be.
    pub fn hides(&self, test: &Expr, holds: bool) -> Option<Expr> {
        // Holds the nodes that follow from the mask, and are then the same for a whole batch.
        let mut masked: HashMap<Expr, Fixed> = HashMap::new();
        for node in Expr::nodes(&self.scores()) {
            let operands = node.node().children();
            let fixed = |operand: &Expr| match masked.get(operand) {
                Some(known) => Some(known.clone()),
                None => self.is_uniform(operand).then(|| Fixed::always(operand)),
            };
            let made = match node.operands_of(Op::Select) {
                Some([own, then, otherwise]) if own == test => {
                    fixed(if holds { then } else { otherwise })
                }
                _ if operands.iter().any(|operand| masked.contains_key(operand)) => {
                    let operands = Vec::from_iter(operands.iter().map(fixed));
                    Fixed::of(&node, operands.clone())
                        .or_else(|| Fixed::absorbing(&node, &operands))
                }
                _ => None,
            };
            masked.extend(made.map(|made| (node, made)));
        }
        let hides = |output: &Output| {
            let Fixed { when, value } = masked.get(&output.score)?;
            Some(when * value.equals(self.hidden()))
        };
        self.outputs.iter().map(hides).reduce(|a, b| Some(a? * b?))?
    }
}

impl Fixed {
    fn always(value: &Expr) -> Self {
        Self { when: 1.into(), value: value.clone() }
    }

    /// For an operation with an unknown operand. A mask of -inf stays so whatever is added to it.
    fn absorbing(expr: &Expr, operands: &[Option<Self>]) -> Option<Self> {
        let &Node::Op(op, ..) = expr.node() else { return None };
        let known = match (op, operands) {
            (Op::Select, [None, Some(then), Some(otherwise)]) => {
                let agree = then.value.equals(&otherwise.value);
                return Some(Self { when: &then.when * &otherwise.when * agree, ..then.clone() });
            }
            (Op::Sub, [Some(it), None])
            | (Op::Combine(Combine::Sum), [Some(it), None] | [None, Some(it)]) => it,
            _ => return None,
        };
        Some(Self { when: &known.when * known.value.equals(f64::NEG_INFINITY), ..known.clone() })
    }

    /// A choice needs the operand that it takes to be fixed, and any other operation needs all.
    fn of(expr: &Expr, operands: Vec<Option<Self>>) -> Option<Self> {
        let &Node::Op(op, kind, _) = expr.node() else { return None };
        if let (Op::Select, [condition, then, otherwise]) = (op, &operands[..]) {
            let (condition, either) = (condition.as_ref()?, then.as_ref().or(otherwise.as_ref())?);
            let never = Self { when: 0.into(), ..either.clone() };
            let [then, otherwise] = [then, otherwise].map(|it| it.as_ref().unwrap_or(&never));
            return Some(Self {
                when: &condition.when * condition.value.choose(&then.when, &otherwise.when),
                value: condition.value.choose(&then.value, &otherwise.value),
            });
        }
        let operands: Vec<Self> = operands.into_iter().collect::<Option<_>>()?;
        let values = operands.iter().map(|operand| operand.value.clone()).collect();
        Some(Self {
            when: operands.into_iter().map(|operand| operand.when).reduce(|a, b| a * b)?,
            value: Expr::new(Node::Op(op, kind, values)),
        })
    }
}
