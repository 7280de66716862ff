//! The functions that `epilogue.cl` calls.
//!
//! A load in the epilogue would keep the whole launch waiting once all else is done. So what does not
//! depend on a sum, such as a residual, is worked out while the first weights are on their way.

use std::collections::HashSet;

use crate::codegen::{Axis, Expr, Kind, Source, Store};
use crate::desc::DataType;
use crate::kernels::space;
use crate::plan::Slot;

/// The results of a work-item that are written out one by one, and the early values of them all.
const MAX_UNROLLED: i64 = 8;
const MAX_EARLY_WORDS: i64 = 40;

/// What becomes of a part's sums.
pub struct Ending {
    /// The split, the batch, the row and the column of a result.
    pub axes: [(&'static str, Axis); 4],
    pub accs: Vec<Expr>,
    pub stores: Vec<Store>,
    /// If its tiles wait for other work-groups, what those write.
    pub written: Option<Vec<Slot>>,
}

impl Ending {
    /// 0 for a value that can be worked out while the tile waits, and else 1.
    fn piece_of(&self, value: &Expr) -> usize {
        let loads = space::loads(&Expr::nodes([value]));
        self.written
            .as_ref()
            .is_none_or(|written| loads.iter().any(|it| written.contains(&it.slot)))
            .into()
    }
}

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

/// Gives a kernel `tile.cl` and `epilogue.cl`, with an ending for each of its parts.
pub fn declare(source: &mut Source, [m, n, group_size]: [i64; 3], endings: &[Ending]) {
    source.include(include_str!("tile.cl"));
    source.include(include_str!("epilogue.cl"));
    let results = space::ceil_div(n, group_size / m);
    let affordable = |it: &Ending| {
        let values = early_values(&it.stores, &it.accs);
        if space::ceil_div(results, it.accs.len() as i64) * values.len() as i64 <= MAX_EARLY_WORDS {
            values
        } else {
            Vec::new()
        }
    };
    let is_plain = |it: &Ending| {
        space::reductions(&it.stores).is_empty() && space::real_type(&it.stores) == DataType::F32
    };
    let is_short = results <= MAX_UNROLLED && endings.iter().all(is_plain);
    let early = |it| if is_short { affordable(it) } else { Vec::new() };
    let early = Vec::from_iter(endings.iter().map(early));
    source.define("EARLY_VALUES", early.iter().map(Vec::len).fold(0, usize::max));
    source.define("STRANDS", endings.iter().map(|it| it.accs.len()).fold(0, usize::max));
    source.define(
        "PAIRED_PARTS",
        (0..).zip(endings.iter()).map(|(part, it)| (it.accs.len() as u64 - 1) << part).sum::<u64>(),
    );
    source.define("PARTS", endings.len());

    for (part, (ending, early)) in endings.iter().zip(&early).enumerate() {
        for piece in 0..2 {
            let function = source
                .function("void start_result")
                .case("piece", 2 * part + piece)
                .axes(&ending.axes);
            function.parameters("uint *early").body(|formula| {
                for (number, value) in
                    early.iter().enumerate().filter(|it| ending.piece_of(it.1) == piece)
                {
                    let value = formula.value(value);
                    formula.line(format!("early[{number}] = as_uint({value});"));
                }
            });
        }
        let function = source.function("void finish_result").case("part", part).axes(&ending.axes);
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
