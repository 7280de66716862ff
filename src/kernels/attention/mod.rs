//! Two GEMMs in a chain, with the matrix between them kept on the chip: attention, and each of
//! its gradients.

mod chunks;
mod cpu;
mod hopper;
mod loaders;
mod mask;
mod matrix;
mod portable;
mod problem;
mod scale;
mod tiles;
mod unfused;

pub use problem::{Attention, KeyRange, ScoreGemm, Softmax};

use super::Planner;
use super::candidates::Kernel;
use super::planner::check_terms;
use crate::device::Tier;
use crate::error::Result;

const KERNELS: [Kernel<Attention>; 4] = [
    Kernel { name: "attention:hopper", tier: Tier::Hopper, offer: hopper::offer },
    Kernel { name: "attention:mma", tier: Tier::Mma, offer: matrix::offer },
    Kernel { name: "attention:portable", tier: Tier::Portable, offer: portable::offer },
    Kernel { name: "attention:cpu", tier: Tier::Portable, offer: cpu::offer },
];

impl Planner<'_> {
    /// Makes the stores of `attention`, after all earlier steps.
    pub fn attend(&mut self, attention: &Attention) -> Result<()> {
        let Attention { heads, query, key, channel, gemms, .. } = attention;
        for inner in gemms.iter().map(|gemm| gemm.depth).chain([*channel]) {
            check_terms(&[&heads[..], &[*query, *key, inner]].concat())?;
        }
        // Scratch for all scores is a last resort, whatever its cost.
        let is_fused = self.select(&KERNELS, attention)?;
        if is_fused { Ok(()) } else { self.scoped(|planner| unfused::plan(planner, attention)) }
    }
}
