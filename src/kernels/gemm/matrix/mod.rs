//! GEMM on a synchronous matrix unit. See `matrix.cl`.

mod tile;

use std::rc::Rc;

use tile::{Tile, lines};

use super::loaders::{self, OPERANDS};
use super::operands::{self, data_type, is_k_major};
use super::traffic::{Traffic, lines_per_row};
use super::{Gemm, split_k};
use crate::codegen::{Axis, Expr, Launch, Rewrite, Source};
use crate::desc::DataType;
use crate::device::Tier;
use crate::error::Result;
use crate::kernels::candidates::{Candidate, Candidates, decline_unless};
use crate::kernels::cost::overlapped;
use crate::kernels::tile::fragment::Mma;
use crate::kernels::tile::intel::block_io::Region;
use crate::kernels::tile::{copy, scheduler::Schedule};
use crate::kernels::{Planner, space};

struct Tiled {
    gemm: Rc<Gemm>,
    mma: Mma,
    tile: Tile,
    schedule: Schedule,
    reads_blocks: bool,
}

pub fn offer<'p>(gemm: &'p Gemm, candidates: &mut Candidates<'p>) -> Result<()> {
    let (target, mut planner) = (candidates.target(), candidates.planner());
    operands::check_shape(gemm)?;
    decline_unless!(
        !gemm.is_open() || target.tier == Tier::Mma || candidates.is_empty(),
        "with run-time dims, it is compiled only where no faster kernel applies"
    );
    let is_double = |it: &Expr| it.as_load().is_some_and(|it| it.data_type == DataType::F64);
    let gemm = match is_double(&gemm.a) && is_double(&gemm.b) && !gemm.is_open() {
        true => operands::prepared_as(&mut planner, gemm, [DataType::F64; 2])?,
        false => operands::prepared(&mut planner, gemm)?,
    };
    gemm.check_segments_start_rows()?;
    let stride = |axes: &[Axis]| space::stride(&gemm.stores[0].element, axes[axes.len() - 1]);
    let gemm = Rc::new(if stride(&gemm.m) < stride(&gemm.n) { gemm.transposed() } else { gemm });
    let mma = Mma::new(target, Tier::Mma, [&gemm.a, &gemm.b].map(data_type))?;
    let alike = gemm.with_class_of_rows();
    let moving = Traffic::of(&gemm).cycles(gemm.dst_bits(), target.device);
    // Copies are slower where rows straddle cache lines, and where they must find a window's taps.
    let straddling = [&gemm.a, &gemm.b].map(lines_per_row).iter().sum::<f64>() - 2.0;
    let slowdown = (1.0 + 0.1 * straddling) * if gemm.k.len() > 1 { 1.5 } else { 1.0 };
    let has_blocks = target.device.has_block_reads() && regions(&gemm).iter().any(Option::is_some);
    for tile in Tile::all(&gemm, mma.unit, target) {
        for splits in split_k::counts(&gemm, tile.schedule(&gemm, 1).likely().k_tiles, tile.m <= 64)
        {
            let computing = tile.cycles(&alike, splits, mma, target.device);
            // Nobody has measured what block reads save, so they win only by coming first.
            for reads_blocks in [true, false].into_iter().filter(|&it| has_blocks || !it) {
                let schedule = tile.schedule(&gemm, splits);
                let tiled = Tiled { gemm: gemm.clone(), mma, tile, schedule, reads_blocks };
                candidates.offer(&planner, overlapped(slowdown * computing, moving, 0.5), tiled);
            }
        }
    }
    Ok(())
}

/// Of the operands whose fragments block reads can give. None turns A, and an open GEMM would need more
/// forms for its widths.
fn regions(gemm: &Gemm) -> [Option<Region>; 2] {
    let (gemm, is_open) = (&gemm.entered(), gemm.is_open());
    let [m, n, k] = lines(gemm);
    [(&gemm.a, m, false), (&gemm.b, n, true)].map(|(operand, side, can_turn)| {
        let lines = match is_k_major(operand, gemm) {
            true => Some([side, k]),
            false => can_turn.then_some([k, side]),
        };
        Region::of(operand.as_load()?, lines.filter(|_| !is_open)?)
    })
}

impl Candidate for Tiled {
    fn name(&self) -> String {
        let blocks = if self.reads_blocks { ":blocks" } else { "" };
        format!("mma:{}x{}{blocks}{}", self.tile.m, self.tile.n, self.schedule.suffix())
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        split_k::run(planner, &self.gemm, self.schedule.split, |planner, gemm| {
            self.launch(planner, gemm)
        })
    }
}

