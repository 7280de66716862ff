//! Brings queries, keys and values into the form that `hopper.cl` loads.

use super::{CHUNK, SIDE};
use crate::codegen::{Axis, Element, Expr, Rewrite, Source};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::attention::tiles::Tiles;
use crate::kernels::attention::{Attention, Product, in_runs};
use crate::kernels::sm90::boxes::TensorMap;
use crate::kernels::space::ceil_div;

/// With fewer rows to share them, keys and values are better read as they lie than packed.
const LEAST_ROWS_TO_PACK: i64 = 32;

pub struct Operands {
    /// The queries and the keys of each product.
    factors: Vec<(Element, TensorMap)>,
    values: TensorMap,
}

impl Operands {
    /// Packs what needs it, unless that would not pay.
    pub fn new(planner: &mut Planner, attention: &Attention, block: i64) -> Result<Option<Self>> {
        let (key, data_type) = (attention.key, attention.operand_type);
        let may_pack = Axis::volume(&attention.rows()) >= LEAST_ROWS_TO_PACK;
        let map = |planner: &mut Planner, operand: &Expr, along: Axis| -> Result<_> {
            let map =
                |it: &Element| TensorMap::new(it, &[(along, SIDE), (key, block)], &[key], None);
            match in_chunks(planner, operand, along, data_type).and_then(map) {
                None if may_pack => Ok(map(&packed(planner, operand, along, data_type)?)),
                map => Ok(map),
            }
        };
        let mut factors = Vec::new();
        for Product { query, key, depth, .. } in &attention.products {
            let Some(keys) = map(planner, key, *depth)? else { return Ok(None) };
            let queries = match in_chunks(planner, query, *depth, data_type) {
                Some(element) => element.clone(),
                None => packed(planner, query, *depth, data_type)?,
            };
            factors.push((queries, keys));
        }
        Ok(map(planner, &attention.value, attention.channel)?
            .map(|values| Self { factors, values }))
    }

    pub fn define(&self, source: &mut Source, tiles: &Tiles) {
        define_load(source, tiles, "VALUES", &self.values, tiles.attention.channel);
        for (number, (queries, keys)) in self.factors.iter().enumerate() {
            let depth = tiles.attention.products[number].depth;
            source.define(&format!("KEY_BOXES_{number}"), ceil_div(depth.extent, SIDE));
            source.define(&format!("DEPTH_SLICES_{number}"), ceil_div(depth.extent, 16));
            define_load(source, tiles, &format!("KEYS_{number}"), keys, depth);
            define_chunk(
                source,
                tiles,
                &format!("COPY_QUERY_{number}"),
                "copy_query",
                queries,
                depth,
            );
        }
    }
}

/// What `operand` loads, if it is of `data_type` and lies in aligned chunks along `axis`.
pub fn in_chunks<'a>(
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

/// `name(batch, row, chunk, place, is_row)`, which has `function` move 16 bytes of a row.
pub fn define_chunk(
    source: &mut Source,
    tiles: &Tiles,
    name: &str,
    function: &str,
    element: &Element,
    along: Axis,
) {
    let chunk = Axis::new(ceil_div(along.extent, SIDE) * SIDE / CHUNK);
    let first = tiles.by_row().walk(&[along], chunk * CHUNK).element(element);
    let axes = [tiles.batch, tiles.row, ("chunk", chunk)];
    source.formula(name, &axes, &["place", "is_row"], None, |formula| {
        let (address, is_inside) = (formula.address(&first), formula.condition(&first.bounds));
        formula.line(format!("{function}({address}, place, is_row && {is_inside});"));
    });
}
