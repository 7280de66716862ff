//! Brings queries, keys and values into aligned chunks of the type that a matrix unit multiplies.

use super::tiles::in_vectors;
use super::{Attention, ScoreGemm};
use crate::codegen::{Axis, Element, Expr, Rewrite};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::candidates::decline_unless;
use crate::kernels::tile::copy::chunk_width;

pub const HALVES: &[DataType] = &[DataType::F16, DataType::Bf16];
/// With fewer rows to share them, keys and values are better read as they lie than packed.
const MIN_ROWS_TO_PACK: i64 = 32;

/// Declines what is not in whole chunks of one of `types`, or has heads longer than `max_size`.
/// Gives the longest.
pub fn check(attention: &Attention, types: &[DataType], max_size: i64) -> Result<i64> {
    let (own, size) = (attention.operand_type, attention.head_sizes().max().unwrap_or(0));
    decline_unless!(types.contains(&own), "it does not multiply {own}");
    let width = chunk_width(own);
    decline_unless!(
        attention.head_sizes().all(|size| size % width == 0),
        "a head size is not a multiple of {width}"
    );
    decline_unless!(size <= max_size, "a head size is {size}, and it takes {max_size} at most");
    Ok(size)
}

/// What `operand` loads, if it is of `data_type` and lies in aligned chunks along `axis`.
pub fn in_chunks<'a>(
    planner: &Planner,
    operand: &'a Expr,
    axis: Axis,
    data_type: DataType,
) -> Option<&'a Element> {
    let element = operand.as_load().filter(|element| element.data_type == data_type)?;
    let (mut rewrite, _, within) =
        in_vectors(Rewrite::default(), axis, axis.extent, chunk_width(data_type));
    let walked = rewrite.element(element);
    walked
        .vector_words(within, planner.target)
        .filter(|_| walked.has_whole_vectors(within))
        .map(|_| element)
}

/// As they lie, or packed.
pub fn queries(planner: &mut Planner, attention: &Attention, gemm: &ScoreGemm) -> Result<Element> {
    match in_chunks(planner, &gemm.query, gemm.depth, attention.operand_type) {
        Some(element) => Ok(element.clone()),
        None => packed(planner, &gemm.query, gemm.depth, attention.operand_type),
    }
}

/// Keys or values, as they lie or packed.
pub fn shared(
    planner: &mut Planner,
    attention: &Attention,
    (operand, along): (&Expr, Axis),
) -> Result<Element> {
    match in_chunks(planner, operand, along, attention.operand_type) {
        Some(element) => Ok(element.clone()),
        None => packed_for_all_rows(planner, attention, operand, along),
    }
}

/// A copy of keys or values. It declines where too few rows share them.
pub fn packed_for_all_rows(
    planner: &mut Planner,
    attention: &Attention,
    operand: &Expr,
    along: Axis,
) -> Result<Element> {
    let data_type = attention.operand_type;
    decline_unless!(operand.varies_along(&[attention.key]), "it needs two or more distinct keys");
    decline_unless!(
        Axis::volume(&attention.rows()) >= MIN_ROWS_TO_PACK,
        "keys or values would need packing into aligned rows of {data_type}, which pays from \
         {MIN_ROWS_TO_PACK} query rows on"
    );
    packed(planner, operand, along, data_type)
}

/// A copy of `operand` in scratch, with rows along `axis`.
fn packed(planner: &mut Planner, operand: &Expr, axis: Axis, to: DataType) -> Result<Element> {
    let mut axes = operand.axes().to_vec();
    axes.retain(|&other| other != axis);
    axes.push(axis);
    let place = planner.temporary(to, &axes)?;
    planner.run([place.store(operand)]).map(|()| place)
}
