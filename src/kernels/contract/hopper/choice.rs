//! Picks a product's orientation, tile and number of parts.

use std::cell::LazyCell;
use std::rc::Rc;

use super::boxed::{Boxed, cuts};
use super::tile::{BLOCK_WIDTHS, Tile};
use super::{BLOCK, cost, emit};
use crate::codegen::{Axis, View};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::contract::{Contraction, cheapest, part_counts};
use crate::plan::Slot;

/// Sums are not split into more tiles than fill this many waves.
const MOST_WAVES_OF_PARTS: i64 = 4;

#[derive(Clone)]
pub struct Choice {
    pub cycles: f64,
    pub boxed: Rc<Boxed>,
    pub tile: Tile,
    pub parts: i64,
}

impl Choice {
    pub fn best(planner: &Planner, product: &Contraction) -> Option<Self> {
        Self::best_of(&Self::all(planner, product))
    }

    pub fn best_of(choices: &[Self]) -> Option<Self> {
        cheapest(choices.iter().map(|choice| (choice.cycles, choice)).collect()).cloned()
    }

    pub fn all(planner: &Planner, product: &Contraction) -> Vec<Self> {
        let (mut choices, units) = (Vec::new(), planner.target.device.compute_units as i64);
        for product in [product.clone(), product.clone().transposed()] {
            let prices = cost::Prices::new(&product, units);
            let stand_in = stand_in_for_parts(&product);
            let is_open = product.is_open();
            let widths = |cut| {
                let widths = BLOCK_WIDTHS.iter().filter(|&&n| n == BLOCK || !is_open);
                Vec::from_iter(widths.map(|&n| Boxed::new(planner, &product, &cut, n)))
            };
            for whole in cuts(&product).flat_map(widths).flatten().map(Rc::new) {
                let in_parts = LazyCell::new(|| whole.storing(planner, stand_in.clone()));
                let mut add = |boxed: &Boxed, tile, parts| {
                    let cycles = prices.cycles(boxed, tile, parts);
                    choices.push(Self { cycles, boxed: whole.clone(), tile, parts });
                };
                for tile in if is_open { Tile::shared(&whole) } else { Tile::all(&whole).collect() }
                {
                    if tile.fits(&whole) {
                        add(&whole, tile, 1);
                    }
                    let most = MOST_WAVES_OF_PARTS * units / prices.grid(&whole, tile, 1).tiles();
                    // Parts that lie across dst's rows are slow to add up, unless dst is small beside them.
                    let least = if whole.is_stored_along_n() { 2 } else { 33 };
                    if least <= most && tile.fits(&in_parts) {
                        let counts =
                            part_counts(whole.k.count()).filter(|it| (least..=most).contains(it));
                        let splits = tile.consumers == 1 || whole.waits_each_step();
                        let counts = counts.filter(|&parts| product.allows_parts(parts, splits));
                        counts.for_each(|parts| add(&in_parts, tile, parts));
                    }
                }
            }
            if (is_open || cost::class_of_rows(&product).is_some()) && !choices.is_empty() {
                break;
            }
        }
        choices
    }

    pub fn launch(&self, planner: &mut Planner) -> Result<()> {
        let &Self { ref boxed, tile, parts, .. } = self;
        let grid = boxed.grid(tile, parts);
        let label = boxed.label(tile, &grid);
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
