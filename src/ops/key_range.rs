//! The keys that a row of attention can see, from the graph's causal mask.

use super::parameters::Term;
use crate::codegen::{Axis, Expr, Kind, Node, Rewrite};
use crate::desc::BinaryAlgorithm::{Add, Ge, Le, Sub};
use crate::kernels::attention::{Attention, KeyRange};

/// `values` are those of the `terms` that lead to the score. A mask counts wherever it stands among
/// them, as long as what follows makes one number of it for a whole batch, as a scale does.
pub fn key_range(terms: &[Term], values: &[Expr], attention: &Attention) -> Option<KeyRange> {
    attention.softmax.as_ref()?;
    let scores = Scores { terms, values, attention };
    (0..terms.len()).rev().find_map(|term| scores.range_of(term))
}

struct Scores<'a> {
    terms: &'a [Term],
    values: &'a [Expr],
    attention: &'a Attention,
}

impl Scores<'_> {
    fn range_of(&self, mask: usize) -> Option<KeyRange> {
        let (Self { terms, values, attention }, masked) = (self, &self.values[mask]);
        let Term::Select { condition, then, otherwise } = terms[mask] else { return None };
        let (Term::Binary(Le, [key, last]) | Term::Binary(Ge, [last, key])) = terms[condition]
        else {
            return None;
        };
        let score_with = |term: usize| {
            Rewrite::default()
                .replace(masked, values[term].to(masked.kind()))
                .expr(&attention.score)
        };
        let hidden = score_with(otherwise);
        let is_causal = self.is_position(key, attention.key) && self.follows_query(last);
        (is_causal && attention.is_uniform(&hidden)).then(|| {
            let (is_hidden, keys) =
                (hidden.equals(f64::NEG_INFINITY), Expr::from(attention.key.extent));
            let seen = (values[last].to(Kind::Long) + 1).max(0).min(&keys);
            KeyRange { end: is_hidden.choose(seen, keys), score: score_with(then), is_hidden }
        })
    }

    fn is_position(&self, term: usize, axis: Axis) -> bool {
        matches!(self.values[term].node(), Node::Index(index) if *index == axis.into())
    }

    /// Whether `term` is an integer that is uniform, or is the query's position plus such a one.
    fn follows_query(&self, term: usize) -> bool {
        let is_uniform = |term: usize| self.attention.is_uniform(&self.values[term]);
        let shifts = |a, b| self.follows_query(a) && is_uniform(b);
        self.values[term].kind() != Kind::Real
            && match self.terms[term] {
                _ if is_uniform(term) => true,
                Term::Binary(Add, [a, b]) => shifts(a, b) || shifts(b, a),
                Term::Binary(Sub, [a, b]) => shifts(a, b),
                _ => self.is_position(term, self.attention.query),
            }
    }
}
