//! Works out the dims of an op's outputs from those of its inputs, which it holds to each other.

use std::ops::Range;

use super::Attribute::{self, *};
use super::OpKind::*;
use super::geometry::{along, dim_of, dims_of, gathered, inverse};
use super::{Op, shape_text};
use crate::desc::{Dims, to_dims};
use crate::error::Result;
use crate::{invalid, require, unsupported};

pub fn volume(dims: &[i64]) -> i64 {
    dims.iter().fold(1, |volume: i64, &dim| volume.saturating_mul(dim))
}

/// NumPy's rule.
fn broadcast(a: &[i64], b: &[i64]) -> Result<Dims> {
    let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
    let mut both = to_dims(long)?;
    for (dim, &other) in both.iter_mut().rev().zip(short.iter().rev()) {
        let fits = *dim == other || *dim == 1 || other == 1;
        require!(fits, "{} and {} do not broadcast", shape_text(a), shape_text(b))?;
        *dim = if other == 1 { *dim } else { other };
    }
    Ok(both)
}

fn require_broadcasts(part: &[i64], whole: &[i64]) -> Result<()> {
    let fits = broadcast(part, whole)?[..] == *whole;
    require!(fits, "{} does not broadcast to {}", shape_text(part), shape_text(whole))
}

impl Op {
    /// Of an input. They are all known once a partition is being compiled.
    pub(super) fn dims(&self, index: usize) -> Dims {
        self.inputs[index].dims.unwrap_or_default()
    }

    /// Checks each of these inputs that is there.
    fn require_dims(&self, indices: impl IntoIterator<Item = usize>, wanted: &[i64]) -> Result<()> {
        indices.into_iter().take_while(|&index| index < self.inputs.len()).try_for_each(|index| {
            let (tensor, text) = (&self.inputs[index], shape_text(wanted));
            require!(
                self.dims(index)[..] == *wanted,
                "input {index} is {tensor}, but must be {text}"
            )
        })
    }

