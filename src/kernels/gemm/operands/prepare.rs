//! Brings a GEMM into the form that tensor cores load: aligned rows, along k or along a side.

use super::pack::{self, can_pack, has_rows_along, has_slices_along};
use super::quantized::stored;
use super::sides::Sides;
use super::{few_channels, groups};
use crate::codegen::{Axis, Element, Expr};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::candidates::decline_unless;
use crate::kernels::gemm::Gemm;
use crate::kernels::space::{self, ceil_div};
use crate::kernels::tile::nvidia::slices::has_slices;
use crate::unsupported;

/// The depth of a kernel's K tile, about.
const TILE_K: i64 = 64;
/// The multiply-adds that tensor cores make while one element is packed, about.
const PACKING_COST: f64 = 600.0;

/// The same GEMM with operands that are loads of one type each. An operand has rows along the
/// last of `k`, or, if it has 16 or 64 bits, along the last axis of its own side.
pub fn prepared(planner: &mut Planner, gemm: &Gemm) -> Result<Gemm> {
    prepared_as(planner, gemm, pack::operand_types(gemm, planner.precision)?)
}

/// As [`prepared`], for operands of these types.
pub fn prepared_as(planner: &mut Planner, gemm: &Gemm, types: [DataType; 2]) -> Result<Gemm> {
    prepare(planner, gemm, types, false)
}

/// As [`prepared`], if a blocked operand can then stay in its slices. It becomes A.
pub fn prepared_in_slices(planner: &mut Planner, gemm: &Gemm) -> Option<Gemm> {
    let is_blocked = |gemm: &Gemm| gemm.a.as_load().is_some_and(has_slices);
    let is_a =
        pack::size(&gemm.a) >= pack::size(&gemm.b) || !gemm.b.as_load().is_some_and(has_slices);
    let gemm = if is_a && is_blocked(gemm) { gemm.clone() } else { gemm.clone().transposed() };
    let types = pack::operand_types(&gemm, planner.precision).ok().filter(|_| is_blocked(&gemm))?;
    prepare(planner, &gemm, types, true).ok().filter(is_blocked)
}

fn prepare(
    planner: &mut Planner,
    gemm: &Gemm,
    types: [DataType; 2],
    keeps_slices: bool,
) -> Result<Gemm> {
    for (oriented, types) in
        [(gemm.clone(), types), (gemm.clone().transposed(), [types[1], types[0]])]
    {
        if let Some(joined) = groups::joined(planner, &oriented, types[1])? {
            return prepare(planner, &joined, types, keeps_slices);
        }
        // The gradient of weights, at a small batch, looks like an image of few channels.
        if lie_along_sides(planner, &oriented.simplified(), types) != [true; 2]
            && let Some(packed) = few_channels::packed(planner, &oriented, types)?
        {
            return Ok(packed.simplified());
        }
    }
    let mut gemm = gemm.simplified();
    if gemm.is_open() || gemm.segments.is_some() {
        align_sides(planner, &mut gemm, types)?;
    }
    let operands = [(&gemm.a, types[0]), (&gemm.b, types[1])];
    let along_side = lie_along_sides(planner, &gemm, types);
    if along_side == [true; 2] {
        return Ok(gemm);
    }
    // Which operands need packing if `inner` is to be the last of k.
    let to_pack = |inner: Axis| {
        [0, 1].map(|i| {
            let (operand, data_type) = operands[i];
            let is_checked = operand.as_load().is_some_and(|e| e.is_checked_along(inner));
            let is_sliced =
                |it: &Element| it.data_type == data_type && has_slices_along(it, inner, planner);
            let stays = keeps_slices && i == 0 && operand.as_load().is_some_and(is_sliced);
            is_checked || !(stays || along_side[i] || has_rows(planner, operand, data_type, inner))
        })
    };
    let work = gemm.outputs() * Axis::volume(&gemm.k) as f64;
    let cost = |inner: Axis| {
        let mut cost =
            work * (ceil_div(inner.extent, TILE_K) * TILE_K) as f64 / inner.extent as f64;
        for ((operand, _), _) in operands.iter().zip(to_pack(inner)).filter(|pair| pair.1) {
            can_pack(operand, inner).then_some(())?;
            cost += PACKING_COST * pack::size(operand) as f64;
        }
        Some((cost, inner))
    };
    let cheapest = gemm.k.iter().copied().filter_map(cost).min_by(|a, b| a.0.total_cmp(&b.0));
    let is_cheaper = |sides: &Sides| {
        let cost = work * sides.padding() + PACKING_COST * sides.packed_size(&gemm);
        cheapest.is_none_or(|other| cost < other.0)
    };
    if let Some(sides) = Sides::of(planner, &gemm, types).filter(is_cheaper) {
        return sides.apply(planner, gemm, types);
    }
    let (_, inner) = cheapest.ok_or_else(|| {
        unsupported!("an operand could not be packed without writing out its windows")
    })?;
    let to_pack = to_pack(inner);
    gemm.k = [space::without(&gemm.k, &[inner]), vec![inner]].concat();
    for (i, operand) in [&mut gemm.a, &mut gemm.b].into_iter().enumerate() {
        if to_pack[i] {
            *operand = pack::packed(planner, operand, &gemm.k, types[i])?;
        }
    }
    Ok(gemm.simplified())
}

