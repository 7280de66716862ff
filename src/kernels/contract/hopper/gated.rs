//! Products whose stores combine a few gates of each channel. A column block has all the gates of
//! some channels, one gate after another, so each work-item ends with every sum that it needs.

use super::boxed::{Boxed, cuts};
use super::choice::Choice;
use super::epilogue::Epilogue;
use super::tile::Tile;
use super::{cost, emit};
use crate::codegen::{Axis, Expr, Store};
use crate::device::Device;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::contract::{Contraction, cheapest, operands, pack};
use crate::kernels::sm90::boxes::Blocks;
use crate::kernels::space::ceil_div;

/// The channels of a block. A work-item has the same place in every eight columns.
const WIDTHS: [i64; 3] = [8, 16, 32];
/// For a row of 128 bytes from the cache: to one compute unit, and to any of them.
const OWN_ROW_CYCLES: f64 = 2.0;
const ANY_ROW_CYCLES: f64 = 0.035;
/// For a work-item's share of a cell, in each column of a tile.
const COLUMN_CYCLES: f64 = 8.0;

/// Makes `stores`, which read the gates of `product` as `sums`. Returns false unless that is
/// quicker than storing the product first.
pub fn plan(
    planner: &mut Planner,
    product: &Contraction,
    sums: &[Expr],
    stores: &[Store],
) -> Result<bool> {
    let (Some(types), &[k]) = (pack::operand_types(product, planner.precision), &product.k[..])
    else {
        return Ok(false);
    };
    let is_ready = |(factor, data_type)| operands::has_rows(planner, factor, data_type, k);
    if product.m.is_empty() || ![&product.a, &product.b].into_iter().zip(types).all(is_ready) {
        return Ok(false);
    }
    let mut priced = Vec::new();
    for (cut, width) in cuts(product).flat_map(|cut| WIDTHS.map(|width| (cut.clone(), width))) {
        let n = Blocks { axes: product.n.clone(), sizes: vec![sums.len() as i64, width] };
        let Some(mut boxed) = Boxed::with_columns(planner, product, &cut, n) else { continue };
        boxed.contraction.stores = stores.to_vec();
        boxed.epilogue = Epilogue::gated(&boxed.contraction, &boxed.n, sums);
        // What is fetched ahead takes the registers of any larger tile.
        let is_small = |tile: &Tile| {
            tile.own_blocks * tile.blocks_n == 1 && tile.consumers < 3 && !tile.takes_turns
        };
        for tile in Tile::all(&boxed).filter(is_small) {
            let cycles = cycles(&boxed, tile, planner.target.device);
            priced.push((cycles, (cycles, boxed.clone(), tile)));
        }
    }
    let Some((cycles, boxed, tile)) = cheapest(priced) else { return Ok(false) };
    let second = cost::pass_cycles(8.0 * Axis::volume(product.dot.axes()) as f64);
    if Choice::best(planner, product).is_some_and(|first| first.cycles + second < cycles) {
        return Ok(false);
    }
    let label = format!("{}g", boxed.label(tile, 1));
    emit::launch(planner, &boxed, tile, &boxed.grid(tile, 1), &label).map(|()| true)
}

/// Every tile reads its rows afresh, and the cache as a whole is soon the limit. So a few wide
/// tiles can beat one for each compute unit.
fn cycles(boxed: &Boxed, tile: Tile, device: &Device) -> f64 {
    let (grid, columns) = (boxed.grid(tile, 1), tile.columns() as f64);
    let blocks = tile.blocks_m() as f64;
    let waves = ceil_div(grid.tiles(), device.compute_units as i64) as f64;
    let rows = blocks * boxed.m.volume() as f64 + columns;
    let own = waves * (OWN_ROW_CYCLES * rows).max(blocks * boxed.slices() as f64 * columns / 2.0);
    let step = own.max(ANY_ROW_CYCLES * rows * grid.tiles() as f64);
    grid.steps as f64 * step + waves * COLUMN_CYCLES * blocks * columns
}
