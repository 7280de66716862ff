//! Prices a tile in clock cycles. The constants are fitted to sweeps of the benchmark's rows.

use super::{BLOCK, Boxed, Tile};
use crate::codegen::{Axis, Expr, Node};
use crate::device::Device;
use crate::kernels::contract::{Contraction, operands, pack};
use crate::kernels::space::ceil_div;

/// For the copy engine to bring a row of 128 bytes from the cache, and to make one of zeros.
const ROW_CYCLES: f64 = 3.3;
/// Neighbouring compute units that load the same row at the same time share the cost.
const SHARED_ROW_CYCLES: f64 = 1.4;
const ZERO_ROW_CYCLES: f64 = 13.0;
/// For the whole device.
const MEMORY_BYTES_PER_CYCLE: f64 = 1750.0;
const LOAD_LATENCY: f64 = 2000.0;
const LEAST_STEP_CYCLES: f64 = 180.0;
/// For one consumer to hand the tensor cores to the other.
const TURN_CYCLES: f64 = 250.0;
const LAUNCH_CYCLES: f64 = 5000.0;
/// What a compute unit that is idle in the last wave gives the others, in power and bandwidth.
const IDLE_SHARE: f64 = 0.2;

/// The instructions that one part of an epilogue takes, about.
pub fn operations(part: &Expr) -> f64 {
    match part.node() {
        Node::Call(function, _)
            if function.library.is_some() && function.name != "eltwise_relu" =>
        {
            18.0
        }
        Node::Call(..) | Node::Load(_) => 1.0,
        _ => 0.0,
    }
}

/// The row count at which to price a matrix with few rows: the same for all counts of a class.
pub fn class_of_rows(product: &Contraction) -> Option<i64> {
    let is_matrix = [&product.m, &product.n, &product.k].iter().all(|axes| axes.len() == 1);
    product.class_of_rows().filter(|_| is_matrix)
}

/// Tiles run in waves, and the slower of the tensor cores and memory sets the pace.
pub fn cycles(boxed: &Boxed, tile: Tile, parts: i64, device: &Device) -> f64 {
    let (mut grid, product) = (boxed.grid(tile, parts), &boxed.contraction);
    let own_rows = Axis::volume(&product.m);
    let (rows, block_rows) = match class_of_rows(product) {
        Some(rows) => {
            grid.tiles_m = ceil_div(rows, BLOCK * tile.blocks_m());
            (rows, BLOCK)
        }
        None => (own_rows, boxed.m.volume() + boxed.box_rows() - BLOCK),
    };
    let full_waves = grid.tiles() as f64 / device.compute_units as f64;
    let waves = full_waves.ceil();
    // Only the last tiles of a row have columns past the end, but a single wave waits for them.
    let ragged = boxed.n.count() * tile.block_n - Axis::volume(&product.n);
    let zero_rows = ragged as f64 / waves.min(grid.tiles_n as f64);
    let zero_rows = if operands::is_along_k(&product.b, product) { zero_rows } else { 0.0 };
    let [row_of_a, row_of_b] = match (grid.tiles_m, grid.tiles_n, grid.band) {
        // The nearest neighbours share a, and farther ones b.
        (16.., 2.., 1) => [0.7 * SHARED_ROW_CYCLES, 1.5 * SHARED_ROW_CYCLES],
        (1, ..) | (_, 2.., 1) => [SHARED_ROW_CYCLES, ROW_CYCLES],
        _ => [ROW_CYCLES, SHARED_ROW_CYCLES],
    };
    let loading_b =
        row_of_b * lines_per_row(&product.b) * tile.columns() as f64 + ZERO_ROW_CYCLES * zero_rows;
    let loading_a = row_of_a * lines_per_row(&product.a) * (tile.blocks_m() * block_rows) as f64;
    let stays = boxed.tiles_that_load_b(tile, &grid, device.compute_units as i64) < waves as i64;
    let loading = loading_a + if stays { 0.0 } else { loading_b * boxed.taps().extent as f64 };

    let main_loop = grid.part_steps as f64 * step_cycles(boxed, tile, loading);
    let storing = storing_cycles(boxed, tile);
    let [chunks, _, late_chunks] = tile.chunks(boxed);
    let next_tile = match tile.takes_turns {
        true if boxed.epilogue.dst.is_none() => main_loop.max(storing),
        true => (main_loop + TURN_CYCLES).max((main_loop + storing) / 2.0),
        false => main_loop + storing * (1.0 - 0.8 * late_chunks as f64 / chunks as f64),
    };
    let later_waves = waves - 1.0 - IDLE_SHARE * (waves - full_waves);
    let computing = main_loop + storing + later_waves * next_tile;

    let outputs = rows as f64 * (Axis::volume(&product.batch) * Axis::volume(&product.n)) as f64;
    let bytes = |factor: &Expr| {
        let read = pack::size(factor).min(Axis::volume(factor.axes()));
        read as f64 * operands::data_type(factor).bits() as f64 / 8.0
    };
    let inputs = bytes(&product.a) * rows as f64 / own_rows as f64 + bytes(&product.b);
    let moving = (inputs + outputs * boxed.epilogue.dst_bits as f64 / 8.0) / MEMORY_BYTES_PER_CYCLE;
    let adding = if parts > 1 { pass_cycles(4.0 * outputs * parts as f64) } else { 0.0 };
    computing.max(moving) + 0.15 * computing.min(moving) + adding
}

