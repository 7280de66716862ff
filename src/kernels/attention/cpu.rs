//! Sizes `cpu.cl`, which takes operands of any type and layout.

use super::tiles::{Shape, Tiles};
use super::{Attention, loaders};
use crate::codegen::{Axis, Launch};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::space::{ceil_div, next_power_of_two};

const BLOCK: i64 = 32;
const CHANNEL_LANES: i64 = 8;
/// Of a row's queries and sums together. The kernel's arrays are on a thread's stack.
const MOST_ROW_ELEMENTS: i64 = 2048;

/// Makes the stores and returns true, unless the heads are too long.
pub fn plan(planner: &mut Planner, attention: &Attention) -> Result<bool> {
    let device = planner.target.device;
    let channels = ceil_div(attention.channel.extent, CHANNEL_LANES) * CHANNEL_LANES;
    let row_elements = loaders::depth(attention) + channels;
    if row_elements > MOST_ROW_ELEMENTS {
        return Ok(false);
    }
    let rows = next_power_of_two(Axis::volume(&attention.rows()));
    let width = (device.vector_bytes as i64 / 4).min(rows).clamp(4, 16);
    // Instruction sets with the widest vectors also have twice the registers.
    let most_vectors = if width == 16 && row_elements <= MOST_ROW_ELEMENTS / 4 { 4 } else { 2 };
    let vectors = ceil_div(rows, width).min(most_vectors);
    let shape = Shape {
        tile_rows: vectors * width,
        block: BLOCK,
        channels,
        lanes: CHANNEL_LANES,
        wanted_tiles: device.compute_units as i64,
    };
    let tiles = Tiles::new(attention, shape);
    let text = include_str!("cpu.cl");
    let launch = Launch { entry: "attention", text, groups: tiles.count(), group_size: 1 };
    tiles.launch(planner, "attention:cpu", launch, |source| {
        source.define("vector_t", format!("float{width}"));
        source.define("VECTORS", vectors);
        loaders::define(source, &tiles);
    })?;
    Ok(true)
}
