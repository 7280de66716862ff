//! Sorts the choices of tokens by their experts. See `route.cl`.

use super::Planner;
use super::planner::check_terms;
use crate::codegen::{Axis, Index, Launch, View};
use crate::error::Result;

/// Rows that no expert has come from this token, and choices of no expert go to this row.
const NOWHERE: i64 = -1;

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
    pub fn route(&mut self, Routes { ids, ends, tokens, rows }: &Routes) -> Result<()> {
        let (experts, pairs) = (ends.dims[0], tokens.dims[0]);
        let [expert, pair, end] = [experts, pairs, pairs + 1].map(Axis::open);
        check_terms(&[expert, pair])?;
        // Kernels test it, in case the ids change under them.
        let row = Axis::open(pairs + 1);
        let token = Index::from(pair) / ids.dims[1];
        let at = [token.clone(), Index::from(pair) % ids.dims[1]];
        self.scoped(|planner| {
            let mut source = planner.source();
            source.number("experts", experts);
            source.number("pairs", pairs);
            let id_at = source.function("int id_at").axes(&[("pair", pair)]);
            id_at.body(|formula| formula.returns(&ids.at(&at).load()));
            let store_end =
                source.function("void store_end").axes(&[("expert", expert), ("end", end)]);
            store_end.body(|formula| formula.store(&[ends.at([expert]).store(end)]));
            for (name, token, place) in [
                ("void store_routed", token, row.into()),
                ("void store_unrouted", NOWHERE.into(), Index::from(NOWHERE)),
            ] {
                let stores = [tokens.at([row]).store(token), rows.at(&at).store(place)];
                let function = source.function(name).axes(&[("pair", pair), ("row", row)]);
                function.body(|formula| formula.store(&stores));
            }
            let group_size =
                planner.group_size(if planner.target.device.is_gpu { 512 } else { 64 });
            let (text, groups) = (include_str!("route.cl"), experts + 1);
            planner.label = "route".into();
            planner.launch(source, Launch { entry: "route", text, groups, group_size })
        })
    }
}
