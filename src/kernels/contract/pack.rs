//! Copies a product's operands into scratch where tensor cores cannot read them as they lie.
//!
//! A tensor is copied as a tensor and indexed as before, so a convolution's windows are never
//! written out.

use super::Contraction;
use crate::codegen::{Axis, Element, Expr, Index, Kind, View};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::space::{self, ceil_div};
use crate::kernels::{Planner, Precision};
use crate::plan::ARGUMENT_ALIGNMENT;

/// What tensor cores load at a time, in bits. Every row starts on a multiple of it.
pub const ROW_ALIGNMENT: i64 = 8 * ARGUMENT_ALIGNMENT as i64;

/// The types in which tensor cores can multiply the two factors, where f32 stands for tf32.
pub fn operand_types(contraction: &Contraction, precision: Precision) -> Option<[DataType; 2]> {
    use DataType::*;
    if contraction.sum_type.bits() == 64 || space::real_type(&contraction.stores) == F64 {
        return None;
    }
    let types =
        [&contraction.a, &contraction.b].map(|factor| factor.as_load().map(|e| e.data_type));
    if contraction.dot.kind() != Kind::Real {
        let byte = |data_type| match data_type? {
            S8 | S4 => Some(S8),
            U8 | U4 => Some(U8),
            _ => None,
        };
        return Some([byte(types[0])?, byte(types[1])?]);
    }
    // fp8 is widened too: its own instructions sum with fewer bits than f32 has.
    let is_narrow = |data_type: DataType| data_type.bits() <= 8 && data_type != E8m0;
    let holds_both = |wide| types.iter().all(|own| own.is_some_and(|t| t == wide || is_narrow(t)));
    let allowed = match precision {
        Precision::Exact => None,
        Precision::Tf32 => Some(F32),
        Precision::Bf16 => Some(Bf16),
        Precision::F16 => Some(F16),
    };
    [Bf16, F16].into_iter().find(|&wide| holds_both(wide)).or(allowed).map(|both| [both; 2])
}

/// Whether `element` lies in aligned rows along `axis`, and moves evenly along every other axis.
pub fn has_rows_along(element: &Element, axis: Axis, planner: &Planner) -> bool {
    let is_even = |index: &Index| element.axes().iter().all(|&axis| index.step(axis).is_some());
    let row_start = element.offset.clone() - axis;
    element.is_aligned(planner.target)
        && element.tensor.blocking.block_sizes.is_empty()
        && is_even(&element.offset)
        && element.checks().all(|bound| is_even(&bound.index) && !bound.index.mentions(axis))
        && element.offset.step(axis) == Some(1)
        && row_start.is_multiple_of(ROW_ALIGNMENT / element.data_type.bits())
}

/// The elements of the largest tensor that `factor` reads.
pub fn size(factor: &Expr) -> i64 {
    let size = |element: &Element| element.tensor.dims.iter().product::<i64>();
    space::loads(&Expr::parts([factor])).iter().map(size).max().unwrap_or(0)
}

/// Whether [`packed`] can copy `factor` without writing out any of it twice.
pub fn can_pack(factor: &Expr, k: Axis) -> bool {
    factor.axes().contains(&k)
        && (Axis::volume(factor.axes()) <= size(factor) || own_dim(factor, k).is_some())
}

/// The load that `factor` is, and its dim that `k` alone runs along, perhaps within a group.
fn own_dim(factor: &Expr, k: Axis) -> Option<(&Element, usize)> {
    let element = factor.as_load()?;
    let rank = element.tensor.dims.len();
    let mut dims = (0..rank).filter(|&dim| element.bounds[dim].index.mentions(k));
    let dim = dims.next().filter(|_| dims.next().is_none())?;
    let bound = &element.bounds[dim];
    let is_own = bound.always_holds() && bound.index.is_run(k) && bound.extent % k.extent == 0;
    (is_own && element.bounds[rank..].iter().all(|guard| guard.always_holds()))
        .then_some((element, dim))
}

/// Dense scratch whose last dim starts each row aligned.
fn rows(planner: &mut Planner, data_type: DataType, dims: &[i64]) -> Result<View> {
    let (mut padded, granule) = (dims.to_vec(), ROW_ALIGNMENT / data_type.bits());
    padded[dims.len() - 1] = ceil_div(dims[dims.len() - 1], granule) * granule;
    Ok(View { dims: dims.iter().copied().collect(), ..planner.scratch(data_type, &padded)? })
}

/// A place in scratch for each point of `axes`, in aligned rows along the last.
pub fn rows_over(planner: &mut Planner, data_type: DataType, axes: &[Axis]) -> Result<Element> {
    let dims: Vec<i64> = axes.iter().map(|axis| axis.extent).collect();
    Ok(rows(planner, data_type, &dims)?.at(axes))
}

/// `factor` as `data_type` in scratch, in aligned rows along the last of `k`.
pub fn packed(
    planner: &mut Planner,
    factor: &Expr,
    k: &[Axis],
    data_type: DataType,
) -> Result<Expr> {
    let inner = k[k.len() - 1];
    // A part of a tensor, such as every second pixel, is copied alone.
    let whole = own_dim(factor, inner).filter(|_| Axis::volume(factor.axes()) > size(factor));
    let Some((element, dim)) = whole else {
        let mut axes = space::without(factor.axes(), k);
        axes.extend(k.iter().filter(|axis| factor.axes().contains(axis)));
        let place = rows_over(planner, data_type, &axes)?;
        planner.dispatch(vec![place.store(factor)])?;
        return Ok(place.load());
    };
    // The dim becomes its groups, in its own place, and an innermost dim of its own.
    let tensor = &element.tensor;
    let mut dims = tensor.dims.to_vec();
    dims[dim] /= inner.extent;
    dims.push(inner.extent);
    let copy = rows(planner, data_type, &dims)?;
    let axes = Axis::over(&dims);
    let mut from: Vec<Index> = axes[..tensor.dims.len()].iter().map(Index::from).collect();
    from[dim] = axes[dim] * inner.extent + axes[tensor.dims.len()];
    planner.dispatch(vec![copy.at(&axes).store(tensor.at(from).load())])?;

    let mut indices = element.dim_indices();
    indices[dim] = indices[dim].clone() / inner.extent;
    indices.push(inner.into());
    Ok(copy.at(indices).load())
}
