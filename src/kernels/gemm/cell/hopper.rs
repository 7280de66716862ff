//! The cell in its GEMM's own launch. See `cell.cl`.

use std::rc::Rc;

use super::Cell;
use crate::codegen::{Axis, Expr, Launch, Rewrite, Source, Store};
use crate::device::{Device, Tier};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::candidates::{Candidate, Candidates, decline_unless};
use crate::kernels::cost::Cycles;
use crate::kernels::gemm::Gemm;
use crate::kernels::gemm::loaders::{self, OPERANDS};
use crate::kernels::gemm::operands::{self, pack};
use crate::kernels::space::{self, Vectors, ceil_div};
use crate::kernels::tile::copy::{self, Line, chunk_width};
use crate::kernels::tile::fragment::Mma;
use crate::kernels::tile::nvidia::wgmma::{self, BLOCK, Operand, WARPGROUP};
use crate::kernels::tile::scheduler::Schedule;
use crate::unsupported;

/// The channels of a tile.
const CHANNELS: [i64; 3] = [8, 16, 32];
/// The layers of a K tile, and the least stages of each depth.
const RINGS: [[i64; 2]; 3] = [[1, 8], [2, 6], [4, 5]];
/// As many as the narrowest tile has cells.
const COPIERS: i64 = BLOCK * CHANNELS[0];
/// For a row of 128 bytes from the cache: to one compute unit, and to any of them.
const OWN_ROW_CYCLES: f64 = 2.6;
const ANY_ROW_CYCLES: f64 = 0.02;
/// However few its rows, a K tile is handed over through a barrier.
const MIN_K_TILE_CYCLES: f64 = 360.0;
/// For a tile's first rows to arrive, and for its cell in each column.
const START_CYCLES: f64 = 2000.0;
const COLUMN_CYCLES: f64 = 20.0;

/// A cell that the kernel can make. The GEMM's N is the gate's axis and the channel's.
struct Fused {
    gemm: Gemm,
    mma: Mma,
    /// What stands for each gate's accumulator in `stores`.
    accumulators: Vec<Expr>,
    stores: Vec<Store>,
}

struct Tiled {
    fused: Rc<Fused>,
    channels: i64,
    depth: i64,
    stages: i64,
    schedule: Schedule,
}

pub fn offer<'p>(cell: &'p Cell, candidates: &mut Candidates<'p>) -> Result<()> {
    let (target, planner) = (candidates.target(), candidates.planner());
    let n = Vec::from_iter(cell.n.into_iter().filter(|axis| axis.extent > 1));
    let gemm = Gemm::find(std::slice::from_ref(&cell.gates), None)
        .filter(|it| it.n == n && !it.k.is_empty());
    let gemm = gemm.ok_or_else(|| unsupported!("its GEMM needs gates and channels along N"))?;
    let (inner, gemm) = (gemm.k[gemm.k.len() - 1], Gemm { n: cell.n.into(), ..gemm });
    let types = pack::operand_types(&gemm, planner.precision)?;
    let is_ready = |(operand, data_type)| {
        operands::has_rows(&planner, operand, data_type, inner)
            && (gemm.k.len() == 1 || inner.extent % chunk_width(data_type) == 0)
    };
    decline_unless!(
        [&gemm.a, &gemm.b].into_iter().zip(types).all(is_ready),
        "an operand would need packing"
    );
    let mma = Mma::new(target, Tier::Hopper, types)?;

    let (mut accumulators, mut inlined) = (Vec::new(), Rewrite::default());
    for (number, value) in (0_i64..).zip(&cell.values) {
        let mut at_gate = Rewrite::default().walk(&cell.n[..1], number);
        accumulators.push(at_gate.expr(&gemm.acc));
        inlined = inlined.replace(value, at_gate.expr(&gemm.stores[0].value).real());
    }
    let fused = Rc::new(Fused { stores: inlined.stores(&cell.stores), gemm, mma, accumulators });
    for (channels, [depth, stages]) in
        CHANNELS.into_iter().flat_map(|it| RINGS.map(|ring| (it, ring)))
    {
        let [m, _, k] = fused.gemm.dims();
        let counts = [
            ceil_div(m, BLOCK),
            ceil_div(cell.n[1].extent, channels),
            ceil_div(k, depth * fused.layer_k()),
        ];
        let schedule = fused.gemm.schedule(counts, 1);
        let mut tiled = Tiled { fused: fused.clone(), channels, depth, stages, schedule };
        // Or two of one round may share a compute unit, while others only hold those of the next.
        let is_one_wave = target.device.waves(tiled.schedule.tiles()) == 1;
        while is_one_wave && 2 * tiled.local_bytes() <= wgmma::pool_bytes(target) {
            tiled.stages += 1;
        }
        if tiled.local_bytes() <= wgmma::pool_bytes(target) {
            candidates.offer(&planner, tiled.cycles(target.device), tiled);
        }
    }
    Ok(())
}

