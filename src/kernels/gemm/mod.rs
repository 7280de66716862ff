//! Matmul, and convolution in every direction as an implicit GEMM.

mod cell;
mod cpu;
mod diagonal;
mod direct;
mod hopper;
mod loaders;
mod matrix;
mod operands;
mod portable;
mod problem;
mod products;
mod quantized;
mod siblings;
mod small_m;
mod split_k;
mod traffic;

pub use hopper::MAX_PARTS;
pub use problem::Gemm;
pub use siblings::Siblings;
pub use small_m::{Lead, plan_chain};

use super::candidates::Kernel;
use super::{Planner, Segments};
use crate::codegen::Store;
use crate::device::Tier;
use crate::error::Result;

const KERNELS: [Kernel<Gemm>; 8] = [
    Kernel { name: "small_m:mma", tier: Tier::Mma, offer: small_m::matrix::offer },
    Kernel { name: "small_m:portable", tier: Tier::Portable, offer: small_m::portable::offer },
    Kernel { name: "hopper", tier: Tier::Hopper, offer: hopper::offer },
    Kernel { name: "mma", tier: Tier::Mma, offer: matrix::offer },
    Kernel { name: "diagonal", tier: Tier::Mma, offer: diagonal::offer },
    Kernel { name: "tiled", tier: Tier::Portable, offer: portable::offer },
    Kernel { name: "direct", tier: Tier::Portable, offer: direct::offer },
    Kernel { name: "tiled:cpu", tier: Tier::Portable, offer: cpu::offer },
];

const OF_SIBLINGS: [Kernel<Gemm>; 1] =
    [Kernel { name: "hopper", tier: Tier::Hopper, offer: hopper::offer_siblings }];

/// Returns false if no kernel takes this GEMM with its twin or its later parts.
pub fn plan_siblings(planner: &mut Planner, gemm: &Gemm) -> Result<bool> {
    planner.select(&OF_SIBLINGS, gemm)
}

/// Makes `stores` and returns true, if they are a GEMM that some kernel takes.
pub fn plan(planner: &mut Planner, stores: &[Store], segments: Option<Segments>) -> Result<bool> {
    Gemm::find(stores, segments).map_or(Ok(false), |gemm| planner.select(&KERNELS, &gemm))
}
