//! Writes a map's short reductions out term by term, so that neighbouring results can share loads.

use crate::codegen::{Axis, Expr, Rewrite, Store};
use crate::kernels::space;

/// `stores` without their reductions, if those are all short.
///
/// An outermost reduction is written out apart for each value of `vector`. That is for windows
/// which slide along it: each element's loads then have fixed places in the words around them.
pub fn unrolled(stores: &[Store], vector: Option<Axis>) -> Option<Vec<Store>> {
    let mut rewrite = Rewrite::default();
    let reductions = space::reductions(stores);
    let nested =
        Expr::nodes(reductions.iter().filter_map(Expr::as_reduce).map(|reduce| &reduce.term));
    for expr in reductions {
        let reduce = expr.as_reduce().filter(|reduce| reduce.is_short())?;
        let terms = each(&rewrite.expr(&reduce.term), &reduce.axes);
        let mut total = terms.into_iter().reduce(|a, b| reduce.combine.of(a, b))?;
        if let Some(vector) = vector.filter(|_| !nested.contains(&expr)) {
            total = Expr::from(vector).pick(each(&total, &[vector]));
        }
        rewrite = rewrite.replace(&expr, total);
    }
    Some(rewrite.stores(stores))
}

fn each(expr: &Expr, axes: &[Axis]) -> Vec<Expr> {
    (0..Axis::volume(axes)).map(|number| Rewrite::default().walk(axes, number).expr(expr)).collect()
}
