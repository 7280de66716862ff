//! The matmuls and the convolutions. A quantized operand is read as it lies, with its scales.

use super::Builder;
use super::calls::{Head, chained};
use crate::desc::{
    AccumulationMode, ArgId, DataType, Float, FpmathMode, Quantization, QuantizationMode, arg,
};
use crate::error::Result;
use crate::graph::OpKind::*;
use crate::graph::geometry::gathered;
use crate::graph::{Attribute, Op};
use crate::ops::convolution::{self, Algorithm};
use crate::ops::matmul::Matmul;
use crate::ops::partition::Operand;
use crate::ops::{Problem, Propagation, grouped::ENDS};
use crate::require;

impl Builder<'_> {
    /// Lists the tensor `of` as the argument `id`, or else what it is dequantized from.
    fn gemm_operand(
        &mut self,
        (id, of): (ArgId, usize),
        problem: &mut Problem,
        arrange: impl Fn(Operand) -> Result<Operand>,
    ) -> Result<Vec<(ArgId, Operand)>> {
        let cast = self.maker(of).filter(|op| op.kind == TypeCast);
        let maker = match cast {
            Some(cast) => self.maker(cast.input(0)).filter(|op| survives_cast(op)),
            None => self.maker(of),
        };
        let is_forward = !problem.propagation.is_backward();
        let Some(op) = maker.filter(|op| op.kind.dequantizes() && is_forward) else {
            return Ok(vec![(id, arrange(self.place(of)?)?)]);
        };
        let attr = &mut problem.attr;
        // The graph itself asks for the values to be rounded to this type.
        (attr.fpmath, attr.fpmath_applies_to_int) = match self.dag.tensor(of).data_type {
            DataType::Bf16 => (FpmathMode::Bf16, true),
            DataType::F16 => (FpmathMode::F16, true),
            _ => (attr.fpmath, attr.fpmath_applies_to_int),
        };
        let data = arrange(self.place(op.input(0))?)?;
        let (scales, zero_points) = self.dequantization(op)?;
        let mut tensors = Vec::new();
        for (role, values, listed) in [
            (arg::SCALES, Some(scales), &mut attr.scales),
            (arg::ZERO_POINTS, zero_points, &mut attr.zero_points),
        ] {
            let Some(values) = values.map(&arrange).transpose()? else { continue };
            let counts = values.desc.dims;
            let group = |(dim, &count): (&i64, &i64)| if count > 1 { dim / count } else { 1 };
            let quantization = Quantization {
                mask: counts.iter().enumerate().map(|(dim, &it)| i32::from(it > 1) << dim).sum(),
                groups: data.desc.dims.iter().zip(&counts).map(group).collect(),
                data_type: values.desc.data_type,
                on_host: false,
                mode: QuantizationMode::Static,
            };
            listed.insert(id, quantization);
            tensors.push((role | id, values));
        }
        tensors.push((id, data));
        Ok(tensors)
    }

    pub(super) fn with_math(&self, mut problem: Problem) -> Problem {
        problem.attr.fpmath = self.math.mode;
        problem.attr.fpmath_applies_to_int = self.math.applies_to_int;
        problem
    }

    pub(super) fn matmul(&mut self, op: &Op) -> Result<Head> {
        let dims = op.matmul_dims()?;
        let rank = dims.len();
        let mut problem = self.with_math(chained(Matmul, Propagation::Undef, op, &dims)?);
        // The other modes ask for no more than strict sums give.
        if matches!(op.text(Attribute::AccumulationMode), "relaxed" | "any") {
            problem.attr.accumulation = AccumulationMode::Relaxed;
        }
        let mut inputs = Vec::new();
        for (index, id) in [arg::SRC, arg::WEIGHTS].into_iter().enumerate() {
            let mut order = Vec::from_iter(0..rank);
            if op.is_transposed_operand(index) {
                order.swap(rank - 2, rank - 1);
            }
            let arrange = |operand: Operand| match operand.desc.dims[..] {
                [length] if id == arg::WEIGHTS => operand.reshaped(&[length, 1])?.raised(rank),
                _ => operand.raised(rank)?.permuted(&order),
            };
            inputs.extend(self.gemm_operand((id, op.input(index)), &mut problem, arrange)?);
        }
        if op.inputs.len() > 2 {
            inputs.push((arg::BIAS, self.place(op.input(2))?.raised(rank)?));
        }
        Ok(Head::new(self.call(problem, &inputs, &[])?, Vec::new()))
    }

    pub(super) fn grouped_matmul(&mut self, op: &Op) -> Result<Head> {
        let dims = self.dims(op.output(0));
        let mut problem = self.with_math(chained(Matmul, Propagation::Undef, op, &dims)?);
        let order = if op.is_transposed_operand(1) { [0, 2, 1] } else { [0, 1, 2] };
        let rows = |operand: Operand| operand.raised(2);
        let weights = |operand: Operand| operand.raised(3)?.permuted(&order);
        let mut inputs = self.gemm_operand((arg::SRC, op.input(0)), &mut problem, rows)?;
        inputs.extend(self.gemm_operand((arg::WEIGHTS, op.input(1)), &mut problem, weights)?);
        for (input, id) in op.inputs[2..].iter().zip([ENDS, arg::BIAS]) {
            inputs.push((id, self.place(input.id)?));
        }
        Ok(Head::new(self.call(problem, &inputs, &[])?, Vec::new()))
    }

    pub(super) fn convolution(&mut self, op: &Op) -> Result<Head> {
        let (first, second, made) = (op.dims(0), op.dims(1), self.dims(op.output(0)));
        let rank = first.len();
        let is_even = (3..=5).contains(&rank) && second.len() == rank && made.len() == rank;
        require!(is_even, "its data and weights must have one rank, from 3 to 5")?;
        let (propagation, [src, weights, dst]) = match op.kind {
            Convolution | ConvTranspose => (Propagation::ForwardInference, [first, second, made]),
            ConvolutionBackwardData | ConvTransposeBackwardData => {
                (Propagation::BackwardData, [made, second, first])
            }
            _ => (Propagation::BackwardWeights, [first, made, second]),
        };
        let order = op.data_order(rank);
        let [src, dst] = [src, dst].map(|dims| gathered(&dims, &order));
        let weights = gathered(&weights, &op.weights_order(rank));
        let (groups, is_transposed) = (op.int(Attribute::Groups), op.kind.is_transposed());
        let whole = weights[usize::from(is_transposed)];
        require!(
            groups > 0 && whole % groups == 0,
            "{groups} groups do not divide {whole} channels"
        )?;
        let (window, _) = match op.kind {
            ConvTranspose => op.transposed_window(&src[2..], &weights[2..])?,
            _ => op.window(if is_transposed { &dst[2..] } else { &src[2..] }, &weights[2..])?,
        };
        let algorithm = if is_transposed { Algorithm::TransposedDirect } else { Algorithm::Direct };
        let operation = convolution::Convolution { algorithm, window };
        let filters = |operand: Operand| {
            grouped(operand.permuted(&op.weights_order(rank))?, groups, is_transposed)
        };

        if propagation == Propagation::BackwardWeights {
            let inputs = [(arg::SRC, self.image(op, 0)?), (arg::DIFF_DST, self.image(op, 1)?)];
            let outputs = [(arg::DIFF_WEIGHTS, filters(self.output(op.output(0))?)?)];
            let problem = self.with_math(Problem::new(operation, propagation));
            return Ok(Head::new(self.call(problem, &inputs, &outputs)?, order));
        }
        let (id, result) =
            if propagation.is_backward() { (arg::DIFF_DST, src) } else { (arg::SRC, dst) };
        let mut problem = self.with_math(chained(operation, propagation, op, &result)?);
        let mut inputs =
            self.gemm_operand((id, op.input(0)), &mut problem, |it| it.permuted(&order))?;
        inputs.extend(self.gemm_operand((arg::WEIGHTS, op.input(1)), &mut problem, filters)?);
        if op.inputs.len() > 2 && !propagation.is_backward() {
            inputs.push((arg::BIAS, self.place(op.input(2))?));
        }
        Ok(Head::new(self.call(problem, &inputs, &[])?, order))
    }
}

