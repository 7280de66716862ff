//! Sizes `mma.cl`.

use std::rc::Rc;

use super::results::{self, STAGING_BYTES};
use super::scores::Scores;
use super::streams::{self, Streams};
use crate::codegen::{Element, Launch, Source};
use crate::desc::DataType;
use crate::device::Tier;
use crate::error::Result;
use crate::kernels::attention::tiles::{Shape, Tiles};
use crate::kernels::attention::{Attention, chunks};
use crate::kernels::candidates::{Candidate, Candidates, decline_unless};
use crate::kernels::cost::overlapped;
use crate::kernels::space::{ceil_div, next_power_of_two};
use crate::kernels::tile::copy::chunk_width;
use crate::kernels::tile::fragment::Mma;
use crate::kernels::{Planner, Precision};

const TEXT: &str = concat!(include_str!("products.cl"), include_str!("mma.cl"));
const MAX_HEAD_SIZE: i64 = 256;
/// In shorter sums, splitting f32 loses more than f32's own roundings do.
const MIN_SPLIT_DEPTH: i64 = 64;
/// Also where there is more, so that a compute unit has two work-groups.
const MAX_LOCAL_BYTES: i64 = 48 << 10;
const STAGES: i64 = 2;
/// What a work-item can spend on queries, scores and results. Addresses and operands take the rest.
const MAX_REGISTERS: i64 = 204;
/// The kernel aligns its array to 128 bytes.
const POOL_SLACK: i64 = 112;

struct Operands<'p> {
    streams: Streams<'p>,
    /// The streams, and then each GEMM's queries.
    elements: Vec<Element>,
    /// In a stream's row. The swizzle needs a power of two.
    row_chunks: i64,
    mma: Mma,
    /// Whether f32 is multiplied in parts, since it may not be rounded.
    is_split: bool,
}

struct Tiled<'p> {
    tiles: Tiles<'p>,
    operands: Rc<Operands<'p>>,
    scores: Scores,
    warps: i64,
    /// The slices of queries that stay in registers.
    held: i64,
}

pub fn offer<'p>(attention: &'p Attention, candidates: &mut Candidates<'p>) -> Result<()> {
    let (target, mut planner) = (candidates.target(), candidates.planner());
    attention.check_fusable(2)?;
    let operands = Rc::new(Operands::new(&mut planner, attention)?);
    let staged = Scores::new(&planner, attention)?;
    let channels = attention.outputs.iter().map(|it| it.channel.extent).max().unwrap_or(0);
    for (warps, fragments) in [(4, 2), (4, 1), (2, 1)] {
        for block in [64, 32, 16] {
            let may_split = fragments == 1 && attention.outputs.len() == 1;
            let shape = Shape {
                tile_rows: 16 * fragments * warps,
                block,
                channels: 16 * ceil_div(channels, 16),
                width: 2,
                wanted_tiles: if may_split { 2 * target.device.compute_units as i64 } else { 0 },
            };
            let with = |scores: Scores| {
                let (tiles, operands) = (Tiles::new(attention, shape), operands.clone());
                let mut tiled = Tiled { tiles, operands, scores, warps, held: 0 };
                tiled.held = tiled.room_for_slices()?;
                (tiled.local_bytes() <= target.max_local_bytes().min(MAX_LOCAL_BYTES))
                    .then_some(tiled)
            };
            if let Some(tiled) = with(staged.clone()).or_else(|| with(staged.without_mask())) {
                let each_key = tiled.cycles_for_each_key(staged.mask_bits() > 0);
                candidates.offer(&planner, tiled.tiles.cycles(each_key, target.device), tiled);
            }
        }
    }
    Ok(())
}

impl<'p> Operands<'p> {
    /// Packs what needs it. It declines where that would not pay.
    fn new(planner: &mut Planner, attention: &'p Attention) -> Result<Self> {
        let data_type = attention.operand_type;
        let types = [DataType::F16, DataType::Bf16, DataType::F32];
        let size = chunks::check(attention, &types, MAX_HEAD_SIZE)?;
        let mma = Mma::new(planner.target, Tier::Mma, [data_type; 2])?;
        decline_unless!(mma.unit.copies_asynchronously(), "it needs Ampere's cp.async");
        let is_split = data_type == DataType::F32 && planner.precision == Precision::Exact;
        decline_unless!(
            !is_split || attention.gemms.iter().all(|gemm| gemm.depth.extent >= MIN_SPLIT_DEPTH),
            "it is as exact as f32 from a head size of {MIN_SPLIT_DEPTH} on"
        );
        let streams = Streams::new(attention);
        let shared = streams.operands.iter().map(|&it| chunks::shared(planner, attention, it));
        let mut elements = shared.collect::<Result<Vec<_>>>()?;
        for gemm in &attention.gemms {
            elements.push(chunks::queries(planner, attention, gemm)?);
        }
        let row_chunks = next_power_of_two(size.max(16) / chunk_width(data_type));
        Ok(Self { streams, elements, row_chunks, mma, is_split })
    }
}

