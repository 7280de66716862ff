//! GEMM on any GPU: tiles in registers and local memory.

use super::loaders::{self, Loader, OPERANDS};
use super::operands::pack;
use super::traffic::Traffic;
use super::{Gemm, split_k};
use crate::codegen::Launch;
use crate::device::{Device, Target, Tier};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::candidates::{Candidate, Candidates, decline_unless};
use crate::kernels::cost::{Cycles, overlapped};
use crate::kernels::space::{Vectors, ceil_div};
use crate::kernels::tile::scheduler::Schedule;

#[derive(Clone, Copy)]
struct Tile {
    m: i64,
    n: i64,
    k: i64,
    /// The accumulators of one work-item.
    item_m: i64,
    item_n: i64,
}

const TILES: [Tile; 7] = [
    Tile { m: 128, n: 128, k: 8, item_m: 16, item_n: 8 },
    Tile { m: 128, n: 128, k: 8, item_m: 8, item_n: 8 },
    Tile { m: 128, n: 64, k: 8, item_m: 8, item_n: 8 },
    Tile { m: 64, n: 128, k: 8, item_m: 8, item_n: 8 },
    Tile { m: 64, n: 64, k: 16, item_m: 8, item_n: 4 },
    Tile { m: 32, n: 32, k: 16, item_m: 4, item_n: 4 },
    Tile { m: 16, n: 32, k: 8, item_m: 4, item_n: 4 },
];

/// A GPU's compute unit needs this many work-items to hide its latencies.
const BUSY_ITEMS: i64 = 256;

struct Tiled<'p> {
    gemm: &'p Gemm,
    tile: Tile,
    schedule: Schedule,
}

pub fn offer<'p>(gemm: &'p Gemm, candidates: &mut Candidates<'p>) -> Result<()> {
    let (target, planner) = (candidates.target(), candidates.planner());
    decline_unless!(target.device.is_gpu, "the device is not a GPU");
    decline_unless!(!gemm.m.is_empty(), "an operand is a vector");
    let mut tiles = Vec::from(TILES);
    tiles.retain(|tile| tile.fits(target, gemm.acc_type.bits() / 8));
    let (alike, moves_words) = (gemm.with_class_of_rows(), loaders::moves_words(gemm, target));
    if gemm.is_open() {
        // Matrix units leave only thin GEMMs here, and guards on every load take registers.
        let has_unit =
            target.tier <= Tier::Mma && pack::operand_types(gemm, planner.precision).is_ok();
        let largest = if has_unit { 64 } else { 128 };
        tiles.retain(|it| it.m == it.n && it.m <= largest && (moves_words || it.item_m <= 8));
        tiles.dedup_by_key(|tile| tile.m);
    }
    let moving = Traffic::of(gemm).cycles(gemm.dst_bits(), target.device);
    for tile in tiles {
        let may_split = tile.is_smallest_open() || tile.m == 64 && moves_words;
        for splits in split_k::counts(gemm, tile.schedule(gemm, 1).likely().k_tiles, may_split) {
            let tiled = Tiled { gemm, tile, schedule: tile.schedule(gemm, splits) };
            let computing = tile.cycles(&alike, splits, target.device);
            candidates.offer(&planner, overlapped(computing, moving, 0.5), tiled);
        }
    }
    Ok(())
}

impl Tile {
    /// The smallest tile of an open GEMM has one form, for any shape, unless it splits K.
    fn is_smallest_open(self) -> bool {
        self.m == 32
    }

    fn group_size(self) -> i64 {
        self.m / self.item_m * (self.n / self.item_n)
    }

    /// Of a work-item: its accumulators, the fragments of two k, and its share of a K tile.
    fn values(self) -> i64 {
        let fetched = self.k * (self.m + self.n) / self.group_size();
        self.item_m * self.item_n + 2 * (self.item_m + self.item_n) + fetched
    }

    fn fits(self, target: Target, acc_bytes: i64) -> bool {
        let device = target.device;
        self.item_m * self.item_n * acc_bytes / 4 <= device.architecture().max_accumulators
            && self.group_size() as usize <= device.max_group_size
            && 2 * self.k * (self.m + self.n + 8) * acc_bytes <= target.max_local_bytes()
    }

