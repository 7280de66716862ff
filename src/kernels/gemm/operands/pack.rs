//! Copies a GEMM's operands into scratch where tensor cores cannot read them as they lie.
//!
//! A tensor is copied as a tensor and indexed as before, so a convolution's windows are never
//! written out.

use super::quantized::Quantized;
use crate::codegen::{Axis, Element, Expr, Index, Kind, Node, View};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::candidates::decline_unless;
use crate::kernels::gemm::Gemm;
use crate::kernels::space::{self, ceil_div};
use crate::kernels::tile::nvidia::slices::in_slices;
use crate::kernels::{Planner, Precision};
use crate::plan::ARGUMENT_ALIGNMENT;
use crate::unsupported;

/// What tensor cores load at a time, in bits. Every row starts on a multiple of it.
pub const ROW_ALIGNMENT: i64 = 8 * ARGUMENT_ALIGNMENT as i64;
const LINE_BITS: i64 = 1024;

/// The types in which a matrix unit may multiply the two operands, where f32 stands for tf32. It
/// declines where there are none.
pub fn operand_types(gemm: &Gemm, precision: Precision) -> Result<[DataType; 2]> {
    use DataType::*;
    decline_unless!(!gemm.is_wide(), "it has no 64-bit accumulators");
    let types = [&gemm.a, &gemm.b].map(|operand| operand.as_load().map(|e| e.data_type));
    let pair = || format!("{} by {}", describe(&gemm.a), describe(&gemm.b));
    if gemm.acc.kind() != Kind::Real {
        let byte = |data_type| match data_type? {
            S8 | S4 => Some(S8),
            U8 | U4 => Some(U8),
            _ => None,
        };
        let bytes = byte(types[0]).zip(byte(types[1])).map(<[_; 2]>::from);
        return bytes.ok_or_else(|| {
            unsupported!("it multiplies integers only as plain bytes, not {}", pair())
        });
    }
    // fp8 is converted too: its own instructions sum with fewer bits than f32 has.
    let holds = |wide, operand| Quantized::of(operand).is_some_and(|it| it.is_exact_in(wide));
    let holds_both = |&wide: &DataType| holds(wide, &gemm.a) && holds(wide, &gemm.b);
    let both = [Bf16, F16].into_iter().find(holds_both).or(precision.rounds_to());
    let both = both.ok_or_else(|| {
        unsupported!("{} would be rounded, which the fpmath mode does not allow", pair())
    })?;
    Ok([both; 2])
}

/// An operand, as a reason names it.
fn describe(operand: &Expr) -> String {
    match operand.node() {
        Node::Load(element) => element.data_type.to_string(),
        Node::Dequantize(it) => format!("dequantized {}", describe(&it.value)),
        _ => "a computed operand".into(),
    }
}

/// Whether `element` lies in aligned rows along `axis`, and moves evenly along every other axis.
pub fn has_rows_along(element: &Element, axis: Axis, planner: &Planner) -> bool {
    element.tensor.blocking.block_sizes.is_empty() && has_runs_along(element, axis, planner)
}

/// The same for a blocked tensor, whose rows are [`in_slices`].
pub fn has_slices_along(element: &Element, axis: Axis, planner: &Planner) -> bool {
    in_slices(element, axis).is_some_and(|(it, [_, within])| has_runs_along(&it, within, planner))
}

fn has_runs_along(element: &Element, axis: Axis, planner: &Planner) -> bool {
    let is_even = |index: &Index| element.axes().iter().all(|&axis| index.step(axis).is_some());
    let row_start = element.offset.clone() - axis;
    element.is_aligned(planner.target)
        && !element.is_gathered()
        && is_even(&element.offset)
        && element.checks().all(|bound| is_even(&bound.index) && !bound.index.mentions(axis))
        && element.offset.step(axis) == Some(1)
        && row_start.is_multiple_of(ROW_ALIGNMENT / element.data_type.bits())
}

/// The elements of the largest tensor that `operand` reads.
pub fn size(operand: &Expr) -> i64 {
    let size = |element: &Element| element.tensor.dims.iter().product::<i64>();
    space::loads(&Expr::nodes([operand])).iter().map(size).max().unwrap_or(0)
}

/// Whether [`packed`] can copy `operand` without writing out any of it twice.
pub fn can_pack(operand: &Expr, k: Axis) -> bool {
    operand.axes().contains(&k)
        && (Axis::volume(operand.axes()) <= size(operand) || own_dim(operand, k).is_some())
}

/// The load that `operand` is, and its dim that `k` alone runs along, perhaps within a group.
fn own_dim(operand: &Expr, k: Axis) -> Option<(&Element, usize)> {
    let element = operand.as_load()?;
    let rank = element.tensor.dims.len();
    let mut dims = (0..rank).filter(|&dim| element.bounds[dim].index.mentions(k));
    let dim = dims.next().filter(|_| dims.next().is_none())?;
    let bound = &element.bounds[dim];
    let is_own = bound.always_holds() && bound.index.is_vector(k) && bound.extent % k.extent == 0;
    (is_own && element.bounds[rank..].iter().all(|guard| guard.always_holds()))
        .then_some((element, dim))
}

/// Dense scratch whose last dim starts each row aligned.
fn rows(planner: &mut Planner, data_type: DataType, dims: &[i64]) -> Result<View> {
    // A piece of a long row that starts no cache line takes two.
    let is_long = dims[dims.len() - 1] * data_type.bits() >= 2 * LINE_BITS;
    let alignment = if is_long { LINE_BITS } else { ROW_ALIGNMENT };
    let (mut padded, granule) = (dims.to_vec(), alignment / data_type.bits());
    padded[dims.len() - 1] = ceil_div(dims[dims.len() - 1], granule) * granule;
    Ok(View { dims: dims.iter().copied().collect(), ..planner.scratch(data_type, &padded)? })
}

/// A place in scratch for each point of `axes`, in aligned rows along the last.
pub fn rows_over(planner: &mut Planner, data_type: DataType, axes: &[Axis]) -> Result<Element> {
    let dims: Vec<i64> = axes.iter().map(|axis| axis.extent).collect();
    Ok(rows(planner, data_type, &dims)?.at(axes))
}

/// `operand` as `data_type` in scratch, in aligned rows along the last of `k`.
pub fn packed(
    planner: &mut Planner,
    operand: &Expr,
    k: &[Axis],
    data_type: DataType,
) -> Result<Expr> {
    let inner = k[k.len() - 1];
    // A subset of a tensor, such as every second pixel, is copied alone.
    let whole = own_dim(operand, inner).filter(|_| Axis::volume(operand.axes()) > size(operand));
    let Some((element, dim)) = whole else {
        let mut axes = space::without(operand.axes(), k);
        axes.extend(k.iter().filter(|axis| operand.axes().contains(axis)));
        let place = rows_over(planner, data_type, &axes)?;
        planner.dispatch(vec![place.store(operand)])?;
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
