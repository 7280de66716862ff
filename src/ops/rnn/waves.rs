//! Steps are short, so layers share their launches: the sequence is cut into chunks, and in each
//! wave a layer walks the chunk that the layer before it walked in the wave before.
//!
//! Layers and steps are numbered in the order of the pass, which going backward is last to first.

use std::ops::Range;

use crate::codegen::{Axis, Index};
use crate::error::Result;
use crate::kernels::Planner;

/// More chunks overlap the layers further, but make the plan longer and their GEMMs thinner.
const MAX_CHUNKS: i64 = 12;
const MIN_CHUNK_STEPS: i64 = 4;

pub trait Pass {
    /// Readies what a layer takes from the layer before it, for these steps.
    fn feed(&self, planner: &mut Planner, layer: i64, steps: Range<i64>) -> Result<()>;

    /// Takes some layers through `rounds` steps, each from its own `first`.
    fn walk(&self, planner: &mut Planner, layer: Index, first: Index, rounds: i64) -> Result<()>;
}

pub fn plan(planner: &mut Planner, pass: &impl Pass, layers: i64, steps: i64) -> Result<()> {
    let wanted = if layers > 1 { MAX_CHUNKS } else { 1 };
    let chunk = ((steps + wanted - 1) / wanted).max(MIN_CHUNK_STEPS);
    let chunks = (steps + chunk - 1) / chunk;
    for wave in 0..chunks + layers - 1 {
        let active = (wave + 1 - chunks).max(0)..layers.min(wave + 1);
        let own = |layer: i64| (wave - layer) * chunk..steps.min((wave - layer + 1) * chunk);
        for layer in active.start.max(1)..active.end {
            pass.feed(planner, layer, own(layer))?;
        }
        // Only the earliest layer can be on the last chunk, and stop before the others.
        let together = own(active.start).end - own(active.start).start;
        let later = active.start + 1..active.end;
        for (layers, rounds) in [(active, 0..together), (later, together..chunk)] {
            if !layers.is_empty() {
                let layer = Axis::new(layers.end - layers.start) + layers.start;
                let first = (Index::from(wave) - &layer) * chunk + rounds.start;
                pass.walk(planner, layer, first, rounds.end - rounds.start)?;
            }
        }
    }
    Ok(())
}