impl Tiled {
    /// How far the kernel goes along M and N.
    fn extents(&self) -> [i64; 2] {
        let (Self { tile, schedule, .. }, [spare_m, spare_n]) = (self, self.gemm.spare_tiles());
        [(schedule.tiles_m + spare_m) * tile.m, (schedule.tiles_n + spare_n) * tile.n]
    }

    fn launch(&self, planner: &mut Planner, gemm: &Gemm) -> Result<()> {
        let (mut source, Self { mma, tile, schedule, .. }) = (planner.source(), self);
        schedule.list_segments(planner, &mut source, None)?;
        let gemm = &gemm.entered();
        let operands = [&gemm.a, &gemm.b];
        let k_major = operands.map(|operand| is_k_major(operand, gemm));
        mma.declare(&mut source, tile.stages);
        source.values = tile.values(mma.unit);
        loaders::declare(&mut source, schedule, k_major);
        source.include(include_str!("layout.cl"));
        match mma.unit.copies_asynchronously() {
            true => source.include(include_str!("async_loop.cl")),
            false => self.declare_register_loop(&mut source),
        }
        source.constants([
            ("TILE_M", tile.m),
            ("TILE_N", tile.n),
            ("WARP_M", tile.warp_m),
            ("WARP_N", tile.warp_n),
            ("K_BYTES", tile.k_bytes),
            ("IS_SHORT", tile.is_short(planner.target).into()),
        ]);
        let lines = lines(gemm);
        let depth = (lines[2], (schedule.k_tiles + tile.stages) * tile.k(gemm));
        for (number, extent) in self.extents().into_iter().enumerate() {
            let element = operands[number].as_load().expect("a prepared operand is a load");
            let side = (lines[number], extent);
            let lines = if k_major[number] { [side, depth] } else { [depth, side] };
            copy::define_operand(
                &mut source,
                OPERANDS[number],
                element,
                (&gemm.batch, schedule.batch),
                lines,
            );
        }
        self.define_epilogue(&mut source, gemm);
        let (text, groups) = (include_str!("matrix.cl"), schedule.tiles());
        let group_size = mma.unit.lanes * tile.warps();
        planner.launch(source, Launch { entry: "gemm_matrix", text, groups, group_size })
    }

    fn declare_register_loop(&self, source: &mut Source) {
        let regions = if self.reads_blocks { regions(&self.gemm) } else { [None, None] };
        let mut operands = 0;
        for (number, region) in regions.iter().enumerate() {
            let Some(region) = region else { continue };
            region.define(source, OPERANDS[number], (&self.gemm.batch, self.schedule.batch));
            operands |= 1 << number;
        }
        source.define("BLOCK_OPERANDS", operands);
        source.include(include_str!("register_loop.cl"));
    }

    /// `store_rows`.
    fn define_epilogue(&self, source: &mut Source, gemm: &Gemm) {
        let (Self { mma, tile, schedule, .. }, [rows, columns]) = (self, self.extents());
        let ([m, n, _], dst, fragment_m) =
            (lines(gemm), &gemm.stores[0].element, mma.unit.fragment[0]);
        let vectors = |width: i64| [columns / width, width].map(Axis::new);
        let moves_as_words = |&width: &i64| {
            let [vector, within] = vectors(width);
            let walked = n.walk(Rewrite::default(), vector * width + within).element(dst);
            walked.vector_words(within, source.target).is_some_and(|words| words <= 4)
        };
        let is_shared = |&width: &i64| !gemm.is_open() || width == space::full_width(dst).min(8);
        let width = [8, 4, 2].into_iter().filter(is_shared).find(moves_as_words);
        let width = width.unwrap_or(space::width_without_words(dst, 8));
        let at_once = (fragment_m * tile.warp_n / width / mma.unit.lanes).clamp(1, 4);
        source.constants([("DST_WIDTH", width), ("ROWS_AT_ONCE", at_once)]);

        let [vector, within] = vectors(width);
        let [fragment, row] = [rows / fragment_m, fragment_m / at_once].map(Axis::new);
        let axes = [
            ("split", schedule.split),
            ("batch", schedule.batch),
            ("fragment", fragment),
            ("row", row),
            ("vector", vector),
        ];
        let function = source.function("void store_rows").axes(&axes);
        function.parameters("acc_t (*acc)[DST_WIDTH]").vector(within).body(|formula| {
            let mut stores = Vec::new();
            for number in 0..at_once {
                let rewrite = Rewrite::default().walk(&gemm.batch, schedule.batch);
                let rewrite = m.walk(rewrite, fragment * fragment_m + row + number * row.extent);
                let mut rewrite = n.walk(rewrite, vector * width + within);
                formula.bind(&rewrite.expr(&gemm.acc), format!("acc[{number}][e]"));
                stores.extend(rewrite.stores(&gemm.stores));
            }
            formula.store(&stores);
        });
    }
}
