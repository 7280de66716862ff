//! Each result from the same point of its inputs, or from a few points around it.

mod transpose;

use super::Planner;
use super::space::{self, Runs, ceil_div};
use crate::codegen::{Launch, Rewrite, Source, Store};
use crate::device::Tier;
use crate::error::Result;

/// Makes `stores`, which all have the same axes.
pub fn plan(planner: &mut Planner, stores: &[Store]) -> Result<()> {
    let target = planner.target;
    let is_general = target.tier == Tier::General;
    let stores = if is_general { stores.to_vec() } else { space::split_at_blocks(stores) };
    if !is_general && transpose::plan(planner, &stores)? {
        return Ok(());
    }
    let lead = &stores[0].element;
    let axes = space::ordered(&lead.axes(), lead);
    let most = if is_general { 1 } else { space::most_lanes(&space::elements(&stores)) };
    let runs = Runs::new(&axes, space::lanes(lead, &axes, most, target), 1);
    let walked = runs.walk(Rewrite::default(), &axes).stores(&stores);

    let mut source = Source::new(target);
    source.number("RUNS", runs.run.extent);
    source.formula("STORE", &[("run", runs.run)], &[], Some(runs.lane), |f| f.store(&walked));
    let group_size = planner.group_size(256);
    let groups = ceil_div(runs.run.extent, group_size);
    let launch = Launch { entry: "map", text: include_str!("map.cl"), groups, group_size };
    planner.launch("map", source, launch)
}
