//! Sizes `portable.cl`, which takes operands of any type and layout.

use super::tiles::{Shape, Tiles};
use super::{Attention, loaders};
use crate::codegen::{Axis, Launch};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::candidates::{Candidate, Candidates, decline_unless};
use crate::kernels::space::{ceil_div, next_power_of_two};

const CHANNEL_WIDTH: i64 = 4;
/// As in the kernel.
const TEAM: i64 = 4;
/// The work-groups that keep a GPU's compute unit busy while they wait on memory.
const GROUPS_FOR_EACH_UNIT: i64 = 8;
/// In multiply-adds: one with its read of local memory, and the load of a key's or value's element.
const MULTIPLY_ADD_COST: f64 = 3.0;
const LOAD_COST: f64 = 24.0;

struct Portable<'p> {
    tiles: Tiles<'p>,
    /// The work-items that lie along a row's channels.
    vector_items: i64,
}

pub fn offer<'p>(attention: &'p Attention, candidates: &mut Candidates<'p>) -> Result<()> {
    let (target, planner) = (candidates.target(), candidates.planner());
    let device = target.device;
    decline_unless!(device.is_gpu, "the device is not a GPU");
    attention.check_fusable(1)?;
    let vectors = ceil_div(attention.output().channel.extent, CHANNEL_WIDTH);
    let (channels, vector_items) = (vectors * CHANNEL_WIDTH, next_power_of_two(vectors));
    let group_size = planner.group_size(vector_items.max(128));
    let row_bytes = 4 * (channels.max(loaders::depth(attention)) + group_size + TEAM + 1);
    let max_rows = ((target.max_local_bytes() - group_size) / row_bytes)
        .min(group_size / TEAM)
        .min(device.architecture().max_accumulators / (2 * CHANNEL_WIDTH));
    decline_unless!(
        max_rows > 0 && vector_items <= group_size,
        "one row does not fit in a work-group"
    );
    let shape = Shape {
        tile_rows: next_power_of_two(Axis::volume(&attention.rows())).min(1 << max_rows.ilog2()),
        block: group_size,
        channels,
        width: CHANNEL_WIDTH,
        wanted_tiles: device.compute_units as i64 * GROUPS_FOR_EACH_UNIT,
    };
    let each_key =
        attention.row_elements() as f64 * (MULTIPLY_ADD_COST * shape.tile_rows as f64 + LOAD_COST);
    let tiles = Tiles::new(attention, shape);
    let cycles = tiles.cycles(each_key / device.architecture().multiply_adds_per_cycle, device);
    candidates.offer(&planner, cycles, Portable { tiles, vector_items });
    Ok(())
}

impl Candidate for Portable<'_> {
    fn name(&self) -> String {
        format!("attention:portable{}", self.tiles.schedule.suffix())
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        let (tiles, text) = (&self.tiles, include_str!("portable.cl"));
        let (groups, group_size) = (tiles.schedule.tiles(), tiles.shape.block);
        tiles.launch(
            planner,
            Launch { entry: "attention_portable", text, groups, group_size },
            |_, source| {
                // For each row: its accumulators, two scores, its maximum and its sum.
                source.values = tiles.shape.tile_rows * (CHANNEL_WIDTH + 4) + 4 * CHANNEL_WIDTH;
                source.define("VECTOR_ITEMS", self.vector_items);
                loaders::declare(source, tiles);
                Ok(())
            },
        )
    }
}
