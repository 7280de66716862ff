//! Prices a tile in clock cycles.

use super::{BLOCK, Boxed, Tile};
use crate::codegen::{Axis, Expr, Node};
use crate::device::Device;
use crate::kernels::contract::{operands, pack};
use crate::kernels::space::ceil_div;

/// For one compute unit, while all of them load.
const CACHE_BYTES_PER_CYCLE: f64 = 36.0;
/// Neighbouring compute units load the same block of b at the same time, and share the cost.
const SHARED_LOAD: f64 = 0.45;
/// For the whole device.
const MEMORY_BYTES_PER_CYCLE: f64 = 1750.0;
const LOAD_LATENCY: f64 = 1400.0;
const LAUNCH_CYCLES: f64 = 5000.0;

/// The instructions that one part of an epilogue takes, about.
pub fn operations(part: &Expr) -> f64 {
    match part.node() {
        Node::Call(function, _)
            if function.library.is_some() && function.name != "eltwise_relu" =>
        {
            20.0
        }
        Node::Call(..) | Node::Load(_) => 1.0,
        _ => 0.0,
    }
}

/// Tiles run in waves, so a part-filled wave costs a whole one. Within a step, loads overlap the
/// multiplications, so the slowest of them sets the pace.
pub fn cycles(boxed: &Boxed, tile: Tile, parts: i64, device: &Device) -> f64 {
    let (grid, product) = (boxed.grid(tile, parts), &boxed.contraction);
    let epilogue = &boxed.epilogue;
    let (blocks_m, columns) = (tile.blocks_m() as f64, tile.columns() as f64);

    // A narrow wgmma is bound by its reads of local memory.
    let multiplying = blocks_m * boxed.slices() as f64 * (columns / 2.0).max(16.0 + columns / 4.0);
    let loading = (blocks_m * boxed.m.volume() as f64 + SHARED_LOAD * columns) * 128.0
        / CACHE_BYTES_PER_CYCLE;
    let waiting = LOAD_LATENCY / (tile.stages(epilogue) - 1) as f64;
    let step = multiplying.max(loading).max(waiting) + 0.1 * loading + 10.0;
    let main_loop = grid.part_steps as f64 * step;

    let dst = &product.stores[0].element;
    let width = (epilogue.dst_bits as f64 / 16.0).max(1.0);
    let block_store = match (&epilogue.dst, boxed.is_stored_along_n()) {
        (Some(_), _) if tile.takes_turns => 300.0 * width,
        (Some(_), _) => 200.0 * width,
        (None, true) => 1300.0,
        (None, false) => 3500.0,
    };
    // A work-item finishes 32 results of a block. Consumers that share a tile do so at once.
    let sharers = if tile.takes_turns { 1.0 } else { tile.consumers as f64 };
    let block_store = block_store + 32.0 * sharers * epilogue.operations;
    let storing = 300.0 + block_store * tile.own_blocks as f64 * columns / BLOCK as f64;
    let waves = ceil_div(grid.tiles(), device.compute_units as i64) as f64;
    let computing = match tile.takes_turns {
        true => (waves - 1.0) * main_loop.max((main_loop + storing) / 2.0) + main_loop + storing,
        false => waves * (main_loop + storing),
    };

    let outputs = [&product.batch, &product.m, &product.n].map(|axes| Axis::volume(axes) as f64);
    let outputs: f64 = outputs.iter().product();
    let operand_bits = |factor| (pack::size(factor) * operands::data_type(factor).bits()) as f64;
    let bits =
        operand_bits(&product.a) + operand_bits(&product.b) + outputs * dst.data_type.bits() as f64;
    let moving = bits / 8.0 / MEMORY_BYTES_PER_CYCLE;
    let adding = if parts > 1 {
        LAUNCH_CYCLES + 4.0 * outputs * parts as f64 / MEMORY_BYTES_PER_CYCLE
    } else {
        0.0
    };
    computing.max(moving) + 0.2 * computing.min(moving) + adding
}
