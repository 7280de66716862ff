//! Picks a product's orientation, tile and number of parts.

use super::boxed::{Boxed, cuts};
use super::tile::{BLOCK_WIDTHS, Tile};
use super::{cost, emit};
use crate::codegen::{Axis, View};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::contract::{Contraction, cheapest, part_counts};
use crate::plan::Slot;

pub struct Choice {
    pub cycles: f64,
    pub boxed: Boxed,
    tile: Tile,
    parts: i64,
}

impl Choice {
    pub fn best(planner: &Planner, product: &Contraction) -> Option<Self> {
        let mut boxings = Vec::new();
        for product in [product.clone(), product.clone().transposed()] {
            for cut in cuts(&product) {
                for whole in
                    BLOCK_WIDTHS.iter().flat_map(|&n| Boxed::new(planner, &product, &cut, n))
                {
                    boxings.push((whole.storing(planner, stand_in_for_parts(&product)), whole));
                }
            }
            if cost::class_of_rows(&product).is_some() && !boxings.is_empty() {
                break;
            }
        }
        let mut priced = Vec::new();
        for (in_parts, whole) in &boxings {
            // Parts that lie across dst's rows are slow to add up, unless dst is small beside them.
            let can_split = |&parts: &i64| parts == 1 || whole.is_stored_along_n() || parts > 32;
            for parts in part_counts(whole.k.count()).filter(can_split) {
                let boxed = if parts > 1 { in_parts } else { whole };
                for tile in Tile::all(boxed) {
                    let cycles = cost::cycles(boxed, tile, parts, planner.target.device);
                    priced.push((cycles, (cycles, whole, tile, parts)));
                }
            }
        }
        let (cycles, boxed, tile, parts) = cheapest(priced)?;
        Some(Self { cycles, boxed: boxed.clone(), tile, parts })
    }

    pub fn launch(&self, planner: &mut Planner) -> Result<()> {
        let &Self { ref boxed, tile, parts, .. } = self;
        let (grid, label) = (boxed.grid(tile, parts), boxed.label(tile, parts));
        boxed.contraction.in_parts(planner, grid.part, |planner, contraction| {
            emit::launch(planner, &boxed.storing(planner, contraction.clone()), tile, &grid, &label)
        })
    }
}

/// The product with stores like those that its parts would make, to price them by.
fn stand_in_for_parts(product: &Contraction) -> Contraction {
    let axes = product.part_axes(Axis::new(2));
    let dims: Vec<i64> = axes.iter().map(|axis| axis.extent).collect();
    product.stored_in(&View::dense(Slot::Scratch { offset: 0 }, product.sum_type, &dims).at(&axes))
}
