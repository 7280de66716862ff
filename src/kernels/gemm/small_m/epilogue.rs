//! The functions that end a tile of `matrix.cl`.
//!
//! A load in the epilogue would keep the whole launch waiting once all else is done. So what does not
//! depend on a sum, such as a residual, is worked out while the first weights are on their way.

use std::collections::HashSet;

use super::layout::{Ending, Layout};
use crate::codegen::{Axis, Expr, Kind, Source, Store};
use crate::kernels::gemm::loaders;
use crate::kernels::space;
use crate::kernels::tile::scheduler::Schedule;

/// The results of a work-item that are written out one by one, and the early values of them all.
const MAX_UNROLLED: i64 = 8;
const MAX_EARLY_WORDS: i64 = 40;

/// The largest nodes of `stores` that load something, and need none of `accs`.
fn early_values(stores: &[Store], accs: &[Expr]) -> Vec<Expr> {
    let mut late: HashSet<Expr> = accs.iter().cloned().collect();
    let places = stores.iter().flat_map(|store| store.element.load().node().children());
    let mut values = Vec::from_iter(places.chain(stores.iter().map(|store| store.value.clone())));
    for node in space::nodes(stores) {
        let children = node.node().children();
        if node.kind() == Kind::Long || children.iter().any(|child| late.contains(child)) {
            values.extend(children);
            late.insert(node);
        }
    }
    let mut seen = HashSet::new();
    let is_worth = |it: &Expr| !late.contains(it) && !space::loads(&Expr::nodes([it])).is_empty();
    values.retain(|value| is_worth(value) && seen.insert(value.clone()));
    values
}

/// `results` is how many each work-item has, in a tile of `sizes`.
pub fn define(source: &mut Source, layout: &Layout, schedule: &Schedule, sizes: [i64; 2], results: i64) {
    let (mut rewrite, axes, _) = loaders::walk_results(&layout.gemm, schedule, sizes, 1);
    let walked = |it: &Ending| Ending {
        accs: it.accs.iter().map(|acc| rewrite.expr(acc)).collect(),
        stores: rewrite.stores(&it.stores),
        ..*it
    };
    let endings = Vec::from_iter(layout.endings.iter().map(walked));
    let mut early = Vec::from_iter(endings.iter().map(|it| early_values(&it.stores, &it.accs)));
    let most = |early: &[Vec<Expr>]| early.iter().map(Vec::len).max().unwrap_or(0) as i64;
    let is_short = endings.iter().all(|it| space::reductions(&it.stores).is_empty());
    if !is_short || results > MAX_UNROLLED || results * most(&early) > MAX_EARLY_WORDS || layout.gemm.is_wide() {
        early.iter_mut().for_each(Vec::clear);
    }
    let strands = endings.iter().map(|it| it.accs.len() as i64).max().unwrap_or(1);
    source.constants([("EARLY_VALUES", most(&early)), ("STRANDS", strands)]);

    let tile = Axis::new(schedule.tiles_n);
    let has_begun = |it: &Ending| Expr::from(it.first_tile).less_or_equal(tile);
    let part = endings[1..].iter().map(has_begun).fold(Expr::from(0), |count, it| count + it);
    source.function("uint part_at").axes(&[("tile_n", tile)]).body(|formula| formula.returns(&part));
    for (part, (ending, early)) in endings.iter().zip(&early).enumerate() {
        let function = source.function("void start_result").case("part", part).axes(&axes);
        function.parameters("uint *early").body(|formula| {
            for (number, value) in early.iter().enumerate() {
                let value = formula.value(value);
                formula.line(format!("early[{number}] = as_uint({value});"));
            }
        });
        let function = source.function("void finish_result").case("part", part).axes(&axes);
        function.parameters("const uint *early, const float *sums").body(|formula| {
            for (number, value) in early.iter().enumerate() {
                let c_type = if value.kind() == Kind::Real { "float" } else { "int" };
                formula.bind(value, format!("as_{c_type}(early[{number}])"));
            }
            for (strand, acc) in ending.accs.iter().enumerate() {
                formula.bind(acc, format!("sums[{strand}]"));
            }
            formula.store(&ending.stores);
        });
    }
}
