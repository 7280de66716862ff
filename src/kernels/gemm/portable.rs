//! GEMM on any GPU: tiles in registers and local memory.

use super::loaders::{self, Loader, OPERANDS};
use super::operands::pack;
use super::products::Products;
use super::traffic::Traffic;
use super::{Gemm, split_k};
use crate::codegen::Launch;
use crate::device::{Device, Target, Tier};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::candidates::{Candidate, Candidates, decline_unless};
use crate::kernels::cost::{Cycles, overlapped};
use crate::kernels::space::{Vectors, ceil_div};
use crate::kernels::tile::fragment::Mma;
use crate::kernels::tile::scheduler::Schedule;

#[derive(Clone, Copy)]
struct Tile {
    m: i64,
    n: i64,
    /// In values of an operand, which may be packed.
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

/// A work-item's share of a K tile passes through its registers.
const MAX_TILE_K: i64 = 16;
/// A GPU's compute unit needs this many work-items to hide its latencies.
const BUSY_ITEMS: i64 = 256;

struct Tiled<'p> {
    gemm: &'p Gemm,
    tile: Tile,
    products: Products,
    /// The elements of each operand that one load takes. Unless they are packed, 4 is assumed.
    widths: [i64; 2],
    schedule: Schedule,
}

pub fn offer<'p>(gemm: &'p Gemm, candidates: &mut Candidates<'p>) -> Result<()> {
    let (target, planner) = (candidates.target(), candidates.planner());
    decline_unless!(target.device.is_gpu, "the device is not a GPU");
    decline_unless!(!gemm.m.is_empty(), "an operand is a vector");
    let max_k = target.device.scaled_to_registers(MAX_TILE_K);
    let mut tiles = Vec::from(TILES.map(|tile| Tile { k: tile.k.min(max_k), ..tile }));
    tiles.retain(|tile| tile.fits(target, gemm.acc_type.bits() / 8));
    let (alike, moves_words) = (gemm.with_class_of_rows(), loaders::moves_words(gemm, target));
    if gemm.is_open() {
        // Matrix units leave only thin GEMMs here, and guards on every load take registers.
        let types = pack::operand_types(gemm, planner.precision);
        let has_unit = types.is_ok_and(|types| Mma::new(target, Tier::Mma, types).is_ok());
        let largest = if has_unit { 64 } else { 128 };
        tiles.retain(|it| it.m == it.n && it.m <= largest && (moves_words || it.item_m <= 8));
        tiles.dedup_by_key(|tile| tile.m);
    }
    let moving = Traffic::of(gemm).cycles(gemm.dst_bits(), target.device);
    let width = |it: Loader| it.width(if it.is_k_major { 16 } else { 4 }, target);
    let packed = Products::packed(gemm, &planner).map(|it| (it, Loader::both(gemm).map(width)));
    for tile in tiles {
        let has_any_shape = !moves_words || gemm.is_open() && tile.is_smallest_open();
        let (products, widths) = packed
            .map(|(products, widths)| (products, if has_any_shape { [1; 2] } else { widths }))
            .filter(|&(_, widths)| tile.can_pack(widths, target.device))
            .unwrap_or_else(|| (Products::unpacked(gemm, target), [4; 2]));
        let schedule = |splits| tile.schedule(gemm, products, splits);
        let may_split = tile.is_smallest_open() || tile.m == 64 && moves_words;
        for splits in split_k::counts(gemm, schedule(1).likely().k_tiles, may_split) {
            let tiled = Tiled { gemm, tile, products, widths, schedule: schedule(splits) };
            let computing = tiled.cycles(&alike, splits, target.device);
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
    fn values(self, widths: [i64; 2]) -> i64 {
        // Bytes that are loaded one by one have a register each, and another for their place.
        let [a_words, b_words] = widths.map(|width| if width < 4 { 8 } else { 1 });
        let fetched = self.k * (self.m * a_words + self.n * b_words) / self.group_size();
        self.item_m * self.item_n + 2 * (self.item_m + self.item_n) + fetched
    }

    fn can_pack(self, widths: [i64; 2], device: &Device) -> bool {
        widths.iter().all(|&width| width >= 4)
            || self.values(widths) <= device.max_values(self.group_size())
    }

    fn fits(self, target: Target, acc_bytes: i64) -> bool {
        let device = target.device;
        self.item_m * self.item_n * acc_bytes / 4 <= device.architecture().max_accumulators
            && self.group_size() as usize <= device.max_group_size
            && 2 * self.k * (self.m + self.n + 8) * acc_bytes <= target.max_local_bytes()
    }

    fn schedule(self, gemm: &Gemm, products: Products, splits: i64) -> Schedule {
        let ([m, n, k], tile_k) = (gemm.dims(), self.k * products.depth());
        let counts = [ceil_div(m, self.m), ceil_div(n, self.n), ceil_div(k, tile_k)];
        gemm.schedule_of([self.m, self.n, tile_k], counts, splits)
    }
}

impl Tiled<'_> {
    /// Everything is counted in multiply-adds of one compute unit.
    fn cycles(&self, gemm: &Gemm, splits: i64, device: &Device) -> Cycles {
        let (Tile { m, n, k, item_m, item_n }, group_size) = (self.tile, self.tile.group_size());
        let schedule = self.tile.schedule(gemm, self.products, splits).likely();
        // A vector of packed values may take several loads.
        let [a_loads, b_loads] = self.widths.map(|width| 4 * self.products.depth() / width.max(4));
        let (outputs, loads) = ((m * n) as f64, (m * a_loads + n * b_loads) as f64);
        // Each operand is fetched from memory, and read from local memory by every work-item.
        let reads = outputs * (1.0 / item_m as f64 + 1.0 / item_n as f64);
        // A window's fetches divide to find their places, which a small tile cannot hide.
        let placing = if gemm.k.len() > 1 { 36.0 * loads } else { 0.0 };
        let each_k = (outputs + 0.5 * reads + 6.0 * loads).max(placing);
        let k_tile = k as f64 * each_k + 8.0 * group_size as f64;
        let tile = schedule.split_k_tiles() as f64 * k_tile + 16.0 * outputs;
        // The largest tiles run two to a compute unit, and the last ones go wherever there is room.
        let waves = match device.waves(schedule.tiles()) {
            waves @ 3.. if m * n >= 128 * 128 => 2 * ceil_div(waves, 2),
            waves => waves,
        };
        // Splits take scratch, so they must also gain a twentieth.
        let adding =
            if splits > 1 { 5e5 + (64.0 * outputs + 0.05 * tile) * waves as f64 } else { 0.0 };
        let total = waves.max(ceil_div(BUSY_ITEMS, group_size)) as f64 * tile + adding;
        let unit = device.architecture();
        let slowdown = if gemm.acc_type.bits() == 64 { 3.0 } else { 1.0 };
        2.0 * unit.load_latency_cycles + slowdown * total / unit.multiply_adds_per_cycle
    }

    fn launch(&self, planner: &mut Planner, gemm: &Gemm) -> Result<()> {
        let (mut source, Self { tile, products, schedule, .. }) = (planner.source(), self);
        schedule.list_segments(planner, &mut source, None)?;
        let gemm = &gemm.entered();
        let has_one_form = gemm.is_open() && tile.is_smallest_open() && schedule.split.extent == 1;
        source.moves_words = !has_one_form && loaders::moves_words(gemm, planner.target);
        let (loaders, acc) = (Loader::both(gemm), loaders::acc_type(gemm));
        loaders::declare(&mut source, schedule, loaders.each_ref().map(|it| it.is_k_major));
        source.values = tile.values(self.widths) * gemm.acc_type.bits() / 32;
        source.typedef("acc_t", acc);
        source.typedef("acc4_t", format!("{acc}4"));
        let &Tile { m, n, k, item_m, item_n } = tile;
        let widths = self.widths.map(|width| width.max(4));
        source.constants([
            ("TILE_M", m),
            ("TILE_N", n),
            ("TILE_K", k),
            ("ITEM_M", item_m),
            ("ITEM_N", item_n),
            ("A_WIDTH", widths[0]),
            ("B_WIDTH", widths[1]),
        ]);
        products.declare(&mut source, gemm);
        let k = k * products.depth();
        for (i, (loader, size)) in loaders.iter().zip([m, n]).enumerate() {
            let (side_width, k_width) = if loader.is_k_major { (1, widths[i]) } else { (4, 1) };
            let vectors =
                [loader.sides(side_width, size), Vectors::new(&gemm.k, k_width, k / k_width)];
            loader.define(&mut source, OPERANDS[i], schedule.batch, vectors);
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
        let depth = self.products.depth();
        let (k, packed) = (k * depth, if depth > 1 { ":packed" } else { "" });
        format!("tiled:{m}x{n}x{k}:{item_m}x{item_n}{packed}{}", self.schedule.suffix())
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        split_k::run(planner, self.gemm, self.schedule.split, |planner, gemm| {
            self.launch(planner, gemm)
        })
    }
}
