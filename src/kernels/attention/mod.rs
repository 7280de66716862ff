//! Two GEMMs in a chain, with the matrix between them kept on the chip: attention, and each of
//! its gradients.

mod chunks;
mod cpu;
mod hopper;
mod loaders;
mod mask;
mod matrix;
mod nvidia;
mod portable;
mod problem;
mod scale;
mod tiles;
mod unfused;

pub use problem::{Attention, KeyRange, Output, ScoreGemm, Softmax};

use super::Planner;
use super::candidates::{Candidates, Kernel};
use super::planner::check_terms;
use crate::device::Tier;
use crate::error::Result;

const KERNELS: [Kernel<Attention>; 5] = [
    Kernel { name: "attention:hopper", tier: Tier::Hopper, offer: hopper::offer },
    Kernel { name: "attention:mma", tier: Tier::Mma, offer: offer_mma },
    Kernel { name: "attention:decode", tier: Tier::Mma, offer: nvidia::decode::offer },
    Kernel { name: "attention:portable", tier: Tier::Portable, offer: portable::offer },
    Kernel { name: "attention:cpu", tier: Tier::Portable, offer: cpu::offer },
];

/// A kernel's form follows from how its unit lays out accumulators.
fn offer_mma<'p>(attention: &'p Attention, candidates: &mut Candidates<'p>) -> Result<()> {
    match candidates.target().device.is_nvidia() {
        true => nvidia::mma::offer(attention, candidates),
        false => matrix::offer(attention, candidates),
    }
}

impl Planner<'_> {
    /// Makes the stores of `attention`, after all earlier steps.
    pub fn attend(&mut self, attention: &Attention) -> Result<()> {
        let Attention { heads, query, key, outputs, .. } = attention;
        for (_, inner) in attention.shared_operands() {
            check_terms(&[&heads[..], &[*query, *key, inner]].concat())?;
        }
        match &outputs[..] {
            _ if self.scoped(|planner| planner.select(&KERNELS, attention))? => Ok(()),
            // Scratch for all scores is a last resort, whatever its cost.
            [_] => self.scoped(|planner| unfused::plan(planner, attention)),
            _ => outputs.iter().try_for_each(|output| self.attend(&attention.only(output))),
        }
    }
}
