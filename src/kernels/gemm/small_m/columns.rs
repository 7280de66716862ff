//! Small-M GEMM on Intel's and AMD's matrix units. See `columns.cl`.

use std::rc::Rc;

use super::streamed::Streamed;
use crate::codegen::{Axis, Expr, Kind, Launch, Rewrite, Source, gcd};
use crate::device::Device;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::candidates::{Candidate, Candidates, decline_unless};
use crate::kernels::cost::{Cycles, overlapped};
use crate::kernels::gemm::loaders::{self, Loader, OPERANDS};
use crate::kernels::gemm::operands::Quantized;
use crate::kernels::gemm::traffic::Traffic;
use crate::kernels::gemm::{Gemm, split_k};
use crate::kernels::space::{Vectors, ceil_div};
use crate::kernels::tile::copy::chunk_width;
use crate::kernels::tile::scheduler::Schedule;

const TILE_K: i64 = 128;
const GROUP_SIZE: i64 = 256;
/// A lane keeps each twice.
const MAX_ACCUMULATORS: i64 = 32;
/// In multiply-adds: loading and converting a narrow weight, and staging an element of A.
const WEIGHT_COST: f64 = 5.0;
const STAGING_COST: f64 = 4.0;
/// The work-groups that keep a compute unit busy while they wait on memory.
const BUSY_GROUPS: i64 = 2;

struct Tiled {
    streamed: Rc<Streamed>,
    tile_m: i64,
    schedule: Schedule,
}

/// `prepared` has any packing that `streamed` needed.
pub fn offer<'p>(
    streamed: Rc<Streamed>,
    prepared: &Planner<'p>,
    candidates: &mut Candidates<'p>,
) -> Result<()> {
    let Streamed { gemm, weights, mma, .. } = &*streamed;
    let (unit, wide, device) = (mma.unit, mma.instruction.operands[0], prepared.target.device);
    decline_unless!(streamed.is_k_major, "the weights do not lie along K");
    decline_unless!(!gemm.is_open(), "its dims come at run time");
    decline_unless!(!gemm.m.is_empty(), "an operand is a vector");
    decline_unless!(
        weights.is_centred_exactly_in(wide),
        "{wide} does not hold the weights less their zero points"
    );
    decline_unless!(device.max_group_size as i64 >= GROUP_SIZE, "it needs {GROUP_SIZE} work-items");
    let ([m, n, k], [fragment_m, fragment_n, _]) = (gemm.dims(), unit.fragment);
    let fits =
        |&rows: &i64| rows >= fragment_m && rows * fragment_n / unit.lanes <= MAX_ACCUMULATORS;
    for tile_m in [8, 16, 32, 64].into_iter().filter(fits) {
        let sizes = [tile_m, tile_n(&streamed), TILE_K];
        let counts = [ceil_div(m, tile_m), ceil_div(n, sizes[1]), ceil_div(k, TILE_K)];
        for splits in split_k::counts(gemm, counts[2], true) {
            let schedule = gemm.schedule_of(sizes, counts, splits);
            let tiled = Tiled { streamed: streamed.clone(), tile_m, schedule };
            candidates.offer(prepared, tiled.cycles(device), tiled);
        }
    }
    Ok(())
}

fn tile_n(streamed: &Streamed) -> i64 {
    GROUP_SIZE / streamed.mma.unit.lanes * streamed.mma.unit.fragment[1]
}

impl Tiled {
    fn group_k(&self) -> i64 {
        gcd(self.streamed.group, TILE_K)
    }

    /// The lanes among which a column's terms are divided.
    fn runs(&self) -> i64 {
        8 / self.streamed.mma.unit.fragment_words
    }

    /// A chunk, unless a step would then be less than a slice or more than a group.
    fn run_k(&self) -> i64 {
        let chunk = chunk_width(self.streamed.weights.data_type());
        (chunk * self.runs()).clamp(16, self.group_k()) / self.runs()
    }

