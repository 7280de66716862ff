//! Small-M GEMM on `mma.sync`, with weights that are converted in registers. See `matrix.cl`.

use std::rc::Rc;

use super::layout::{self, Layout};
use super::lead::Lead;
use super::shape::{oriented, with_weights_as_b};
use super::streamed::Streamed;
use super::tile::Tile;
use super::{columns, epilogue};
use crate::codegen::{Axis, Expr, Launch, Source, gcd};
use crate::desc::DataType;
use crate::device::{Device, Target, Tier};
use crate::error::Result;
use crate::kernels::planner::Region;
use crate::kernels::{Planner, ahead};
use crate::kernels::candidates::{Candidate, Candidates, decline_unless};
use crate::kernels::gemm::loaders::{self, OPERANDS};
use crate::kernels::gemm::operands::Quantized;
use crate::kernels::gemm::quantized::{convert, tables};
use crate::kernels::gemm::{Gemm, split_k};
use crate::kernels::signals::Counts;
use crate::kernels::space::ceil_div;
use crate::kernels::tile::PIPELINE;
use crate::kernels::tile::copy::{self, Line};
use crate::kernels::tile::scheduler::Schedule;

/// K is not split into more tiles than fill this many waves.
const MAX_WAVES_OF_SPLITS: i64 = 8;
/// From a launch's last load to the next one's first.
const IDLE_CYCLES: f64 = 4000.0;

#[derive(Clone)]
struct Tiled<'p> {
    /// With siblings, it stands for them all.
    streamed: Rc<Streamed>,
    siblings: Option<Rc<Vec<Vec<Streamed>>>>,
    lead: Option<&'p Lead>,
    tile: Tile,
    schedule: Schedule,
}

/// Those of `tile`, with each count of splits that is worth offering.
fn schedules(streamed: &Streamed, tile: Tile, target: Target) -> Vec<Schedule> {
    let whole = tile.schedule(streamed, 1);
    let max = (MAX_WAVES_OF_SPLITS * target.device.compute_units as i64 / whole.tiles()).max(1);
    let counts = split_k::counts(&streamed.gemm, whole.k_tiles, true).take_while(|&it| it <= max);
    counts.map(|splits| tile.schedule(streamed, splits)).collect()
}

pub fn offer<'p>(gemm: &'p Gemm, candidates: &mut Candidates<'p>) -> Result<()> {
    let (target, mut planner) = (candidates.target(), candidates.planner());
    // No other kernel of its own tier dequantizes in its main loop.
    let of_any_m = (target.tier == Tier::Mma).then(|| with_weights_as_b(gemm)).flatten();
    let has_no_rival = of_any_m.is_some();
    let gemm = of_any_m.map_or_else(|| oriented(gemm), Ok)?;
    let streamed = Rc::new(Streamed::new(&mut planner, gemm, has_no_rival)?);
    if streamed.mma.unit.has_lanes_in_columns() {
        return columns::offer(streamed, &planner, candidates);
    }
    for tile in Tile::all(&streamed, target) {
        for schedule in schedules(&streamed, tile, target) {
            let cycles = tile.cycles(&streamed, &schedule.likely(), target.device);
            let tiled = Tiled { streamed: streamed.clone(), siblings: None, lead: None, tile, schedule };
            candidates.offer(&planner, cycles, tiled);
        }
    }
    Ok(())
}

