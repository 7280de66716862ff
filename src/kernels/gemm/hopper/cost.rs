//! The cost of a tile. The constants are fitted to sweeps of the benchmark's rows.

use super::boxed::{Boxed, SHORT_SEGMENT};
use super::cut::Variant;
use super::tile::Tile;
use crate::codegen::Axis;
use crate::device::Device;
use crate::kernels::Segments;
use crate::kernels::cost::{Cycles, overlapped};
use crate::kernels::gemm::operands;
use crate::kernels::gemm::traffic::{Traffic, lines_per_row};
use crate::kernels::gemm::{Gemm, split_k};
use crate::kernels::space::ceil_div;
use crate::kernels::tile::nvidia::wgmma::BLOCK;
use crate::kernels::tile::scheduler::{Schedule, Side};

/// For TMA to bring a row of 128 bytes from the cache, and to make one of zeros.
const ROW_CYCLES: f64 = 3.3;
/// Neighbouring compute units that load the same row at the same time share the cost.
const SHARED_ROW_CYCLES: f64 = 1.4;
/// For the same bytes, as four rows of one slice each.
const SHORT_ROWS_CYCLES: f64 = 8.6;
const ZERO_ROW_CYCLES: f64 = 13.0;
/// For a block of a tensor in dst's shape that the epilogue reads or writes a pair at a time.
const STREAM_CYCLES: f64 = 800.0;
const TMA_LATENCY: f64 = 2000.0;
const MIN_K_TILE_CYCLES: f64 = 180.0;
/// For one consumer to hand the tensor cores to the other.
const PINGPONG_CYCLES: f64 = 250.0;
/// For a launch to write its tensor maps, and to wait for its first loads and its last stores.
pub const START_CYCLES: f64 = 3000.0;
/// What a compute unit that is idle in the last wave gives the others, in power and bandwidth.
const IDLE_SHARE: f64 = 0.2;

/// Beside quantized weights, src's rows are a tile's columns, of which there can be fewer.
const COLUMN_CLASSES: [i64; 9] = [16, 32, 64, 128, 192, 224, 256, 384, 512];

/// What all the tiles of one GEMM have in common.
pub struct Model<'a> {
    device: &'a Device,
    traffic: Traffic,
    /// Whether the rows of src, which have the class, run along N.
    is_src_b: bool,
    lines_per_row: [f64; 2],
}

impl<'a> Model<'a> {
    pub fn new(gemm: &Gemm, device: &'a Device, is_src_b: bool) -> Self {
        let traffic = match is_src_b {
            true => {
                let class = COLUMN_CLASSES.into_iter().find(|&it| Axis::volume(&gemm.n) <= it);
                Traffic::of_class(
                    &gemm.clone().transposed(),
                    class.filter(|_| gemm.segments.is_none()),
                )
            }
            false => Traffic::of(gemm),
        };
        Self { device, traffic, is_src_b, lines_per_row: [&gemm.a, &gemm.b].map(lines_per_row) }
    }

    /// The tiles that the cost counts: those of M's whole class.
    pub fn schedule(&self, boxed: &Boxed, tile: Tile, splits: i64) -> Schedule {
        let schedule = tile.schedule(boxed, splits).likely();
        match self.traffic.class {
            Some(rows) if self.is_src_b => {
                Schedule { tiles_n: ceil_div(rows, tile.columns()), ..schedule }
            }
            Some(rows) => Schedule { tiles_m: ceil_div(rows, BLOCK * tile.blocks_m()), ..schedule },
            None => schedule,
        }
    }

