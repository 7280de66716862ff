//! Brings queries, keys and values into the form that Hopper's kernel loads.

use crate::codegen::{Axis, Element, Expr, Signature, Source};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::attention::Attention;
use crate::kernels::attention::chunks::{self, CHUNK, in_chunks};
use crate::kernels::attention::tiles::Tiles;
use crate::kernels::space::ceil_div;
use crate::kernels::tile::copy;
use crate::kernels::tile::nvidia::tma::TensorMap;
use crate::kernels::tile::nvidia::wgmma::BLOCK;
use crate::unsupported;

pub struct Operands {
    /// The queries and the keys of each GEMM.
    gemms: Vec<(Element, TensorMap)>,
    values: TensorMap,
}

impl Operands {
    /// Packs what needs it. It declines where that would not pay.
    pub fn new(planner: &mut Planner, attention: &Attention, block: i64) -> Result<Self> {
        let (key, data_type) = (attention.key, attention.operand_type);
        let map = |planner: &mut Planner, operand: &Expr, along: Axis| -> Result<_> {
            let map = |it: &Element| {
                TensorMap::new(it, &[(along, BLOCK), (key, block)], &[key], None)
                    .filter(|it| it.slices.is_none())
            };
            if let Some(map) = in_chunks(planner, operand, along, data_type).and_then(map) {
                return Ok(map);
            }
            map(&chunks::packed_for_all_rows(planner, attention, operand, along)?)
                .ok_or_else(|| unsupported!("no tensor map describes its keys or values"))
        };
        let mut gemms = Vec::new();
        for gemm in &attention.gemms {
            let keys = map(planner, &gemm.key, gemm.depth)?;
            gemms.push((chunks::queries(planner, attention, gemm)?, keys));
        }
        Ok(Self { gemms, values: map(planner, &attention.value, attention.channel)? })
    }

    pub fn define(&self, source: &mut Source, tiles: &Tiles) {
        let gemms = &tiles.attention.gemms;
        let slices =
            |number: usize| gemms.get(number).map_or(0, |it| ceil_div(it.depth.extent, 16));
        source.constants([("FIRST_SLICES", slices(0)), ("SECOND_SLICES", slices(1))]);
        define_map(source, tiles, "MAP_VALUES", &self.values, tiles.attention.channel);
        for (number, (queries, keys)) in self.gemms.iter().enumerate() {
            let depth = gemms[number].depth;
            define_map(source, tiles, &format!("MAP_KEYS + {number}"), keys, depth);
            define_chunk(
                source.function("Chunk operand_chunk").case("operand", number),
                tiles,
                queries,
                depth,
            );
        }
    }
}

fn define_map(source: &mut Source, tiles: &Tiles, name: &str, map: &TensorMap, along: Axis) {
    let (attention, size) = (tiles.attention, tiles.shape.block);
    // Never of extent 1, which would make another source.
    let [block, piece] =
        [tiles.key.1.extent / size + 2, ceil_div(along.extent, BLOCK)].map(Axis::new);
    let mut origin =
        tiles.by_row().walk(&[attention.key], block * size).walk(&[along], piece * BLOCK);
    map.define(source, name, false, &[tiles.batch, ("block", block), ("box", piece)], &mut origin);
}

/// Has `function` give a chunk of a row of `element`.
pub fn define_chunk(function: Signature, tiles: &Tiles, element: &Element, along: Axis) {
    let chunk = Axis::new(ceil_div(along.extent, BLOCK) * BLOCK / CHUNK);
    let first = tiles.by_row().walk(&[along], chunk * CHUNK).element(element);
    let function = function.axes(&[tiles.batch, tiles.row, ("chunk", chunk)]);
    function.body(|formula| copy::return_chunk(formula, &first, None));
}
