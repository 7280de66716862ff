//! Sizes `portable.cl`, which takes operands of any type and layout.

use super::tiles::{Counter, Shape, Tiles};
use super::{Attention, in_runs};
use crate::codegen::{Axis, Bound, Expr, Launch, Source};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::space::{ceil_div, next_power_of_two};

const DEPTH_LANES: i64 = 8;
const CHANNEL_LANES: i64 = 4;
/// As in the kernel.
const TEAM: i64 = 4;
/// The work-groups that keep a GPU's compute unit busy while they wait on memory.
const GROUPS_FOR_EACH_UNIT: i64 = 8;

/// Makes the stores and returns true, if a row fits in a work-group.
pub fn plan(planner: &mut Planner, attention: &Attention) -> Result<bool> {
    let device = planner.target.device;
    let runs = ceil_div(attention.channel.extent, CHANNEL_LANES);
    let run_items = next_power_of_two(runs);
    let group_size = planner.group_size(run_items.max(if device.is_gpu { 128 } else { 64 }));
    let depth_runs = |number: usize| {
        attention.products.get(number).map_or(0, |it| ceil_div(it.depth.extent, DEPTH_LANES))
    };
    let channels = runs * CHANNEL_LANES;
    let pool = channels.max((depth_runs(0) + depth_runs(1)) * DEPTH_LANES);
    let row_bytes = 4 * (pool + group_size + TEAM + 1);
    let most_rows = (device.local_bytes as i64 / row_bytes)
        .min(group_size / TEAM)
        .min(if device.compute_capability.is_some() { 16 } else { 8 });
    if most_rows == 0 || run_items > group_size {
        return Ok(false);
    }
    let shape = Shape {
        tile_rows: next_power_of_two(Axis::volume(&attention.rows())).min(1 << most_rows.ilog2()),
        block: group_size,
        channels,
        lanes: CHANNEL_LANES,
        wanted_tiles: device.compute_units as i64 * GROUPS_FOR_EACH_UNIT,
    };
    let tiles = Tiles::new(attention, shape);
    let text = include_str!("portable.cl");
    let launch = Launch { entry: "attention", text, groups: tiles.count(), group_size };
    tiles.launch(planner, "attention:portable", launch, |source| {
        source.define("RUN_ITEMS", run_items);
        source.define("DEPTH_LANES", DEPTH_LANES);
        source.define("RUNS_0", depth_runs(0));
        source.define("RUNS_1", depth_runs(1));
        define_loads(source, &tiles);
    })?;
    Ok(true)
}

fn define_loads(source: &mut Source, tiles: &Tiles) {
    let attention = tiles.attention;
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
    define("VALUE", &attention.value, tiles.key, attention.channel, CHANNEL_LANES);
}
