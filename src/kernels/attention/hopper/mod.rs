//! Sizes `hopper.cl`.

mod operands;

use operands::{Operands, define_chunk, in_chunks};

use super::Attention;
use super::score::arguments;
use super::tiles::{Shape, Tiles};
use crate::codegen::{Axis, Launch, Source};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::sm90::{self, Multiply};
use crate::kernels::space::ceil_div;

const SOURCE: &str = concat!(include_str!("scrub.cl"), include_str!("hopper.cl"));
/// The rows of a consumer, and the elements across a box.
const SIDE: i64 = 64;
/// The elements in 16 bytes.
const CHUNK: i64 = 8;
/// Heads of 256, or of 128 where there are two products.
const MOST_ROW_BYTES: i64 = 512;
/// What one work-group can declare, less what alignment and barriers take.
const LOCAL_BYTES: i64 = 225 * 1024;
const MOST_SLOTS: i64 = 8;

#[derive(Clone, Copy)]
struct Team {
    consumers: i64,
    block: i64,
}

impl Team {
    /// The one that would finish first. The count of keys has no say, so that a cache can grow.
    fn best(attention: &Attention, boxes: i64, units: i64) -> Self {
        let [batches, rows] = [attention.batch(), attention.rows()].map(|it| Axis::volume(&it));
        // By the count of consumers, the time that a tile takes over a key. Those of a larger team
        // hide more of each other's softmax. Longer heads leave registers and memory for fewer.
        let has_softmax = attention.softmax.is_some();
        let times: &[i64] = match boxes {
            1 if has_softmax => &[22, 28, 36],
            1 | 2 => &[16, 23],
            _ => &[1],
        };
        let waves = |consumers| ceil_div(batches * ceil_div(rows, SIDE * consumers), units);
        let best = (1..).zip(times).min_by_key(|&(consumers, time)| waves(consumers) * time);
        Self {
            consumers: best.map_or(1, |it| it.0),
            block: if boxes <= 2 && has_softmax { 128 } else { 64 },
        }
    }

    /// Of a work-item that loads, and of one that multiplies. The warpgroups share 512.
    fn registers(self) -> [i64; 2] {
        if self.consumers == 3 { [32, 160] } else { [40, 232] }
    }
}

/// Makes the stores and returns true, if the types and the sizes of the heads allow.
pub fn plan(planner: &mut Planner, attention: &Attention) -> Result<bool> {
    let attention = &without_last_rounding(attention);
    let (products, channel) = (&attention.products, attention.channel);
    let sizes = || products.iter().map(|product| product.depth.extent).chain([channel.extent]);
    let boxes = ceil_div(sizes().max().unwrap_or(0), SIDE);
    // Of one row of a slot or a buffer.
    let row_bytes = products.len() as i64 * boxes * 128;
    if !matches!(attention.operand_type, DataType::F16 | DataType::Bf16)
        || sizes().any(|size| size % CHUNK != 0)
        || row_bytes > MOST_ROW_BYTES
    {
        return Ok(false);
    }
    let units = planner.target.device.compute_units as i64;
    let team = Team::best(attention, boxes, units);
    let Some(operands) = Operands::new(planner, attention, team.block)? else { return Ok(false) };
    let shape = Shape {
        tile_rows: SIDE * team.consumers,
        block: team.block,
        channels: ceil_div(channel.extent, SIDE) * SIDE,
        lanes: 2,
        wanted_tiles: if team.consumers == 1 { units } else { 0 },
    };
    let tiles = Tiles::new(attention, shape);
    let groups = tiles.count().min(units);
    let maps = planner.scratch(DataType::U8, &[groups, 3, 128])?;
    let dst = &attention.store.element;
    let has_lines = dst.data_type.bits() == 16
        && in_chunks(planner, &dst.load(), channel, dst.data_type).is_some();
    let [producer_registers, consumer_registers] = team.registers();
    let free_bytes = LOCAL_BYTES - 2 * shape.tile_rows * row_bytes;
    let (text, group_size) = (SOURCE, 128 * (1 + team.consumers));
    let label = format!("attention:hopper:{}x{}", shape.tile_rows, shape.block);
    tiles.launch(
        planner,
        &label,
        Launch { entry: "attention", text, groups, group_size },
        |source| {
            sm90::declare(source);
            let maps = source.data(maps.slot, maps.data_type);
            source.define("MAPS", maps);
            for (name, value) in [
                ("CONSUMERS", team.consumers),
                ("PRODUCER_REGISTERS", producer_registers),
                ("CONSUMER_REGISTERS", consumer_registers),
                ("BOXES", boxes),
                ("PRODUCTS", products.len() as i64),
                ("SLOTS", (free_bytes / (team.block * row_bytes)).min(MOST_SLOTS)),
                ("HAS_LINES", has_lines.into()),
            ] {
                source.define(name, value);
            }
            define_products(source, &tiles);
            define_scrub(source, &tiles);
            operands.define(source, &tiles);
            define_chunk(source, &tiles, "WRITE_CHUNK", "write_chunk", dst, channel);
            tiles.define_ending(source, "PACK", &["words"], |formula, stores| {
                formula.pack(&stores[0], "words");
            });
        },
    )?;
    Ok(true)
}

/// The kernel rounds its weights to the operands' type itself.
fn without_last_rounding(attention: &Attention) -> Attention {
    let name = attention.operand_type.name();
    let unrounded = arguments(&attention.score, &format!("decode_{name}"))
        .and_then(|bits| arguments(&bits[0], &format!("encode_{name}")))
        .filter(|_| attention.softmax.is_none());
    Attention { score: unrounded.map_or(&attention.score, |it| &it[0]).real(), ..attention.clone() }
}

fn define_scrub(source: &mut Source, tiles: &Tiles) {
    let attention = tiles.attention;
    let is_masked = attention.is_masked(&attention.score);
    source.define("MAY_MASK", u8::from(is_masked.is_some()));
    source.formula("IS_MASKED", &[tiles.batch, tiles.row, tiles.key], &["to"], None, |formula| {
        let test = is_masked.map_or("0".into(), |it| formula.value(&tiles.by_key().expr(&it)));
        formula.line(format!("to = {test};"));
    });
    source.define("FMA_PAIR", format!("\"fma.rn.{}x2\"", attention.operand_type.name()));
}

fn define_products(source: &mut Source, tiles: &Tiles) {
    let name = tiles.attention.operand_type.name();
    let multiply = |columns, has_a_in_registers| Multiply {
        columns,
        types: format!("k16.f32.{name}.{name}"),
        // The last says whether b lies across k, as values do.
        options: if has_a_in_registers { ", 1, 1, 1" } else { ", 1, 1, 0, 0" }.to_string(),
        has_a_in_registers,
    };
    multiply(tiles.shape.block, false).define(source, "MULTIPLY_KEYS");
    multiply(tiles.shape.channels, true).define(source, "MULTIPLY_VALUES");
    source.define("ENCODE_WEIGHTS", format!("encode_two_{name}"));
}