/// Each part is a list of strands. See `siblings.rs`.
pub fn offer_siblings<'p>(parts: &'p [Vec<Gemm>], lead: Option<&'p Lead>, candidates: &mut Candidates<'p>) -> Result<()> {
    let (target, mut planner) = (candidates.target(), candidates.planner());
    let parts = parts.iter().map(|part| Streamed::strands(&mut planner, part));
    let parts = Rc::new(parts.collect::<Result<Vec<_>>>()?);
    let first = &parts[0][0];
    decline_unless!(
        Counts::are_offered(target) && first.mma.unit.copies_asynchronously(),
        "it joins products on NVIDIA's GPUs from Ampere on"
    );
    decline_unless!(planner.plan.steps.is_empty(), "an operand does not lie in aligned rows");
    decline_unless!(
        parts.iter().flatten().all(|strand| strand.is_read_like(first)),
        "the products' weights are not all of one type and quantization, and in whole chunks along K"
    );
    let group = parts.iter().flatten().map(|strand| strand.group).fold(0, gcd);
    let spanning = |columns: i64| Streamed {
        gemm: Gemm { n: vec![Axis::new(columns)], ..first.gemm.clone() },
        group,
        ..first.clone()
    };
    for tile in Tile::all(&spanning(1), target) {
        let tiles: i64 = parts.iter().map(|part| layout::tiles(part, tile.n())).sum();
        let streamed = Rc::new(spanning(tiles * tile.n()));
        let has_room = lead.is_none_or(|it| it.words(streamed.mma.unit.lanes * tile.warps()).is_some());
        for schedule in schedules(&streamed, tile, target) {
            if has_room && (schedule.split.extent == 1 || streamed.joins(schedule.split.extent)) {
                let cycles = tile.cycles(&streamed, &schedule, target.device);
                let (streamed, siblings) = (streamed.clone(), Some(parts.clone()));
                candidates.offer(&planner, cycles, Tiled { streamed, siblings, lead, tile, schedule });
            }
        }
    }
    Ok(())
}

impl Candidate for Tiled<'_> {
    fn name(&self) -> String {
        let Tile { m, warps_k, warps_n, warp_chunks, stages, .. } = self.tile;
        let (n, splits) = (self.tile.n(), self.schedule.suffix());
        let across = if warps_n > 1 { format!("x{warps_n}") } else { String::new() };
        let fused = if self.siblings.is_some() { ":fused" } else { "" };
        format!("small_m:mma:{m}x{n}w{warps_k}{across}:{warp_chunks}x{stages}{splits}{fused}")
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        let (gemm, split) = (&self.streamed.gemm, self.schedule.split);
        match &self.siblings {
            Some(parts) => self.launch(planner, &Layout::side_by_side(parts, self.tile.n())),
            None if self.streamed.joins(split.extent) => self.launch(planner, &Layout::alone(gemm.entered())),
            None => split_k::run(planner, gemm, split, |planner, gemm| {
                self.launch(planner, &Layout::alone(gemm.entered()))
            }),
        }
    }
}

