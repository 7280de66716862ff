//! The ops that need a primitive, as that primitive's problem.

use super::Builder;
use crate::desc::{ArgId, BinaryAlgorithm, DataType, Dims, Float, MemoryDesc, arg};
use crate::error::Result;
use crate::graph::Attribute::*;
use crate::graph::Op;
use crate::graph::OpKind::*;
use crate::graph::geometry::{along, dim_of, gathered};
use crate::graph::shapes::volume;
use crate::ops::partition::{Call, Chain, Operand, Term};
use crate::ops::pooling::{Pooling, PoolingAlgorithm};
use crate::ops::reduction::{Reduction, ReductionAlgorithm};
use crate::ops::resampling::{Resampling, ResamplingAlgorithm};
use crate::ops::softmax::{self, Softmax, SoftmaxAlgorithm};
use crate::ops::{self, Operation, Problem, Propagation, Usage, layout, prelu, route, top_k};
use crate::require;

/// A call that is not yet a stage.
pub struct Head {
    pub call: Call,
    /// As [`Chain::order`].
    pub order: Vec<usize>,
    /// Run after the call.
    pub then: Vec<Chain>,
}

impl Head {
    pub fn new(call: Call, order: Vec<usize>) -> Self {
        Self { call, order, then: Vec::new() }
    }
}

/// A problem whose result, which has the type of the op's, goes to a chain.
pub fn chained(
    operation: impl Into<Operation>,
    propagation: Propagation,
    op: &Op,
    dims: &[i64],
) -> Result<Problem> {
    let id = if propagation.is_backward() { arg::DIFF_SRC } else { arg::DST };
    let result = MemoryDesc::row_major(dims, op.outputs[0].data_type)?;
    Ok(Problem::new(operation, propagation).output(id, result))
}

/// Tensors whose descriptors resolving makes up itself.
fn is_implied(id: ArgId) -> bool {
    let beside =
        [arg::MEAN, arg::VARIANCE, arg::SCALE, arg::SHIFT, arg::DIFF_SCALE, arg::DIFF_SHIFT];
    id >= arg::SCALES || beside.contains(&id)
}

