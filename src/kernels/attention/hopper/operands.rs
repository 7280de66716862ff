//! Brings queries, keys and values into the form that Hopper's kernel loads.

use crate::codegen::{Axis, Element, Rewrite, Source};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::attention::Attention;
use crate::kernels::attention::chunks::{self, in_chunks};
use crate::kernels::attention::nvidia::results::define_chunk;
use crate::kernels::attention::nvidia::streams::Streams;
use crate::kernels::attention::tiles::Tiles;
use crate::kernels::space::ceil_div;
use crate::kernels::tile::nvidia::tma::TensorMap;
use crate::kernels::tile::nvidia::wgmma::BLOCK;
use crate::unsupported;

/// Of keys.
pub const MAX_BLOCK: i64 = 128;
/// Of the pages that are read as they lie. Smaller ones would take too many boxes.
const PAGE_SIZES: [i64; 4] = [64, 128, 256, 512];

pub struct Operands<'p> {
    pub streams: Streams<'p>,
    /// Of each stream.
    shared: Vec<Element>,
    /// Of each GEMM.
    queries: Vec<Element>,
}

/// Keys or values as TMA sees them.
struct Mapped {
    map: TensorMap,
    /// What counts the keys: one axis, or the pages and the places in one.
    keys: Vec<Axis>,
    /// Of a box.
    rows: i64,
}

fn map_of(attention: &Attention, element: &Element, along: Axis, block: i64) -> Option<Mapped> {
    let key = attention.key;
    let mapped = |element: &Element, keys: Vec<Axis>, rows| {
        let map = TensorMap::new(element, &[(along, BLOCK), (*keys.last()?, rows)], &keys, None)?;
        map.slices.is_none().then_some(Mapped { map, keys, rows })
    };
    if !element.is_gathered() {
        return mapped(element, vec![key], block);
    }
    // A block that passed a table's end would have another page there, and not zeros.
    let mut sizes = PAGE_SIZES.into_iter().filter(|size| key.extent % size.max(&MAX_BLOCK) == 0);
    sizes.find_map(|size| {
        let [page, place] = [key.extent / size, size].map(Axis::new);
        let paged = Rewrite::default().walk(&[key], page * size + place).element(element);
        mapped(&paged, vec![page, place], block.min(size))
    })
}

impl<'p> Operands<'p> {
    /// Packs what needs it. It declines where that would not pay.
    pub fn new(planner: &mut Planner, attention: &'p Attention) -> Result<Self> {
        let streams = Streams::new(attention);
        let (mut shared, mut queries) = (Vec::new(), Vec::new());
        for &(operand, along) in &streams.operands {
            let has_map = |it: &Element| map_of(attention, it, along, BLOCK).is_some();
            let as_it_lies = in_chunks(planner, operand, along, attention.operand_type).cloned();
            let element = match as_it_lies.filter(has_map) {
                Some(element) => element,
                None => chunks::packed_for_all_rows(planner, attention, operand, along)?,
            };
            let mapped = Some(element).filter(has_map);
            shared.push(
                mapped.ok_or_else(|| unsupported!("no tensor map describes its keys or values"))?,
            );
        }
        for gemm in &attention.gemms {
            queries.push(chunks::queries(planner, attention, gemm)?);
        }
        Ok(Self { streams, shared, queries })
    }

    pub fn define(&self, source: &mut Source, tiles: &Tiles, boxes: i64) {
        let (attention, size) = (tiles.attention, tiles.shape.block);
        self.streams.declare(source, attention);
        for (number, (element, &(_, along))) in
            self.shared.iter().zip(&self.streams.operands).enumerate()
        {
            let Mapped { map, keys, rows } =
                map_of(attention, element, along, size).expect("any block fits in a box");
            // Never of extent 1, which would make another source.
            let [piece, column] = [tiles.key.1.extent / rows + 2, boxes].map(Axis::new);
            let mut origin =
                tiles.by_row().walk(&keys, piece * rows).walk(&[along], column * BLOCK);
            let counters = [tiles.batch, ("piece", piece), ("box", column)];
            map.define(source, &number.to_string(), false, &counters, &mut origin);
            let head = "uint pieces_in_block(const uint map)".into();
            source.add_function(
                head,
                Some(format!("map == {number}")),
                format!("return {};", size / rows),
            );
        }
        for (number, (queries, gemm)) in self.queries.iter().zip(&attention.gemms).enumerate() {
            let function = source.function("Chunk operand_chunk").case("operand", number);
            let length = ceil_div(gemm.depth.extent, BLOCK) * BLOCK;
            define_chunk(function, tiles, queries, gemm.depth, length);
        }
    }
}