impl Fused {
    fn layer_k(&self) -> i64 {
        8 * chunk_width(self.mma.instruction.operands[0])
    }
}

impl Candidate for Tiled {
    fn name(&self) -> String {
        format!("hopper:cell:{BLOCK}x{}x{}", self.tile_n(), self.depth * self.fused.layer_k())
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        let (mut source, Fused { gemm, mma, .. }) = (planner.source(), &*self.fused);
        mma.declare(&mut source, self.stages);
        loaders::declare(&mut source, &self.schedule, [true; 2]);
        source.constants([
            ("GATES", gemm.n[0].extent),
            ("CHANNELS", self.channels),
            ("DEPTH", self.depth),
            ("COPIERS", COPIERS),
        ]);
        wgmma::define(&mut source, *mma, self.tile_n(), [Operand::KMajor; 2]);
        self.define_copies(&mut source);
        self.define_cell(&mut source);
        let (text, groups) = (include_str!("cell.cl"), self.schedule.tiles());
        planner.launch_in_rounds(
            source,
            Launch { entry: "rnn_cell", text, groups, group_size: COPIERS + WARPGROUP },
        )
    }
}

impl Tiled {
    fn tile_n(&self) -> i64 {
        self.fused.gemm.n[0].extent * self.channels
    }

    /// For the stages, and for the accumulators on their way back.
    fn local_bytes(&self) -> i64 {
        self.stages * self.depth * (BLOCK + self.tile_n()) * 128 + BLOCK * (self.tile_n() + 8) * 4
    }

    /// Every tile reads its rows afresh, and the cache as a whole is soon the limit.
    fn cycles(&self, device: &Device) -> Cycles {
        let (tiles, columns) = (self.schedule.tiles(), self.tile_n() as f64);
        let waves = device.waves(tiles) as f64;
        let rows = Axis::volume(&self.fused.gemm.m).min(BLOCK) as f64 + columns;
        let rows = rows * self.depth as f64;
        let k_tile = rows * (OWN_ROW_CYCLES * waves).max(ANY_ROW_CYCLES * tiles as f64);
        let k_tile = k_tile.max(MIN_K_TILE_CYCLES * waves);
        self.schedule.k_tiles as f64 * k_tile + waves * (START_CYCLES + COLUMN_CYCLES * columns)
    }

    fn define_copies(&self, source: &mut Source) {
        let (&Self { ref fused, channels, ref schedule, .. }, line) =
            (self, |axes| Line { axes, granule: 1 });
        let (gemm, [block, within]) = (&fused.gemm, [schedule.tiles_n, channels].map(Axis::new));
        let b = Rewrite::default().walk(&gemm.n[1..], block * channels + within).expr(&gemm.b);
        let columns = [block, gemm.n[0], within];
        let sides =
            [(line(&gemm.m), schedule.tiles_m * BLOCK), (line(&columns), Axis::volume(&columns))];
        for (name, (operand, side)) in
            OPERANDS.into_iter().zip([&gemm.a, &b].into_iter().zip(sides))
        {
            let element = operand.as_load().expect("an operand with rows is a load");
            let lines = [side, (line(&gemm.k), schedule.k_tiles * self.depth * fused.layer_k())];
            copy::define_operand(source, name, element, (&gemm.batch, schedule.batch), lines);
        }
    }

    /// `fetch_cell` and `store_cell`.
    fn define_cell(&self, source: &mut Source) {
        let (Fused { gemm, accumulators, stores, .. }, schedule) = (&*self.fused, &self.schedule);
        let (row, channel) = (Axis::new(schedule.tiles_m * BLOCK), &gemm.n[1..]);
        let width = BLOCK * self.channels / COPIERS;
        let vectors = Vectors::new(channel, width, self.channels / width);
        let rewrite = Rewrite::default().walk(&gemm.batch, schedule.batch);
        let mut rewrite = vectors.walk(rewrite.walk(&gemm.m, row), channel);
        let stores = rewrite.stores(stores);
        let loads = space::loads(&space::value_nodes(&stores));
        source.constants([("WIDTH", width), ("CELL_LOADS", loads.len() as i64)]);
        let axes = [("batch", schedule.batch), ("row", row), ("vector", vectors.index)];
        let function = source.function("void fetch_cell").axes(&axes).vector(vectors.within);
        function.parameters("uint (*fetched)[WIDTH]").body(|formula| {
            for (number, load) in loads.iter().enumerate() {
                formula.fetch(load, &format!("fetched[{number}]"));
            }
        });
        let function = source.function("void store_cell").axes(&axes).vector(vectors.within);
        function.parameters("acc_t (*gates)[WIDTH], uint (*fetched)[WIDTH]").body(|formula| {
            for (number, acc) in accumulators.iter().enumerate() {
                formula.bind(&rewrite.expr(acc), format!("gates[{number}][e]"));
            }
            for (number, load) in loads.iter().enumerate() {
                formula.bind_fetched(load, format!("fetched[{number}]"));
            }
            formula.store(&stores);
        });
    }
}