/// Whether `op` dequantizes to values that both 16-bit types hold: at most 8 significant bits,
/// times a power of two in f16's range. Only then may a GEMM skip the TypeCast after it.
fn survives_cast(op: &Op) -> bool {
    let (zero_points, exponents) = match op.inputs[0].data_type {
        DataType::S8 => (-128..=127, -24..=7),
        DataType::U8 => (0..=255, -24..=7),
        DataType::F8E4m3 | DataType::F8E5m2 => (0..=0, -8..=0),
        _ => return false,
    };
    let is_power = |scale: &Float| exponents.clone().any(|it| scale.0 == 2_f32.powi(it));
    op.kind == Dequantize
        && op.floats(Attribute::Scales).iter().all(is_power)
        && op.ints(Attribute::Zps).iter().all(|it| zero_points.contains(it))
}

/// Weights, or their scales, with the groups as a first dim. They run along the inputs of a
/// ConvTranspose, and else along the outputs.
fn grouped(weights: Operand, groups: i64, is_transposed: bool) -> Result<Operand> {
    if groups == 1 {
        return Ok(weights);
    }
    let (mut dims, dim) = (weights.desc.dims, usize::from(is_transposed));
    let groups = if dims[dim] == 1 { 1 } else { groups };
    dims[dim] /= groups;
    dims.insert(dim, groups);
    let mut order = Vec::from_iter(0..dims.len());
    order.swap(0, dim);
    weights.reshaped(&dims)?.permuted(&order)
}
