//! Small-M GEMM on `mma.sync`, with weights that are converted in registers. See `matrix.cl`.

use std::rc::Rc;

use super::shape::{oriented, schedule};
use super::streamed::{Streamed, TILE_M};
use crate::codegen::{Axis, Launch, gcd};
use crate::device::{Device, Target};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::candidates::{Candidate, Candidates};
use crate::kernels::cost::{Cycles, overlapped};
use crate::kernels::gemm::loaders::{self, OPERANDS};
use crate::kernels::gemm::operands::Quantized;
use crate::kernels::gemm::quantized::{convert, tables};
use crate::kernels::gemm::{Gemm, split_k};
use crate::kernels::space::ceil_div;
use crate::kernels::tile::copy::{self, Line, chunk_width};
use crate::kernels::tile::scheduler::Schedule;

const ROW_CYCLES: f64 = 1.9;

#[derive(Clone, Copy)]
struct Tile {
    m: i64,
    fragments_n: i64,
    warps: i64,
    warp_chunks: i64,
    stages: i64,
}

struct Tiled {
    streamed: Rc<Streamed>,
    tile: Tile,
    schedule: Schedule,
}

pub fn offer<'p>(gemm: &'p Gemm, candidates: &mut Candidates<'p>) -> Result<()> {
    let (target, mut planner) = (candidates.target(), candidates.planner());
    let streamed = Rc::new(Streamed::new(&mut planner, oriented(gemm)?)?);
    for tile in streamed.tiles(target) {
        for splits in split_k::counts(&streamed.gemm, streamed.schedule(tile, 1).k_tiles, true) {
            let tiled = Tiled {
                streamed: streamed.clone(),
                tile,
                schedule: streamed.schedule(tile, splits),
            };
            candidates.offer(&planner, tiled.cycles(target.device), tiled);
        }
    }
    Ok(())
}

impl Tile {
    fn n(self) -> i64 {
        16 * self.fragments_n
    }
}

impl Streamed {
    /// What one warp takes of a K tile.
    fn warp_k(&self, tile: Tile) -> i64 {
        tile.warp_chunks * chunk_width(self.weights.data_type())
    }

    fn group_k(&self, tile: Tile) -> i64 {
        gcd(self.group, self.warp_k(tile))
    }

    fn schedule(&self, tile: Tile, splits: i64) -> Schedule {
        let ([m, n, k], tile_k) = (self.gemm.dims(), tile.warps * self.warp_k(tile));
        schedule(
            &self.gemm,
            [ceil_div(m, tile.m), ceil_div(n, tile.n()), ceil_div(k, tile_k)],
            splits,
        )
    }

    fn stage_bytes(&self, tile: Tile) -> i64 {
        let bits =
            tile.m * self.src.data_type().bits() + tile.n() * self.weights.data_type().bits();
        tile.warps * self.warp_k(tile) * bits / 8
    }

    /// What the tables hold for one group.
    fn group_words(&self, tile: Tile) -> i64 {
        let words = |it: &Quantized| it.zero_point.iter().chain(&it.scale).count() as i64;
        words(&self.src) * tile.m + words(&self.weights) * tile.n()
    }

    fn local_bytes(&self, tile: Tile) -> i64 {
        let groups = (tile.stages - 1) * tile.warps * self.warp_k(tile) / self.group_k(tile);
        let tables = 32 * ceil_div(groups * self.group_words(tile), 4);
        let partials = 4 * tile.warps * tile.m * (tile.n() + 4);
        partials.max(tile.stages * self.stage_bytes(tile) + tables)
    }

    fn tiles(&self, target: Target) -> impl Iterator<Item = Tile> {
        // The pool's alignment may take 128 bytes.
        let max_bytes = target.max_local_bytes() - 128;
        let m = match Axis::volume(&self.gemm.m) {
            _ if self.gemm.m.is_empty() => 1,
            ..=8 if self.weights.is_narrow() && !self.gemm.is_open() => 8,
            17.. if !self.gemm.is_open() => 2 * TILE_M,
            _ => TILE_M,
        };
        // Fragments share the reads of A, which matter less beside wide weights, and small tiles
        // end more evenly.
        let max_fragments = match (self.weights.is_narrow(), self.is_k_major) {
            (true, false) if m <= 8 => 8,
            (true, _) => 4,
            (false, _) => ceil_div(m, 8),
        };
        let teams = [(4, 2), (4, 4), (4, 8), (8, 4), (8, 8)].into_iter();
        let tiles = teams.flat_map(move |(warps, warp_chunks)| {
            (1..=max_fragments).flat_map(move |fragments_n| {
                [3, 4].map(|stages| Tile { m, fragments_n, warps, warp_chunks, stages })
            })
        });
        let is_shared = move |tile: &Tile| {
            (tile.warps, tile.warp_chunks, tile.fragments_n, tile.stages)
                == (4, 4, max_fragments.min(2), 3)
        };
        let tiles = tiles.filter(move |tile| !self.gemm.is_open() || is_shared(tile));
        // Along N, a row of the tile is a power of two of chunks.
        let has_chunks = move |tile: &Tile| {
            let width = chunk_width(self.weights.data_type());
            self.is_k_major || tile.n() % width == 0 && tile.n().count_ones() == 1
        };
        tiles.filter(has_chunks).filter(move |&tile| self.local_bytes(tile) <= max_bytes)
    }
}

