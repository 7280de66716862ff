//! The tiles of `matrix.cl`, and their costs.

use crate::device::{Device, MatrixUnit, Target};
use crate::kernels::cost::{Cycles, overlapped};
use crate::kernels::gemm::operands::{data_type, is_k_major};
use crate::kernels::gemm::{Gemm, split_k};
use crate::kernels::space::ceil_div;
use crate::kernels::tile::copy::{Line, chunk_width};
use crate::kernels::tile::fragment::Mma;
use crate::kernels::tile::scheduler::Schedule;

const CACHE_BYTES_PER_CYCLE: f64 = 40.0;
const LOCAL_BYTES_PER_CYCLE: f64 = 128.0;

#[derive(Clone, Copy)]
pub struct Tile {
    pub m: i64,
    pub n: i64,
    pub warp_m: i64,
    pub warp_n: i64,
    pub k_bytes: i64,
    pub stages: i64,
}

/// For asynchronous copies. Each has four warps, and leaves room for a second work-group on the smallest compute unit.
const ASYNC_TILES: [Tile; 8] = [
    Tile { m: 128, n: 128, warp_m: 64, warp_n: 64, k_bytes: 64, stages: 3 },
    Tile { m: 96, n: 128, warp_m: 48, warp_n: 64, k_bytes: 64, stages: 3 },
    Tile { m: 128, n: 64, warp_m: 64, warp_n: 32, k_bytes: 64, stages: 3 },
    Tile { m: 64, n: 128, warp_m: 32, warp_n: 64, k_bytes: 64, stages: 3 },
    Tile { m: 64, n: 64, warp_m: 32, warp_n: 32, k_bytes: 128, stages: 3 },
    Tile { m: 128, n: 32, warp_m: 32, warp_n: 32, k_bytes: 64, stages: 4 },
    Tile { m: 32, n: 128, warp_m: 32, warp_n: 32, k_bytes: 64, stages: 4 },
    Tile { m: 32, n: 32, warp_m: 16, warp_n: 16, k_bytes: 128, stages: 4 },
];

/// For copies through registers: M, N, and work-items enough that each holds six chunks at most.
const REGISTER_TILES: [[i64; 3]; 8] = [
    [256, 128, 256],
    [128, 128, 256],
    [128, 64, 128],
    [64, 128, 128],
    [64, 64, 128],
    [128, 32, 128],
    [32, 128, 128],
    [32, 32, 64],
];

/// Along M, N and K. No chunk that is copied spans two rows of its tensor.
pub fn lines(gemm: &Gemm) -> [Line<'_>; 3] {
    let [a, b] = [&gemm.a, &gemm.b].map(|operand| is_k_major(operand, gemm));
    [(&gemm.m, !a), (&gemm.n, !b), (&gemm.k, a || b)].map(|(axes, has_rows)| Line {
        axes,
        granule: if has_rows { chunk_width(data_type(&gemm.a)) } else { 1 },
    })
}

impl Tile {
    pub fn all(gemm: &Gemm, unit: &MatrixUnit, target: Target) -> Vec<Tile> {
        let mut tiles = Vec::from(ASYNC_TILES);
        if !unit.copies_asynchronously() {
            tiles = REGISTER_TILES.iter().map(|&row| Tile::among(row, unit.lanes)).collect();
            tiles.retain(|tile| tile.fits(unit, target));
        }
        // Several lanes read each chunk of f64.
        tiles.retain(|tile| !tile.is_short(target) || data_type(&gemm.a).bits() < 64);
        // The swizzle needs a power of two along memory.
        let (is_free, is_open) = (is_k_major(&gemm.a, gemm), gemm.is_open());
        tiles.retain(|tile| is_free || tile.m.count_ones() == 1);
        let most = unit.max_accumulators * 32 / gemm.acc_type.bits().max(32);
        tiles.retain(|tile| tile.accumulators(unit) <= most);
        tiles.retain(|tile| !is_open || tile.m == tile.n && tile.m >= 64);
        tiles
    }