fn lie_along_sides(planner: &Planner, gemm: &Gemm, types: [DataType; 2]) -> [bool; 2] {
    [(&gemm.a, &gemm.m, types[0]), (&gemm.b, &gemm.n, types[1])].map(
        |(operand, side, data_type)| {
            matches!(data_type.bits(), 16 | 64)
                && has_rows(planner, operand, data_type, side[side.len() - 1])
        },
    )
}

/// Below these, packing costs an open GEMM more than tensor cores gain, and its boxes vary in form.
const MIN_OPEN_DIMS: [i64; 3] = [2, 16, 128];
const MIN_OPEN_WORK: f64 = (1 << 24) as f64;

/// Declines a GEMM that should be left to other kernels, whatever its types.
pub fn check_shape(gemm: &Gemm) -> Result<()> {
    decline_unless!(!gemm.m.is_empty(), "an operand is a vector");
    let is_thin = gemm.dims().iter().zip(MIN_OPEN_DIMS).any(|(&dim, min)| dim < min);
    let is_large = !is_thin && gemm.outputs() * Axis::volume(&gemm.k) as f64 >= MIN_OPEN_WORK;
    decline_unless!(
        !gemm.is_open() || is_large,
        "with run-time dims, a GEMM this small or thin does not repay a compile"
    );
    Ok(())
}

/// Packs the 16-bit operands that lie along their sides in that same order, so that one kernel
/// multiplies them whether or not they were aligned.
fn align_sides(planner: &mut Planner, gemm: &mut Gemm, types: [DataType; 2]) -> Result<()> {
    let operands = [(&mut gemm.a, &gemm.m), (&mut gemm.b, &gemm.n)];
    for ((operand, side), data_type) in operands.into_iter().zip(types) {
        let inner = side[side.len() - 1];
        let is_along_side = operand.as_load().is_some_and(|it| space::stride(it, inner) == 1);
        if data_type.bits() == 16
            && is_along_side
            && can_pack(operand, inner)
            && !has_rows(planner, operand, data_type, inner)
        {
            *operand = pack::packed(planner, operand, side, data_type)?;
        }
    }
    Ok(())
}

/// Whether `operand` is a load of `data_type` that lies in aligned rows along `axis`.
pub fn has_rows(planner: &Planner, operand: &Expr, data_type: DataType, axis: Axis) -> bool {
    operand
        .as_load()
        .is_some_and(|it| it.data_type == data_type && has_rows_along(it, axis, planner))
}

/// Whether an operand that [`prepared`] gave has its rows along k.
pub fn is_k_major(operand: &Expr, gemm: &Gemm) -> bool {
    let inner = gemm.k[gemm.k.len() - 1];
    stored(operand).is_some_and(|element| element.offset.factor(inner) == 1)
}

/// As memory holds it.
pub fn data_type(operand: &Expr) -> DataType {
    stored(operand).map_or(DataType::Undef, |element| element.data_type)
}