impl Tiled<'_> {
    fn define_joining(&self, planner: &mut Planner, source: &mut Source) -> Result<()> {
        let (splits, tiles) = (self.schedule.split.extent, self.schedule.tiles());
        source.define("JOINS_SPLITS", u8::from(self.streamed.joins(splits)));
        if self.streamed.joins(splits) {
            Counts::new(planner, tiles / splits)?.declare(source);
            let sums = planner.scratch(DataType::F32, &[tiles, self.tile.m, self.tile.n()])?;
            source.pointer("split_sums", sums.slot);
            source.number("joined_splits", splits);
            source.number("tiles_in_split", tiles / splits);
        }
        Ok(())
    }

    /// The functions that find the operands' chunks, and those that fill the tables.
    fn define_operands(&self, source: &mut Source, layout: &Layout, src: &Quantized) {
        let (&Self { ref streamed, tile, ref schedule, .. }, gemm) = (self, &layout.gemm);
        let ([spare_m, spare], tile_k) = (gemm.spare_tiles(), tile.k(streamed));
        let tiles = [(tile.m, schedule.tiles_m + spare_m), (tile.n(), schedule.tiles_n + spare)];
        let line = |axes, (size, count): (i64, i64)| (Line { axes, granule: 1 }, size * count);
        let (m, n) = (line(&gemm.m, tiles[0]), line(&gemm.n, tiles[1]));
        let (k, batch) = (line(&gemm.k, (tile_k, schedule.k_tiles + spare)), (&gemm.batch[..], schedule.batch));
        copy::define_operand(source, OPERANDS[0], &src.element, batch, [m, k]);
        if self.siblings.is_some() {
            layout.define_rows(source);
        } else {
            let lines = if streamed.is_k_major { [n, k] } else { [k, n] };
            copy::define_operand(source, OPERANDS[1], &layout.strands[0].weights.element, batch, lines);
        }
        let group_k = tile.group_k(streamed);
        let (groups, group_step) = ((schedule.k_tiles + 2 * tile.stages) * tile_k / group_k, tile_k / group_k);
        let walk = tables::Walk { batch: schedule.batch, group_k, groups, group_step, tiles };
        let (of_columns, of_strands) = layout.entries();
        let entries = [src.parameters().map(Expr::real).collect(), of_columns];
        tables::declare(source, gemm, &entries, &of_strands, &walk);
    }

    /// The tiles that run at once.
    fn wave(&self, device: &Device) -> i64 {
        let slots = self.tile.occupancy(&self.streamed, device) * device.compute_units as i64;
        slots.min(self.schedule.tiles())
    }

    /// The rows of weights that its first wave starts on. Each split has a piece of a row.
    fn first_reads(&self, device: &Device) -> Vec<Region> {
        let siblings = self.siblings.iter().flat_map(|parts| parts.iter().flatten());
        let mut regions = Vec::from_iter(siblings.chain([&*self.streamed]).filter_map(Streamed::region));
        regions.truncate(regions.len() - usize::from(self.siblings.is_some() && regions.len() > 1));
        regions.dedup();
        let (wave, tiles) = (self.wave(device), self.schedule.tiles());
        let splits = if wave == tiles { self.schedule.split.extent } else { 1 };
        let share = |it: Region| {
            let rows = ceil_div(it.rows * wave * self.schedule.split.extent, tiles).min(it.rows * splits);
            Region { pitch: it.pitch / splits / 16 * 16, rows, ..it }
        };
        regions.into_iter().map(share).collect()
    }

    fn launch(&self, planner: &mut Planner, layout: &Layout) -> Result<()> {
        let (mut source, &Self { ref streamed, tile, ref schedule, lead, .. }) = (planner.source(), self);
        schedule.list_segments(planner, &mut source, None)?;
        let (src, weights) = (&Quantized::of(&layout.gemm.a).expect("it is loaded"), &streamed.weights);
        let group_size = streamed.mma.unit.lanes * tile.warps();
        streamed.mma.declare(&mut source, tile.stages);
        source.include(PIPELINE);
        loaders::declare(&mut source, schedule, [true, streamed.is_k_major]);
        convert::declare(&mut source, [src, weights].map(Quantized::data_type));
        source.constants([
            ("TILE_M", tile.m),
            ("FRAGMENTS_N", tile.fragments_n),
            ("WARPS_N", tile.warps_n),
            ("WARP_CHUNKS", tile.warp_chunks),
            ("GROUP_K", tile.group_k(streamed)),
            ("HAS_ZERO_POINTS", weights.zero_point.is_some().into()),
            ("HAS_SIBLINGS", self.siblings.is_some().into()),
            ("HAS_LEAD", lead.is_some().into()),
        ]);
        self.define_joining(planner, &mut source)?;
        lead.map_or(Ok(()), |lead| lead.declare(planner, &mut source, group_size))?;
        let device = planner.target.device;
        ahead::declare(planner, &mut source, [self.wave(device), schedule.tiles()], IDLE_CYCLES);
        if planner.plan.steps.is_empty() {
            planner.first_reads = self.first_reads(device);
        }
        self.define_operands(&mut source, layout, src);
        let results = ceil_div(tile.m * tile.n(), group_size);
        epilogue::define(&mut source, layout, schedule, [tile.m, tile.n()], results);
        let (text, groups) = (include_str!("matrix.cl"), lead.map_or(0, Lead::rows) + schedule.tiles());
        planner.launch(source, Launch { entry: "small_m_matrix", text, groups, group_size })
    }
}
