//! Small-M GEMM on `mma.sync`, with weights that are converted in registers. See `matrix.cl`.

use std::rc::Rc;

use super::columns;
use super::epilogue::{self, Ending};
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
use crate::kernels::gemm::quantized::tables;
use crate::kernels::gemm::{Gemm, split_k};
use crate::kernels::signals::Counts;
use crate::kernels::tile::copy::{self, Line};
use crate::kernels::tile::scheduler::Schedule;

struct Tiled {
    streamed: Rc<Streamed>,
    tile: Tile,
    schedule: Schedule,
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
        for schedule in tile.schedules(&streamed, target.device) {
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
        format!("{}{}", self.tile.name(), self.schedule.suffix())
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
        let (gemm, is_k_major) = (&gemm.entered(), streamed.is_k_major);
        let [src, weights] = &[&gemm.a, &gemm.b].map(|it| Quantized::of(it).expect("it is loaded"));
        tile.declare(&mut source, streamed, schedule);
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
        let walk = tile.table_walk(streamed, schedule, tiles);
        let entries = [src, weights].map(|it| it.parameters().map(Expr::real).collect());
        tables::declare(&mut source, gemm, &entries, &walk);
        let (mut rewrite, axes, _) = loaders::walk_results(gemm, schedule, [tile.m, tile.n()], 1);
        let (accs, stores) = (vec![rewrite.expr(&gemm.acc)], rewrite.stores(&gemm.stores));
        let ending = Ending { axes, accs, stores, written: None };
        let group_size = tile.group_size(streamed);
        epilogue::declare(&mut source, [tile.m, tile.n(), group_size], &[ending]);
        let (text, groups) = (include_str!("matrix.cl"), schedule.tiles());
        planner.launch(source, Launch { entry: "small_m_matrix", text, groups, group_size })
    }
}