    /// Tiles run in waves, and the slower of the tensor cores and memory sets the pace.
    pub fn cycles(&self, boxed: &Boxed, tile: Tile, splits: i64) -> Cycles {
        let units = self.device.compute_units as i64;
        let (schedule, gemm) = (self.schedule(boxed, tile, splits), &boxed.gemm);
        let is_short = |it: Segments| 2.0 * it.likely_length() <= SHORT_SEGMENT as f64;
        let has_short_segments = gemm.has_segments_of_rows()
            && gemm.segments.is_some_and(is_short)
            && boxed.dequantizer.recipe.is_none();
        let has_few_rows = self.traffic.class.is_some() && boxed.dequantizer.recipe.is_none();
        let block_rows = if has_short_segments && gemm.segmented_side() == Some(Side::M) {
            SHORT_SEGMENT
        } else if self.traffic.class.is_some() && !self.is_src_b {
            BLOCK
        } else {
            boxed.m.volume() + boxed.box_rows() - BLOCK
        };
        let full_waves = schedule.tiles() as f64 / units as f64;
        // Where segments decide the count of tiles, the last wave is taken to be half full.
        let is_unknown = gemm.has_segments_of_rows() && full_waves > 1.0;
        let waves = if is_unknown { full_waves } else { full_waves.ceil() };
        // Only the last tiles of a row have columns past the end, but a single wave waits for them.
        let ragged = boxed.n.count() * tile.block_n - Axis::volume(&gemm.n);
        let zero_rows = ragged as f64 / waves.min(schedule.tiles_n as f64);
        let zero_rows =
            if gemm.n.len() > 1 && operands::is_k_major(&gemm.b, gemm) { zero_rows } else { 0.0 };
        let [row_of_a, row_of_b] = match (schedule.tiles_m, schedule.tiles_n, schedule.raster_m) {
            // The nearest neighbours share A, and farther ones B.
            (16.., 3.., 1) => [0.7 * SHARED_ROW_CYCLES, 1.5 * SHARED_ROW_CYCLES],
            (_, 2, 1) => [0.6 * ROW_CYCLES, ROW_CYCLES],
            (1, ..) | (_, 2.., 1) => [SHARED_ROW_CYCLES, ROW_CYCLES],
            // Only two share each row of the weights.
            (2, ..) if has_few_rows => [0.6 * ROW_CYCLES, 0.8 * ROW_CYCLES],
            _ => [ROW_CYCLES, SHARED_ROW_CYCLES],
        };
        let loading_b =
            row_of_b * self.lines_per_row[1] * tile.columns() as f64 + ZERO_ROW_CYCLES * zero_rows;
        let row_of_a = match boxed.a.has_short_rows() {
            true => SHORT_ROWS_CYCLES,
            false => row_of_a * self.lines_per_row[0],
        };
        let loading_a = row_of_a * (tile.blocks_m() * block_rows) as f64;
        let stays = tile.tiles_that_load_b(boxed, &schedule, units) < waves as i64;
        let loading = loading_a + if stays { 0.0 } else { loading_b * boxed.taps.extent as f64 };

        let k_tile = k_tile_cycles(boxed, tile, loading);
        let main_loop = schedule.split_k_tiles() as f64 * k_tile;
        let storing = storing_cycles(boxed, tile);
        let [subtiles, _, late_subtiles] = tile.subtiles(boxed);
        let next_tile = match tile.is_pingpong {
            true if boxed.epilogue.dst.is_none() => main_loop.max(storing),
            true => (main_loop + PINGPONG_CYCLES + residual_stall(boxed, tile, k_tile, storing))
                .max((main_loop + storing) / 2.0),
            false => main_loop + storing * (1.0 - 0.8 * late_subtiles as f64 / subtiles as f64),
        };
        let later_waves = waves - 1.0 - IDLE_SHARE * (waves - full_waves);
        let computing = main_loop + storing + later_waves * next_tile;

        let moving = self.traffic.cycles(boxed.epilogue.dst_bits, self.device);
        // Long segments wait for the tensor cores and short ones for memory, at different times.
        let interference = match gemm.has_segments_of_rows() {
            true if has_short_segments => 0.27,
            true => 0.4,
            false => 0.15,
        };
        // Where memory sets the pace, its last tiles are too few to keep it busy.
        let tail = if has_short_segments { 1.5 } else { 0.5 };
        let last_wave = if is_unknown { tail * next_tile } else { 0.0 };
        let split_traffic = match boxed.dequantizer.recipe {
            // Beside quantized weights the splits are few, and mostly stay in the cache.
            Some(_) => 0.75,
            // Storing them holds up the stream of weights.
            None if has_few_rows => 1.25,
            None => 1.0,
        };
        // A sum of splits that may have to be made again is stored first, and then tested.
        let is_tested = splits > 1 && boxed.variant == Variant::Overhanging;
        let testing =
            if is_tested { self.device.pass_cycles(8.0 * self.traffic.outputs) } else { 0.0 };
        // Weights that are A are not fetched while the maps are written, which costs half a start.
        let is_late = has_short_segments && gemm.segmented_side() == Some(Side::N);
        START_CYCLES * if is_late { 1.5 } else { 1.0 }
            + testing
            + overlapped(computing, moving, interference)
            + last_wave
            + split_k::cycles(split_traffic * self.traffic.outputs, splits, self.device)
    }
}