    fn schedule(self, gemm: &Gemm, splits: i64) -> Schedule {
        let [m, n, k] = gemm.dims();
        let counts = [ceil_div(m, self.m), ceil_div(n, self.n), ceil_div(k, self.k)];
        gemm.schedule_of([self.m, self.n, self.k], counts, splits)
    }

    /// Everything is counted in multiply-adds of one compute unit.
    fn cycles(self, gemm: &Gemm, splits: i64, device: &Device) -> Cycles {
        let schedule = self.schedule(gemm, splits).likely();
        let (outputs, loads) = ((self.m * self.n) as f64, (self.m + self.n) as f64);
        // Each operand is fetched from memory, and read from local memory by every work-item.
        let reads = outputs * (1.0 / self.item_m as f64 + 1.0 / self.item_n as f64);
        // A window's fetches divide to find their places, which a small tile cannot hide.
        let placing = if gemm.k.len() > 1 { 36.0 * loads } else { 0.0 };
        let each_k = (outputs + 0.5 * reads + 6.0 * loads).max(placing);
        let k_tile = self.k as f64 * each_k + 8.0 * self.group_size() as f64;
        let tile = schedule.split_k_tiles() as f64 * k_tile + 16.0 * outputs;
        let waves = device.waves(schedule.tiles());
        // Splits take scratch, so they must also gain a twentieth.
        let adding =
            if splits > 1 { 5e5 + (64.0 * outputs + 0.05 * tile) * waves as f64 } else { 0.0 };
        let total = waves.max(ceil_div(BUSY_ITEMS, self.group_size())) as f64 * tile + adding;
        let unit = device.architecture();
        let slowdown = if gemm.acc_type.bits() == 64 { 3.0 } else { 1.0 };
        2.0 * unit.load_latency_cycles + slowdown * total / unit.multiply_adds_per_cycle
    }
}

impl Tiled<'_> {
    fn launch(&self, planner: &mut Planner, gemm: &Gemm) -> Result<()> {
        let (mut source, Self { tile, schedule, .. }) = (planner.source(), self);
        schedule.list_segments(planner, &mut source, None)?;
        let gemm = &gemm.entered();
        let has_one_form = gemm.is_open() && tile.is_smallest_open() && schedule.split.extent == 1;
        source.moves_words = !has_one_form && loaders::moves_words(gemm, planner.target);
        let (loaders, acc) = (Loader::both(gemm), loaders::acc_type(gemm));
        loaders::declare(&mut source, schedule, loaders.each_ref().map(|it| it.is_k_major));
        source.values = tile.values() * gemm.acc_type.bits() / 32;
        source.typedef("acc_t", acc);
        source.typedef("acc4_t", format!("{acc}4"));
        let &Tile { m, n, k, item_m, item_n } = tile;
        source.constants([
            ("TILE_M", m),
            ("TILE_N", n),
            ("TILE_K", k),
            ("ITEM_M", item_m),
            ("ITEM_N", item_n),
        ]);
        for (loader, (name, size)) in loaders.iter().zip(OPERANDS.into_iter().zip([m, n])) {
            let (side_width, k_width) = if loader.is_k_major { (1, 4) } else { (4, 1) };
            let vectors =
                [loader.sides(side_width, size), Vectors::new(&gemm.k, k_width, k / k_width)];
            loader.define(&mut source, name, schedule.batch, vectors);
        }
        loaders::define_store(&mut source, gemm, schedule, [m, n], 4);
        let (text, groups, group_size) =
            (include_str!("portable.cl"), schedule.tiles(), tile.group_size());
        planner.launch(source, Launch { entry: "gemm_portable", text, groups, group_size })
    }
}

impl Candidate for Tiled<'_> {
    fn name(&self) -> String {
        let Tile { m, n, k, item_m, item_n } = self.tile;
        format!("tiled:{m}x{n}x{k}:{item_m}x{item_n}{}", self.schedule.suffix())
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        split_k::run(planner, self.gemm, self.schedule.split, |planner, gemm| {
            self.launch(planner, gemm)
        })
    }
}
