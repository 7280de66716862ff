//! Sizes `cpu.cl`, which takes operands of any type and layout.

use super::tiles::{Shape, Tiles};
use super::{Attention, loaders};
use crate::codegen::{Axis, Launch};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::candidates::{Candidate, Candidates, decline_unless};
use crate::kernels::space::{ceil_div, next_power_of_two};

const BLOCK: i64 = 32;
const CHANNEL_WIDTH: i64 = 8;
/// Of a row's queries and accumulators together. The kernel's arrays are on a thread's stack.
const MAX_ROW_ELEMENTS: i64 = 2048;

struct Cpu<'p> {
    tiles: Tiles<'p>,
    /// The rows in a vector.
    width: i64,
}

pub fn offer<'p>(attention: &'p Attention, candidates: &mut Candidates<'p>) -> Result<()> {
    let device = candidates.target().device;
    decline_unless!(!device.is_gpu, "the device is a GPU");
    attention.check_fusable(1)?;
    let channels = ceil_div(attention.output().channel.extent, CHANNEL_WIDTH) * CHANNEL_WIDTH;
    let row_elements = loaders::depth(attention) + channels;
    decline_unless!(
        row_elements <= MAX_ROW_ELEMENTS,
        "the head sizes add up to {row_elements}, and it takes {MAX_ROW_ELEMENTS} at most"
    );
    let rows = next_power_of_two(Axis::volume(&attention.rows()));
    let width = (device.vector_bytes as i64 / 4).min(rows).clamp(4, 16);
    // Instruction sets with the widest vectors also have twice the registers.
    let max_vectors = if width == 16 && row_elements <= MAX_ROW_ELEMENTS / 4 { 4 } else { 2 };
    let vectors = ceil_div(rows, width).min(max_vectors);
    let wanted_tiles = device.compute_units as i64;
    let shape = Shape {
        tile_rows: vectors * width,
        block: BLOCK,
        channels,
        width: CHANNEL_WIDTH,
        wanted_tiles,
    };
    let tiles = Tiles::new(attention, shape);
    let cycles = tiles.cycles((vectors * row_elements) as f64, device);
    candidates.offer(&candidates.planner(), cycles, Cpu { tiles, width });
    Ok(())
}

impl Candidate for Cpu<'_> {
    fn name(&self) -> String {
        format!("attention:cpu{}", self.tiles.schedule.suffix())
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        let (Self { tiles, width }, text) = (self, include_str!("cpu.cl"));
        let launch =
            Launch { entry: "attention_cpu", text, groups: tiles.schedule.tiles(), group_size: 1 };
        tiles.launch(planner, launch, |_, source| {
            source.typedef("vector_t", format!("float{width}"));
            source.define("ROW_VECTORS", tiles.shape.tile_rows / width);
            loaders::declare(source, tiles);
            Ok(())
        })
    }
}