/// Loads overlap the tensor cores, but compete with them for local memory and for power.
fn k_tile_cycles(boxed: &Boxed, tile: Tile, loading: f64) -> f64 {
    let columns = tile.columns() as f64;
    // A narrow wgmma is bound by its reads of local memory.
    let slice = (columns / 2.0).max(match boxed.has_a_in_registers() {
        true if boxed.dequantizer.converts => 32.0,
        true => 16.0 + columns / 4.0,
        false => 22.0 + columns / 4.0,
    });
    let adding = if boxed.promotes() { 1.08 } else { 1.0 };
    let uneven = if tile.columns() % BLOCK == 0 { 1.0 } else { 1.015 };
    let blocks = (tile.blocks_m() * boxed.taps.extent) as f64;
    let multiplying = blocks * boxed.slices() as f64 * slice * adding * uneven;
    let multiplying = multiplying + dequantizing_cycles(boxed, tile);
    let waiting = TMA_LATENCY / (tile.stages(boxed) - 1) as f64;
    let alone = if tile.consumers == 1 { 5.0 } else { 0.0 };
    multiplying.max(loading).max(waiting).max(MIN_K_TILE_CYCLES)
        + 0.05 * loading
        + 12.0
        + alone
        + 23.0 * blocks
}

/// The tensor cores hide little of a consumer's other instructions, however those are ordered.
fn dequantizing_cycles(boxed: &Boxed, tile: Tile) -> f64 {
    let dequantizer = &boxed.dequantizer;
    if dequantizer.recipe.is_none() {
        return 0.0;
    }
    let (tables, groups) = (tile.tables(boxed), dequantizer.k_tile_groups as f64);
    let operations = dequantizer.operations(operands::is_k_major(&boxed.gemm.a, &boxed.gemm));
    let converting = (4 * boxed.slices() * boxed.taps.extent) as f64 * operations;
    let [of_rows, of_columns] = tables.has_factors.map(f64::from);
    let is_integer = f64::from(boxed.mma.instruction.operands[0].is_integer());
    // A column's factor is read from local memory for every two sums.
    let each_sum = of_rows + 3.4 * of_columns + is_integer;
    let promoting = groups * (40.0 + each_sum * tile.columns() as f64 / 2.0);
    // Only the widest instructions last long enough to cover a conversion, and only another consumer's.
    let uncovered = match tile.columns() {
        _ if tile.consumers == 1 => 1.0,
        ..=BLOCK => 1.0,
        columns => 0.7 * (128.0 / columns as f64).min(1.0).powi(2),
    };
    let block =
        if dequantizer.scales_sums() { converting + promoting } else { uncovered * converting };
    let cycles_each = [1.45, 1.25, 1.9][tile.consumers as usize - 1];
    // A K tile's first conversion waits for its loads.
    let starting = if dequantizer.converts { 120.0 } else { 0.0 };
    cycles_each * (tile.own_blocks as f64 * block + 10.0 * tables.runs) + starting
}

/// A residual's last subtile holds up the ring until its consumer has finished the others. The
/// consumer whose turn it is then has only the remaining stages to work on.
fn residual_stall(boxed: &Boxed, tile: Tile, k_tile: f64, storing: f64) -> f64 {
    let held = storing * (1.0 - 1.0 / tile.subtiles_n(boxed) as f64) + TMA_LATENCY / 2.0;
    let stall = held - (tile.stages(boxed) - 1) as f64 * k_tile;
    if boxed.epilogue.residual.is_some() { stall.max(0.0) } else { 0.0 }
}

fn storing_cycles(boxed: &Boxed, tile: Tile) -> f64 {
    let (epilogue, n) = (&boxed.epilogue, &boxed.gemm.n);
    let width = (epilogue.dst_bits as f64 / 16.0).max(1.0);
    let (dst, inner) = (&boxed.gemm.stores[0].element, n[n.len() - 1]);
    let has_whole_pairs = || {
        epilogue.dst_bits >= 32
            || (inner.extent % 2 == 0 && (dst.offset.clone() - inner).is_multiple_of(2))
    };
    let block = match (&epilogue.dst, boxed.is_stored_along_n()) {
        (Some(map), _) if map.has_short_rows() => SHORT_ROWS_CYCLES * BLOCK as f64,
        (Some(_), _) => 120.0 * width,
        (None, true) if has_whole_pairs() => 2000.0,
        (None, true) => 4500.0,
        (None, false) if boxed.pairs_rows() && epilogue.dst_bits == 32 => 1200.0,
        (None, false) if boxed.dequantizer.recipe.is_some() && epilogue.dst_bits == 32 => 900.0,
        (None, false) => 6500.0,
    };
    let block = block + STREAM_CYCLES * epilogue.other_streams as f64;
    // A work-item finishes 32 results of a block. Consumers that share a tile queue for memory.
    let blocks = |columns: i64| (tile.blocks_m() * columns) as f64 / BLOCK as f64;
    // One that is alone at it cannot hide the latency of its arithmetic.
    let latency = if tile.is_pingpong { 1.6 } else { 1.0 };
    let stored = if epilogue.dst.is_some() {
        tile.subtiles_n(boxed) * epilogue.subtile_n
    } else {
        tile.columns()
    };
    let finished = tile.columns() / boxed.gemm.strands();
    80.0 + blocks(stored) * block + blocks(finished) * 32.0 * latency * boxed.operations()
}
