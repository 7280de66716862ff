//! The normalizations that work out statistics, and their gradients.

use super::Builder;
use super::calls::{Head, chained};
use crate::desc::{BinaryAlgorithm, DataType, Dims, Float, arg};
use crate::error::Result;
use crate::graph::Attribute::*;
use crate::graph::Op;
use crate::graph::OpKind::*;
use crate::graph::geometry::{dim_of, gathered};
use crate::graph::shapes::volume;
use crate::ops::batch_normalization::BatchNormalization;
use crate::ops::group_normalization::GroupNormalization;
use crate::ops::layer_normalization::LayerNormalization;
use crate::ops::normalization::{Normalization, RMS, SCALE, SHIFT};
use crate::ops::partition::{Chain, Operand, Term};
use crate::ops::{Operation, Problem, Propagation, layout};
use crate::require;

/// How a primitive sees an op's tensors.
struct Shapes {
    /// The order of the data's dims. Empty for a layer normalization, whose last dims are joined.
    order: Vec<usize>,
    data: Dims,
    statistics: Dims,
    channels: Dims,
}

impl Shapes {
    fn of(op: &Op) -> Result<Self> {
        let dims = op.dims(0);
        let list = |dims: &[i64]| Dims::from_iter(dims.iter().copied());
        if matches!(op.kind, LayerNorm | LayerNormBackward | RMSNorm) {
            let (rows, row) = dims.split_at(dim_of(op.int(BeginNormAxis), dims.len())?);
            let statistics = list(if rows.is_empty() { &[1] } else { rows });
            let data = statistics.into_iter().chain([volume(row)]).collect();
            return Ok(Self {
                order: Vec::new(),
                data,
                statistics,
                channels: list(&[volume(row)]),
            });
        }
        let order = op.data_order(dims.len());
        let data = gathered(&dims, &order);
        let channels = list(&data[1..2]);
        let statistics =
            if op.kind == GroupNorm { list(&[data[0], op.int(Groups)]) } else { channels };
        Ok(Self { order, data, statistics, channels })
    }
}

impl Builder<'_> {
    pub(super) fn normalization(&mut self, op: &Op) -> Result<Head> {
        use arg::{DIFF_DST, DIFF_SCALE, DIFF_SHIFT, DIFF_SRC, MEAN, SRC, VARIANCE};
        let (gamma, beta, skipped) = (Some(arg::SCALE), Some(arg::SHIFT), None);
        let is_affine =
            op.flag(UseAffine) || op.kind == BatchNormTrainingBackward && op.outputs.len() > 1;
        require!(
            !is_affine
                || op.inputs.len() > if matches!(op.kind, GroupNorm | LayerNorm) { 1 } else { 4 },
            "it is affine, so it needs gamma among its inputs"
        )?;
        let [src, diff, mean, variance] = [SRC, DIFF_DST, MEAN, VARIANCE].map(Some);
        let gradients = [DIFF_SRC, DIFF_SCALE, DIFF_SHIFT].map(Some);
        let (read, written): (&[_], &[_]) = match op.kind {
            BatchNormForwardTraining => (
                &[src, skipped, skipped, gamma, beta],
                &[skipped, skipped, skipped, mean, variance],
            ),
            BatchNormTrainingBackward | LayerNormBackward => {
                (&[src, diff, mean, variance, gamma.filter(|_| is_affine)], &gradients)
            }
            _ if is_affine => (&[src, gamma, beta], &[skipped, mean, variance]),
            _ => (&[src], &[skipped, mean, variance]),
        };

        let shapes = Shapes::of(op)?;
        let dims = |id| match id {
            SRC | DIFF_DST | DIFF_SRC => shapes.data,
            MEAN | VARIANCE => shapes.statistics,
            _ => shapes.channels,
        };
        let is_image = |id| matches!(id, SRC | DIFF_DST | DIFF_SRC) && !shapes.order.is_empty();
        let (mut inputs, mut outputs, mut then) = (Vec::new(), Vec::new(), Vec::new());
        for (tensor, id) in op.inputs.iter().zip(read).filter_map(|(it, id)| Some((it.id, (*id)?)))
        {
            let operand = self.place(tensor)?;
            inputs.push(match is_image(id) {
                true => (id, operand.permuted(&shapes.order)?),
                false => (id, self.reshaped(operand, &dims(id))?),
            });
        }
        for (tensor, id) in
            op.outputs.iter().zip(written).filter_map(|(it, id)| Some((it.id, (*id)?)))
        {
            outputs.push(match is_image(id) {
                true => {
                    let order = layout::order(&self.place(op.input(0))?.desc);
                    (id, self.output_in_order(tensor, order)?.permuted(&shapes.order)?)
                }
                false => (id, self.output_as(tensor, &dims(id), &mut then)?),
            });
        }
        if op.kind == BatchNormForwardTraining {
            for (index, (_, batch)) in [1, 2].into_iter().zip(&outputs) {
                then.push(self.running(op, index, batch.clone())?);
            }
        }

        let has = |id| inputs.iter().any(|input| input.0 == id);
        let flags = [(has(arg::SCALE), SCALE), (has(arg::SHIFT), SHIFT), (op.kind == RMSNorm, RMS)];
        let flags = flags.into_iter().filter(|flag| flag.0).map(|flag| flag.1).sum();
        let operation = operation(op, Normalization { epsilon: Float(op.float(Epsilon)), flags });
        let problem = match (has(DIFF_DST), outputs.is_empty()) {
            (true, _) => Problem::new(operation, Propagation::Backward),
            (false, true) => chained(operation, Propagation::ForwardInference, op, &shapes.data)?,
            (false, false) => chained(operation, Propagation::ForwardTraining, op, &shapes.data)?,
        };
        Ok(Head { call: self.call(problem, &inputs, &outputs)?, order: shapes.order, then })
    }

    /// Moves the running statistic, which is input and output `index`, towards the batch's.
    fn running(&mut self, op: &Op, index: usize, batch: Operand) -> Result<Chain> {
        let mut chain = Chain { dims: batch.desc.dims, ..Chain::default() };
        let momentum = op.float(Momentum);
        let shares = [(self.place(op.input(index))?, momentum), (batch, 1.0 - momentum)];
        let [old, new] = shares.map(|(operand, share)| {
            let (value, share) = (chain.push(Term::Load(operand)), chain.constant(share));
            chain.binary(BinaryAlgorithm::Mul, value, share)
        });
        let sum = chain.binary(BinaryAlgorithm::Add, old, new);
        chain.stored.push((sum, self.output(op.output(index))?));
        Ok(chain)
    }
}

fn operation(op: &Op, normalization: Normalization) -> Operation {
    match op.kind {
        GroupNorm => GroupNormalization { normalization, groups: op.int(Groups) }.into(),
        BatchNormForwardTraining | BatchNormTrainingBackward => {
            BatchNormalization { normalization }.into()
        }
        _ => {
            let (weights_type, diff_weights_type) = (DataType::F32, DataType::F32);
            LayerNormalization { normalization, weights_type, diff_weights_type }.into()
        }
    }
}
