//! Attention on Intel's and AMD's matrix units. See `matrix.cl`.

use std::rc::Rc;

use super::Attention;
use super::chunks::{self, HALVES};
use super::tiles::{Shape, Tiles};
use crate::codegen::{Axis, Element, Launch, Source};
use crate::device::{MatrixUnit, Mode, Tier};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::candidates::{Candidate, Candidates, decline_unless};
use crate::kernels::space::{ceil_div, next_power_of_two};
use crate::kernels::tile::fragment::Mma;
use crate::unsupported;

/// With fewer, memory sets the pace, and the portable kernel wastes less.
const MIN_ROWS: i64 = 16;
/// The elements in 16 bytes.
const CHUNK: i64 = 8;
/// Half of it where there are two GEMMs.
const MAX_HEAD_SIZE: i64 = 256;
/// In multiply-adds: a score's formula and weight, and the copy of a key's or value's element.
const SCORE_COST: f64 = 20.0;
const COPY_COST: f64 = 4.0;

struct Operands {
    values: Element,
    /// The queries and the keys of each GEMM.
    gemms: Vec<[Element; 2]>,
}

struct Tiled<'p> {
    tiles: Tiles<'p>,
    mma: Mma,
    operands: Rc<Operands>,
    /// The warps that divide a row's channels.
    parts: i64,
    group_size: i64,
}

pub fn offer<'p>(attention: &'p Attention, candidates: &mut Candidates<'p>) -> Result<()> {
    let (target, mut planner) = (candidates.target(), candidates.planner());
    attention.check_fusable(1)?;
    let (device, gemms, channel) = (target.device, &attention.gemms, attention.output().channel);
    let unit = target.matrix_unit(Tier::Mma).filter(|unit| unit.has_lanes_in_columns());
    let unit = unit.ok_or_else(|| unsupported!("it needs a matrix unit"))?;
    let size = chunks::check(attention, HALVES, MAX_HEAD_SIZE / gemms.len() as i64)?;
    let rows = Axis::volume(&attention.rows());
    decline_unless!(
        rows >= MIN_ROWS,
        "{rows} query rows share their keys, and it needs {MIN_ROWS}"
    );
    let mma = Mma::new(target, Tier::Mma, [attention.operand_type; 2])?;
    let operands = Rc::new(Operands::new(&mut planner, attention)?);

    let width = match unit.accumulators.values[0] {
        Mode::Rows { count, stride: 1 } => count,
        _ => 1,
    };
    // Sub-groups of 8 have no 64-bit arithmetic, and spend registers on addresses.
    let max_results = if unit.lanes == 8 { 96 } else { unit.max_accumulators };
    let results = row_fragments(unit) * channel.extent * unit.fragment[1] / unit.lanes;
    let parts = next_power_of_two(ceil_div(results, max_results));
    let (count, channels) = (gemms.len() as i64, 16 * parts * ceil_div(channel.extent, 16 * parts));
    let elements = attention.row_elements() as f64;
    for tile_rows in [128, 64] {
        let group_size = tile_rows / (row_fragments(unit) * unit.fragment[1]) * parts * unit.lanes;
        // A work-item holds its share of a block's keys.
        let block = if count == 1 && size <= group_size.min(128) { 32 } else { 16 };
        let depth_bytes = count * depth_chunks(attention) * 16;
        let local_bytes = (tile_rows + block) * depth_bytes + block * (2 * channels + 4);
        if local_bytes > target.max_local_bytes() || group_size > device.max_group_size as i64 {
            continue;
        }
        let wanted_tiles = device.compute_units as i64;
        let tiles =
            Tiles::new(attention, Shape { tile_rows, block, channels, width, wanted_tiles });
        let tiled = Tiled { tiles, mma, operands: operands.clone(), parts, group_size };
        let others = (tile_rows * parts) as f64 * SCORE_COST + elements * COPY_COST;
        let each_key = tile_rows as f64 * elements / mma.rate_from_local_memory()
            + others / device.architecture().multiply_adds_per_cycle;
        candidates.offer(&planner, tiled.tiles.cycles(each_key, device), tiled);
    }
    Ok(())
}

/// Of a warp. A wave of 64 has the registers for two, which then share their reads of keys.
fn row_fragments(unit: &MatrixUnit) -> i64 {
    ceil_div(unit.lanes, 32)
}

/// In a row of queries or keys in local memory. The swizzle needs a power of two.
fn depth_chunks(attention: &Attention) -> i64 {
    let deepest = attention.gemms.iter().map(|gemm| gemm.depth.extent).max().unwrap_or(0);
    next_power_of_two(deepest / CHUNK).max(2)
}

impl Operands {
    /// Packs what needs it. It declines where that would not pay.
    fn new(planner: &mut Planner, attention: &Attention) -> Result<Self> {
        let shared = attention.shared_operands().map(|it| chunks::shared(planner, attention, it));
        let mut keys = shared.collect::<Result<Vec<_>>>()?;
        let values = keys.remove(attention.gemms.len());
        let mut gemms = Vec::new();
        for (gemm, keys) in attention.gemms.iter().zip(keys) {
            gemms.push([chunks::queries(planner, attention, gemm)?, keys]);
        }
        Ok(Self { values, gemms })
    }
}

impl Candidate for Tiled<'_> {
    fn name(&self) -> String {
        let Tiles { shape, schedule, .. } = &self.tiles;
        format!("attention:mma:{}x{}{}", shape.tile_rows, shape.block, schedule.suffix())
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        let (groups, group_size) = (self.tiles.schedule.tiles(), self.group_size);
        let text = include_str!("matrix.cl");
        let launch = Launch { entry: "attention_matrix", text, groups, group_size };
        self.tiles.launch(planner, launch, |_, source| {
            self.define(source);
            Ok(())
        })
    }
}

impl Tiled<'_> {
    fn define(&self, source: &mut Source) {
        let Tiles { attention, shape, .. } = self.tiles;
        let slices =
            |gemm: usize| attention.gemms.get(gemm).map_or(0, |it| ceil_div(it.depth.extent, 16));
        self.mma.declare(source, 1);
        self.tiles.define_score(source);
        // Its results and scores, and as much again for the operands of both.
        source.values =
            2 * shape.tile_rows * (shape.channels + self.parts * shape.block) / self.group_size;
        source.constants([
            ("GEMMS", attention.gemms.len() as i64),
            ("PARTS", self.parts),
            ("ROW_FRAGMENTS", row_fragments(self.mma.unit)),
            ("DEPTH_CHUNKS", depth_chunks(attention)),
            ("FIRST_SLICES", slices(0)),
            ("SECOND_SLICES", slices(1)),
        ]);
        let (tiles, values) = (&self.tiles, &self.operands.values);
        let channels = (attention.output().channel, shape.channels);
        tiles.define_operand(source, "OPERAND_VALUES", values, true, channels);
        for (number, [queries, keys]) in self.operands.gemms.iter().enumerate() {
            let depth = (attention.gemms[number].depth, CHUNK * depth_chunks(attention));
            tiles.define_operand(
                source,
                &format!("OPERAND_QUERIES + {number}"),
                queries,
                false,
                depth,
            );
            tiles.define_operand(source, &format!("OPERAND_KEYS + {number}"), keys, true, depth);
        }
    }
}
