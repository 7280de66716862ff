//! Products whose stores combine a few gates of each channel. A column block has all the gates of
//! some channels, one gate after another, so each work-item ends with every sum that it needs.

use super::boxed::{Boxed, cuts};
use super::choice::Choice;
use super::epilogue::Epilogue;
use super::tile::Tile;
use super::{cost, emit};
use crate::codegen::{Axis, Expr, Store};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::contract::{Contraction, cheapest, operands, pack};
use crate::kernels::sm90::boxes::Blocks;

/// The channels of a block. A work-item has the same place in every eight columns.
const WIDTHS: [i64; 3] = [8, 16, 32];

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
        let is_small = |tile: &Tile| tile.own_blocks * tile.blocks_n == 1 && tile.consumers < 3;
        for tile in Tile::all(&boxed).filter(is_small) {
            let cycles = cost::cycles(&boxed, tile, 1, planner.target.device);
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
