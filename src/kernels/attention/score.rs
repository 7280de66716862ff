//! What a kernel can skip, read off the expression of a score.

use super::Attention;
use crate::codegen::{Axis, Expr, Kind, Node, Rewrite};

pub struct Shortcuts {
    /// Past this count of keys, a row's scores are -inf. It never falls from one row to the next.
    pub reach: Option<Expr>,
    /// Where it is positive, the scores within reach are their raw sums times this. It is the same
    /// for a whole batch.
    pub scale: Expr,
    /// Whether a score may be masked for any other reason than `reach`.
    pub masks_within_reach: bool,
}

impl Shortcuts {
    pub fn of(attention: &Attention) -> Self {
        let within_batch = [attention.rows(), vec![attention.key]].concat();
        let is_even = |expr: &Expr| !expr.varies_along(&within_batch);
        let scale = |score: &Expr| match &attention.products[..] {
            [product] if is_multiple(score, &product.raw, &is_even) => {
                Rewrite::default().replace(&product.raw, 1.0.into()).expr(score)
            }
            _ => 0.0.into(),
        };
        let may_mask = |score: &Expr| attention.is_masked(score).is_some();
        if let Some([condition, then, otherwise]) = arguments(&attention.score, "CHOOSE")
            && let Some([key, last]) = arguments(condition, "less_or_equal_int")
            && is_position(key, attention.key)
            && follows(last, attention.query, &is_even)
            && is_even(otherwise)
            && attention.softmax.is_some()
        {
            let keys = Expr::from(attention.key.extent);
            let seen = (last.to(Kind::Long) + 1).max(0).min(&keys);
            // What stands in for a masked score is known only to the device.
            let hides = otherwise.equals(f64::NEG_INFINITY);
            let (reach, scale) = (hides.choose(seen, keys), hides.choose(scale(then), 0.0));
            return Self { reach: Some(reach), scale, masks_within_reach: may_mask(then) };
        }
        let score = &attention.score;
        Self { reach: None, scale: scale(score), masks_within_reach: may_mask(score) }
    }
}

pub fn arguments<'a>(expr: &'a Expr, name: &str) -> Option<&'a [Expr]> {
    match expr.node() {
        Node::Call(function, arguments) if function.name == name => Some(arguments),
        _ => None,
    }
}

fn is_position(expr: &Expr, axis: Axis) -> bool {
    matches!(expr.node(), Node::Index(index) if *index == axis.into())
}

/// Whether `expr` is even, or the position along `query` plus something even.
fn follows(expr: &Expr, query: Axis, is_even: &impl Fn(&Expr) -> bool) -> bool {
    let shifts = |a, b| follows(a, query, is_even) && is_even(b);
    is_even(expr)
        || is_position(expr, query)
        || matches!(arguments(expr, "add_int"), Some([a, b]) if shifts(a, b) || shifts(b, a))
        || matches!(arguments(expr, "sub_int"), Some([a, b]) if shifts(a, b))
}

/// Whether `expr` is `raw` times something even.
fn is_multiple(expr: &Expr, raw: &Expr, is_even: &impl Fn(&Expr) -> bool) -> bool {
    let scales = |a, b| is_multiple(a, raw, is_even) && is_even(b);
    expr == raw
        || matches!(arguments(expr, "mul_real"), Some([a, b]) if scales(a, b) || scales(b, a))
        || matches!(arguments(expr, "div_real"), Some([a, b]) if scales(a, b))
}
