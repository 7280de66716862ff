//! Attention on Hopper. See `layout.cl`.

mod emit;
mod operands;

use std::rc::Rc;

use emit::Hopper;
use operands::Operands;

use super::tiles::{Shape, Tiles};
use super::{Attention, chunks};
use crate::device::Tier;
use crate::error::Result;
use crate::kernels::candidates::Candidates;
use crate::kernels::space::ceil_div;
use crate::kernels::tile::fragment::Mma;
use crate::kernels::tile::nvidia::wgmma::BLOCK;

/// The boxes of a row: heads of 256, or of 128 where there are two GEMMs.
const MAX_BOXES: i64 = 4;

pub fn offer<'p>(attention: &'p Attention, candidates: &mut Candidates<'p>) -> Result<()> {
    let (target, mut planner) = (candidates.target(), candidates.planner());
    let Attention { gemms, channel, operand_type, softmax, .. } = attention;
    let size = chunks::check(attention, MAX_BOXES / gemms.len().max(1) as i64 * BLOCK)?;
    let mma = Mma::new(target, Tier::Hopper, [*operand_type; 2])?;
    let boxes = ceil_div(size, BLOCK);
    let block = if boxes <= 2 && softmax.is_some() { 128 } else { 64 };
    let operands = Rc::new(Operands::new(&mut planner, attention, block)?);

    // By the count of consumers, the cycles that a tile takes over a key. More of them hide more of
    // each other's softmax, but longer heads leave registers and memory for fewer.
    let each_key: &[f64] = match boxes {
        1 if softmax.is_some() => &[13.2, 16.8, 21.6],
        1 | 2 => &[16.0, 23.0],
        _ => &[28.0],
    };
    for (consumers, &each_key) in (1..).zip(each_key) {
        let shape = Shape {
            tile_rows: BLOCK * consumers,
            block,
            channels: ceil_div(channel.extent, BLOCK) * BLOCK,
            width: 2,
            wanted_tiles: if consumers == 1 { target.device.compute_units as i64 } else { 0 },
        };
        let tiles = Tiles::new(attention, shape);
        let cycles = tiles.cycles(each_key, target.device);
        candidates.offer(
            &planner,
            cycles,
            Hopper { tiles, mma, operands: operands.clone(), boxes },
        );
    }
    Ok(())
}
