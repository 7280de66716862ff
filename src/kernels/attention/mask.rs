//! Which scores are masked, read off their expression without the raw scores.

use std::collections::HashMap;

use super::Attention;
use crate::codegen::{Expr, Node, Op};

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
                None => Some(Fixed { when: 1.into(), value: operand.clone() }),
            };
            let made = Fixed::of(&node, operands.iter().map(fixed).collect());
            scored.insert(node, made);
        }
        let Fixed { when, value } = scored.remove(score)??;
        Some(when * self.has_weight(&value).equals(0))
    }
}

impl Fixed {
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