    /// The dims of each output, and perhaps of optional ones that it does not have.
    pub(super) fn infer(&self) -> Result<Vec<Dims>> {
        let (src, count) = (self.dims(0), self.inputs.len());
        let rank = src.len();
        let channels = || -> Result<Dims> {
            require!(rank >= 2, "input 0 has {rank} dims, but needs a batch and channels")?;
            to_dims(&[src[self.channel_dim(rank)]])
        };
        let dst = match self.kind {
            Add | Divide | GreaterEqual | Maximum | Minimum | Multiply | SquaredDifference
            | Subtract | Select
                if self.text(AutoBroadcast) == "none" =>
            {
                self.require_dims(1..count, &src).map(|()| src)?
            }
            Add | Divide | GreaterEqual | Maximum | Minimum | Multiply | SquaredDifference
            | Subtract => broadcast(&src, &self.dims(1))?,
            Select => {
                let both = broadcast(&self.dims(1), &self.dims(2))?;
                require_broadcasts(&src, &both).map(|()| both)?
            }
            BiasAdd | BatchNormInference | BatchNormForwardTraining | BatchNormTrainingBackward => {
                let first = if self.kind == BatchNormTrainingBackward { 2 } else { 1 };
                self.require_dims(1..first, &src)?;
                self.require_dims(first..count, &channels()?)?;
                return Ok([&[src][..], &[channels()?; 4]].concat());
            }
            BiasAddBackward => channels()?,
            GroupNorm => {
                let (groups, channels) = (self.int(Groups), channels()?);
                self.require_dims(1..count, &channels)?;
                let divides = groups > 0 && channels[0] % groups == 0;
                require!(divides, "{groups} groups do not divide {} channels", channels[0])?;
                let statistics = to_dims(&[src[0], groups])?;
                return Ok(vec![src, statistics, statistics]);
            }
            LayerNorm | LayerNormBackward | RMSNorm => return self.infer_layer_norm(),
            PReLU => self.slope_dims().map(|_| src)?,
            PReLUBackward => {
                self.require_dims([2], &src).and(self.slope_dims())?;
                return Ok(vec![src, self.dims(1)]);
            }
            Dropout => {
                let are_scalars = (1..count).all(|index| volume(&self.dims(index)) == 1);
                require!(are_scalars, "the seed, offset and probability must be one number each")?;
                return Ok(vec![src, src]);
            }
            Quantize | Dequantize | DynamicQuantize | DynamicDequantize => (1..3)
                .try_for_each(|index| self.quantization_dims(index).map(drop))
                .map(|()| src)?,
            SoftMax | LogSoftmax | SoftMaxBackward | LogSoftmaxBackward | GenIndex => {
                self.require_dims(1..count, &src)?;
                let mut statistics = src;
                statistics[dim_of(self.int(Axis), rank)?] = 1;
                return Ok(vec![src, statistics]);
            }
            ReduceL1 | ReduceL2 | ReduceMax | ReduceMean | ReduceMin | ReduceProd | ReduceSum => {
                let (reduced, kept) = (self.reduced_dims()?, self.flag(KeepDims).then_some(1));
                let extent = |dim| if reduced.contains(&dim) { kept } else { Some(src[dim]) };
                (0..rank).filter_map(extent).collect()
            }
            Concat => {
                let (dim, mut joined) = (dim_of(self.int(Axis), rank)?, src);
                for index in 1..count {
                    let mut wanted = src;
                    wanted[dim] = self.dims(index).get(dim).copied().unwrap_or(src[dim]);
                    self.require_dims([index], &wanted)?;
                    joined[dim] = joined[dim].saturating_add(wanted[dim]);
                }
                joined
            }
            Gather => self.sliced_dims()?,
            Scatter => self.require_dims([2], &self.sliced_dims()?).map(|()| src)?,
            TopK => {
                let (dim, k, mut taken) = (dim_of(self.int(Axis), rank)?, self.int(K), src);
                require!(k <= src[dim], "k is {k}, but the axis has only {} values", src[dim])?;
                taken[dim] = k;
                return Ok(vec![taken; 2]);
            }
            Route => {
                require!(rank == 2, "the ids are {}, not tokens by choices", shape_text(&src))?;
                return Ok(vec![to_dims(&[self.int(Groups)])?, to_dims(&[volume(&src)])?, src]);
            }
            GroupedMatMul => self.infer_grouped_matmul()?,
            StaticReshape => self.infer_reshape()?,
            StaticTranspose => gathered(&src, &self.transposition(rank)?),
            MatMul => self.infer_matmul()?,
            ConvolutionBackwardData => self.stated(DstShape)?,
            ConvolutionBackwardWeights | ConvTransposeBackwardWeights => {
                self.stated(WeightsShape)?
            }
            AvgPoolBackward => self.stated(SrcShape)?,
            Convolution
            | ConvTranspose
            | ConvTransposeBackwardData
            | AvgPool
            | MaxPool
            | Interpolate => self.infer_image()?,
            MaxPoolBackward | InterpolateBackward => {
                self.require_dims([1], &self.infer_image()?).map(|()| src)?
            }
            _ => self.require_dims(1..count, &src).map(|()| src)?,
        };
        Ok(vec![dst])
    }

    /// Dims that the inputs do not settle: the output's own, or else an attribute's.
    fn stated(&self, name: Attribute) -> Result<Dims> {
        match (self.outputs[0].known_dims(), self.ints(name)) {
            (Some(dims), _) => Ok(dims),
            (None, []) => {
                Err(unsupported!("it needs {name} as an attribute, or its output's dims"))
            }
            (None, dims) => to_dims(dims),
        }
    }

    pub(super) fn reduced_dims(&self) -> Result<Vec<usize>> {
        if self.inputs.len() > 1 {
            return Err(unsupported!("its axes must be an attribute, to be known when compiling"));
        }
        dims_of(self.ints(Axes), self.dims(0).len())
    }

    /// Which dims of a Gather's output, or of a Scatter's updates, are those of the indices.
    pub(super) fn slices(&self) -> Result<Range<usize>> {
        dim_of(self.int(Axis), self.dims(0).len()).map(|dim| dim..dim + self.dims(1).len())
    }

