//! The product on any GPU: tiles in registers and local memory.

use super::loaders::{self, Loader};
use super::{Contraction, Grid, pack, part_counts};
use crate::codegen::{Axis, Launch};
use crate::device::{Device, Target, Tier};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::space::{Runs, ceil_div};

#[derive(Clone, Copy)]
struct Tile {
    m: i64,
    n: i64,
    k: i64,
    /// The sums of one work-item.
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

impl Tile {
    /// The smallest tile of an open product has one form, for any shape, unless it splits K.
    fn is_smallest_open(self) -> bool {
        self.m == 32
    }

    fn group_size(self) -> i64 {
        self.m / self.item_m * (self.n / self.item_n)
    }

    fn fits(self, target: Target, sum_bytes: i64) -> bool {
        let device = target.device;
        let local_bytes = 2 * self.k * (self.m + self.n + 8) * sum_bytes;
        // Other makers' GPUs would spill so many sums.
        let has_registers = sum_bytes == 4 && device.compute_capability.is_some();
        (has_registers || self.item_m * self.item_n <= 64)
            && self.group_size() as usize <= device.max_group_size
            && local_bytes as usize <= target.most_local_bytes()
    }

    fn grid(self, contraction: &Contraction, parts: i64) -> Grid {
        let count = |axes: &[Axis], size| ceil_div(Axis::volume(axes), size);
        let Contraction { m, n, k, .. } = contraction;
        Grid::new(contraction, [count(m, self.m), count(n, self.n), count(k, self.k)], parts)
    }

    /// In multiply-adds of one compute unit.
    fn cost(self, contraction: &Contraction, parts: i64, device: &Device) -> f64 {
        let grid = self.grid(contraction, parts);
        let (outputs, loads) = ((self.m * self.n) as f64, (self.m + self.n) as f64);
        // Each operand is fetched from memory, and read from local memory by every work-item.
        let reads = outputs * (1.0 / self.item_m as f64 + 1.0 / self.item_n as f64);
        // A window's fetches divide to find their places, which a small tile's products cannot hide.
        let placing = if contraction.k.len() > 1 { 36.0 * loads } else { 0.0 };
        let term = (outputs + 0.5 * reads + 6.0 * loads).max(placing);
        let step = self.k as f64 * term + 8.0 * self.group_size() as f64;
        let tile = grid.part_steps as f64 * step + 16.0 * outputs;
        let groups = ceil_div(grid.tiles(), device.compute_units as i64);
        // A GPU's compute unit needs this many work-items to hide its latencies.
        let busy = 256;
        // Parts take scratch, so they must also gain a twentieth.
        let adding =
            if parts > 1 { 5e5 + (64.0 * outputs + 0.05 * tile) * groups as f64 } else { 0.0 };
        groups.max(ceil_div(busy, self.group_size())) as f64 * tile + adding
    }
}

/// Makes the product's stores and returns true, if the device has room for a tile.
pub fn plan(planner: &mut Planner, contraction: &Contraction) -> Result<bool> {
    let device = planner.target.device;
    let mut tiles = Vec::from(TILES);
    tiles.retain(|tile| tile.fits(planner.target, contraction.sum_type.bits() / 8));
    let (alike, moves_words) =
        (&contraction.with_class_of_rows(), contraction.moves_words(planner.target));
    if contraction.is_open() {
        // Tensor cores leave only thin products here, and guards on every load take registers.
        let has_tensor_cores = planner.target.tier <= Tier::Mma
            && pack::operand_types(contraction, planner.precision).is_some();
        let largest = if has_tensor_cores { 64 } else { 128 };
        tiles.retain(|it| it.m == it.n && it.m <= largest && (moves_words || it.item_m <= 8));
        tiles.dedup_by_key(|tile| tile.m);
    }
    let choices = tiles.into_iter().flat_map(|tile| {
        let splits = tile.is_smallest_open() || tile.m == 64 && moves_words;
        let counts = part_counts(tile.grid(contraction, 1).steps);
        let counts = counts.filter(move |&parts| contraction.allows_parts(parts, splits));
        counts.map(move |parts| (tile.cost(alike, parts, device), (tile, parts)))
    });
    let Some((tile, parts)) = super::cheapest(choices.collect()) else {
        return Ok(false);
    };
    let grid = tile.grid(contraction, parts);
    contraction.in_parts(planner, grid.part, |planner, contraction| {
        launch(planner, contraction, tile, &grid)
    })?;
    Ok(true)
}

fn launch(planner: &mut Planner, contraction: &Contraction, tile: Tile, grid: &Grid) -> Result<()> {
    let mut source = planner.source();
    let has_one_form = contraction.is_open() && tile.is_smallest_open() && grid.part.extent == 1;
    source.moves_words = !has_one_form && contraction.moves_words(planner.target);
    grid.declare(&mut source);
    let sum = loaders::sum_type(contraction);
    source.define("sum_t", sum);
    source.define("sum4_t", format!("{sum}4"));
    let Tile { m, n, k, item_m, item_n } = tile;
    for (name, value) in
        [("TILE_M", m), ("TILE_N", n), ("TILE_K", k), ("ITEM_M", item_m), ("ITEM_N", item_n)]
    {
        source.define(name, value);
    }
    for (loader, (name, size)) in Loader::both(contraction).iter().zip([("A", m), ("B", n)]) {
        let (side_lanes, k_lanes) = if loader.along_k { (1, 4) } else { (4, 1) };
        let sides = loader.sides(side_lanes, size);
        let depths = Runs::new(&contraction.k, k_lanes, k / k_lanes);
        loader.define(&mut source, name, grid.batch, [sides, depths]);
    }
    loaders::define_store(&mut source, contraction, grid, [m, n], 4);
    let (groups, group_size) = (grid.tiles(), tile.group_size());
    let launch = Launch { entry: "tiled", text: include_str!("tiled.cl"), groups, group_size };
    planner.launch(&format!("tiled:{m}x{n}x{k}:{item_m}x{item_n}{}", grid.suffix()), source, launch)
}
