//! Small-M GEMM on `mma.sync`, with weights that are converted in registers. See `matrix.cl`.

use std::rc::Rc;

use super::shape::{oriented, schedule};
use super::weights::Weights;
use crate::codegen::{Axis, Expr, Launch, Rewrite, Source, gcd};
use crate::desc::DataType;
use crate::device::{Device, Target, Tier};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::candidates::{Candidate, Candidates, decline_unless};
use crate::kernels::cost::{Cycles, overlapped};
use crate::kernels::gemm::loaders::{self, OPERANDS};
use crate::kernels::gemm::operands::has_rows;
use crate::kernels::gemm::operands::pack::{self, has_rows_along};
use crate::kernels::gemm::{Gemm, split_k};
use crate::kernels::space::{self, ceil_div};
use crate::kernels::tile::copy::{self, Line, chunk_width};
use crate::kernels::tile::fragment::Mma;
use crate::kernels::tile::scheduler::Schedule;

/// Past this, it is faster to dequantize the weights once, in a step of their own.
const MAX_QUANTIZED_M: i64 = 64;
const TILE_M: i64 = 16;
/// With less, a warp has too little of K, and the tiled kernels are as fast.
const MIN_PLAIN_K: i64 = 1024;

/// A GEMM that the kernel can make.
struct Streamed {
    gemm: Gemm,
    weights: Weights,
    mma: Mma,
    k: Axis,
    /// See [`Weights::group`].
    group: i64,
}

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
    /// Packs A where it needs that.
    fn new(planner: &mut Planner, mut gemm: Gemm) -> Result<Self> {
        let (weights, k, m) = (Weights::of(&gemm.b)?, gemm.k[0], Axis::volume(&gemm.m));
        let (own, group) = (weights.element.data_type, weights.group(k));
        let stored = Gemm { b: weights.element.load(), ..gemm.clone() };
        let [wide, _] = pack::operand_types(&stored, planner.precision)?;
        decline_unless!(wide.bits() == 16, "it multiplies 16-bit types, and this is {wide}");
        let max_m = if own.bits() <= 8 { MAX_QUANTIZED_M } else { TILE_M };
        decline_unless!(
            m <= max_m,
            "the short side is {m}, and it takes {max_m} at most with {own} weights"
        );
        if own.bits() > 8 {
            decline_unless!(own == wide, "it does not convert {own} to {wide}");
            decline_unless!(
                m == 1 || k.extent >= MIN_PLAIN_K,
                "K is {}, and it needs at least {MIN_PLAIN_K}",
                k.extent
            );
        }
        let granule = chunk_width(own).max(16);
        decline_unless!(
            group % granule == 0,
            "its quantization groups are {group} long, which is not a multiple of {granule}"
        );
        decline_unless!(
            has_rows_along(&weights.element, k, planner),
            "the weights do not lie in aligned rows along K"
        );
        decline_unless!(
            pack::can_pack(&gemm.a, k),
            "packing the short operand would repeat its elements"
        );
        let mma = Mma::new(planner.target, Tier::Mma, [wide; 2])?;

        // Taking off a zero point takes one infinity from another.
        if weights.dequantize.zero_point.is_some() {
            gemm.stores = gemm.stores_proof_against_false_nan();
        }
        if !has_rows(planner, &gemm.a, wide, k) {
            gemm.a = pack::packed(planner, &gemm.a, &[k], wide)?;
        }
        Ok(Self { gemm, weights, mma, k, group })
    }

    /// What one warp takes of a K tile.
    fn warp_k(&self, tile: Tile) -> i64 {
        tile.warp_chunks * chunk_width(self.weights.element.data_type)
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
        tile.warps * (16 * tile.n() * tile.warp_chunks + 2 * tile.m * self.warp_k(tile))
    }

    fn local_bytes(&self, tile: Tile) -> i64 {
        let groups = (tile.stages - 1) * tile.warps * self.warp_k(tile) / self.group_k(tile);
        let tables = 8 * self.weights.dequantize.parameters().count() as i64 * groups * tile.n();
        let partials = 4 * tile.warps * tile.m * (tile.n() + 4);
        partials.max(tile.stages * self.stage_bytes(tile) + tables)
    }

    fn tiles(&self, target: Target) -> impl Iterator<Item = Tile> {
        // The pool's alignment may take 128 bytes.
        let max_bytes = target.max_local_bytes() - 128;
        let m = if self.gemm.m.is_empty() { 1 } else { TILE_M };
        // Fragments share the reads of A, which matter less beside wide weights, and small tiles
        // end more evenly.
        let max_fragments =
            if self.weights.element.data_type.bits() < 16 { 4 } else { ceil_div(m, 8) };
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
        tiles.filter(move |&tile| self.local_bytes(tile) <= max_bytes)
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
        let (bits, fragments_m) = (streamed.weights.element.data_type.bits(), ceil_div(tile.m, 8));
        // A warp converts and multiplies its words of weights, and copies its share of the stage.
        let word =
            (if bits < 16 { 80 + 6 * fragments_m } else { 6 * fragments_m }) as f64 / bits as f64;
        let own = (2 * tile.fragments_n * tile.warp_chunks) as f64 * word
            + streamed.stage_bytes(tile) as f64 / (18 * tile.warps) as f64
            + 25.0;
        // Four warps work at once.
        let (k_tile, ends) = (own * tile.warps as f64 / 4.0, 75.0 * tile.warps as f64);
        let k_tile_alone = (k_tile + 0.2 * own + 50.0).max(latency / (tile.stages - 1) as f64);

        let (tiles, k_tiles) = (device.waves(schedule.tiles()), schedule.split_k_tiles() as f64);
        let registers = 48 + 16 * tile.fragments_n * fragments_m;
        let rounds = ceil_div(
            tiles,
            device.occupancy(streamed.local_bytes(tile), self.group_size(), registers),
        );
        let waiting = rounds as f64 * (latency + ends + k_tiles * k_tile_alone);
        let computing = waiting.max(tiles as f64 * (ends + k_tiles * k_tile));
        let bytes =
            schedule.batch.extent * Axis::volume(&streamed.gemm.n) * streamed.k.extent * bits / 8;
        let adding = split_k::cycles_with_latency(&streamed.gemm, schedule.split.extent, device);
        overlapped(computing, device.memory_cycles(bytes as f64), 0.2) + adding
    }

    fn group_size(&self) -> i64 {
        self.streamed.mma.unit.lanes * self.tile.warps
    }

    fn launch(&self, planner: &mut Planner, gemm: &Gemm) -> Result<()> {
        let (mut source, &Self { ref streamed, tile, ref schedule }) = (planner.source(), self);
        let Weights { element: b, dequantize } = &streamed.weights;
        streamed.mma.declare(&mut source, tile.stages);
        loaders::declare(&mut source, schedule, [true; 2]);
        source.include(include_str!("dequantize.cl"));
        source.constants([
            ("TILE_M", tile.m),
            ("FRAGMENTS_N", tile.fragments_n),
            ("WARP_CHUNKS", tile.warp_chunks),
            ("GROUP_K", streamed.group_k(tile)),
            ("B_BITS", b.data_type.bits()),
            ("B_IS_INTEGER", b.data_type.is_integer().into()),
            ("B_IS_SIGNED", matches!(b.data_type, DataType::S4 | DataType::S8).into()),
            ("HAS_SCALES", dequantize.scale.is_some().into()),
            ("HAS_ZERO_POINTS", dequantize.zero_point.is_some().into()),
        ]);
        let [own, wide] = [b.data_type, streamed.mma.instruction.operands[0]].map(DataType::name);
        let body = format!("return encode_two_{wide}(decode_{own}(low), decode_{own}(high));");
        source.add_function("uint convert_floats(uint low, uint high)".into(), None, body);

        let [spare_m, spare] = gemm.spare_tiles();
        let (rows, columns) =
            ((schedule.tiles_m + spare_m) * tile.m, (schedule.tiles_n + spare) * tile.n());
        let (tile_k, line) = (tile.warps * streamed.warp_k(tile), |axes| Line { axes, granule: 1 });
        let a = gemm.a.as_load().expect("a packed operand is a load");
        for (name, (element, side)) in
            OPERANDS.into_iter().zip([(a, (line(&gemm.m), rows)), (b, (line(&gemm.n), columns))])
        {
            let lines = [side, (line(&gemm.k), (schedule.k_tiles + spare) * tile_k)];
            copy::define_operand(&mut source, name, element, (&gemm.batch, schedule.batch), lines);
        }
        let groups = (schedule.k_tiles + 2 * tile.stages) * tile_k / streamed.group_k(tile);
        self.define_entries(&mut source, [groups, columns].map(Axis::new));
        loaders::define_store(&mut source, gemm, schedule, [tile.m, tile.n()], 1);
        let (text, groups, group_size) =
            (include_str!("matrix.cl"), schedule.tiles(), self.group_size());
        planner.launch(source, Launch { entry: "small_m_matrix", text, groups, group_size })
    }

    /// `fetch_entry` and `write_entry`.
    fn define_entries(&self, source: &mut Source, [group, column]: [Axis; 2]) {
        let (Streamed { gemm, weights, k, .. }, batch) = (&*self.streamed, self.schedule.batch);
        let mut rewrite = Rewrite::default()
            .walk(&gemm.batch, batch)
            .walk(&gemm.n, column)
            .walk(&[*k], group * self.streamed.group_k(self.tile));
        let values: Vec<Expr> =
            weights.dequantize.parameters().map(|value| rewrite.expr(value)).collect();
        let loads = Vec::from_iter(
            values.iter().map(|value| space::loads(&Expr::nodes([value])).remove(0)),
        );
        let axes = [("batch", batch), ("group", group), ("column", column)];
        source.function("void fetch_entry").axes(&axes).parameters("uint *bits").body(|formula| {
            for (number, load) in loads.iter().enumerate() {
                formula.fetch(load, &format!("(bits + {number})"));
            }
        });
        let function = source.function("void write_entry").axes(&axes);
        function.parameters("uint *bits, __local float *entry").body(|formula| {
            for (number, value) in values.iter().enumerate() {
                formula.bind_fetched(&loads[number], format!("(bits + {number})"));
                let value = formula.value(value);
                formula.line(format!("entry[{number} * ENTRIES] = {value};"));
            }
        });
    }
}