    /// The data's dims, with those of the indices in the place of the axis.
    fn sliced_dims(&self) -> Result<Dims> {
        let (data, dim) = (self.dims(0), self.slices()?.start);
        to_dims(&[&data[..dim], &self.dims(1), &data[dim + 1..]].concat())
    }

    /// The dims of a PReLU's slope, as it broadcasts to src.
    pub(super) fn slope_dims(&self) -> Result<Dims> {
        let (src, mut slope) = (self.dims(0), self.dims(1));
        if slope.len() == 1 && (self.kind == PReLUBackward || self.flag(PerChannelBroadcast)) {
            slope = along(self.channel_dim(src.len()), slope[0], src.len().max(1));
        }
        require_broadcasts(&slope, &src).map(|()| slope)
    }

    /// The dims, in src's rank, of the scales (input 1) or zero points (input 2) of a Quantize
    /// or its like, whether they are tensors or attributes. Each divides src's.
    pub(super) fn quantization_dims(&self, index: usize) -> Result<Dims> {
        let src = self.dims(0);
        let rank = src.len().max(1);
        let given = match self.inputs.get(index) {
            Some(_) => self.dims(index),
            None => to_dims(&[self.floats(Scales).len().max(1) as i64])?,
        };
        let wanted = match self.text(Qtype) {
            _ if volume(&given) == 1 && (index == 2 || self.text(Qtype) == "per_tensor") => {
                return Ok(along(0, 1, rank));
            }
            "per_tensor" => along(0, 1, rank),
            "per_channel" => {
                dim_of(self.int(Axis), src.len()).map(|it| along(it, src[it], rank))?
            }
            _ => {
                let groups = self.ints(GroupShape);
                let divides = |(&size, dim): (&i64, &i64)| size > 0 && dim % size == 0;
                let fits = groups.len() == src.len() && groups.iter().zip(&src).all(divides);
                require!(fits, "groups of {groups:?} do not divide {}", shape_text(&src))?;
                let counts: Dims = src.iter().zip(groups).map(|(dim, size)| dim / size).collect();
                return self.require_dims([index], &counts).map(|()| counts);
            }
        };
        let (count, needed) = (volume(&given), volume(&wanted));
        let what = if index == 1 { "scales" } else { "zero points" };
        require!(count == needed, "it has {count} {what}, but needs {needed}").map(|()| wanted)
    }

    fn infer_layer_norm(&self) -> Result<Vec<Dims>> {
        let src = self.dims(0);
        let (rows, row) = src.split_at(dim_of(self.int(BeginNormAxis), src.len())?);
        let (rows, first) = (to_dims(rows)?, if self.kind == LayerNormBackward { 4 } else { 1 });
        for index in first..self.inputs.len() {
            let (tensor, given) = (&self.inputs[index], self.dims(index));
            let fits = volume(&given) == volume(row)
                || self.kind == RMSNorm && require_broadcasts(&given, &src).is_ok();
            require!(fits, "input {index} is {tensor}, but a row is {}", shape_text(row))?;
        }
        if self.kind != LayerNormBackward {
            return Ok(vec![src, rows, rows]);
        }
        self.require_dims([1], &src).and(self.require_dims(2..4, &rows))?;
        let gamma = if self.inputs.len() > 4 { self.dims(4) } else { to_dims(row)? };
        Ok(vec![src, gamma, gamma])
    }

    fn infer_reshape(&self) -> Result<Dims> {
        let (src, mut dims) = (self.dims(0), to_dims(self.ints(Shape))?);
        for (dim, extent) in dims.iter_mut().enumerate() {
            if *extent == 0 && self.flag(SpecialZero) {
                *extent = *src.get(dim).ok_or_else(|| invalid!("src has no dim {dim} to copy"))?;
            }
        }
        if let Some(open) = dims.iter().position(|&dim| dim == -1) {
            dims[open] = 1;
            dims[open] = volume(&src).checked_div(volume(&dims)).unwrap_or(-1);
        }
        let fits = dims.iter().all(|&dim| dim >= 0) && volume(&dims) == volume(&src);
        require!(fits, "{} cannot be reshaped to {:?}", shape_text(&src), self.ints(Shape))?;
        Ok(dims)
    }

