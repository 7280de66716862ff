//! The constants and the functions that the `.cl` files of Hopper's attention declare.

use std::rc::Rc;

use super::operands::Operands;
use super::order;
use crate::codegen::{Launch, Source};
use crate::device::Target;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::attention::nvidia::results::{self, STAGING_BYTES};
use crate::kernels::attention::nvidia::scores::Scores;
use crate::kernels::attention::tiles::Tiles;
use crate::kernels::candidates::Candidate;
use crate::kernels::tile::fragment::Mma;
use crate::kernels::tile::nvidia::tma;
use crate::kernels::tile::nvidia::wgmma::{self, BLOCK, Operand, WARPGROUP};

const SHARED: [&str; 4] = [
    include_str!("layout.cl"),
    include_str!("scrub.cl"),
    include_str!("producer.cl"),
    include_str!("consumer.cl"),
];
const MAX_STAGES: i64 = 8;
/// Three for each stage.
const BARRIER_BYTES: i64 = 3 * 8 * MAX_STAGES;

pub struct Hopper<'p> {
    pub tiles: Tiles<'p>,
    pub mma: Mma,
    pub operands: Rc<Operands<'p>>,
    pub scores: Scores,
    /// Side by side, in the widest operand.
    pub boxes: i64,
    pub holds_queries: bool,
}

impl Candidate for Hopper<'_> {
    fn name(&self) -> String {
        let Tiles { shape, schedule, .. } = &self.tiles;
        let held = if self.holds_queries { ":held" } else { "" };
        format!("attention:hopper:{}x{}{held}{}", shape.tile_rows, shape.block, schedule.suffix())
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        let groups = self.tiles.schedule.tiles().min(planner.target.device.compute_units as i64);
        let (group_size, text) = (WARPGROUP * (1 + self.consumers()), include_str!("hopper.cl"));
        let launch = Launch { entry: "attention_hopper", text, groups, group_size };
        let tiles = self.tiles.in_order(order::evenest(&self.tiles, groups));
        tiles.launch(planner, launch, |planner, source| {
            self.mma.declare(source, self.stages(planner.target));
            tma::declare(planner, source, groups, self.operands.streams.count())?;
            self.define(planner, source);
            Ok(())
        })
    }
}

impl Hopper<'_> {
    fn consumers(&self) -> i64 {
        self.tiles.shape.tile_rows / BLOCK
    }

    /// As many as fit beside the rest. See `layout.cl`.
    pub fn stages(&self, target: Target) -> i64 {
        let (Tiles { attention, shape, .. }, row_bytes) = (&self.tiles, self.boxes * 128);
        let inputs = self.scores.bytes(16, shape.block);
        let (streams, buffers, warp_bytes) = match attention.softmax {
            Some(_) => (1, 2, inputs),
            None => (self.operands.streams.count(), 1, inputs.max(STAGING_BYTES)),
        };
        let each_row = buffers * attention.gemms.len() as i64 * row_bytes + warp_bytes / 16;
        let free_bytes = wgmma::pool_bytes(target) - BARRIER_BYTES - shape.tile_rows * each_row;
        (free_bytes / (streams * shape.block * row_bytes)).min(MAX_STAGES)
    }

    fn define(&self, planner: &Planner, source: &mut Source) {
        let (tiles, attention, shape) = (&self.tiles, self.tiles.attention, self.tiles.shape);
        self.scores.declare(source, tiles);
        results::declare(planner, source, tiles);
        SHARED.into_iter().for_each(|file| source.include(file));
        source.include(match attention.softmax {
            Some(_) => include_str!("forward.cl"),
            None => include_str!("gradient.cl"),
        });
        // The warpgroups share 512.
        let [producer_registers, consumer_registers] =
            if self.consumers() == 3 { [32, 160] } else { [40, 232] };
        source.constants([
            ("CONSUMERS", self.consumers()),
            ("PRODUCER_REGISTERS", producer_registers),
            ("CONSUMER_REGISTERS", consumer_registers),
            ("BOXES", self.boxes),
            ("HOLDS_QUERIES", self.holds_queries.into()),
            ("MAY_MASK", (attention.key_range.is_some() || attention.masks_in_range()).into()),
        ]);
        if self.holds_queries {
            let operands = [Operand::Registers, Operand::KMajor];
            wgmma::define_as(source, "wgmma_from_held", self.mma, shape.block, operands);
        } else {
            wgmma::define(source, self.mma, shape.block, [Operand::KMajor; 2]);
        }
        wgmma::define(source, self.mma, shape.channels, [Operand::Registers, Operand::MnMajor]);
        self.operands.define(source, tiles, self.boxes);
    }
}
