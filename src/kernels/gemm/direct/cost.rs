//! The time of a tiling: its instructions, its way through the caches, and its waits for loads.

use super::nest::{LINE_BYTES, Nest, SECTOR_BYTES, Tensor};
use super::tiling::{Digit, Tiling, count};
use crate::codegen::Axis;
use crate::device::Device;
use crate::kernels::cost::{Cycles, overlapped};
use crate::kernels::space::ceil_div;

const LANES: i64 = 32;
/// Past these, a step spills registers or is slow to compile.
const MAX_RESULTS: i64 = 64;
const MAX_TERMS: i64 = 512;
const MAX_LOADS: i64 = 48;
/// Instructions, besides a multiply-add for each term and a conversion for each narrow element.
const PER_LOAD: i64 = 3;
const PER_CHECK: i64 = 3;
const PER_STEP: i64 = 24;
const PER_TILE: i64 = 80;
/// A smaller tensor stays in a compute unit's cache.
const CACHED_BYTES: i64 = 32 << 10;
/// The fewest steps of a team's member that repay adding up.
const MIN_STEPS: i64 = 4;

pub struct Estimate {
    pub cycles: Cycles,
    /// The work-groups that share a tile's K.
    pub splits: i64,
}

/// Nothing if the tile is too large. `moving` is the time that memory takes.
pub fn estimate(nest: &Nest, tiling: &Tiling, moving: Cycles, device: &Device) -> Option<Estimate> {
    let (Tiling { tile, team, .. }, unit) = (tiling, device.architecture());
    let (results, terms): (i64, i64) = (tile[..nest.rank].iter().product(), tile.iter().product());
    if results > MAX_RESULTS || terms > MAX_TERMS {
        return None;
    }
    let warp = tiling.among(LANES);
    let (mut loads, mut step_instructions, mut step_lines) = (0, terms + PER_STEP, 0);
    for operand in &nest.operands {
        let (elements, moves) = (operand.elements(tile), operand.moves(tile, &nest.axes));
        let conversions = if operand.element_bytes() < 4 { elements } else { 0 };
        let checks = if operand.is_checked() { PER_CHECK } else { 0 };
        step_instructions += conversions + moves * (PER_LOAD + checks);
        step_lines += moves * touched(operand, &warp, LINE_BYTES);
        loads += moves;
    }
    let registers = values(nest, tile);
    if loads > MAX_LOADS || registers > device.max_values(tiling.group_size()) {
        return None;
    }

    let (tiles, steps, size) = (count(&tiling.tiles), count(&tiling.steps), tiling.group_size());
    let (units, resident) =
        (device.compute_units as i64, device.occupancy(0, size, registers).min(2048 / size));
    let groups = ceil_div(tiles, tiling.teams);
    let splits = match team {
        1 => 1,
        _ => (2 * units * resident / groups).min(steps / (team * MIN_STEPS)).max(1),
    };
    let splits = ceil_div(steps, split_steps(tiling, splits));
    let (rounds, groups) = (split_steps(tiling, splits) / team, groups * splits);

    let stores = if *team > 1 { 0 } else { nest.dst.moves(tile, &nest.axes) };
    let adding = if *team > 1 { 6 * results } else { 0 };
    let instructions =
        rounds * step_instructions + PER_TILE + 3 * results + adding + PER_LOAD * stores;
    let lines = rounds * step_lines + adding / 3 + stores * touched(&nest.dst, &warp, LINE_BYTES);
    let issuing = (instructions * LANES) as f64 / unit.multiply_adds_per_cycle;
    let warps = ceil_div(size, LANES);
    let busy =
        overlapped(0.9 * issuing, lines as f64, 0.25) * (warps * device.waves(groups)) as f64;
    let alone = (rounds + 1) as f64 * 0.6 * unit.load_latency_cycles + 2.0 * instructions as f64;
    let waiting = alone * (groups as f64 / (units * resident) as f64).max(1.0);

    let written = stores * touched(&nest.dst, &warp, SECTOR_BYTES) * SECTOR_BYTES;
    let shared_cache = fetched(nest, tiling) + (written * warps) as f64 * groups as f64;
    let moving = moving.max(device.memory_cycles(shared_cache / 1.8));
    let cycles = overlapped(overlapped(busy, moving, 0.3), waiting, 0.3);
    Some(Estimate { cycles, splits })
}

/// The words that a work-item keeps during a step.
pub fn values(nest: &Nest, tile: &[i64]) -> i64 {
    let (mut loads, mut words) = (0, 0);
    for operand in &nest.operands {
        let moves = operand.moves(tile, &nest.axes);
        loads += moves;
        words += moves.max(operand.elements(tile) * operand.element_bytes() / 4);
    }
    tile[..nest.rank].iter().product::<i64>() + words + loads / 2 + 28
}

/// As many for each member.
pub fn split_steps(tiling: &Tiling, splits: i64) -> i64 {
    ceil_div(count(&tiling.steps), splits * tiling.team) * tiling.team
}

/// The pieces of memory of `size` bytes that one move of a warp touches.
fn touched(tensor: &Tensor, warp: &[Digit], size: i64) -> i64 {
    let mut places = Vec::with_capacity(2 * LANES as usize);
    places.push(0);
    for digit in warp {
        let known = places.len();
        for value in 1..digit.count {
            let shift = tensor.stride(digit.number, value * digit.distance);
            (0..known).for_each(|lane| places.push(places[lane] + shift));
        }
    }
    places.truncate(LANES as usize);
    places.iter_mut().for_each(|place| *place /= size);
    places.sort_unstable();
    places.dedup();
    places.len() as i64
}

/// The bytes that work-groups fetch from the cache that they all share.
fn fetched(nest: &Nest, tiling: &Tiling) -> f64 {
    let mut covered = tiling.tile.clone();
    tiling.among(tiling.group_size()).iter().for_each(|digit| covered[digit.number] *= digit.count);
    if tiling.team == 1 {
        tiling.steps.iter().for_each(|digit| covered[digit.number] *= digit.count);
    }
    let pieces = |(axis, &count): (&Axis, &i64)| (axis.extent as f64 / count as f64).max(1.0);
    let pieces: f64 = nest.axes.iter().zip(&covered).map(pieces).product();
    let large = nest.operands.iter().filter(|operand| operand.bytes() > CACHED_BYTES);
    pieces * large.map(|operand| operand.footprint(&covered)).sum::<f64>()
}