impl Builder<'_> {
    /// Adds a stage that runs `problem` on these tensors.
    pub fn run(
        &mut self,
        problem: Problem,
        inputs: &[(ArgId, Operand)],
        outputs: &[(ArgId, Operand)],
    ) -> Result<()> {
        self.call(problem, inputs, outputs).map(|call| self.push(Some(call), None))
    }

    /// Has the primitive check the shapes. A graph's rules for types are its own.
    pub(super) fn call(
        &mut self,
        mut problem: Problem,
        inputs: &[(ArgId, Operand)],
        outputs: &[(ArgId, Operand)],
    ) -> Result<Call> {
        let inputs = inputs.iter().map(|(id, operand)| (*id, operand, Usage::Input));
        let tensors =
            inputs.chain(outputs.iter().map(|(id, operand)| (*id, operand, Usage::Output)));
        let is_gemm = matches!(problem.operation, Operation::Matmul(_) | Operation::Convolution(_));
        for (id, Operand { home, desc }, usage) in tensors.clone().filter(|it| !is_implied(it.0)) {
            let listed = match is_gemm {
                true if id == arg::WEIGHTS && self.constants.contains(home) => {
                    MemoryDesc::any(&desc.dims, DataType::F32)?
                }
                true => MemoryDesc { data_type: DataType::F32, ..desc.clone() },
                false => desc.clone(),
            };
            problem.set(id, listed, usage);
        }
        // A primitive refuses to reduce dims that are 1 already.
        if !matches!(problem.operation, Operation::Reduction(_)) {
            problem = ops::complete(problem)?;
        }
        let mut homes = Vec::new();
        for (id, operand, usage) in tensors {
            let operand = match problem.argument(id).filter(|listed| listed.was_any) {
                Some(listed) => self.prepared(operand.clone(), &listed.desc)?,
                None => operand.clone(),
            };
            homes.push((id, operand.home));
            problem.set(id, operand.desc, usage);
        }
        Ok(Call { problem, homes })
    }

    /// Places the op's inputs, and those of its outputs that go to no chain.
    pub(super) fn head(&mut self, op: &Op) -> Result<Head> {
        use ReductionAlgorithm as By;
        match op.kind {
            MatMul => self.matmul(op),
            GroupedMatMul => self.grouped_matmul(op),
            TopK => self.top_k(op),
            Route => self.route(op),
            AvgPool | MaxPool | AvgPoolBackward | MaxPoolBackward => self.pooling(op),
            Interpolate | InterpolateBackward => self.resampling(op),
            SoftMax | LogSoftmax | SoftMaxBackward | LogSoftmaxBackward => self.softmax(op),
            BatchNormForwardTraining
            | BatchNormTrainingBackward
            | GroupNorm
            | LayerNorm
            | LayerNormBackward
            | RMSNorm => self.normalization(op),
            ReduceL1 => self.reduction(op, By::PowerSum, 1.0),
            ReduceL2 => self.reduction(op, By::NormSum, 2.0),
            ReduceMax => self.reduction(op, By::Max, 0.0),
            ReduceMean => self.reduction(op, By::Mean, 0.0),
            ReduceMin => self.reduction(op, By::Min, 0.0),
            ReduceProd => self.reduction(op, By::Mul, 0.0),
            ReduceSum | BiasAddBackward => self.reduction(op, By::Sum, 0.0),
            PReLUBackward => self.prelu_backward(op),
            _ => self.convolution(op),
        }
    }

    /// The op's first output, from what its primitive gives.
    pub(super) fn result(&mut self, op: &Op, chain: &mut Chain) -> Result<usize> {
        let mut result = chain.push(Term::Result);
        if op.kind == RMSNorm && op.inputs.len() > 1 {
            let (mut gamma, dims) = (self.place(op.input(1))?, op.dims(0));
            let row = &dims[dim_of(op.int(BeginNormAxis), dims.len())?..];
            let is_flat = gamma.desc.rank() == 1 || gamma.desc.rank() > dims.len();
            if is_flat && gamma.desc.element_count() == volume(row) {
                gamma = self.reshaped(gamma, row)?;
            }
            let gamma = chain.push(Term::Load(gamma));
            result = chain.binary(BinaryAlgorithm::Mul, result, gamma);
        }
        if op.kind == AvgPool && op.text(RoundingType) == "ceil" && !op.flag(ExcludePad) {
            result = without_overhang(op, result, chain)?;
        }
        Ok(result)
    }

    /// An input, with the batch and the channels first.
    pub(super) fn image(&mut self, op: &Op, index: usize) -> Result<Operand> {
        let operand = self.place(op.input(index))?;
        operand.permuted(&op.data_order(operand.desc.rank()))
    }

    /// The dims of the op's first output with the batch and the channels first, and their order.
    pub(super) fn image_dims(&self, op: &Op) -> Result<(Dims, Vec<usize>)> {
        let dims = self.dims(op.output(0));
        let (rank, order) = (dims.len(), op.data_order(dims.len()));
        require!((3..=5).contains(&rank), "its output has {rank} dims, not 3 to 5")?;
        Ok((gathered(&dims, &order), order))
    }

    /// Where to write an output under other dims. If strides are in the way, `then` copies it.
    pub(super) fn output_as(
        &mut self,
        id: usize,
        dims: &[i64],
        then: &mut Vec<Chain>,
    ) -> Result<Operand> {
        let output = self.output(id)?;
        output.reshaped(dims).or_else(|_| {
            let copy = self.temporary(layout::dense(&output.desc)?);
            then.push(Chain::copy(copy.clone(), output));
            copy.reshaped(dims)
        })
    }

    fn pooling(&mut self, op: &Op) -> Result<Head> {
        let (first, (dims, order)) = (self.image(op, 0)?, self.image_dims(op)?);
        let is_backward = matches!(op.kind, AvgPoolBackward | MaxPoolBackward);
        let wide = if is_backward { dims } else { first.desc.dims };
        let algorithm = match op.kind {
            MaxPool | MaxPoolBackward => PoolingAlgorithm::Max,
            _ if op.flag(ExcludePad) => PoolingAlgorithm::AverageWithoutPadding,
            _ => PoolingAlgorithm::AverageWithPadding,
        };
        let kernel = op.kernel(dims.len() - 2)?;
        let pooling = Pooling { algorithm, kernel, window: op.window(&wide[2..], &kernel)?.0 };
        let inputs = match op.kind {
            AvgPoolBackward => vec![(arg::DIFF_DST, first)],
            // The op has no workspace, so the forward pass runs again.
            MaxPoolBackward => {
                let diff = self.image(op, 1)?;
                let dst = [(arg::DST, self.temporary(layout::like(&diff.desc, &first.desc)?))];
                let forward = Problem::new(pooling.clone(), Propagation::ForwardTraining);
                let mut call = self.call(forward, &[(arg::SRC, first)], &dst)?;
                let workspace = self.temporary(call.problem.required(arg::WORKSPACE)?.clone());
                call.homes.push((arg::WORKSPACE, workspace.home));
                self.push(Some(call), None);
                vec![(arg::DIFF_DST, diff), (arg::WORKSPACE, workspace)]
            }
            _ => vec![(arg::SRC, first)],
        };
        let problem = chained(pooling, propagation(is_backward), op, &dims)?;
        Ok(Head::new(self.call(problem, &inputs, &[])?, order))
    }

    fn resampling(&mut self, op: &Op) -> Result<Head> {
        let (is_backward, (dims, order)) = (op.kind == InterpolateBackward, self.image_dims(op)?);
        let algorithm = match op.text(Mode) {
            "nearest" => ResamplingAlgorithm::Nearest,
            _ => ResamplingAlgorithm::Linear,
        };
        let aligns_corners = op.text(CoordinateTransformationMode) == "align_corners";
        let resampling = Resampling { algorithm, factors: Vec::new(), aligns_corners };
        let (id, index) = if is_backward { (arg::DIFF_DST, 1) } else { (arg::SRC, 0) };
        let inputs = [(id, self.image(op, index)?)];
        let problem = chained(resampling, propagation(is_backward), op, &dims)?;
        Ok(Head::new(self.call(problem, &inputs, &[])?, order))
    }

    fn softmax(&mut self, op: &Op) -> Result<Head> {
        let (dims, is_backward) = (op.dims(0), op.inputs.len() > 1);
        let algorithm = match op.kind {
            LogSoftmax | LogSoftmaxBackward => SoftmaxAlgorithm::Log,
            _ if op.text(Mode) == "inf_as_zero" => SoftmaxAlgorithm::InfAsZero,
            _ => SoftmaxAlgorithm::Accurate,
        };
        let softmax = Softmax::new(algorithm, dim_of(op.int(Axis), dims.len())? as i32);
        let ids: &[ArgId] = if is_backward { &[arg::DIFF_DST, arg::DST] } else { &[arg::SRC] };
        let inputs = self.placed_as(op, ids.iter().copied())?;
        let stats = op.outputs.get(1).map(|stats| self.output(stats.id)).transpose()?;
        let outputs = Vec::from_iter(stats.map(|stats| (softmax::STATS, stats)));
        let problem = chained(softmax, propagation(is_backward), op, &dims)?;
        Ok(Head::new(self.call(problem, &inputs, &outputs)?, Vec::new()))
    }

    fn reduction(&mut self, op: &Op, algorithm: ReductionAlgorithm, p: f32) -> Result<Head> {
        let src = self.place(op.input(0))?;
        let mut dims = src.desc.dims;
        if op.kind == BiasAddBackward {
            let channel = op.channel_dim(dims.len());
            dims = along(channel, dims[channel], dims.len());
        } else {
            op.reduced_dims()?.into_iter().for_each(|dim| dims[dim] = 1);
        }
        let reduction = Reduction { algorithm, p: Float(p), epsilon: Float(0.0) };
        let problem = chained(reduction, Propagation::Undef, op, &dims)?;
        Ok(Head::new(self.call(problem, &[(arg::SRC, src)], &[])?, Vec::new()))
    }

    fn prelu_backward(&mut self, op: &Op) -> Result<Head> {
        let mut inputs = self.placed_as(op, [arg::SRC, arg::WEIGHTS, arg::DIFF_DST])?;
        let (slope, mut then) = (op.slope_dims()?, Vec::new());
        let dims = [&vec![1; inputs[0].1.desc.rank() - slope.len()], &slope[..]].concat();
        inputs[1].1 = inputs[1].1.reshaped(&dims)?;
        let outputs = [
            (arg::DIFF_SRC, self.output_in_order(op.output(0), layout::order(&inputs[0].1.desc))?),
            (arg::DIFF_WEIGHTS, self.output_as(op.output(1), &dims, &mut then)?),
        ];
        let call =
            self.call(Problem::new(prelu::Prelu, Propagation::Backward), &inputs, &outputs)?;
        Ok(Head { call, order: Vec::new(), then })
    }

    fn top_k(&mut self, op: &Op) -> Result<Head> {
        let dim = dim_of(op.int(Axis), op.dims(0).len())?;
        self.with_own_outputs(op, top_k::TopK { dim }, [top_k::INDICES, top_k::VALUES])
    }

    fn route(&mut self, op: &Op) -> Result<Head> {
        self.with_own_outputs(op, route::Route, [route::ENDS, route::TOKENS, route::ROWS])
    }

    /// For an op of one input, whose primitive writes its outputs under these ids.
    fn with_own_outputs(
        &mut self,
        op: &Op,
        operation: impl Into<Operation>,
        ids: impl IntoIterator<Item = ArgId>,
    ) -> Result<Head> {
        let inputs = self.placed_as(op, [arg::SRC])?;
        let outputs = op.outputs.iter().zip(ids).map(|(it, id)| Ok((id, self.output(it.id)?)));
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        let problem = Problem::new(operation, Propagation::Undef);
        Ok(Head::new(self.call(problem, &inputs, &outputs)?, Vec::new()))
    }

    /// The op's inputs as they are, under these ids.
    fn placed_as(
        &mut self,
        op: &Op,
        ids: impl IntoIterator<Item = ArgId>,
    ) -> Result<Vec<(ArgId, Operand)>> {
        op.inputs.iter().zip(ids).map(|(input, id)| Ok((id, self.place(input.id)?))).collect()
    }
}