impl Tiled<'_> {
    fn fragments(&self) -> i64 {
        self.tiles.shape.tile_rows / (16 * self.warps)
    }

    /// The fragments that 16 elements of K take.
    fn parts(&self) -> i64 {
        self.tiles.attention.operand_type.bits() / 16
    }

    fn slices(&self) -> i64 {
        (0..2).map(|gemm| streams::slices(self.tiles.attention, gemm)).sum()
    }

    /// How many slices of queries the registers have room for, if they have any for the rest.
    fn room_for_slices(&self) -> Option<i64> {
        let (Attention { gemms, outputs, .. }, shape) = (self.tiles.attention, self.tiles.shape);
        let scores = gemms.len().max(outputs.len()) as i64 * shape.block / 2;
        let each = outputs.len() as i64 * shape.channels / 2 + scores + self.scores.row_registers();
        let factors = if self.operands.is_split { 48 } else { 16 * (self.parts() - 1) };
        let free = MAX_REGISTERS - self.fragments() * (each + factors);
        (free >= 0).then(|| self.slices().min(free / (4 * self.parts() * self.fragments())))
    }

    fn local_bytes(&self) -> i64 {
        let (Operands { streams, row_chunks, .. }, shape) = (&*self.operands, self.tiles.shape);
        let ring = STAGES * streams.count() * shape.block * row_chunks * 16;
        let slice = shape.tile_rows * 32 * self.parts();
        let inputs = self.warps * self.scores.bytes(16 * self.fragments(), shape.block);
        let all = (ring - self.held * slice).max(0) + self.slices() * slice + inputs;
        all.max(self.warps * STAGING_BYTES) + POOL_SLACK
    }

    /// Tensor cores and local memory work side by side, and each block has a barrier.
    fn cycles_for_each_key(&self, has_mask: bool) -> f64 {
        let (Operands { mma, is_split, streams, row_chunks, .. }, shape) =
            (&*self.operands, self.tiles.shape);
        let (rows, block, parts) =
            (shape.tile_rows as f64, shape.block as f64, self.parts() as f64);
        let elements = self.tiles.attention.row_elements() as f64;
        let products = if *is_split { 3.0 } else { 1.0 };
        let multiplying = rows * elements * parts * products / mma.unit.multiply_adds;
        let kept = (self.slices() - self.held) as f64 * rows * 32.0 * parts / block;
        let copied = (streams.count() * row_chunks * 16) as f64;
        let reading = (self.warps as f64 * elements * 2.0 * parts + kept + 4.0 * copied) / 128.0;
        let gathers = if has_mask && self.scores.mask_bits() == 0 { rows / 4.0 } else { 0.0 };
        overlapped(multiplying, reading, 0.5) + gathers + 100.0 / block
    }

    fn define(&self, planner: &Planner, source: &mut Source) {
        let (Self { tiles, operands, .. }, attention) = (self, self.tiles.attention);
        operands.mma.declare(source, STAGES);
        self.scores.declare(source, tiles);
        results::declare(planner, source, tiles);
        operands.streams.declare(source, attention);
        source.constants([
            ("ROW_FRAGMENTS", self.fragments()),
            ("ROW_CHUNKS", operands.row_chunks),
            ("HELD", self.held),
            ("IS_SPLIT", operands.is_split.into()),
        ]);
        let length = operands.row_chunks * chunk_width(attention.operand_type);
        let shared = operands.streams.operands.iter().map(|it| (true, it.1));
        let own = attention.gemms.iter().map(|gemm| (false, gemm.depth));
        for (number, (is_shared, along)) in shared.chain(own).enumerate() {
            tiles.define_operand(
                source,
                &number.to_string(),
                &operands.elements[number],
                is_shared,
                (along, length),
            );
        }
    }
}

impl Candidate for Tiled<'_> {
    fn name(&self) -> String {
        let Tiles { shape, schedule, .. } = &self.tiles;
        format!("attention:mma:{}x{}{}", shape.tile_rows, shape.block, schedule.suffix())
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        let (groups, group_size) = (self.tiles.schedule.tiles(), 32 * self.warps);
        let launch = Launch { entry: "attention_mma", text: TEXT, groups, group_size };
        self.tiles.launch(planner, launch, |planner, source| {
            self.define(planner, source);
            Ok(())
        })
    }
}
