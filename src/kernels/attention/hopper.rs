//! Sizes `hopper.cl`, and brings its operands into the form that it loads.

use super::tiles::{Shape, Tiles};
use super::{Attention, Product, in_runs};
use crate::codegen::{Axis, Element, Expr, Launch, Rewrite, Source};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::sm90::boxes::TensorMap;
use crate::kernels::sm90::{self, Multiply};
use crate::kernels::space::ceil_div;

/// The rows of a consumer, and the elements across a box.
const SIDE: i64 = 64;
/// The elements in 16 bytes.
const CHUNK: i64 = 8;
const MOST_HEAD_SIZE: i64 = 256;
/// What one work-group can declare, less what alignment and barriers take.
const LOCAL_BYTES: i64 = 225 * 1024;
const MOST_SLOTS: i64 = 8;
/// With fewer rows to share them, keys and values are better read as they lie than packed.
const LEAST_ROWS_TO_PACK: i64 = 32;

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
        let times: &[i64] = match boxes {
            1 => &[22, 28, 36],
            2 => &[16, 23],
            _ => &[1],
        };
        let waves = |consumers| ceil_div(batches * ceil_div(rows, SIDE * consumers), units);
        let best = (1..).zip(times).min_by_key(|&(consumers, time)| waves(consumers) * time);
        Self { consumers: best.map_or(1, |it| it.0), block: if boxes <= 2 { 128 } else { 64 } }
    }

    /// Of a work-item that loads, and of one that multiplies. The warpgroups share 512.
    fn registers(self) -> [i64; 2] {
        if self.consumers == 3 { [32, 160] } else { [40, 232] }
    }
}

/// Makes the stores and returns true, if the types and the sizes of the heads allow.
pub fn plan(planner: &mut Planner, attention: &Attention) -> Result<bool> {
    let ([product], Some(_)) = (&attention.products[..], &attention.softmax) else {
        return Ok(false);
    };
    let (depth, channel, data_type) = (product.depth, attention.channel, attention.operand_type);
    let fits = |axis: Axis| axis.extent % CHUNK == 0 && axis.extent <= MOST_HEAD_SIZE;
    let is_narrow = matches!(data_type, DataType::F16 | DataType::Bf16);
    if !(is_narrow && fits(depth) && fits(channel)) {
        return Ok(false);
    }
    let boxes = ceil_div(depth.extent.max(channel.extent), SIDE);
    let units = planner.target.device.compute_units as i64;
    let team = Team::best(attention, boxes, units);

    let may_pack = Axis::volume(&attention.rows()) >= LEAST_ROWS_TO_PACK;
    let mut map = |operand: &Expr, along: Axis| -> Result<Option<TensorMap>> {
        let map = |it: &Element| {
            TensorMap::new(
                it,
                &[(along, SIDE), (attention.key, team.block)],
                &[attention.key],
                None,
            )
        };
        match in_chunks(planner, operand, along, data_type).and_then(map) {
            None if may_pack => Ok(map(&packed(planner, operand, along, data_type)?)),
            map => Ok(map),
        }
    };
    let (Some(keys), Some(values)) = (map(&product.key, depth)?, map(&attention.value, channel)?)
    else {
        return Ok(false);
    };
    let query = match in_chunks(planner, &product.query, depth, data_type) {
        Some(element) => element.clone(),
        None => packed(planner, &product.query, depth, data_type)?,
    };

    let shape = Shape {
        tile_rows: SIDE * team.consumers,
        block: team.block,
        channels: ceil_div(channel.extent, SIDE) * SIDE,
        lanes: 2,
        wanted_tiles: if team.consumers == 1 { units } else { 0 },
    };
    let tiles = Tiles::new(attention, shape);
    let groups = tiles.count().min(units);
    let maps = planner.scratch(DataType::U8, &[groups, 2, 128])?;
    let dst = &attention.store.element;
    let has_lines = dst.data_type.bits() == 16
        && in_chunks(planner, &dst.load(), channel, dst.data_type).is_some();
    let [producer_registers, consumer_registers] = team.registers();
    let free_bytes = LOCAL_BYTES - 2 * shape.tile_rows * boxes * 128;
    let (text, group_size) = (include_str!("hopper.cl"), 128 * (1 + team.consumers));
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
                ("KEY_BOXES", ceil_div(depth.extent, SIDE)),
                ("DEPTH_SLICES", ceil_div(depth.extent, 16)),
                ("SLOTS", (free_bytes / (boxes * team.block * 128)).min(MOST_SLOTS)),
                ("HAS_LINES", has_lines.into()),
            ] {
                source.define(name, value);
            }
            define_products(source, &tiles);
            define_load(source, &tiles, "KEYS", &keys, depth);
            define_load(source, &tiles, "VALUES", &values, channel);
            define_chunks(source, &tiles, product, &query);
        },
    )?;
    Ok(true)
}

