//! Cuts a GEMM in two where its last wave of tiles would leave many compute units idle. The
//! first piece fills whole waves, and the rest gets smaller tiles or splits of its own.

use super::choice::Choice;
use super::cost::START_CYCLES;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::candidates::{Candidate, Candidates};
use crate::kernels::space::ceil_div;
use crate::kernels::tile::nvidia::tma::Blocks;

/// A smaller gain is within the cost model's error, and would cost a compile.
const MIN_GAIN: f64 = 0.98;

struct Pieces([Choice; 2]);

/// Offers the two pieces, if they are quicker than `whole`, which is the best of `choices`.
pub fn offer<'p>(
    candidates: &mut Candidates<'p>,
    planner: &Planner<'p>,
    choices: &[Choice],
    whole: &Choice,
) {
    if whole.boxed.gemm.segments.is_some() || !whole.boxed.later_parts.is_empty() {
        return;
    }
    let launch = planner.target.device.architecture().launch_cycles;
    // For the tiles of both pieces.
    let max_cycles = MIN_GAIN * (whole.cycles - START_CYCLES) - START_CYCLES - launch;
    let Some(pieces) = pieces(planner, choices, max_cycles) else { return };
    let cycles = pieces[0].cycles + pieces[1].cycles;
    if cycles - 2.0 * START_CYCLES < max_cycles {
        candidates.offer(planner, cycles + launch, Pieces(pieces));
    }
}

fn pieces(planner: &Planner, choices: &[Choice], max_cycles: f64) -> Option<[Choice; 2]> {
    let units = planner.target.device.compute_units as i64;
    let if_waves_were_full = |choice: &Choice| {
        let waves = choice.tile.schedule(&choice.boxed, 1).tiles() as f64 / units as f64;
        (choice.splits == 1 && waves > 1.0)
            .then(|| (choice.cycles - START_CYCLES) * waves / waves.ceil())
    };
    let costed = choices.iter().filter_map(|it| Some((if_waves_were_full(it)?, it)));
    let best = costed.filter(|it| it.0 < max_cycles).min_by(|a, b| a.0.total_cmp(&b.0));
    let &Choice { ref boxed, tile, .. } = best?.1;
    let (gemm, schedule) = (&boxed.gemm, tile.schedule(boxed, 1));
    let tiles = schedule.tiles() / units * units;
    // The outermost axis of a side, and how much of it has at most that many tiles.
    let cut = |side: &Blocks, side_tiles: i64, blocks_in_tile: i64| {
        let (axis, size) = (*side.axes.first()?, side.sizes[0]);
        let blocks = tiles / (schedule.tiles() / side_tiles) * blocks_in_tile;
        Some((axis, blocks / (side.count() / ceil_div(axis.extent, size)) * size))
    };
    let batch = Blocks { axes: gemm.batch.clone(), sizes: vec![1; gemm.batch.len()] };
    let cuts = [
        cut(&batch, schedule.batch.extent, 1),
        cut(&boxed.n, schedule.tiles_n, tile.strand_blocks(boxed)),
        cut(&boxed.m, schedule.tiles_m, tile.blocks_m()),
    ];
    // An axis of one value would vanish from the GEMM.
    let cuts = cuts.into_iter().flatten().filter(|(axis, at)| (2..axis.extent - 1).contains(at));
    let (axis, at) = cuts.max_by_key(|(axis, at)| at * schedule.tiles() / axis.extent)?;
    let piece = |range| Choice::best(planner, &gemm.over(axis, range), boxed.dequantizer.recipe);
    Some([piece(0..at)?, piece(at..axis.extent)?])
}

impl Candidate for Pieces {
    fn name(&self) -> String {
        self.0.each_ref().map(Choice::name).join("+")
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        self.0.iter().try_for_each(|piece| planner.scoped(|planner| piece.emit(planner)))
    }
}
