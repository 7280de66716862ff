//! Sizes `decode.cl`.

use super::decode_operand::{MAX_INDICES, MAX_SCALES, Operand};
use super::scores::Scores;
use crate::codegen::{Axis, Launch, Source};
use crate::device::Tier;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::attention::chunks::HALVES;
use crate::kernels::attention::tiles::{Shape, Tiles};
use crate::kernels::attention::{Attention, loaders};
use crate::kernels::candidates::{Candidate, Candidates, decline_unless};
use crate::kernels::signals::Counts;
use crate::kernels::space::ceil_div;
use crate::kernels::tile::fragment::Mma;

/// What the registers of a compute unit hold.
const WARPS_FOR_EACH_UNIT: i64 = 8;
const MAX_HEAD_SIZE: i64 = 128;
/// Of keys and values, what a warp has on its way.
const BLOCK_BYTES: i64 = 8 << 10;
/// One work-group merges them all, a few at a time.
const MAX_SPLITS: i64 = 64;
/// For each warp of a split.
const MIN_BLOCKS: i64 = 1;
/// With more tiles, compute units that take them as they come free end evenly enough.
const MAX_RAGGED_TILES: i64 = 512;
/// Of one tile, where lengths differ.
const MAX_RAGGED_SPLITS: i64 = 32;

struct Decode<'p> {
    tiles: Tiles<'p>,
    mma: Mma,
    /// The keys and the values.
    operands: [Operand; 2],
    scores: Scores,
    warps: i64,
    /// The work-groups among which `ragged.cl` deals out the keys, if it does.
    dealt_groups: Option<i64>,
}

pub fn offer<'p>(attention: &'p Attention, candidates: &mut Candidates<'p>) -> Result<()> {
    let (target, planner) = (candidates.target(), candidates.planner());
    let (device, data_type) = (target.device, attention.operand_type);
    decline_unless!(Counts::are_offered(target), "it needs NVIDIA's tensor cores");
    attention.check_fusable(1)?;
    decline_unless!(attention.gemms.len() == 1, "it makes no gradient of queries or keys");
    decline_unless!(HALVES.contains(&data_type), "it does not multiply {data_type}");
    decline_unless!(
        attention.head_sizes().all(|size| size <= MAX_HEAD_SIZE),
        "it takes head sizes of {MAX_HEAD_SIZE} at most"
    );
    let mma = Mma::new(target, Tier::Mma, [data_type; 2])?;
    let (gemm, output) = (&attention.gemms[0], attention.output());
    let keys = Operand::new(&planner, attention, (&gemm.key, gemm.depth), 4)?;
    let values = Operand::new(&planner, attention, (&output.value, output.channel), 8)?;
    let key_bytes = (keys.length * keys.bits + values.length * values.bits) / 8;
    let rows = Axis::volume(&attention.rows());
    // A further tile of rows reads all keys again, from the cache.
    let converting = attention.row_elements() as f64 * 3.5 / 128.0;
    let each_key = converting + if rows > 16 { key_bytes as f64 / 32.0 } else { 0.0 };
    let (channels, operands) = (values.length, [keys, values]);
    let scores = Scores::new(&planner, attention)?.without_mask();
    let tile_rows = if rows > 8 { 16 } else { 8 };
    let (units, whole_tiles) =
        (device.compute_units as i64, Axis::volume(&attention.batch()) * ceil_div(rows, tile_rows));
    // Few tiles leave fewer splits to merge if each has a compute unit to itself.
    let has_room = WARPS_FOR_EACH_UNIT * tile_rows * (channels + 4) * 4 < 40 << 10;
    let warps = if whole_tiles <= units && has_room { WARPS_FOR_EACH_UNIT } else { 4 };
    let block = if 32 * key_bytes <= BLOCK_BYTES { 32 } else { 16 };
    let wanted_tiles = units * WARPS_FOR_EACH_UNIT / warps;
    let shape = Shape { tile_rows, block, channels, width: 4, wanted_tiles };
    let max_splits = MAX_SPLITS.min(attention.key.extent / (MIN_BLOCKS * warps * block));
    let mut tiles = Tiles::with_max_splits(attention, shape, max_splits);
    // Its sums of blocks have 32 bits.
    let is_short = attention.key.extent <= i64::from(i32::MAX) / MAX_RAGGED_TILES;
    let is_ragged = attention.has_own_lengths()
        && rows <= tile_rows
        && whole_tiles <= MAX_RAGGED_TILES
        && is_short;
    if is_ragged {
        tiles.schedule.split = Axis::new(max_splits.clamp(2, MAX_RAGGED_SPLITS));
    }
    let dealt_groups = is_ragged.then_some(wanted_tiles);
    candidates.offer(
        &planner,
        tiles.cycles(each_key, device),
        Decode { tiles, mma, operands, scores, warps, dealt_groups },
    );
    Ok(())
}

impl Candidate for Decode<'_> {
    fn name(&self) -> String {
        let splits = self.dealt_groups.map_or(self.tiles.schedule.suffix(), |_| ":ragged".into());
        format!("attention:decode{splits}")
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        let (mut source, schedule) = (planner.source(), self.tiles.schedule);
        self.tiles.declare(planner, &mut source)?;
        let counts =
            if schedule.split.extent > 1 { schedule.tiles_m * schedule.tiles_n } else { 1 };
        Counts::new(planner, counts)?.declare(&mut source);
        self.define(&mut source);
        let (groups, text) =
            (self.dealt_groups.unwrap_or(schedule.tiles()), include_str!("decode.cl"));
        planner.launch(
            source,
            Launch { entry: "attention_decode", text, groups, group_size: 32 * self.warps },
        )
    }
}

impl Decode<'_> {
    fn define(&self, source: &mut Source) {
        let (tiles, [keys, values]) = (&self.tiles, &self.operands);
        self.mma.declare(source, 1);
        self.scores.declare(source, tiles);
        source.constants([
            ("DEPTH", keys.length),
            ("KEY_WIDTH", keys.width),
            ("VALUE_WIDTH", values.width),
            ("KEY_BYTES", keys.width * keys.bits / 8),
            ("VALUE_BYTES", values.width * values.bits / 8),
            ("MAX_INDICES", MAX_INDICES as i64),
            ("MAX_SCALES", MAX_SCALES as i64),
        ]);
        source.define("MAX_RAGGED_TILES", self.dealt_groups.map_or(0, |_| MAX_RAGGED_TILES));
        if let Some(groups) = self.dealt_groups {
            // So that no tile, with its `TILE_COST`, has more splits than there is room for.
            let longest = ceil_div(tiles.attention.key.extent, tiles.shape.block) + 2 * self.warps;
            let least = ceil_div(longest, tiles.schedule.split.extent - 1)
                .max((MIN_BLOCKS + 2) * self.warps);
            source.include(include_str!("ragged.cl"));
            source.divisor("dealt_groups", groups);
            source.number("least_share", least);
        }
        keys.define(source, tiles, "OPERAND_KEYS");
        values.define(source, tiles, "OPERAND_VALUES");
        let (gemm, function) = (&tiles.attention.gemms[0], source.function("void load_query"));
        let vectors = (gemm.depth, keys.length, keys.width);
        loaders::define(function, tiles, &gemm.query, tiles.row, vectors);
    }
}
