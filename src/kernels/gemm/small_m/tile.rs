//! The tiles of `tile.cl`, and their costs.

use super::shape;
use super::streamed::{Streamed, TILE_M};
use crate::codegen::{Axis, Source, gcd};
use crate::device::{Device, Target};
use crate::kernels::cost::{Cycles, overlapped};
use crate::kernels::gemm::operands::Quantized;
use crate::kernels::gemm::quantized::convert;
use crate::kernels::gemm::quantized::tables::Walk;
use crate::kernels::gemm::{loaders, split_k};
use crate::kernels::space::{ceil_div, next_power_of_two};
use crate::kernels::tile::PIPELINE;
use crate::kernels::tile::copy::chunk_width;
use crate::kernels::tile::scheduler::Schedule;

/// Warps along K, warps along N, and the chunks of B that one takes of a K tile.
const TEAMS: [[i64; 3]; 6] = [[4, 1, 2], [4, 1, 4], [4, 1, 8], [8, 1, 2], [8, 1, 4], [8, 1, 8]];
/// For tall tiles. Warps side by side share their copies of A.
const WIDE_TEAMS: [[i64; 3]; 7] =
    [[2, 2, 2], [2, 2, 4], [4, 2, 2], [4, 2, 4], [2, 4, 2], [1, 4, 2], [1, 4, 4]];
const MAX_TILE_M: i64 = 64;
/// Of 16 by 8 accumulators, which a warp keeps twice.
const MAX_FRAGMENTS: i64 = 16;
/// K is not split into more tiles than fill this many waves.
const MAX_WAVES_OF_SPLITS: i64 = 8;
/// For the cache to give a row of a tile, however short.
const ROW_CYCLES: f64 = 1.9;

#[derive(Clone, Copy)]
pub struct Tile {
    pub m: i64,
    pub fragments_n: i64,
    pub warps_k: i64,
    pub warps_n: i64,
    pub warp_chunks: i64,
    pub stages: i64,
}

impl Tile {
    pub fn all(streamed: &Streamed, target: Target) -> Vec<Self> {
        let (gemm, is_narrow) = (&streamed.gemm, streamed.weights.is_narrow());
        let heights = match Axis::volume(&gemm.m) {
            _ if gemm.m.is_empty() => vec![1],
            _ if gemm.segments.is_some() => vec![TILE_M, MAX_TILE_M],
            _ if gemm.is_open() || !is_narrow => vec![TILE_M],
            rows @ ..=32 => vec![next_power_of_two(rows).max(8)],
            _ => vec![MAX_TILE_M / 2, MAX_TILE_M],
        };
        let teams = TEAMS.iter().chain(WIDE_TEAMS.iter().filter(|_| is_narrow));
        // Registers hold only one K tile in flight.
        let rings: &[i64] = if streamed.mma.unit.copies_asynchronously() { &[3, 4] } else { &[2] };
        let mut tiles = Vec::new();
        for (m, &[warps_k, warps_n, warp_chunks]) in
            heights.iter().flat_map(|&m| teams.clone().map(move |it| (m, it)))
        {
            // Fragments share the reads of A, which matter less beside wide weights, and small
            // tiles end more evenly.
            let most = match (is_narrow, streamed.is_k_major) {
                (true, false) if m <= 8 => 8,
                (true, _) => (MAX_FRAGMENTS / ceil_div(m, 8)).min(4),
                (false, _) => ceil_div(m, 8),
            };
            for (fragments_n, stages) in
                (1..=most).flat_map(|it| rings.iter().map(move |&stages| (it, stages)))
            {
                let shape = (warps_k, warps_n, warp_chunks, fragments_n, stages);
                if !gemm.is_open() || shape == (4, 1, 4, most.min(2), rings[0]) {
                    tiles.push(Self { m, fragments_n, warps_k, warps_n, warp_chunks, stages });
                }
            }
        }
        tiles.retain(|tile| tile.m > TILE_M || tile.warps_n == 1);
        // Along N, a warp has a power of two of chunks.
        let width = chunk_width(streamed.weights.data_type());
        let has_chunks =
            |tile: &Self| 16 * tile.fragments_n >= width && tile.fragments_n.count_ones() == 1;
        tiles.retain(|tile| streamed.is_k_major || has_chunks(tile));
        // The pool's alignment may take 128 bytes.
        tiles.retain(|tile| tile.local_bytes(streamed) <= target.max_local_bytes() - 128);
        tiles
    }

