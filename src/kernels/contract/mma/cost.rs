//! Lists the tiles, and prices each in clock cycles.

use super::Tile;
use crate::codegen::Axis;
use crate::device::Device;
use crate::kernels::contract::Contraction;
use crate::kernels::contract::operands::is_along_k;
use crate::kernels::space::ceil_div;

const CACHE_BYTES_PER_CYCLE: f64 = 40.0;
pub const LOAD_LATENCY: f64 = 1000.0;
pub const LAUNCH_CYCLES: f64 = 8000.0;

/// What one compute unit has.
pub struct Unit {
    /// For all of its work-groups. The driver takes 1 KiB of it for each.
    pub local_bytes: i64,
    /// Of 16-bit factors, in a cycle.
    pub multiply_adds: f64,
    /// Its share of what memory moves in a cycle.
    pub memory_bytes: f64,
}

impl Unit {
    pub fn of(device: &Device) -> Self {
        let (local_kib, multiply_adds, memory_bytes) = match device.compute_capability {
            Some((8, 0 | 7)) => (164, 1024.0, 11.0),
            Some((9..=11, _)) => (228, 1300.0, 13.0),
            _ => (100, 512.0, 5.0),
        };
        Self { local_bytes: local_kib << 10, multiply_adds, memory_bytes }
    }

    /// How many work-groups it holds at once.
    pub fn residents(&self, local_bytes: i64, warps: i64, registers: i64) -> i64 {
        (self.local_bytes / (local_bytes + 1024)).min(2048 / (warps * registers)).max(1)
    }
}

/// Each has four warps, and leaves room for a second work-group on the smallest compute unit.
const TILES: [Tile; 8] = [
    Tile { m: 128, n: 128, warp_m: 64, warp_n: 64, step_bytes: 64, stages: 3 },
    Tile { m: 96, n: 128, warp_m: 48, warp_n: 64, step_bytes: 64, stages: 3 },
    Tile { m: 128, n: 64, warp_m: 64, warp_n: 32, step_bytes: 64, stages: 3 },
    Tile { m: 64, n: 128, warp_m: 32, warp_n: 64, step_bytes: 64, stages: 3 },
    Tile { m: 64, n: 64, warp_m: 32, warp_n: 32, step_bytes: 128, stages: 3 },
    Tile { m: 128, n: 32, warp_m: 32, warp_n: 32, step_bytes: 64, stages: 4 },
    Tile { m: 32, n: 128, warp_m: 32, warp_n: 32, step_bytes: 64, stages: 4 },
    Tile { m: 32, n: 32, warp_m: 16, warp_n: 16, step_bytes: 128, stages: 4 },
];

pub(super) fn tiles(product: &Contraction) -> impl Iterator<Item = Tile> {
    // The swizzle needs a power of two along memory.
    let is_free = is_along_k(&product.a, product);
    let is_open = product.is_open();
    let tiles = TILES.into_iter().filter(move |tile| is_free || tile.m.count_ones() == 1);
    tiles.filter(move |tile| !is_open || tile.m == tile.n && tile.m >= 64)
}

/// A compute unit is as slow as the work of all its tiles, or as the waits of those that follow
/// one another. Work-groups that it holds at once fill each other's waits.
pub(super) fn cycles(product: &Contraction, tile: Tile, parts: i64, device: &Device) -> f64 {
    let (grid, unit) = (tile.grid(product, parts), Unit::of(device));
    let stage_bytes = (tile.m + tile.n) * tile.step_bytes;
    let read_bytes = tile.warps() * (tile.warp_m + tile.warp_n) * tile.step_bytes;
    let multiplying = (tile.m * tile.n * tile.step_bytes / 2) as f64 / unit.multiply_adds;
    let moving =
        (stage_bytes as f64 / CACHE_BYTES_PER_CYCLE).max((stage_bytes + read_bytes) as f64 / 128.0);
    let step = multiplying.max(moving) + 0.2 * multiplying.min(moving);
    let (steps, storing) = (grid.part_steps as f64, (tile.m * tile.n) as f64 / 10.0);

    let tiles = ceil_div(grid.tiles(), device.compute_units as i64);
    let registers = 56 + 3 * tile.warp_m * tile.warp_n / 64;
    let residents = unit.residents(tile.stages * stage_bytes, tile.warps(), registers).min(tiles);
    let rounds = ceil_div(tiles, residents);
    // The last tiles go wherever there is room, so some compute unit has a full last round.
    let working = (rounds * residents) as f64 * (steps * step + storing);
    let step_alone = (step + 100.0).max(LOAD_LATENCY / (tile.stages - 1) as f64);
    let waiting = rounds as f64 * (2.0 * LOAD_LATENCY + steps * step_alone + storing);
    working.max(waiting) + 0.2 * working.min(waiting) + adding(product, parts, device)
}

/// The cycles that it takes to add up a product's parts.
pub fn adding(product: &Contraction, parts: i64, device: &Device) -> f64 {
    let outputs: f64 =
        [&product.batch, &product.m, &product.n].map(|it| Axis::volume(it) as f64).iter().product();
    let bytes = 4.0 * parts as f64 * outputs;
    let rate = Unit::of(device).memory_bytes * device.compute_units as f64;
    if parts > 1 { LAUNCH_CYCLES + bytes / rate } else { 0.0 }
}
