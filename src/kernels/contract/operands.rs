//! Brings a product into the form that tensor cores load: aligned rows, along k or along a side.

use super::pack::{self, can_pack, has_rows_along};
use super::{Contraction, few_channels, groups};
use crate::codegen::{Axis, Expr};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::space::{self, ceil_div};

/// The terms that make one step of a kernel, about.
const STEP: i64 = 64;
/// The multiply-adds that tensor cores make while one element is packed, about.
const PACKING_COST: f64 = 600.0;

/// The same product with factors that are loads of one type each. A factor has rows along the
/// last of `k`, or, if it has 16 bits, along the last axis of its own side.
pub fn prepared(planner: &mut Planner, contraction: &Contraction) -> Result<Option<Contraction>> {
    match pack::operand_types(contraction, planner.precision) {
        Some(types) => prepared_as(planner, contraction, types),
        None => Ok(None),
    }
}

/// As [`prepared`], for factors of these types.
pub fn prepared_as(
    planner: &mut Planner,
    contraction: &Contraction,
    types: [DataType; 2],
) -> Result<Option<Contraction>> {
    for (oriented, types) in
        [(contraction.clone(), types), (contraction.clone().transposed(), [types[1], types[0]])]
    {
        if let Some(joined) = groups::joined(planner, &oriented, types[1])? {
            return prepared_as(planner, &joined, types);
        }
        if let Some(packed) = few_channels::packed(planner, &oriented, types)? {
            return Ok(Some(packed.simplified()));
        }
    }
    let mut product = contraction.simplified();
    if product.is_open() {
        align_sides(planner, &mut product, types)?;
    }
    let factors = [(&product.a, &product.m, types[0]), (&product.b, &product.n, types[1])];
    let along_side = factors.map(|(factor, side, data_type)| {
        data_type.bits() == 16 && has_rows(planner, factor, data_type, side[side.len() - 1])
    });
    if along_side == [true; 2] {
        return Ok(Some(product));
    }
    // Which factors need packing if `inner` is to be the last of k.
    let to_pack = |inner: Axis| {
        [0, 1].map(|i| {
            let (factor, _, data_type) = factors[i];
            let is_checked = factor.as_load().is_some_and(|e| e.is_checked_along(inner));
            is_checked || !(along_side[i] || has_rows(planner, factor, data_type, inner))
        })
    };
    let work: f64 = [&product.batch, &product.m, &product.n, &product.k]
        .map(|axes| Axis::volume(axes) as f64)
        .iter()
        .product();
    let cost = |inner: Axis| {
        let mut cost = work * (ceil_div(inner.extent, STEP) * STEP) as f64 / inner.extent as f64;
        for ((factor, ..), _) in factors.iter().zip(to_pack(inner)).filter(|pair| pair.1) {
            can_pack(factor, inner).then_some(())?;
            cost += PACKING_COST * pack::size(factor) as f64;
        }
        Some((cost, inner))
    };
    let cheapest = product.k.iter().copied().filter_map(cost).min_by(|a, b| a.0.total_cmp(&b.0));
    let Some((_, inner)) = cheapest else { return Ok(None) };
    let to_pack = to_pack(inner);
    product.k = [space::without(&product.k, &[inner]), vec![inner]].concat();
    for (i, factor) in [&mut product.a, &mut product.b].into_iter().enumerate() {
        if to_pack[i] {
            *factor = pack::packed(planner, factor, &product.k, types[i])?;
        }
    }
    Ok(Some(product.simplified()))
}

/// Packs the 16-bit factors that lie along their sides in that same order, so that one kernel
/// multiplies them whether or not they were aligned.
fn align_sides(
    planner: &mut Planner,
    product: &mut Contraction,
    types: [DataType; 2],
) -> Result<()> {
    let factors = [(&mut product.a, &product.m), (&mut product.b, &product.n)];
    for ((factor, side), data_type) in factors.into_iter().zip(types) {
        let inner = side[side.len() - 1];
        let is_along_side = factor.as_load().is_some_and(|it| space::stride(it, inner) == 1);
        if data_type.bits() == 16
            && is_along_side
            && can_pack(factor, inner)
            && !has_rows(planner, factor, data_type, inner)
        {
            *factor = pack::packed(planner, factor, side, data_type)?;
        }
    }
    Ok(())
}

/// Whether `factor` is a load of `data_type` that lies in aligned rows along `axis`.
pub fn has_rows(planner: &Planner, factor: &Expr, data_type: DataType, axis: Axis) -> bool {
    factor
        .as_load()
        .is_some_and(|it| it.data_type == data_type && has_rows_along(it, axis, planner))
}

/// Whether a factor that [`prepared`] gave has its rows along k.
pub fn is_along_k(factor: &Expr, contraction: &Contraction) -> bool {
    let inner = contraction.k[contraction.k.len() - 1];
    factor.as_load().is_some_and(|element| element.offset.step(inner) == Some(1))
}

pub fn data_type(factor: &Expr) -> DataType {
    factor.as_load().map_or(DataType::Undef, |element| element.data_type)
}
