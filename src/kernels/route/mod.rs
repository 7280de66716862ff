//! Sorts the choices of tokens by their experts. See `route.cl`.

use super::Planner;
use super::planner::check_terms;
use crate::codegen::{Axis, Element, Index, Launch, View};
use crate::error::Result;

/// Rows that no expert has come from this token, and choices of no expert go to this row.
const NOWHERE: i64 = -1;
/// The ids that a work-item loads at once.
const WIDTH: i64 = 4;
/// Up to this many pairs take one load from each work-item. Such a kernel is short, and so is its time.
const FEW_PAIRS: i64 = 512;

/// All are s32.
pub struct Routes {
    /// The expert of each token's each choice. There is one at least.
    pub ids: View,
    /// For each expert, where its rows end.
    pub ends: View,
    /// For each row, its token.
    pub tokens: View,
    /// For each of `ids`, its row.
    pub rows: View,
}

impl Planner<'_> {
    pub fn route(&mut self, routes: &Routes) -> Result<()> {
        self.scoped(|planner| launch(planner, routes))
    }
}

fn launch(planner: &mut Planner, Routes { ids, ends, tokens, rows }: &Routes) -> Result<()> {
    let (experts, pairs, choices) = (ends.dims[0], tokens.dims[0], ids.dims[1]);
    let (items, word) = match (planner.target.device.is_gpu, pairs) {
        (true, ..=FEW_PAIRS) => (FEW_PAIRS / WIDTH, WIDTH),
        (true, _) => (512, 32),
        (false, _) => (64, 32),
    };
    let group_size = planner.group_size(items);
    // The last round reaches past the pairs.
    let reached = pairs + word * group_size;
    let [expert, pair, row, vector] = [experts, reached, reached, reached / WIDTH].map(Axis::open);
    check_terms(&[expert, pair])?;
    let mut source = planner.source();
    source.constants([("WIDTH", WIDTH), ("WORD", word)]);
    source.number("experts", experts);
    source.number("pairs", pairs);

    let element = Axis::new(WIDTH);
    let id = at_pair(ids, vector * WIDTH + element);
    let load_ids = source.function("void load_ids").axes(&[("vector", vector)]);
    load_ids.parameters("int *ids").vector(element).body(|formula| {
        let value = formula.value(&id.inside().choose(id.load(), NOWHERE));
        formula.each_element(format!("ids[e] = {value};"));
    });
    let store_end = source.function("void store_end").axes(&[("expert", expert), ("end", row)]);
    store_end.body(|formula| formula.store(&[ends.at([expert]).store(row)]));
    for (name, [token, place]) in [
        ("void store_routed", [Index::from(pair) / choices, row.into()]),
        ("void store_unrouted", [NOWHERE; 2].map(Index::from)),
    ] {
        let stores = [tokens.at([row]).store(token), at_pair(rows, pair.into()).store(place)];
        let function = source.function(name).axes(&[("pair", pair), ("row", row)]);
        function.body(|formula| formula.store(&stores));
    }
    let (text, groups) = (include_str!("route.cl"), experts + 1);
    planner.label = "route".into();
    planner.launch(source, Launch { entry: "route", text, groups, group_size })
}

/// The element of a matrix that is number `pair` in row-major order.
fn at_pair(matrix: &View, pair: Index) -> Element {
    match matrix.is_dense() {
        true => {
            View::dense(matrix.slot, matrix.data_type, &[matrix.dims.iter().product()]).at([pair])
        }
        false => matrix.at(pair.unravel(&matrix.dims)),
    }
}