impl Candidate for Tiled {
    fn name(&self) -> String {
        let Tile { m, warps, warp_chunks, stages, .. } = self.tile;
        format!(
            "small_m:mma:{m}x{}w{warps}:{warp_chunks}x{stages}{}",
            self.tile.n(),
            self.schedule.suffix()
        )
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        split_k::run(planner, &self.streamed.gemm, self.schedule.split, |planner, gemm| {
            self.launch(planner, gemm)
        })
    }
}

impl Tiled {
    /// Memory sets the pace, unless a compute unit is slower over its own tiles.
    fn cycles(&self, device: &Device) -> Cycles {
        let (&Self { ref streamed, tile, schedule }, latency) =
            (self, device.architecture().load_latency_cycles);
        let (bits, fragments_m) = (streamed.weights.data_type().bits(), ceil_div(tile.m, 8));
        // A warp converts and multiplies its words of weights, and copies its share of the stage.
        let word =
            (if bits < 16 { 80 + 6 * fragments_m } else { 6 * fragments_m }) as f64 / bits as f64;
        let per_group = match streamed.group_words(tile) {
            0 => 0.0,
            words => (4 * tile.fragments_n * fragments_m) as f64 + words as f64 / 4.0,
        };
        let own = (2 * tile.fragments_n * tile.warp_chunks) as f64 * word
            + streamed.stage_bytes(tile) as f64 / (18 * tile.warps) as f64
            + (streamed.warp_k(tile) / streamed.group_k(tile)) as f64 * per_group
            + 25.0;
        // Four warps work at once.
        let (k_tile, ends) = (own * tile.warps as f64 / 4.0, 75.0 * tile.warps as f64);
        // Along N the tile's rows are short, and the cache takes as long over each as over a line.
        let rows = if streamed.is_k_major { 0 } else { tile.warps * streamed.warp_k(tile) };
        let k_tile = overlapped(k_tile, ROW_CYCLES * rows as f64, 0.3);
        let k_tile_alone = (k_tile + 0.2 * own + 50.0).max(latency / (tile.stages - 1) as f64);

        let (tiles, k_tiles) = (device.waves(schedule.tiles()), schedule.split_k_tiles() as f64);
        let registers = 48 + 16 * tile.fragments_n * fragments_m;
        let rounds = ceil_div(
            tiles,
            device.occupancy(streamed.local_bytes(tile), self.group_size(), registers),
        );
        let waiting = rounds as f64 * (latency + ends + k_tiles * k_tile_alone);
        let computing = waiting.max(tiles as f64 * (ends + k_tiles * k_tile));
        let bytes = schedule.batch.extent
            * Axis::volume(&streamed.gemm.n)
            * streamed.gemm.k[0].extent
            * bits
            / 8;
        let adding = split_k::cycles_with_latency(&streamed.gemm, schedule.split.extent, device);
        overlapped(computing, device.memory_cycles(bytes as f64), 0.2) + adding
    }

    fn group_size(&self) -> i64 {
        self.streamed.mma.unit.lanes * self.tile.warps
    }

    fn launch(&self, planner: &mut Planner, gemm: &Gemm) -> Result<()> {
        let (mut source, &Self { ref streamed, tile, ref schedule }) = (planner.source(), self);
        let (Streamed { src, weights, is_k_major, .. }, group_k) =
            (&**streamed, streamed.group_k(tile));
        streamed.mma.declare(&mut source, tile.stages);
        loaders::declare(&mut source, schedule, [true, *is_k_major]);
        convert::declare(&mut source, [src, weights].map(Quantized::data_type));
        source.constants([
            ("TILE_M", tile.m),
            ("FRAGMENTS_N", tile.fragments_n),
            ("WARP_CHUNKS", tile.warp_chunks),
            ("GROUP_K", group_k),
            ("HAS_ZERO_POINTS", weights.zero_point.is_some().into()),
        ]);

        let ([spare_m, spare], tile_k) = (gemm.spare_tiles(), tile.warps * streamed.warp_k(tile));
        let tiles = [(tile.m, schedule.tiles_m + spare_m), (tile.n(), schedule.tiles_n + spare)];
        let line = |axes, (size, count): (i64, i64)| (Line { axes, granule: 1 }, size * count);
        let (m, n) = (line(&gemm.m, tiles[0]), line(&gemm.n, tiles[1]));
        let k = line(&gemm.k, (tile_k, schedule.k_tiles + spare));
        let operands = [(src, [m, k]), (weights, if *is_k_major { [n, k] } else { [k, n] })];
        for (name, (operand, lines)) in OPERANDS.into_iter().zip(operands) {
            let batch = (&gemm.batch[..], schedule.batch);
            copy::define_operand(&mut source, name, &operand.element, batch, lines);
        }
        let groups = (schedule.k_tiles + 2 * tile.stages) * tile_k / group_k;
        let group_step = tile_k / group_k;
        let walk = tables::Walk { batch: schedule.batch, group_k, groups, group_step, tiles };
        tables::declare(&mut source, gemm, &streamed.entries(), &walk);
        loaders::define_store(&mut source, gemm, schedule, [tile.m, tile.n()], 1);
        let (text, groups, group_size) =
            (include_str!("matrix.cl"), schedule.tiles(), self.group_size());
        planner.launch(source, Launch { entry: "small_m_matrix", text, groups, group_size })
    }
}
