//! What `store.cl` and `unseen.cl` declare, for kernels whose values pass through local memory.

use crate::codegen::{Axis, Element, Expr, Signature, Source};
use crate::kernels::Planner;
use crate::kernels::attention::Output;
use crate::kernels::attention::chunks::in_chunks;
use crate::kernels::attention::tiles::Tiles;
use crate::kernels::tile::copy::{self, chunk_width};

/// What a warp's results pass through.
pub const STAGING_BYTES: i64 = 16 * 128;

pub fn declare(planner: &Planner, source: &mut Source, tiles: &Tiles) {
    let attention = tiles.attention;
    let has_lines = attention.outputs.iter().all(|Output { store, channel, .. }| {
        let data_type = store.element.data_type;
        data_type.bits() == 16
            && in_chunks(planner, &store.element.load(), *channel, data_type).is_some()
    });
    // Where one of several masks is not -inf, the range may leave out the others.
    let has_several = attention.key_range.as_ref().is_some_and(|range| range.settled.len() > 1);
    let may_hide_more = has_several || attention.masks_in_range();
    source.include(include_str!("store.cl"));
    source.include(include_str!("unseen.cl"));
    source.constants([
        ("HAS_LINES", has_lines.into()),
        ("MAY_SPLIT", (tiles.shape.wanted_tiles > 0).into()),
        ("MAY_HIDE_MORE", may_hide_more.into()),
    ]);
    if has_lines {
        let length = (tiles.shape.channels as u64).next_multiple_of(64) as i64;
        for (number, Output { store, channel, .. }) in attention.outputs.iter().enumerate() {
            let function = source.function("Chunk output_chunk").case("output", number);
            define_chunk(function, tiles, &store.element, *channel, length);
        }
        tiles.define_outputs(source, ("void pack_output", ", uint *words"), |formula, stores| {
            formula.pack(&stores[0], "words")
        });
    }
    if may_hide_more {
        let each = attention.outputs.iter().map(|it| attention.is_masked(&it.score));
        let is_masked = each.map(|it| it.unwrap_or(0.into())).fold(Expr::from(1), |a, b| a * b);
        let is_masked = tiles.by_key().expr(&is_masked);
        let function = source.function("bool is_masked").axes(&[tiles.batch, tiles.row, tiles.key]);
        function.body(|formula| formula.returns(&is_masked));
    }
}

/// Has `function` give a chunk of a row of `element`, up to `length` along it.
pub fn define_chunk(
    function: Signature,
    tiles: &Tiles,
    element: &Element,
    along: Axis,
    length: i64,
) {
    let width = chunk_width(element.data_type);
    let chunk = Axis::new(length / width);
    let first = tiles.by_row().walk(&[along], chunk * width).element(element);
    let function = function.axes(&[tiles.batch, tiles.row, ("chunk", chunk)]);
    function.body(|formula| copy::return_chunk(formula, &first, None));
}
