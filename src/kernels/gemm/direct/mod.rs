//! Thin GEMMs on a GPU, straight from memory to registers. See `direct.cl`.

mod cost;
mod emit;
mod nest;
mod tiling;

use std::rc::Rc;

use cost::Estimate;
use nest::Nest;
use tiling::Tiling;

use super::traffic::Traffic;
use super::{Gemm, split_k};
use crate::codegen::Axis;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::candidates::{Candidate, Candidates, decline_unless};
use crate::kernels::space::ceil_div;
use crate::unsupported;

/// A side or a K of up to this much fills too little of the other kernels' tiles.
const MAX_THIN: i64 = 32;
const MAX_MAPPED_TAPS: i64 = 9;
/// For each compute unit. Less takes as long as a launch, whatever the kernel.
const MIN_TERMS: f64 = (1 << 15) as f64;
/// The tiles that the search goes on from, after each loop.
const BEAM: usize = 16;
const OFFERED: usize = 6;

struct Direct<'p> {
    gemm: &'p Gemm,
    nest: Rc<Nest>,
    tiling: Tiling,
    splits: i64,
}

pub fn offer<'p>(gemm: &'p Gemm, candidates: &mut Candidates<'p>) -> Result<()> {
    let (planner, target, [m, n, k]) = (candidates.planner(), candidates.target(), gemm.dims());
    let (device, units) = (target.device, target.device.compute_units as f64);
    decline_unless!(device.is_gpu, "the device is not a GPU");
    decline_unless!(!gemm.is_open(), "it is compiled for one shape, and this has run-time dims");
    decline_unless!(gemm.segments.is_none(), "it takes no grouped GEMM");
    decline_unless!(gemm.acc_type.bits() == 32, "it has no 64-bit accumulators");
    decline_unless!(m.min(n).min(k) <= MAX_THIN, "M, N and K are all above {MAX_THIN}");
    decline_unless!(
        gemm.outputs() * k as f64 >= MIN_TERMS * units,
        "there is too little work to repay a compile"
    );
    decline_unless!(
        !gemm.m.is_empty() || k > MAX_MAPPED_TAPS,
        "a map streams a depthwise window this small faster"
    );
    let nest = Nest::of(gemm, target)
        .ok_or_else(|| unsupported!("an operand is computed, or has 4 bits"))?;
    let has_windows = (0..nest.axes.len()).any(|number| nest.is_sliding(number));
    decline_unless!(
        has_windows
            || gemm.simplified().k.len() > 1
            || k <= MAX_THIN && gemm.class_of_rows().is_none(),
        "it has no windows, and K is long or M is small"
    );

    let has_teams = k >= 256 && gemm.outputs() < 1024.0 * units;
    let group_size = planner.group_size(if has_teams { 256 } else { 128 });
    decline_unless!(group_size >= 64, "the device's work-groups are too small");
    let moving = Traffic::of(gemm).cycles(gemm.dst_bits(), device);
    let best = search(&nest, |tile| {
        let tiling = Tiling::new(&nest, tile, group_size, has_teams);
        let Estimate { cycles, splits } = cost::estimate(&nest, &tiling, moving, device)?;
        let cycles = cycles + split_k::cycles(gemm.outputs(), splits, device);
        Some((tiling, Estimate { cycles, splits }))
    });
    let nest = Rc::new(nest);
    for (tiling, Estimate { cycles, splits }) in best.into_iter().take(OFFERED) {
        candidates.offer(&planner, cycles, Direct { gemm, nest: nest.clone(), tiling, splits });
    }
    Ok(())
}

/// The cheapest tilings first. Loops get their sizes in turn, starting with the side that has the
/// fewest choices, and innermost first.
fn search(
    nest: &Nest,
    cost: impl Fn(Vec<i64>) -> Option<(Tiling, Estimate)>,
) -> Vec<(Tiling, Estimate)> {
    let mut sides = [0..nest.rank, nest.rank..nest.axes.len()];
    sides.sort_by_key(|side| Axis::volume(&nest.axes[side.clone()]));
    let mut beam = Vec::from_iter(cost(vec![1; nest.axes.len()]));
    for number in sides.into_iter().flat_map(|side| side.rev()) {
        let mut grown = Vec::new();
        for size in sizes(nest.axes[number].extent) {
            grown.extend(beam.iter().filter_map(|(tiling, _)| {
                let mut tile = tiling.tile.clone();
                tile[number] = size;
                cost(tile)
            }));
        }
        beam.append(&mut grown);
        beam.sort_by(|a, b| a.1.cycles.total_cmp(&b.1.cycles));
        beam.truncate(BEAM);
    }
    beam
}

/// Above 1: those that divide the extent, and those that leave least over.
fn sizes(extent: i64) -> impl Iterator<Item = i64> {
    let even = ceil_div(extent, ceil_div(extent, 8).max(1));
    let is_good = move |&size: &i64| {
        extent % size == 0 || extent > 8 && (size == even || [2, 4, 8].contains(&size))
    };
    (2..=8).chain([16]).filter(is_good)
}

impl Candidate for Direct<'_> {
    fn name(&self) -> String {
        let text = |sizes: &[i64]| Vec::from_iter(sizes.iter().map(i64::to_string)).join("x");
        let (results, step) = self.tiling.tile.split_at(self.nest.rank);
        let splits = if self.splits > 1 { format!("/{}", self.splits) } else { String::new() };
        format!("direct:{}:{}{splits}", text(results), text(step))
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        let split = Axis::new(self.splits);
        split_k::run(planner, self.gemm, split, |planner, gemm| {
            emit::launch(planner, gemm, &self.nest, &self.tiling, split)
        })
    }
}
