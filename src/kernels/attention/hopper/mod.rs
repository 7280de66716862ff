//! Attention on Hopper. See `layout.cl`.

mod emit;
mod operands;
mod order;

use std::rc::Rc;

use emit::Hopper;
use operands::{MAX_BLOCK, Operands};

use super::Attention;
use super::chunks::{self, HALVES};
use super::nvidia::scores::Scores;
use super::tiles::{Shape, Tiles};
use crate::device::Tier;
use crate::error::Result;
use crate::kernels::candidates::Candidates;
use crate::kernels::cost::{Cycles, overlapped};
use crate::kernels::space::ceil_div;
use crate::kernels::tile::fragment::Mma;
use crate::kernels::tile::nvidia::wgmma::BLOCK;

/// The boxes of a row: heads of 256, or of 128 where there are two GEMMs.
const MAX_BOXES: i64 = 4;

/// One way to cut up the work.
struct Choice {
    consumers: i64,
    block: i64,
    holds_queries: bool,
    /// What a tile takes over a key.
    each_key: Cycles,
}

pub fn offer<'p>(attention: &'p Attention, candidates: &mut Candidates<'p>) -> Result<()> {
    let (target, mut planner) = (candidates.target(), candidates.planner());
    let Attention { gemms, outputs, operand_type, softmax, .. } = attention;
    attention.check_fusable(2)?;
    let size = chunks::check(attention, HALVES, MAX_BOXES / gemms.len() as i64 * BLOCK)?;
    let mma = Mma::new(target, Tier::Hopper, [*operand_type; 2])?;
    let boxes = ceil_div(size, BLOCK);
    let operands = Rc::new(Operands::new(&mut planner, attention)?);
    let scores = Scores::new(&planner, attention)?;
    let channels = outputs.iter().map(|it| ceil_div(it.channel.extent, BLOCK) * BLOCK).max();
    let (choices, min_stages) = match softmax {
        Some(_) => (forward_choices(boxes, &scores), 4),
        None => (gradient_choices(attention, boxes), 3),
    };
    for Choice { consumers, block, holds_queries, each_key } in choices {
        let may_split = consumers == 1 && outputs.len() == 1;
        let shape = Shape {
            tile_rows: BLOCK * consumers,
            block,
            channels: channels.unwrap_or(0),
            width: 2,
            wanted_tiles: if may_split { target.device.compute_units as i64 } else { 0 },
        };
        let (tiles, operands) = (Tiles::new(attention, shape), operands.clone());
        let cycles = tiles.cycles(each_key, target.device);
        let hopper = Hopper { tiles, mma, operands, scores: scores.clone(), boxes, holds_queries };
        if hopper.stages(target) >= min_stages {
            candidates.offer(&planner, cycles, hopper);
        }
    }
    Ok(())
}

/// More consumers hide more of each other's softmax, but longer heads and masks leave registers and memory for fewer.
fn forward_choices(boxes: i64, scores: &Scores) -> Vec<Choice> {
    let block = if boxes <= 2 && scores.mask_bits() <= 16 { MAX_BLOCK } else { BLOCK };
    let each_key: &[Cycles] = match boxes {
        1 if scores.mask_bits() == 0 => &[13.2, 16.8, 21.6],
        1 => &[13.2, 16.8],
        2 => &[16.0, 23.0],
        _ => &[28.0],
    };
    let choice =
        |(consumers, &each_key)| Choice { consumers, block, holds_queries: false, each_key };
    (1..).zip(each_key).map(choice).collect()
}

/// Those that the registers have room for.
fn gradient_choices(attention: &Attention, boxes: i64) -> Vec<Choice> {
    let [gemms, outputs] = [attention.gemms.len(), attention.outputs.len()].map(|it| it as i64);
    let mut choices = Vec::new();
    for (consumers, registers) in [(1, 208), (2, 196), (3, 140 - 8 * outputs)] {
        for (block, holds_queries) in
            [(MAX_BLOCK, true), (MAX_BLOCK, false), (BLOCK, true), (BLOCK, false)]
        {
            let scores = (gemms.max(outputs) * block / 2).max(block / 2 + outputs * block / 4);
            let held = if holds_queries { gemms * boxes * 16 } else { 0 };
            if outputs * boxes * 32 + scores + held + (outputs - 1) * (block - 64) > registers {
                continue;
            }
            // For a consumer: its GEMMs, what they read of local memory, and its weights.
            let multiplying = (2 * boxes * (gemms + outputs)) as f64;
            let queries = if holds_queries { 0 } else { gemms * boxes * BLOCK };
            let reading = multiplying / 2.0 + queries as f64 / block as f64;
            let busy = overlapped(multiplying, reading, 0.3);
            let weighing = 7.0 + 300.0 / block as f64;
            let each_key = overlapped(consumers as f64 * busy, busy + weighing, 0.2);
            choices.push(Choice { consumers, block, holds_queries, each_key });
        }
    }
    choices
}
