//! Copies a product's operands into scratch where tensor cores cannot read them as they lie.
//!
//! A tensor is copied as a tensor and indexed as before, so a convolution's windows are never
//! written out.

use super::Contraction;
use crate::codegen::{Axis, Element, Expr, Index, Kind, Rewrite, View, gcd};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::space::{self, ceil_div};
use crate::kernels::{Planner, Precision};
use crate::plan::ARGUMENT_ALIGNMENT;

/// What tensor cores load at a time, in bits. Every row starts on a multiple of it.
const ROW_ALIGNMENT: i64 = 8 * ARGUMENT_ALIGNMENT as i64;

/// Up to this many channels would leave most of a step along k empty.
const FEW_CHANNELS: i64 = 16;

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

/// Packs a convolution over a few channels, such as an image's three, so that all the terms of
/// a result lie in one row. Each column of `a`, its border included, is written out with the
/// other dims' taps and the channels. Neighbouring windows still share their columns.
pub fn with_taps_in_rows(
    planner: &mut Planner,
    contraction: &Contraction,
    types: [DataType; 2],
) -> Result<Option<Contraction>> {
    let Some((element, dim, tap)) = narrow_window(contraction) else { return Ok(None) };
    let mut indices = element.dim_indices();
    let (window, (first, last)) = (indices[dim].clone(), indices[dim].range());
    let others = space::without(&contraction.k, &[tap]);
    // Zeros pad the columns and the rows, until every window starts aligned.
    let granule = ROW_ALIGNMENT / types[0].bits();
    let aligning = |count: i64, size: i64| {
        let multiple = granule / gcd(granule, size);
        Axis::new(ceil_div(count, multiple) * multiple)
    };
    let stride = (window.clone() - tap).terms().iter().fold(0, |common, term| gcd(common, term.1));
    let term = aligning(Axis::volume(&others), stride);
    let column = aligning(last - first + 1, term.extent);

    indices[dim] = column + first;
    let value = Rewrite::default().walk(&others, term).expr(&element.tensor.at(indices).load());
    let outer = space::without(value.axes(), &[column, term]);
    let place = planner.temporary(types[0], &[&outer[..], &[column, term]].concat())?;
    planner.dispatch(vec![place.store(value)])?;

    let row = Axis::new(tap.extent * term.extent);
    let mut along_row =
        Rewrite::default().walk(&[tap], row / term.extent).walk(&others, row % term.extent);
    let inner = [along_row.index(&window) - first, row % term.extent];
    let a = place.tensor.at(outer.iter().map(Index::from).chain(inner)).load();
    let b = packed(planner, &along_row.expr(&contraction.b), &[row], types[1])?;
    Ok(Some(Contraction { a, b, k: vec![row], ..contraction.clone() }))
}

/// The load that `a` is, with its last windowed dim and that dim's taps, if it has few channels.
fn narrow_window(contraction: &Contraction) -> Option<(&Element, usize, Axis)> {
    let Contraction { a, b, k, batch, .. } = contraction;
    let element = a.as_load()?;
    let indices = element.dim_indices();
    let pairs = (0..indices.len()).flat_map(|dim| k.iter().map(move |&axis| (dim, axis)));
    let (taps, channels): (Vec<_>, Vec<_>) = pairs
        .filter(|&(dim, axis)| indices[dim].mentions(axis))
        .partition(|&(dim, _)| indices[dim].terms().len() > 1);
    let (dim, tap) = *taps.last()?;
    // The windows must overlap, or the copy would be the whole im2col matrix.
    let overlaps = indices[dim].terms().iter().all(|term| (1..tap.extent).contains(&term.1));
    let is_narrow = channels.iter().map(|pair| pair.1.extent).product::<i64>() <= FEW_CHANNELS
        && taps.iter().all(|pair| pair.1.extent <= FEW_CHANNELS);
    let is_plain = element.bounds.len() == indices.len()
        && b.as_load().is_some()
        && batch.is_empty()
        && k.iter().all(|axis| a.axes().contains(axis) && b.axes().contains(axis));
    (overlaps && is_narrow && is_plain && indices[dim].step(tap) == Some(1))
        .then_some((element, dim, tap))
}
