//! Small-M GEMM on `mma.sync`, with weights that are converted in registers. See `matrix.cl`.

use std::rc::Rc;

use super::columns;
use super::shape::{oriented, with_weights_as_b};
use super::streamed::Streamed;
use super::tile::Tile;
use crate::codegen::{Expr, Launch, Source};
use crate::desc::DataType;
use crate::device::Tier;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::candidates::{Candidate, Candidates};
use crate::kernels::gemm::loaders::{self, OPERANDS};
use crate::kernels::gemm::operands::Quantized;
use crate::kernels::gemm::quantized::{convert, tables};
use crate::kernels::gemm::{Gemm, split_k};
use crate::kernels::signals::Counts;
use crate::kernels::tile::PIPELINE;
use crate::kernels::tile::copy::{self, Line};
use crate::kernels::tile::scheduler::Schedule;

/// K is not split into more tiles than fill this many waves.
const MAX_WAVES_OF_SPLITS: i64 = 8;

struct Tiled {
    streamed: Rc<Streamed>,
    tile: Tile,
    schedule: Schedule,
}

pub fn offer<'p>(gemm: &'p Gemm, candidates: &mut Candidates<'p>) -> Result<()> {
    let (target, mut planner) = (candidates.target(), candidates.planner());
    // No other kernel of its own tier dequantizes in its main loop.
    let of_any_m = (target.tier == Tier::Mma).then(|| with_weights_as_b(gemm)).flatten();
    let takes_any_m = of_any_m.is_some();
    let gemm = of_any_m.map_or_else(|| oriented(gemm), Ok)?;
    let streamed = Rc::new(Streamed::new(&mut planner, gemm, takes_any_m)?);
    if streamed.mma.unit.has_lanes_in_columns() {
        return columns::offer(streamed, &planner, candidates);
    }
    for tile in Tile::all(&streamed, target) {
        let whole = tile.schedule(&streamed, 1);
        let max = (MAX_WAVES_OF_SPLITS * target.device.compute_units as i64 / whole.tiles()).max(1);
        for splits in
            split_k::counts(&streamed.gemm, whole.k_tiles, true).take_while(|&it| it <= max)
        {
            let schedule = tile.schedule(&streamed, splits);
            let cycles = tile.cycles(&streamed, &schedule.likely(), target.device);
            candidates.offer(
                &planner,
                cycles,
                Tiled { streamed: streamed.clone(), tile, schedule },
            );
        }
    }
    Ok(())
}

impl Candidate for Tiled {
    fn name(&self) -> String {
        let Tile { m, warps_k, warps_n, warp_chunks, stages, .. } = self.tile;
        let (n, splits) = (self.tile.n(), self.schedule.suffix());
        let across = if warps_n > 1 { format!("x{warps_n}") } else { String::new() };
        format!("small_m:mma:{m}x{n}w{warps_k}{across}:{warp_chunks}x{stages}{splits}")
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        if self.streamed.joins(self.schedule.split.extent) {
            return self.launch(planner, &self.streamed.gemm);
        }
        split_k::run(planner, &self.streamed.gemm, self.schedule.split, |planner, gemm| {
            self.launch(planner, gemm)
        })
    }
}

impl Tiled {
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

    fn launch(&self, planner: &mut Planner, gemm: &Gemm) -> Result<()> {
        let (mut source, &Self { ref streamed, tile, ref schedule }) = (planner.source(), self);
        schedule.list_segments(planner, &mut source, None)?;
        let (gemm, is_k_major, group_k) =
            (&gemm.entered(), streamed.is_k_major, tile.group_k(streamed));
        let [src, weights] = &[&gemm.a, &gemm.b].map(|it| Quantized::of(it).expect("it is loaded"));
        streamed.mma.declare(&mut source, tile.stages);
        source.include(PIPELINE);
        loaders::declare(&mut source, schedule, [true, is_k_major]);
        convert::declare(&mut source, [src, weights].map(Quantized::data_type));
        source.constants([
            ("TILE_M", tile.m),
            ("FRAGMENTS_N", tile.fragments_n),
            ("WARPS_N", tile.warps_n),
            ("WARP_CHUNKS", tile.warp_chunks),
            ("GROUP_K", group_k),
            ("HAS_ZERO_POINTS", weights.zero_point.is_some().into()),
        ]);

        self.define_joining(planner, &mut source)?;

        let ([spare_m, spare], tile_k) = (gemm.spare_tiles(), tile.k(streamed));
        let tiles = [(tile.m, schedule.tiles_m + spare_m), (tile.n(), schedule.tiles_n + spare)];
        let line = |axes, (size, count): (i64, i64)| (Line { axes, granule: 1 }, size * count);
        let (m, n) = (line(&gemm.m, tiles[0]), line(&gemm.n, tiles[1]));
        let k = line(&gemm.k, (tile_k, schedule.k_tiles + spare));
        let operands = [(src, [m, k]), (weights, if is_k_major { [n, k] } else { [k, n] })];
        for (name, (operand, lines)) in OPERANDS.into_iter().zip(operands) {
            let batch = (&gemm.batch[..], schedule.batch);
            copy::define_operand(&mut source, name, &operand.element, batch, lines);
        }
        let groups = (schedule.k_tiles + 2 * tile.stages) * tile_k / group_k;
        let group_step = tile_k / group_k;
        let walk = tables::Walk { batch: schedule.batch, group_k, groups, group_step, tiles };
        let entries = [src, weights].map(|it| it.parameters().map(Expr::real).collect());
        tables::declare(&mut source, gemm, &entries, &walk);
        loaders::define_store(&mut source, gemm, schedule, [tile.m, tile.n()], 1);
        let (text, groups, group_size) =
            (include_str!("matrix.cl"), schedule.tiles(), streamed.mma.unit.lanes * tile.warps());
        planner.launch(source, Launch { entry: "small_m_matrix", text, groups, group_size })
    }
}
