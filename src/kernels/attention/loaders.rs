//! The loads of kernels that take queries, keys and values as they are, and convert them to f32.

use super::tiles::{Counter, Tiles, in_vectors};
use super::{Attention, Output};
use crate::codegen::{Axis, Bound, Expr, Signature, Source};
use crate::kernels::space::ceil_div;

const DEPTH_WIDTH: i64 = 8;

/// With its padding.
fn depth_of(attention: &Attention, gemm: usize) -> i64 {
    attention.gemms.get(gemm).map_or(0, |it| ceil_div(it.depth.extent, DEPTH_WIDTH) * DEPTH_WIDTH)
}

/// The length of a row's queries together.
pub fn depth(attention: &Attention) -> i64 {
    depth_of(attention, 0) + depth_of(attention, 1)
}

/// Gives a kernel `loaders.cl`.
pub fn declare(source: &mut Source, tiles: &Tiles) {
    let attention = tiles.attention;
    tiles.define_score(source);
    source.include(include_str!("loaders.cl"));
    source.constants([
        ("DEPTH_WIDTH", DEPTH_WIDTH),
        ("FIRST_DEPTH", depth_of(attention, 0)),
        ("SECOND_DEPTH", depth_of(attention, 1)),
    ]);
    for (number, gemm) in attention.gemms.iter().enumerate() {
        let vectors = (gemm.depth, gemm.depth.extent, DEPTH_WIDTH);
        for (name, operand, counter) in
            [("void load_query", &gemm.query, tiles.row), ("void load_key", &gemm.key, tiles.key)]
        {
            define(source.function(name).case("gemm", number), tiles, operand, counter, vectors);
        }
    }
    let Output { value, channel, .. } = attention.output();
    let vectors = (*channel, channel.extent, tiles.shape.width);
    define(source.function("void load_value"), tiles, value, tiles.key, vectors);
}

/// `operand` in vectors of `width`, with zeros up to `length` along `axis`. Then the axes that count
/// those vectors and their elements.
pub fn padded(
    tiles: &Tiles,
    operand: &Expr,
    (axis, length, width): (Axis, i64, i64),
) -> (Expr, Axis, Axis) {
    let (mut rewrite, vector, within) = in_vectors(tiles.by_key(), axis, length, width);
    let is_inside = Expr::inside(vec![Bound::new(vector * width + within, axis.extent)]);
    (is_inside.choose(rewrite.expr(operand), 0), vector, within)
}

/// Has `function` give one of those vectors, from a row of `operand`.
pub fn define(
    function: Signature,
    tiles: &Tiles,
    operand: &Expr,
    counter: Counter,
    vectors: (Axis, i64, i64),
) {
    let (value, vector, within) = padded(tiles, operand, vectors);
    let function = function.axes(&[tiles.batch, counter, ("vector", vector)]).vector(within);
    function.parameters("float *values").body(|formula| {
        let value = formula.value(&value);
        formula.each_element(format!("values[e] = {value};"));
    });
}