    /// Gives each warp as square a part as may be.
    fn among([m, n, work_items]: [i64; 3], lanes: i64) -> Self {
        let area = m * n * lanes / work_items;
        let warp_n = (1 << (area.ilog2() / 2)).clamp(area / m, n);
        Self { m, n, warp_m: area / warp_n, warp_n, k_bytes: 64, stages: 2 }
    }

    fn ring_bytes(self) -> i64 {
        self.stages * (self.m + self.n) * self.k_bytes
    }

    /// Whether its stages lack the chunk that the driver takes. See `async_loop.cl`.
    pub fn is_short(self, target: Target) -> bool {
        self.ring_bytes() > target.max_local_bytes()
    }

    fn fits(self, unit: &MatrixUnit, target: Target) -> bool {
        let results = self.warps() * unit.fragment[0] * (self.warp_n + 8) * 4;
        self.ring_bytes().max(results) <= target.max_local_bytes()
            && self.warps() * unit.lanes <= target.device.max_group_size as i64
    }

    /// Of each lane.
    fn accumulators(self, unit: &MatrixUnit) -> i64 {
        self.warp_m * self.warp_n / unit.lanes
    }

    /// The words that a lane keeps where tiles pass through registers: its accumulators, a slice's
    /// fragments, and its share of a K tile, each chunk with its address.
    pub fn values(self, unit: &MatrixUnit) -> i64 {
        let chunks = (self.m + self.n) * self.k_bytes / 16 / (self.warps() * unit.lanes);
        let fragments = 1 + self.warp_n / unit.fragment[1];
        self.accumulators(unit) + fragments * unit.fragment_words + 6 * chunks
    }

    pub fn warps(self) -> i64 {
        self.m / self.warp_m * (self.n / self.warp_n)
    }

    /// In elements.
    pub fn k(self, gemm: &Gemm) -> i64 {
        8 * self.k_bytes / data_type(&gemm.a).bits()
    }

    pub fn schedule(self, gemm: &Gemm, splits: i64) -> Schedule {
        let [m, n, k] = lines(gemm).map(Line::length);
        let counts = [ceil_div(m, self.m), ceil_div(n, self.n), ceil_div(k, self.k(gemm))];
        gemm.schedule_of([self.m, self.n, self.k(gemm)], counts, splits)
    }

    /// A compute unit is as slow as the work of all its tiles, or as the waits of those that follow
    /// one another. Work-groups that it holds at once fill each other's waits.
    pub fn cycles(self, gemm: &Gemm, splits: i64, mma: Mma, device: &Device) -> Cycles {
        let unit = mma.unit;
        let (schedule, latency) =
            (self.schedule(gemm, splits).likely(), device.architecture().load_latency_cycles);
        let stage_bytes = (self.m + self.n) * self.k_bytes;
        let read_bytes = self.warps() * (self.warp_m + self.warp_n) * self.k_bytes;
        let multiplying = (self.m * self.n * self.k_bytes / 2) as f64 / unit.multiply_adds;
        let multiplying = multiplying * mma.instruction.slowdown;
        let moving = (stage_bytes as f64 / CACHE_BYTES_PER_CYCLE)
            .max((stage_bytes + read_bytes) as f64 / LOCAL_BYTES_PER_CYCLE);
        let k_tile = overlapped(multiplying, moving, 0.2);
        let (k_tiles, storing) = (schedule.split_k_tiles() as f64, (self.m * self.n) as f64 / 10.0);

        let tiles = device.waves(schedule.tiles());
        let registers =
            56 + (gemm.acc_type.bits() / 16 + 1) * self.warp_m * self.warp_n / (2 * unit.lanes);
        let occupancy = device
            .occupancy(self.stages * stage_bytes, self.warps() * unit.lanes, registers)
            .min(tiles);
        let rounds = ceil_div(tiles, occupancy);
        // The last tiles go wherever there is room, so some compute unit has a full last round.
        let working = (rounds * occupancy) as f64 * (k_tiles * k_tile + storing);
        let k_tile_alone = (k_tile + 100.0).max(latency / (self.stages - 1) as f64);
        let waiting = rounds as f64 * (2.0 * latency + k_tiles * k_tile_alone + storing);
        overlapped(working, waiting, 0.2) + split_k::cycles_with_latency(gemm, splits, device)
    }
}