/// What `operand` loads, if it is of `data_type` and lies in aligned chunks along `axis`.
fn in_chunks<'a>(
    planner: &Planner,
    operand: &'a Expr,
    axis: Axis,
    data_type: DataType,
) -> Option<&'a Element> {
    let element = operand.as_load().filter(|element| element.data_type == data_type)?;
    let (mut rewrite, _, lane) = in_runs(Rewrite::default(), axis, axis.extent, CHUNK);
    let walked = rewrite.element(element);
    walked.run_words(lane, planner.target).filter(|_| walked.has_whole_runs(lane)).map(|_| element)
}

/// A copy of `operand` in scratch, with rows along `axis`.
fn packed(planner: &mut Planner, operand: &Expr, axis: Axis, to: DataType) -> Result<Element> {
    let mut axes = operand.axes().to_vec();
    axes.retain(|&other| other != axis);
    axes.push(axis);
    let place = planner.temporary(to, &axes)?;
    planner.run([place.store(operand)]).map(|()| place)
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

/// The tensor map, and `LOAD_<name>(batch, block, box, to, barrier)`.
fn define_load(source: &mut Source, tiles: &Tiles, name: &str, map: &TensorMap, along: Axis) {
    let (attention, size) = (tiles.attention, tiles.shape.block);
    // Never of extent 1, which would make another source.
    let [block, piece] =
        [tiles.key.1.extent / size + 2, ceil_div(along.extent, SIDE)].map(Axis::new);
    let mut origin =
        tiles.by_row().walk(&[attention.key], block * size).walk(&[along], piece * SIDE);
    map.define(source, name, false);
    let axes = [tiles.batch, ("block", block), ("box", piece)];
    source.formula(&format!("LOAD_{name}"), &axes, &["to", "barrier"], None, |formula| {
        let box_at = map.coordinates(formula, &mut origin);
        formula.line(format!("LOAD_BOX(MAP(MAP_{name}), to, barrier, {box_at});"));
    });
}

/// `COPY_QUERY` and `WRITE_CHUNK`, which each move 16 bytes of a row, and `PACK`.
fn define_chunks(source: &mut Source, tiles: &Tiles, product: &Product, query: &Element) {
    let attention = tiles.attention;
    for (name, element, along) in [
        ("COPY_QUERY", query, product.depth),
        ("WRITE_CHUNK", &attention.store.element, attention.channel),
    ] {
        let chunk = Axis::new(ceil_div(along.extent, SIDE) * SIDE / CHUNK);
        let first = tiles.by_row().walk(&[along], chunk * CHUNK).element(element);
        let axes = [tiles.batch, tiles.row, ("chunk", chunk)];
        source.formula(name, &axes, &["place", "is_row"], None, |formula| {
            let (address, is_inside) = (formula.address(&first), formula.condition(&first.bounds));
            let function = name.to_lowercase();
            formula.line(format!("{function}({address}, place, is_row && {is_inside});"));
        });
    }
    tiles.define_ending(source, "PACK", &["words"], |formula, stores| {
        formula.pack(&stores[0], "words");
    });
}