fn propagation(is_backward: bool) -> Propagation {
    if is_backward { Propagation::BackwardData } else { Propagation::ForwardInference }
}

/// Rounding up lets the last windows reach past the padding. Those taps do not count in a mean.
fn without_overhang(op: &Op, mut mean: usize, chain: &mut Chain) -> Result<usize> {
    let order = op.data_order(op.dims(0).len());
    let (src, kernel) = (gathered(&op.dims(0), &order), op.kernel(order.len() - 2)?);
    let window = op.asked_window(&src[2..], &kernel)?;
    for (dim, &taps) in kernel.iter().enumerate() {
        let padded = src[2 + dim] + window.padding_left[dim] + window.padding_right[dim];
        let steps =
            (0..order.len()).map(|it| window.strides[dim] * i64::from(it == order[2 + dim]));
        let start = chain.push(Term::Position(steps.collect()));
        let [padded, taps, one] = [padded, taps, 1].map(|count| chain.constant(count as f32));
        let room = chain.binary(BinaryAlgorithm::Sub, padded, start);
        let counted = chain.binary(BinaryAlgorithm::Min, room, taps);
        let counted = chain.binary(BinaryAlgorithm::Max, counted, one);
        let factor = chain.binary(BinaryAlgorithm::Div, taps, counted);
        mean = chain.binary(BinaryAlgorithm::Mul, mean, factor);
    }
    Ok(mean)
}