    pub fn name(self) -> String {
        let Self { m, warps_k, warps_n, warp_chunks, stages, .. } = self;
        let across = if warps_n > 1 { format!("x{warps_n}") } else { String::new() };
        format!("small_m:mma:{m}x{}w{warps_k}{across}:{warp_chunks}x{stages}", self.n())
    }

    /// The constants and the libraries that `tile.cl` needs, but for its tables.
    pub fn declare(self, source: &mut Source, streamed: &Streamed, schedule: &Schedule) {
        streamed.mma.declare(source, self.stages);
        source.include(PIPELINE);
        loaders::declare(source, schedule, [true, streamed.is_k_major]);
        convert::declare(source, [&streamed.src, &streamed.weights].map(Quantized::data_type));
        source.constants([
            ("TILE_M", self.m),
            ("FRAGMENTS_N", self.fragments_n),
            ("WARPS_N", self.warps_n),
            ("WARP_CHUNKS", self.warp_chunks),
            ("GROUP_K", self.group_k(streamed)),
            ("HAS_ZERO_POINTS", streamed.weights.zero_point.is_some().into()),
        ]);
    }

    pub fn table_walk(
        self,
        streamed: &Streamed,
        schedule: &Schedule,
        tiles: [(i64, i64); 2],
    ) -> Walk {
        let (group_k, batch) = (self.group_k(streamed), schedule.batch);
        let group_step = self.k(streamed) / group_k;
        Walk {
            batch,
            group_k,
            groups: (schedule.k_tiles + 2 * self.stages) * group_step,
            group_step,
            tiles,
        }
    }

    pub fn group_size(self, streamed: &Streamed) -> i64 {
        streamed.mma.unit.lanes * self.warps()
    }

    pub fn n(self) -> i64 {
        16 * self.fragments_n * self.warps_n
    }

    pub fn k(self, streamed: &Streamed) -> i64 {
        self.warps_k * self.warp_k(streamed)
    }

    pub fn warps(self) -> i64 {
        self.warps_k * self.warps_n
    }

    /// What one warp takes of a K tile.
    fn warp_k(self, streamed: &Streamed) -> i64 {
        self.warp_chunks * chunk_width(streamed.weights.data_type())
    }

    pub fn group_k(self, streamed: &Streamed) -> i64 {
        gcd(streamed.group, self.warp_k(streamed))
    }

    pub fn schedule(self, streamed: &Streamed, splits: i64) -> Schedule {
        let [m, n, k] = streamed.gemm.dims();
        let counts = [ceil_div(m, self.m), ceil_div(n, self.n()), ceil_div(k, self.k(streamed))];
        let sizes = [self.m, self.n(), self.k(streamed)];
        let segmented = streamed.gemm.schedule_of(sizes, counts, splits).segmented;
        Schedule { segmented, ..shape::schedule(&streamed.gemm, counts, splits) }
    }

    /// With each count of splits that is worth offering.
    pub fn schedules(self, streamed: &Streamed, device: &Device) -> Vec<Schedule> {
        let whole = self.schedule(streamed, 1);
        let max = (MAX_WAVES_OF_SPLITS * device.compute_units as i64 / whole.tiles()).max(1);
        let counts =
            split_k::counts(&streamed.gemm, whole.k_tiles, true).take_while(|&it| it <= max);
        counts.map(|splits| self.schedule(streamed, splits)).collect()
    }

    fn stage_bytes(self, streamed: &Streamed) -> i64 {
        let [a, b] = [&streamed.src, &streamed.weights].map(|it| it.data_type().bits());
        self.k(streamed) * (self.m * a + self.n() * b) / 8
    }

    /// The words that a lane holds of the K tile in flight.
    fn words_in_flight(self, streamed: &Streamed) -> i64 {
        match streamed.mma.unit {
            unit if unit.copies_asynchronously() => 0,
            unit => self.stage_bytes(streamed) / (4 * unit.lanes * self.warps()),
        }
    }

    /// What the tables hold for one group.
    fn group_words(self, streamed: &Streamed) -> i64 {
        let words = |it: &Quantized| it.parameters().count() as i64;
        words(&streamed.src) * self.m + words(&streamed.weights) * self.n()
    }

    fn local_bytes(self, streamed: &Streamed) -> i64 {
        let groups = (self.stages - 1) * self.k(streamed) / self.group_k(streamed);
        let tables = 32 * ceil_div(groups * self.group_words(streamed), 4);
        let partials = 4 * self.warps_k * self.m * (self.n() + 4);
        partials.max(self.stages * self.stage_bytes(streamed) + tables)
    }

