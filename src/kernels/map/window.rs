//! Writes a map's short reductions out term by term, so that neighbouring results can share loads.

use std::collections::HashMap;

use crate::codegen::{Axis, Bound, Element, Expr, Index, Rewrite, Store};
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

/// `stores`, with one load for all those of the same element.
pub fn sharing_loads(stores: &[Store]) -> Vec<Store> {
    let (mut known, mut rewrite) = (HashMap::new(), Rewrite::default());
    for load in space::value_nodes(stores) {
        if let Some(element) = load.as_load().filter(|it| !it.is_gathered()) {
            rewrite = rewrite
                .replace(&load, known.entry(element.clone()).or_insert(load.clone()).clone());
        }
    }
    rewrite.stores(stores)
}

/// `stores`, whose loads run along `longer` in the place of `axis` wherever they move evenly.
/// Past the end of `axis`, they then test only their own tensor's ends, and so are equal wherever
/// their places are.
pub fn reading_on(stores: &[Store], axis: Axis, longer: Axis) -> Vec<Store> {
    let moved = |index: &Index| Some(index.clone() + (longer - axis) * index.step(axis)?);
    let extended = |element: &Element| {
        let bound = |it: &Bound| Some(Bound::new(moved(&it.index)?, it.extent));
        let bounds = element.bounds.iter().map(bound).collect::<Option<_>>()?;
        Some(Element { offset: moved(&element.offset)?, bounds, ..element.clone() })
    };
    let mut rewrite = Rewrite::default();
    for load in space::value_nodes(stores).iter().filter(|it| it.varies_along(&[axis])) {
        if let Some(element) = load.as_load().filter(|it| !it.is_gathered()).and_then(extended) {
            rewrite = rewrite.replace(load, element.load());
        }
    }
    rewrite.stores(stores)
}
