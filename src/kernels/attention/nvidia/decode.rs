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
const MIN_BLOCKS: i64 = 2;
/// With fewer tiles than one for this many compute units, the splits of each are many already.
const MIN_RAGGED_SHARE: i64 = 4;
/// Where lengths differ: the waves of splits that the longest would make, and each warp's blocks in one.
const RAGGED_WAVES: i64 = 4;
const RAGGED_BLOCKS: i64 = 8;

struct Decode<'p> {
    tiles: Tiles<'p>,
    mma: Mma,
    /// The keys and the values.
    operands: [Operand; 2],
    scores: Scores,
    warps: i64,
    /// What a split should have, where a row sees few keys.
    least_blocks: i64,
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
    let block = if 32 * key_bytes <= BLOCK_BYTES { 32 } else { 16 };
    // Sequences of unequal lengths are cut into short pieces, which compute units take as they come free.
    let is_ragged = attention.has_own_lengths() && whole_tiles * MIN_RAGGED_SHARE > units;
    let warps = if whole_tiles <= units && has_room && !is_ragged { WARPS_FOR_EACH_UNIT } else { 4 };
    let wanted_tiles = units * WARPS_FOR_EACH_UNIT / warps * if is_ragged { RAGGED_WAVES } else { 1 };
    let least_blocks = warps * if is_ragged { RAGGED_BLOCKS } else { MIN_BLOCKS };
    let shape = Shape { tile_rows, block, channels, width: 4, wanted_tiles };
    let max_splits = MAX_SPLITS.min(attention.key.extent / (MIN_BLOCKS * warps * block));
    let tiles = Tiles::with_max_splits(attention, shape, max_splits);
    candidates.offer(
        &planner,
        tiles.cycles(each_key, device),
        Decode { tiles, mma, operands, scores, warps, least_blocks },
    );
    Ok(())
}

impl Candidate for Decode<'_> {
    fn name(&self) -> String {
        format!("attention:decode{}", self.tiles.schedule.suffix())
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        let (mut source, schedule) = (planner.source(), self.tiles.schedule);
        self.tiles.declare(planner, &mut source)?;
        let counts =
            if schedule.split.extent > 1 { schedule.tiles_m * schedule.tiles_n } else { 1 };
        Counts::new(planner, counts)?.declare(&mut source);
        self.define(&mut source);
        let (groups, text) = (schedule.tiles(), include_str!("decode.cl"));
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
        source.number("least_blocks", self.least_blocks);
        keys.define(source, tiles, "OPERAND_KEYS");
        values.define(source, tiles, "OPERAND_VALUES");
        let (gemm, function) = (&tiles.attention.gemms[0], source.function("void load_query"));
        let vectors = (gemm.depth, keys.length, keys.width);
        loaders::define(function, tiles, &gemm.query, tiles.row, vectors);
    }
}
