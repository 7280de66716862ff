//! The loads of kernels that take queries, keys and values as they are, and widen them to f32.

use super::tiles::{Counter, Tiles};
use super::{Attention, in_runs};
use crate::codegen::{Axis, Bound, Expr, Source};
use crate::kernels::space::ceil_div;

const DEPTH_LANES: i64 = 8;

fn runs(attention: &Attention, product: usize) -> i64 {
    attention.products.get(product).map_or(0, |it| ceil_div(it.depth.extent, DEPTH_LANES))
}

/// The length of a row's queries together, with their padding.
pub fn depth(attention: &Attention) -> i64 {
    (runs(attention, 0) + runs(attention, 1)) * DEPTH_LANES
}

/// Defines `QUERY_<n>`, `KEY_<n>` and their count `RUNS_<n>` for each product, and `VALUE`.
pub fn define(source: &mut Source, tiles: &Tiles) {
    let attention = tiles.attention;
    source.define("DEPTH_LANES", DEPTH_LANES);
    source.define("RUNS_0", runs(attention, 0));
    source.define("RUNS_1", runs(attention, 1));
    // `name(batch, counter, run, terms)`, with zeros past the end of `axis`.
    let mut define = |name: &str, operand: &Expr, counter: Counter, axis: Axis, lanes: i64| {
        let (mut rewrite, run, lane) = in_runs(tiles.by_key(), axis, axis.extent, lanes);
        let is_inside = Expr::inside(vec![Bound::new(run * lanes + lane, axis.extent)]);
        let term = is_inside.choose(rewrite.expr(operand), 0);
        let axes = [tiles.batch, counter, ("run", run)];
        source.formula(name, &axes, &["terms"], Some(lane), |formula| {
            let term = formula.value(&term);
            formula.each_lane(format!("terms[lane] = {term};"));
        });
    };
    for (number, product) in attention.products.iter().enumerate() {
        define(&format!("QUERY_{number}"), &product.query, tiles.row, product.depth, DEPTH_LANES);
        define(&format!("KEY_{number}"), &product.key, tiles.key, product.depth, DEPTH_LANES);
    }
    define("VALUE", &attention.value, tiles.key, attention.channel, tiles.shape.lanes);
}
