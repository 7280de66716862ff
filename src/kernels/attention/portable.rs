//! Sizes `portable.cl`, which takes operands of any type and layout.

use super::tiles::{Shape, Tiles};
use super::{Attention, loaders};
use crate::codegen::{Axis, Launch};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::space::{ceil_div, next_power_of_two};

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
    let group_size = planner.group_size(run_items.max(128));
    let channels = runs * CHANNEL_LANES;
    let pool = channels.max(loaders::depth(attention));
    let row_bytes = 4 * (pool + group_size + TEAM + 1);
    let most_rows = ((planner.target.most_local_bytes() as i64 - group_size) / row_bytes)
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
        loaders::define(source, &tiles);
    })?;
    Ok(true)
}
