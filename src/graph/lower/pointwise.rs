//! The pointwise ops, as terms of a chain.

use super::Builder;
use crate::desc::{BinaryAlgorithm as Binary, DataType, Dims, EltwiseAlgorithm, Float};
use crate::error::Result;
use crate::graph::Attribute::*;
use crate::graph::Op;
use crate::graph::OpKind::*;
use crate::graph::geometry::{along, dim_of};
use crate::graph::shapes::volume;
use crate::ops::eltwise::Eltwise;
use crate::ops::partition::{Chain, Operand, Term};
use crate::{invalid, unsupported};

/// How many of an op's first inputs are read by NumPy's rule. The rest are parameters.
pub fn data_count(op: &Op) -> usize {
    match op.kind {
        Gather | GenIndex => 0,
        BatchNormInference | BiasAdd | Dropout | DynamicDequantize | DynamicQuantize | PReLU => 1,
        _ => op.inputs.len(),
    }
}

/// The function that an op applies, or is the gradient of.
fn function(op: &Op) -> Result<Eltwise> {
    use EltwiseAlgorithm as F;
    let by_end = |of_src, of_dst| if op.flag(UseDst) { of_dst } else { of_src };
    let (alpha, beta) = (op.float(Alpha), op.float(Beta));
    let (algorithm, alpha, beta) = match op.kind {
        Abs | AbsBackward => (F::Abs, 0.0, 0.0),
        Clamp | ClampBackward => (by_end(F::ClipV2, F::ClipV2UseDst), op.float(Min), op.float(Max)),
        Elu | EluBackward => (by_end(F::Elu, F::EluUseDst), alpha, 0.0),
        Exp => (F::Exp, 0.0, 0.0),
        GELU | GELUBackward if op.text(Mode) == "gelu_tanh" => (F::GeluTanh, 0.0, 0.0),
        GELU | GELUBackward => (F::GeluErf, 0.0, 0.0),
        HardSigmoid | HardSigmoidBackward => (F::Hardsigmoid, alpha, beta),
        HardSwish | HardSwishBackward => (F::Hardswish, 1.0 / 6.0, 0.5),
        LeakyReLU | ReLU | ReLUBackward => (by_end(F::Relu, F::ReluUseDst), alpha, 0.0),
        Log => (F::Log, 0.0, 0.0),
        Mish | MishBackward => (F::Mish, 0.0, 0.0),
        Pow => (F::Pow, 1.0, beta),
        Round => (F::Round, 0.0, 0.0),
        Sigmoid | SigmoidBackward => (by_end(F::Logistic, F::LogisticUseDst), 0.0, 0.0),
        SoftPlus | SoftPlusBackward => (F::SoftRelu, beta, 0.0),
        Sqrt | SqrtBackward => (by_end(F::Sqrt, F::SqrtUseDst), 0.0, 0.0),
        Square => (F::Square, 0.0, 0.0),
        Tanh | TanhBackward => (by_end(F::Tanh, F::TanhUseDst), 0.0, 0.0),
        kind => return Err(unsupported!("{kind:?} is not a function of one element")),
    };
    algorithm.check_parameters(alpha, beta)?;
    Ok(Eltwise { algorithm, alpha: Float(alpha), beta: Float(beta) })
}

fn dequantized(src: usize, scale: usize, zero_point: Option<usize>, chain: &mut Chain) -> usize {
    let centred = zero_point.map_or(src, |it| chain.binary(Binary::Sub, src, it));
    chain.binary(Binary::Mul, centred, scale)
}