/// A row that does not start a cache line mostly takes two.
fn lines_per_row(factor: &Expr) -> f64 {
    let Some(element) = factor.as_load() else { return 1.0 };
    let mut strides =
        element.offset.terms().iter().map(|term| term.1).filter(|&stride| stride != 1);
    if strides.all(|stride| stride % (1024 / element.data_type.bits()) == 0) { 1.0 } else { 1.8 }
}

/// For another kernel that moves `bytes`.
pub fn pass_cycles(bytes: f64) -> f64 {
    LAUNCH_CYCLES + bytes / MEMORY_BYTES_PER_CYCLE
}

/// Loads overlap the multiplications, but compete with them for local memory and for power.
fn step_cycles(boxed: &Boxed, tile: Tile, loading: f64) -> f64 {
    let columns = tile.columns() as f64;
    // A narrow wgmma is bound by its reads of local memory.
    let slice =
        (columns / 2.0).max(if boxed.has_a_in_registers() { 16.0 } else { 22.0 } + columns / 4.0);
    let adding = if boxed.sums_by_step() { 1.08 } else { 1.0 };
    let blocks = (tile.blocks_m() * boxed.taps().extent) as f64;
    let multiplying = blocks * boxed.slices() as f64 * slice * adding;
    let waiting = LOAD_LATENCY / (tile.stages(boxed) - 1) as f64;
    let alone = if tile.consumers == 1 { 5.0 } else { 0.0 };
    multiplying.max(loading).max(waiting).max(LEAST_STEP_CYCLES)
        + 0.05 * loading
        + 12.0
        + alone
        + 23.0 * blocks
}

fn storing_cycles(boxed: &Boxed, tile: Tile) -> f64 {
    let (epilogue, n) = (&boxed.epilogue, &boxed.contraction.n);
    let width = (epilogue.dst_bits as f64 / 16.0).max(1.0);
    let has_whole_pairs = n[n.len() - 1].extent % 2 == 0 || epilogue.dst_bits >= 32;
    let block = match (&epilogue.dst, boxed.is_stored_along_n()) {
        (Some(_), _) => 120.0 * width,
        (None, true) if has_whole_pairs => 2000.0,
        (None, true) => 4500.0,
        // Eight rows fill a sector.
        (None, false) if boxed.has_a_in_registers() && epilogue.dst_bits == 32 => 2000.0,
        (None, false) => 6500.0,
    };
    // A work-item finishes 32 results of a block. Consumers that share a tile queue for memory.
    let blocks = (tile.blocks_m() * tile.columns()) as f64 / BLOCK as f64;
    // One that is alone at it cannot hide the latency of its arithmetic.
    let latency = if tile.takes_turns { 1.6 } else { 1.0 };
    80.0 + blocks * (block + 32.0 * latency * epilogue.operations)
}