    fn cycles(&self, device: &Device) -> Cycles {
        let (Streamed { gemm, weights, mma, .. }, schedule) =
            (&*self.streamed, self.schedule.likely());
        let (rows, columns) = (self.tile_m as f64, tile_n(&self.streamed) as f64);
        // On gfx11, two lanes convert each weight.
        let copies = (mma.unit.lanes / mma.unit.fragment[1] / self.runs()) as f64;
        let converting = copies * if weights.is_narrow() { WEIGHT_COST } else { 1.0 };
        let each_k = columns * (converting + rows / self.group_k() as f64) + rows * STAGING_COST;
        let rate = mma.rate_from_local_memory();
        let unit = device.architecture();
        let k_tile =
            TILE_K as f64 * (each_k / unit.multiply_adds_per_cycle + rows * columns / rate);
        let waves = device.waves(schedule.tiles());
        let waiting = ceil_div(waves, BUSY_GROUPS) as f64 * unit.load_latency_cycles;
        let computing = schedule.split_k_tiles() as f64 * (waves as f64 * k_tile).max(waiting);
        let moving = Traffic::of(gemm).cycles(gemm.dst_bits(), device);
        overlapped(computing, moving, 0.2)
            + split_k::cycles_with_latency(gemm, schedule.split.extent, device)
    }

    fn launch(&self, planner: &mut Planner, gemm: &Gemm) -> Result<()> {
        let (mut source, &Self { ref streamed, tile_m, ref schedule }) = (planner.source(), self);
        schedule.list_segments(planner, &mut source, None)?;
        let (gemm, tile_n, run_k) = (&gemm.entered(), tile_n(streamed), self.run_k());
        let operands = [&gemm.a, &gemm.b].map(|it| Quantized::of(it).expect("it is loaded"));
        streamed.mma.declare(&mut source, 2);
        source.values = 2 * tile_m * tile_n / GROUP_SIZE + 2 * run_k;
        loaders::declare(&mut source, schedule, [true; 2]);
        source.constants([
            ("TILE_M", tile_m),
            ("TILE_K", TILE_K),
            ("GROUP_K", self.group_k()),
            ("RUN_K", run_k),
        ]);
        let [a, b] = operands.each_ref().map(Quantized::centred);
        let unscaled = Gemm { a, b, ..gemm.clone() };
        let (mut loaders, shapes) = (Loader::both(&unscaled), [(tile_m, 4), (tile_n, run_k)]);
        for (i, (side, width)) in shapes.into_iter().enumerate() {
            loaders[i].is_k_major = true;
            let vectors = [loaders[i].sides(1, side), Vectors::new(&gemm.k, width, TILE_K / width)];
            loaders[i].define(&mut source, OPERANDS[i], schedule.batch, vectors);
        }
        let sides = [loaders[0].sides(1, tile_m), loaders[1].sides(1, tile_n)];
        self.define_scaling(&mut source, gemm, &operands, sides);
        loaders::define_store(&mut source, gemm, schedule, [tile_m, tile_n], 1);
        let (text, groups) = (include_str!("columns.cl"), schedule.tiles());
        let launch = Launch { entry: "small_m_columns", text, groups, group_size: GROUP_SIZE };
        planner.launch(source, launch)
    }

    /// `add_group`.
    fn define_scaling(
        &self,
        source: &mut Source,
        gemm: &Gemm,
        operands: &[Quantized; 2],
        [rows, columns]: [Vectors; 2],
    ) {
        let (batch, group_k) = (self.schedule.batch, self.group_k());
        let group = Axis::new(self.schedule.k_tiles * TILE_K / group_k);
        let rewrite = Rewrite::default().walk(&gemm.batch, batch).walk(&gemm.k, group * group_k);
        let mut rewrite = rewrite.walk(&gemm.m, rows.index).walk(&gemm.n, columns.index);
        let [sum, acc] = [(); 2].map(|()| Expr::supplied(Kind::Real, &[]));
        let scales = operands.iter().filter_map(|it| it.scale.as_ref());
        let scaled = scales.fold(sum.clone(), |sum, scale| sum * rewrite.expr(&scale.real()));
        let axes =
            [("batch", batch), ("row", rows.index), ("column", columns.index), ("group", group)];
        let function = source.function("float add_group").axes(&axes);
        function.parameters("float sum, float acc").body(|formula| {
            formula.bind(&sum, "sum");
            formula.bind(&acc, "acc");
            formula.returns(&(&acc + scaled));
        });
    }
}

impl Candidate for Tiled {
    fn name(&self) -> String {
        format!("small_m:mma:{}x{}{}", self.tile_m, tile_n(&self.streamed), self.schedule.suffix())
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        split_k::run(planner, &self.streamed.gemm, self.schedule.split, |planner, gemm| {
            self.launch(planner, gemm)
        })
    }
}