impl Builder<'_> {
    /// A term for each output, given one for each input that is data. A DynamicDequantize may be
    /// given its scales and zero points too.
    pub(super) fn terms(
        &mut self,
        op: &Op,
        data: &[usize],
        chain: &mut Chain,
    ) -> Result<Vec<usize>> {
        let dims = self.extents(op.output(0));
        let (rank, channel) = (dims.len(), op.channel_dim(dims.len()));
        let mut parameter = |index: usize, dims: &[i64], chain: &mut Chain| -> Result<usize> {
            let operand = self.place(op.input(index))?;
            Ok(chain.push(Term::Load(self.reshaped(operand, dims)?)))
        };
        let channels = along(channel, dims[channel], rank);
        let term = match (op.kind, data) {
            (Reorder | TypeCast, &[src]) => src,
            (Add, &[a, b]) => chain.binary(Binary::Add, a, b),
            (Divide, &[a, b]) => chain.binary(Binary::Div, a, b),
            (GreaterEqual, &[a, b]) => chain.binary(Binary::Ge, a, b),
            (Maximum, &[a, b]) => chain.binary(Binary::Max, a, b),
            (Minimum, &[a, b]) => chain.binary(Binary::Min, a, b),
            (Multiply, &[a, b]) => chain.binary(Binary::Mul, a, b),
            (Subtract, &[a, b]) => chain.binary(Binary::Sub, a, b),
            (SquaredDifference, &[a, b]) => {
                let difference = chain.binary(Binary::Sub, a, b);
                chain.binary(Binary::Mul, difference, difference)
            }
            (Reciprocal, &[src]) => {
                let one = chain.constant(1.0);
                chain.binary(Binary::Div, one, src)
            }
            (Select, &[condition, then, otherwise]) => {
                chain.push(Term::Select { condition, then, otherwise })
            }
            (BiasAdd, &[src]) => {
                let bias = parameter(1, &channels, chain)?;
                chain.binary(Binary::Add, src, bias)
            }
            (BatchNormInference, &[src]) => {
                let [gamma, beta, mean, variance] =
                    [1, 2, 3, 4].map(|it| parameter(it, &channels, chain));
                let epsilon = chain.constant(op.float(Epsilon));
                let spread = chain.binary(Binary::Add, variance?, epsilon);
                let inverse = chain.push(Term::InverseRoot(spread));
                let factor = chain.binary(Binary::Mul, gamma?, inverse);
                let centred = chain.binary(Binary::Sub, src, mean?);
                let scaled = chain.binary(Binary::Mul, centred, factor);
                chain.binary(Binary::Add, scaled, beta?)
            }
            (PReLU, &[src]) => {
                let slope = parameter(1, &op.slope_dims()?, chain)?;
                let zero = chain.constant(0.0);
                let condition = chain.binary(Binary::Gt, src, zero);
                let otherwise = chain.binary(Binary::Mul, src, slope);
                chain.push(Term::Select { condition, then: src, otherwise })
            }
            (Gather, _) => chain.push(self.gather(op)?),
            (GenIndex, _) => {
                let axis = dim_of(op.int(Axis), rank)?;
                let factors = (0..rank).map(|dim| i64::from(dim == axis && dims[dim] > 1));
                chain.push(Term::Position(factors.collect()))
            }
            (Dropout, &[of]) => {
                let [seed, offset, probability] = [1, 2, 3].map(|it| parameter(it, &[1], chain));
                let settings = [seed?, offset?, probability?];
                let factor = |dim| if dims[dim] > 1 { volume(&dims[dim + 1..]) } else { 0 };
                let factors: Dims = (0..rank).map(factor).collect();
                let term =
                    |gives_mask| chain.push(Term::Dropout { of, factors, settings, gives_mask });
                return Ok([false, true].map(term).into());
            }
            (Quantize | DynamicQuantize | Dequantize | DynamicDequantize, &[src]) => {
                let (scale, zero_point) = self.dequantization(op)?;
                let scale = chain.push(Term::Load(scale));
                let zero_point = zero_point.map(|operand| chain.push(Term::Load(operand)));
                if op.kind.quantizes() {
                    let scaled = chain.binary(Binary::Div, src, scale);
                    zero_point.map_or(scaled, |shift| chain.binary(Binary::Add, scaled, shift))
                } else {
                    dequantized(src, scale, zero_point, chain)
                }
            }
            (DynamicDequantize, &[src, scale, ref zero_point @ ..]) => {
                dequantized(src, scale, zero_point.first().copied(), chain)
            }
            (_, &[data, diff]) => {
                chain.push(Term::Gradient { function: function(op)?, diff, data })
            }
            _ => chain.push(Term::Eltwise(function(op)?, data[0])),
        };
        Ok(vec![term])
    }

    /// The scales and any zero points of a Quantize or its like. They have src's rank, and each
    /// of their dims divides src's.
    pub fn dequantization(&mut self, op: &Op) -> Result<(Operand, Option<Operand>)> {
        if op.inputs.len() > 1 {
            let mut given = |index| {
                let operand = self.place(op.input(index))?;
                self.reshaped(operand, &op.quantization_dims(index)?)
            };
            return Ok((given(1)?, (op.inputs.len() > 2).then(|| given(2)).transpose()?));
        }
        let dims = op.quantization_dims(1)?;
        let scales = op.floats(Scales).iter().flat_map(|scale| scale.0.to_ne_bytes());
        let scales = self.literal(DataType::F32, &dims, scales.collect())?;
        if op.ints(Zps).iter().all(|&zero_point| zero_point == 0) {
            return Ok((scales, None));
        }
        let mut bytes = Vec::new();
        for &wide in op.ints(Zps) {
            let narrow =
                i32::try_from(wide).map_err(|_| invalid!("the zero point {wide} is past 32 bits"));
            bytes.extend(narrow?.to_ne_bytes());
        }
        Ok((scales, Some(self.literal(DataType::S32, &dims, bytes)?)))
    }
}