    /// A warp converts and multiplies its words of weights, and copies its share of the stage.
    fn warp_cycles(self, streamed: &Streamed) -> Cycles {
        let (bits, fragments_m) = (streamed.weights.data_type().bits(), ceil_div(self.m, 8));
        let word =
            (if bits < 16 { 80 + 6 * fragments_m } else { 6 * fragments_m }) as f64 / bits as f64;
        let fragments = (self.fragments_n * fragments_m) as f64;
        let group = match self.group_words(streamed) {
            0 => 0.0,
            words => 4.0 * fragments + words as f64 / (4 * self.warps_n) as f64,
        };
        let issuing = (2 * self.fragments_n * self.warp_chunks) as f64 * word
            + self.stage_bytes(streamed) as f64 / (18 * self.warps()) as f64
            + (self.warp_k(streamed) / self.group_k(streamed)) as f64 * group
            + 25.0;
        // It has a quarter of the matrix unit.
        let multiply_adds = fragments * (16 * 8 * self.warp_k(streamed)) as f64;
        issuing.max(4.0 * multiply_adds / streamed.mma.unit.multiply_adds)
    }

    /// The work-groups that a compute unit runs at once.
    fn occupancy(self, streamed: &Streamed, device: &Device) -> i64 {
        // The compiler converts several chunks ahead.
        let ahead = if streamed.weights.is_narrow() { 8 * self.warp_chunks } else { 0 };
        let held = 16 * self.fragments_n * ceil_div(self.m, 8) + self.words_in_flight(streamed);
        let registers = (48 + ahead + held).min(255);
        device.occupancy(self.local_bytes(streamed), self.group_size(streamed), registers)
    }

    /// The work-groups that the device runs at once.
    pub fn wave(self, streamed: &Streamed, device: &Device) -> i64 {
        self.occupancy(streamed, device) * device.compute_units as i64
    }

    /// The weights that its first wave asks for before it multiplies any.
    pub fn first_bytes(self, streamed: &Streamed, schedule: &Schedule, device: &Device) -> i64 {
        let wave = schedule.tiles().min(self.wave(streamed, device));
        let depth = schedule.split_k_tiles().min(self.stages - 1) * self.k(streamed);
        wave * self.n() * depth * streamed.weights.data_type().bits() / 8
    }

    /// Memory sets the pace, unless a compute unit is slower over its own tiles.
    pub fn cycles(self, streamed: &Streamed, schedule: &Schedule, device: &Device) -> Cycles {
        let (gemm, latency) = (&streamed.gemm, device.architecture().load_latency_cycles);
        let own = self.warp_cycles(streamed);
        // Four warps work at once.
        let k_tile = own * self.warps() as f64 / 4.0;
        // No load is left to hide the conversion of the last K tile.
        let last = if streamed.weights.is_narrow() { 0.6 * k_tile } else { 0.0 };
        let ends = last + 75.0 * self.warps() as f64 + (self.m * self.n()) as f64 / 4.0;
        let rows = if streamed.is_k_major { 0 } else { self.k(streamed) };
        let k_tile = overlapped(k_tile, ROW_CYCLES * rows as f64, 0.3);
        let k_tile_alone = (k_tile + 0.2 * own + 50.0).max(latency / (self.stages - 1) as f64);

        // Row counts up to the same power of two get the same choice, and so share a kernel.
        let rows = gemm.class_of_rows().map(|_| next_power_of_two(Axis::volume(&gemm.m)));
        let tiles_m = rows.map_or(schedule.tiles_m, |rows| ceil_div(rows, self.m));
        let tiles = device.waves(schedule.tiles() / schedule.tiles_m * tiles_m);
        let k_tiles = schedule.split_k_tiles() as f64;
        let occupancy = self.occupancy(streamed, device);
        let waiting = ceil_div(tiles, occupancy) as f64 * (latency + ends + k_tiles * k_tile_alone);
        let computing = waiting.max(tiles as f64 * (ends + k_tiles * k_tile));
        let [_, n, k] = gemm.dims();
        let bits = schedule.batch.extent * n * k * streamed.weights.data_type().bits();
        let splits = schedule.split.extent;
        let adding = match streamed.joins(splits) {
            true => 5.0 * latency + (splits * self.m * self.n()) as f64 / 3.0,
            false => split_k::cycles_with_latency(gemm, splits, device),
        };
        overlapped(computing, device.memory_cycles(bits as f64 / 8.0), 0.2) + adding
    }
}
