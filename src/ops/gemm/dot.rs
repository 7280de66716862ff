//! The dot product of two tensors that may be quantized.

use crate::codegen::{Axis, Element, Expr, Index, Kind, View};
use crate::desc::{ArgId, DataType};
use crate::error::Result;
use crate::ops::Lowering;

/// One side of a GEMM: `(element - zero_point) * scale`, and zero outside its tensor.
pub struct GemmOperand {
    pub element: Element,
    pub zero_point: Option<Expr>,
    pub scale: Option<Expr>,
}

impl GemmOperand {
    /// The element `at` of `view`, which has the scales and zero points of the argument `id`.
    pub fn new(lowering: &Lowering, id: ArgId, view: &View, at: &[Index]) -> Self {
        let (zero_point, scale) = (lowering.zero_point(id, at), lowering.scale(id, at));
        Self { element: view.at(at), zero_point, scale }
    }

    /// The element `at` of the argument `id`.
    pub fn of(lowering: &Lowering, id: ArgId, at: &[Index]) -> Result<Self> {
        Ok(Self::new(lowering, id, &lowering.view(id)?, at))
    }

    pub fn value(&self) -> Expr {
        // Outside its tensor the element reads as zero, and so must its zero point.
        let zero_point = self.zero_point.as_ref().map(|it| self.element.inside().choose(it, 0));
        self.element.load().dequantize(zero_point, self.scale.clone())
    }

    fn is_integer(&self) -> bool {
        self.element.data_type.is_integer() && self.scale.is_none()
    }
}

/// The sum of `a * b` over `axes`.
///
/// Matrix hardware multiplies elements as they lie in memory. So scales that stay the same along
/// the sum are applied after it, and so are such zero points of an integer sum, which is exact.
pub fn dot(lowering: &mut Lowering, a: GemmOperand, b: GemmOperand, axes: &[Axis]) -> Result<Expr> {
    let mut operands = [a, b];
    let is_steady = |value: &mut Expr| !value.varies_along(axes);
    let scales = operands.each_mut().map(|operand| operand.scale.take_if(is_steady));
    let mut corrections = Vec::new();
    if operands.iter().all(GemmOperand::is_integer) {
        for side in 0..2 {
            if let Some(zero_point) = operands[side].zero_point.take_if(is_steady) {
                let (inside, other) = (operands[side].element.inside(), operands[1 - side].value());
                corrections.push(zero_point * sum_where(lowering, &inside, &other, axes)?);
            }
        }
    }
    let sum = operands[0].value().dot(operands[1].value(), axes);
    let sum = corrections.into_iter().fold(sum, |sum, correction| sum - correction);
    Ok(match scales.into_iter().flatten().reduce(|a, b| a * b) {
        Some(scale) => sum * scale,
        None => sum,
    })
}

/// The sum of the terms where `inside` holds. A convolution's channels are summed once, ahead of
/// the taps, which alone can fall outside.
fn sum_where(lowering: &mut Lowering, inside: &Expr, term: &Expr, axes: &[Axis]) -> Result<Expr> {
    let (guarded, free): (Vec<Axis>, Vec<Axis>) =
        axes.iter().partition(|axis| inside.axes().contains(axis));
    let partial = stored(lowering, term.sum(&free))?;
    stored(lowering, inside.choose(partial, 0).sum(&guarded))
}

/// Makes a reduction in a step of its own, and reads it back.
pub fn stored(lowering: &mut Lowering, value: Expr) -> Result<Expr> {
    if value.as_reduce().is_none() {
        return Ok(value);
    }
    let data_type = if value.kind() == Kind::Real { DataType::F32 } else { DataType::S32 };
    let place = lowering.temporary(data_type, value.axes())?;
    lowering.run([place.store(value)])?;
    Ok(place.load())
}
