//! GEMM on a CPU: tiles in its caches, and vectors in its registers.

use std::rc::Rc;

use super::loaders::{self, Loader, OPERANDS};
use super::{Gemm, small_m, split_k};
use crate::codegen::Launch;
use crate::device::Device;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::candidates::{Candidate, Candidates, decline_unless};
use crate::kernels::cost::Cycles;
use crate::kernels::space::{self, Vectors, ceil_div};
use crate::kernels::tile::scheduler::{Schedule, Segmented};

/// The largest tile. With a K tile's operands, it takes a third of a megabyte.
const MAX_TILE: [i64; 2] = [192, 256];
const TILE_K: i64 = 128;
const BLOCK_M: i64 = 6;
/// Tiles start on whole blocks, and on whole vectors of any width.
const GRANULES: [i64; 2] = [48, 32];

/// In multiply-adds: to move a value within a vector, and alone.
const COPYING: i64 = 16;
const TRANSPOSING: i64 = 80;

struct Tiled {
    gemm: Rc<Gemm>,
    is_swapped: bool,
    tile: [i64; 2],
    schedule: Schedule,
}

pub fn offer<'p>(gemm: &'p Gemm, candidates: &mut Candidates<'p>) -> Result<()> {
    let (device, planner) = (candidates.target().device, candidates.planner());
    decline_unless!(!device.is_gpu, "the device is a GPU");
    if gemm.m.is_empty() {
        small_m::oriented(gemm)?;
    }
    let gemm = gemm.simplified();
    let [tiles_m, tiles_n] =
        [0, 1].map(|side| (GRANULES[side]..=MAX_TILE[side]).step_by(GRANULES[side] as usize));
    for (is_swapped, gemm) in [(false, Rc::new(gemm.clone())), (true, Rc::new(gemm.transposed()))] {
        let ([m, n, k], moves) = (gemm.dims(), moves(&gemm));
        for tile in tiles_m.clone().flat_map(|m| tiles_n.clone().map(move |n| [m, n])) {
            let counts = [ceil_div(m, tile[0]), ceil_div(n, tile[1]), ceil_div(k, TILE_K)];
            let schedule = |splits| gemm.schedule_of([tile[0], tile[1], TILE_K], counts, splits);
            let splits = split_k::counts(&gemm, schedule(1).likely().k_tiles, true);
            for splits in splits.filter(|&splits| splits <= device.compute_units as i64) {
                let schedule = schedule(splits);
                let tiled = Tiled { gemm: gemm.clone(), is_swapped, tile, schedule };
                candidates.offer(&planner, tiled.cycles(moves, device), tiled);
            }
        }
    }
    Ok(())
}

/// The multiply-adds that one value costs: of B, to load, and of dst, to store.
fn moves(gemm: &Gemm) -> [i64; 2] {
    let moving = |is_transposed| if is_transposed { TRANSPOSING } else { COPYING };
    let is_scattered =
        gemm.n.last().is_none_or(|&n| space::stride(&gemm.stores[0].element, n) != 1);
    [moving(Loader::both(gemm)[1].is_k_major), 2 * moving(is_scattered)]
}

impl Tiled {
    /// A core makes two vectors of multiply-adds in a cycle.
    fn cycles(&self, [loading_b, storing]: [i64; 2], device: &Device) -> Cycles {
        let (tile, schedule, mut dims) = (self.tile, self.schedule.likely(), self.gemm.dims());
        if let Some(Segmented { segments, side, .. }) = self.schedule.segmented {
            dims[side as usize] = ceil_div(segments.total, segments.busy_groups());
        }
        let [m, n, k] = dims;
        let rows = tile[0].min(ceil_div(m, BLOCK_M) * BLOCK_M);
        let columns = tile[1].min(ceil_div(n, GRANULES[1]) * GRANULES[1]);
        let k_tile = TILE_K.min(k) * (rows * columns + COPYING * rows + loading_b * columns);
        let tile =
            schedule.split_k_tiles() as f64 * k_tile as f64 + (storing * rows * columns) as f64;
        let adding =
            if schedule.split.extent > 1 { 1e6 + 128.0 * m as f64 * n as f64 } else { 0.0 };
        (device.waves(schedule.tiles()) as f64 * tile + adding)
            / (device.vector_bytes.max(4) / 2) as f64
    }

    fn launch(&self, planner: &mut Planner, gemm: &Gemm) -> Result<()> {
        let (mut source, target, &Self { tile, ref schedule, .. }) =
            (planner.source(), planner.target, self);
        schedule.list_segments(planner, &mut source, None)?;
        let gemm = &gemm.entered();
        let loaders = Loader::both(gemm);
        loaders::declare(&mut source, schedule, loaders.each_ref().map(|it| it.is_k_major));
        let acc = loaders::acc_type(gemm);
        let width = (8 * target.device.vector_bytes as i64 / gemm.acc_type.bits()).clamp(2, 16);
        source.typedef("acc_t", acc);
        source.typedef("vector_t", format!("{acc}{width}"));
        let [m, n, k] = gemm.dims();
        for (name, value) in
            [("m", m), ("n", n), ("k", k), ("tile_m", tile[0]), ("tile_n", tile[1])]
        {
            source.number(name, value);
        }
        let max_width = match gemm.is_open() {
            true if loaders::moves_words(gemm, target) => 4,
            true => 1,
            false => (2 * width).min(16),
        };
        let widths = [0, 1].map(|operand| {
            let loader = &loaders[operand];
            let width = loader.width(max_width, target);
            let (side_width, k_width) = if loader.is_k_major { (1, width) } else { (width, 1) };
            let vectors =
                [loader.sides(side_width, tile[operand]), Vectors::new(&gemm.k, k_width, 1)];
            loader.define(&mut source, OPERANDS[operand], schedule.batch, vectors);
            width
        });
        let max_width = if gemm.is_open() { max_width } else { 8 };
        let dst_width = space::store_width(&gemm.stores[0].element, &gemm.n, max_width, target);
        loaders::define_store(&mut source, gemm, schedule, tile, dst_width);
        source.constants([
            ("MAX_TILE_M", MAX_TILE[0]),
            ("MAX_TILE_N", MAX_TILE[1]),
            ("TILE_K", TILE_K),
            ("BLOCK_M", BLOCK_M),
            ("WIDTH", width),
            ("A_WIDTH", widths[0]),
            ("B_WIDTH", widths[1]),
            ("DST_WIDTH", dst_width),
        ]);
        let (text, groups) = (include_str!("cpu.cl"), schedule.tiles());
        planner.launch(source, Launch { entry: "gemm_cpu", text, groups, group_size: 1 })
    }
}

impl Candidate for Tiled {
    fn name(&self) -> String {
        let ([m, n], swapped) = (self.tile, if self.is_swapped { ":swapped" } else { "" });
        format!("tiled:cpu:{m}x{n}{swapped}{}", self.schedule.suffix())
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        split_k::run(planner, &self.gemm, self.schedule.split, |planner, gemm| {
            self.launch(planner, gemm)
        })
    }
}
