//! Each result from the same point of its inputs, or from a few points around it.

mod elementwise;
mod problem;
mod strip;
mod transpose;
mod walk;
pub mod window;

use problem::Map;

use super::Planner;
use super::candidates::Kernel;
use crate::codegen::Store;
use crate::device::Tier;
use crate::error::Result;

const KERNELS: [Kernel<Map>; 2] = [
    Kernel { name: "transpose", tier: Tier::Portable, offer: transpose::offer },
    Kernel { name: "map", tier: Tier::General, offer: elementwise::offer },
];

/// Makes `stores`, which all have the same axes.
pub fn plan(planner: &mut Planner, stores: Vec<Store>) -> Result<()> {
    let is_made = planner.select(&KERNELS, &Map::new(stores, planner.target.tier))?;
    assert!(is_made, "the last kernel declines nothing");
    Ok(())
}