    /// A MatMul never transposes a vector.
    pub(super) fn is_transposed_operand(&self, index: usize) -> bool {
        self.flag([TransposeA, TransposeB][index]) && self.dims(index).len() > 1
    }

    /// The dims of a MatMul's dst, with a dim of 1 for each operand that is a vector.
    pub(super) fn matmul_dims(&self) -> Result<Dims> {
        let sides = |index| -> Result<(Dims, Dims)> {
            let mut batch = self.dims(index);
            require!(!batch.is_empty(), "input {index} is a scalar")?;
            if batch.len() == 1 {
                batch.insert(index, 1);
            }
            let mut sides = batch.split_off(batch.len() - 2);
            if self.is_transposed_operand(index) {
                sides.reverse();
            }
            Ok((batch, sides))
        };
        let ((a_batch, a), (b_batch, b)) = (sides(0)?, sides(1)?);
        let [src, weights] = [&self.inputs[0], &self.inputs[1]];
        require!(
            a[1] == b[0],
            "{src} has rows of {}, but {weights} has columns of {}",
            a[1],
            b[0]
        )?;
        Ok(broadcast(&a_batch, &b_batch)?.into_iter().chain([a[0], b[1]]).collect())
    }

    fn infer_matmul(&self) -> Result<Dims> {
        let mut dims = self.matmul_dims()?;
        if self.inputs.len() > 2 {
            require_broadcasts(&self.dims(2), &dims)?;
        }
        let rows = dims.len() - 2;
        for index in [1, 0].into_iter().filter(|&index| self.dims(index).len() == 1) {
            dims.remove(rows + index);
        }
        Ok(dims)
    }

    fn infer_grouped_matmul(&self) -> Result<Dims> {
        let [src, weights] = [&self.inputs[0], &self.inputs[1]];
        require!(self.dims(0).len() == 2, "its rows are {src}, but must have 2 dims")?;
        let is_stack = matches!(self.dims(1)[..], [groups, _, _] if groups > 0);
        require!(is_stack, "its weights are {weights}, but must be a stack of 1 or more matrices")?;
        let dims = self.matmul_dims()?;
        self.require_dims([2], &dims[..1]).and(self.require_dims([3], &[dims[0], dims[2]]))?;
        to_dims(&dims[1..])
    }

    /// For an op that makes images of images.
    fn infer_image(&self) -> Result<Dims> {
        let rank = self.dims(0).len();
        require!((3..=5).contains(&rank), "input 0 has {rank} dims, not 3 to 5")?;
        let order = self.data_order(rank);
        let mut dims = gathered(&self.dims(0), &order);
        let spatial = match self.kind {
            Interpolate | InterpolateBackward => {
                let scaled = self.floats(Scales).iter().zip(&dims[2..]);
                let scaled = scaled.map(|(scale, &dim)| (dim as f32 * scale.0) as i64);
                let count = self.ints(Sizes).len() + self.floats(Scales).len();
                require!(count == rank - 2, "it has {count} sizes or scales, not {}", rank - 2)?;
                scaled.chain(self.ints(Sizes).iter().copied()).collect()
            }
            AvgPool | MaxPool | MaxPoolBackward => {
                self.window(&dims[2..], &self.kernel(rank - 2)?)?.1
            }
            _ => {
                require!(self.dims(1).len() == rank, "the weights must have {rank} dims too")?;
                let weights = gathered(&self.dims(1), &self.weights_order(rank));
                let (channels, spatial) = match self.kind {
                    Convolution => (weights[0], self.window(&dims[2..], &weights[2..])?.1),
                    ConvTranspose => {
                        let wide = self.transposed_window(&dims[2..], &weights[2..])?.1;
                        (weights[0].saturating_mul(self.int(Groups)), wide)
                    }
                    _ => (weights[1], self.window(&dims[2..], &weights[2..])?.1),
                };
                dims[1] = channels;
                self.require_dims([2], &[channels]).map(|()| spatial)?
            }
        };
        dims[2..].copy_from_slice(&spatial);
        Ok(gathered(&dims, &inverse(&order)))
    }
}
