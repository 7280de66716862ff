//! Finds a GEMM's narrow weights, and has them lie in aligned rows.

use crate::codegen::Axis;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::gemm::Gemm;
use crate::kernels::gemm::operands::{Quantized, pack};

/// With less, a kernel would mostly load zeros.
const MIN_SIDE: i64 = 64;

/// The GEMM with its weights as A, if it is one of matrices, and they are narrow. They are the
/// narrower operand, or else the one along dst's rows.
pub fn with_weights_as_a(gemm: &Gemm) -> Option<Gemm> {
    let gemm = gemm.simplified();
    let [a, b] = [Quantized::of(&gemm.a)?, Quantized::of(&gemm.b)?];
    let is_a = a.data_type().bits() < b.data_type().bits();
    let (mut gemm, weights) = if is_a { (gemm, a) } else { (gemm.transposed(), b) };
    // A batch of weights that share one src.
    let outer = gemm.m.len().saturating_sub(1);
    gemm.batch.extend(gemm.m.drain(..outer));
    let (&[m], &[_], &[k]) = (&gemm.m[..], &gemm.n[..], &gemm.k[..]) else { return None };
    (weights.is_narrow()
        && !gemm.is_wide()
        && !gemm.is_open()
        && m.extent.min(k.extent) >= MIN_SIDE
        && pack::can_pack(&gemm.b, k))
    .then_some(gemm)
}

/// `weights`, with their bits copied to aligned rows along K if they have none. Where a matrix unit
/// could take them dequantized, such a copy is left to the kernels that do.
pub fn aligned(planner: &mut Planner, gemm: &Gemm, weights: Quantized) -> Result<Quantized> {
    let (element, k) = (&weights.element, gemm.k[0]);
    let has_rows = |axis: &Axis| pack::has_rows_along(element, *axis, planner);
    if !weights.is_narrow()
        || gemm.is_open()
        || element.axes().iter().any(has_rows)
        || pack::operand_types(gemm, planner.precision).is_ok()
        || !pack::can_pack(&element.load(), k)
    {
        return Ok(weights);
    }
    let packed = pack::packed(planner, &element.load(), &[k], element.data_type)?;
    Ok(Quantized { element: packed.as_load().expect("it was stored").clone(), ..weights })
}
