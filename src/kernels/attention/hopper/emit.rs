//! The constants and the functions that the `.cl` files of Hopper's attention declare.

use std::rc::Rc;

use super::operands::{Operands, define_chunk};
use crate::codegen::{Launch, Op, Source};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::attention::Attention;
use crate::kernels::attention::chunks::in_chunks;
use crate::kernels::attention::tiles::Tiles;
use crate::kernels::candidates::Candidate;
use crate::kernels::tile::fragment::Mma;
use crate::kernels::tile::nvidia::tma;
use crate::kernels::tile::nvidia::wgmma::{self, BLOCK, Operand, WARPGROUP};

const TEXT: &str = concat!(
    include_str!("layout.cl"),
    include_str!("scrub.cl"),
    include_str!("producer.cl"),
    include_str!("rows.cl"),
    include_str!("weights.cl"),
    include_str!("hopper.cl"),
);
const MAX_STAGES: i64 = 8;
/// Three for each stage.
const BARRIER_BYTES: i64 = 3 * 8 * MAX_STAGES;
/// Of the values, and of two GEMMs' keys.
const MAPS: i64 = 3;

pub struct Hopper<'p> {
    pub tiles: Tiles<'p>,
    pub mma: Mma,
    pub operands: Rc<Operands>,
    /// Side by side, in the widest operand.
    pub boxes: i64,
}

impl Candidate for Hopper<'_> {
    fn name(&self) -> String {
        let Tiles { shape, schedule, .. } = &self.tiles;
        format!("attention:hopper:{}x{}{}", shape.tile_rows, shape.block, schedule.suffix())
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        let attention = without_last_rounding(self.tiles.attention);
        let tiles = Tiles { attention: &attention, ..self.tiles };
        let groups = tiles.schedule.tiles().min(planner.target.device.compute_units as i64);
        let group_size = WARPGROUP * (1 + tiles.shape.tile_rows / BLOCK);
        let launch = Launch { entry: "attention_hopper", text: TEXT, groups, group_size };
        tiles.launch(planner, launch, |planner, source| {
            self.define(planner, source, &tiles);
            tma::declare(planner, source, groups, MAPS)
        })
    }
}

impl Hopper<'_> {
    fn define(&self, planner: &Planner, source: &mut Source, tiles: &Tiles) {
        let (attention, shape, dst) =
            (tiles.attention, tiles.shape, &tiles.attention.store.element);
        let (gemms, consumers) = (attention.gemms.len() as i64, shape.tile_rows / BLOCK);
        let row_bytes = gemms * self.boxes * 128;
        let free_bytes =
            wgmma::pool_bytes(planner.target) - BARRIER_BYTES - 2 * shape.tile_rows * row_bytes;
        self.mma.declare(source, (free_bytes / (shape.block * row_bytes)).min(MAX_STAGES));
        let has_lines = dst.data_type.bits() == 16
            && in_chunks(planner, &dst.load(), attention.channel, dst.data_type).is_some();
        let is_masked = attention.is_masked(&attention.score);
        // The warpgroups share 512.
        let [producer_registers, consumer_registers] =
            if consumers == 3 { [32, 160] } else { [40, 232] };
        source.constants([
            ("CONSUMERS", consumers),
            ("PRODUCER_REGISTERS", producer_registers),
            ("CONSUMER_REGISTERS", consumer_registers),
            ("BOXES", self.boxes),
            ("GEMMS", gemms),
            ("HAS_LINES", has_lines.into()),
            ("MAY_MASK", is_masked.is_some().into()),
        ]);
        wgmma::define(source, self.mma, shape.block, [Operand::KMajor; 2]);
        wgmma::define(source, self.mma, shape.channels, [Operand::Registers, Operand::MnMajor]);
        let is_masked = tiles.by_key().expr(&is_masked.unwrap_or(0.into()));
        let function = source.function("bool is_masked").axes(&[tiles.batch, tiles.row, tiles.key]);
        function.body(|formula| formula.returns(&is_masked));
        self.operands.define(source, tiles);
        define_chunk(source.function("Chunk output_chunk"), tiles, dst, attention.channel);
        tiles.define_output(
            source.function("void pack_output"),
            ", uint *words",
            |formula, stores| formula.pack(&stores[0], "words"),
        );
    }
}

/// The kernel rounds its weights to the operands' type itself.
fn without_last_rounding(attention: &Attention) -> Attention {
    let unrounded = attention.score.operands_of(Op::Round(attention.operand_type));
    let score =
        unrounded.filter(|_| attention.softmax.is_none()).map_or(&attention.score, |it| &it[0]);
    Attention { score: score.real(), ..attention.clone() }
}
