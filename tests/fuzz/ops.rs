//! One op of any kind, with tensors and attributes that have a good chance to suit it.

use dnnl::desc::{DataType, Dims, Float};
use dnnl::graph::Attribute::{self, *};
use dnnl::graph::OpKind::{self, *};
use dnnl::graph::{Layout, LogicalTensor, Op, Property, Value, check};

use crate::draw::Draw;

/// For a gradient of a window: the forward op, and which of its tensors the gradient has, with
/// its output last. The forward op's inputs are numbered from 1, and its output is 0.
pub fn forward_of(kind: OpKind) -> Option<(OpKind, &'static [usize])> {
    Some(match kind {
        AvgPoolBackward => (AvgPool, &[0, 1]),
        MaxPoolBackward => (MaxPool, &[1, 0, 1]),
        InterpolateBackward => (Interpolate, &[1, 0, 1]),
        ConvolutionBackwardData => (Convolution, &[0, 2, 1]),
        ConvolutionBackwardWeights => (Convolution, &[1, 0, 2]),
        ConvTransposeBackwardData => (ConvTranspose, &[0, 2, 1]),
        ConvTransposeBackwardWeights => (ConvTranspose, &[1, 0, 2]),
        _ => return None,
    })
}

/// A tensor with no id yet.
pub fn tensor(draw: &mut Draw, dims: &[i64], data_type: DataType) -> LogicalTensor {
    let dims = Dims::from_iter(dims.iter().take(12).map(|&dim| draw.near(dim)));
    let layout = match draw.rng.u8(0..8) {
        0 | 1 => Layout::Strided(draw.strides(&dims).into_iter().map(|it| draw.near(it)).collect()),
        2 if draw.is_wild() => Layout::Opaque(1),
        _ => Layout::Any,
    };
    let can_be_on_host =
        dims.is_empty() && matches!(data_type, DataType::F32 | DataType::S32 | DataType::S64);
    let property = draw.pick(&Property::ALL[..if can_be_on_host { 4 } else { 3 }]);
    LogicalTensor { id: 0, data_type, dims: Some(dims), layout, property }
}

/// The types of the tensors that `schema` lists, or of as many as it needs.
pub fn types(draw: &mut Draw, schema: &str, bound: &mut Vec<(char, DataType)>) -> Vec<DataType> {
    let parts = Vec::from_iter(schema.split('|'));
    let count = if draw.chance(0.5) { parts.len() } else { draw.rng.usize(1..=parts.len()) };
    let letters = parts[..count].concat().replace('*', &"F".repeat(draw.pick(&[0, 1, 2, 3, 63])));
    let data_type = |letter: char| {
        let allowed = check::types(letter).unwrap_or(&[DataType::F32]);
        let known = bound.iter().find(|pair| pair.0 == letter || draw.chance(0.6));
        let own = bound.iter().find(|pair| pair.0 == letter).or(known).map(|pair| pair.1);
        bound.push((
            letter,
            own.filter(|it| allowed.contains(it)).unwrap_or_else(|| draw.pick(allowed)),
        ));
        bound[bound.len() - 1].1
    };
    letters.chars().map(data_type).collect()
}

pub fn set_attributes(draw: &mut Draw, op: &mut Op, src: &[i64]) {
    let schema = op.kind.schema();
    // Words come last among the attributes, and the lists depend on them.
    let mut names = [schema.required, schema.optional].concat();
    names.sort_unstable_by(|a, b| b.cmp(a));
    for name in names {
        let is_stretch = name == Scales && op.kind == Interpolate;
        let is_needed = schema.required.contains(&name) || matches!(name, Axis | GroupShape);
        if if is_stretch { op.ints(Sizes).is_empty() } else { is_needed || draw.chance(0.6) } {
            let value = value(draw, op, name, src);
            op.attributes.insert(name, value);
        }
    }
    if op.floats(Scales).len() > 1 && !op.ints(Zps).is_empty() {
        op.attributes.insert(Zps, Value::Ints(vec![op.int(Zps); op.floats(Scales).len()]));
    }
}

/// The extent of src along the op's axis.
fn along_axis(op: &Op, src: &[i64]) -> i64 {
    src.get(op.int(Axis).rem_euclid(src.len().max(1) as i64) as usize).copied().unwrap_or(1)
}

fn channels(op: &Op, src: &[i64]) -> i64 {
    if op.text(DataFormat) == "NCX" { src.get(1) } else { src.last() }.copied().unwrap_or(1)
}

fn value(draw: &mut Draw, op: &Op, name: Attribute, src: &[i64]) -> Value {
    let (rank, spatial) = (src.len() as i64, src.len().saturating_sub(2));
    let mut steps = |usual: std::ops::RangeInclusive<i64>| {
        Vec::from_iter((0..spatial).map(|_| draw.step(usual.clone())))
    };
    let mut ints = match name {
        Strides | Kernel => steps(1..=3),
        Dilations => steps(1..=2),
        PadsBegin | PadsEnd | OutputPadding => steps(0..=1),
        Sizes => (0..spatial).map(|_| draw.extent()).collect(),
        Axis | BeginNormAxis => {
            vec![if draw.chance(0.6) { -1 } else { draw.rng.i64(-rank..=rank) }]
        }
        Groups => vec![draw.divisor(channels(op, src))],
        K => vec![draw.rng.i64(1..=along_axis(op, src).max(1))],
        Axes => (0..rank).filter(|_| draw.chance(0.5)).collect(),
        Order => draw.permutation(src.len()).into_iter().map(|dim| dim as i64).collect(),
        GroupShape => src.iter().map(|&dim| draw.divisor(dim)).collect(),
        Zps => vec![draw.rng.i64(0..3)],
        Shape => {
            let kept = draw.rng.usize(..=src.len());
            [&src[..kept], draw.pick(&[&[-1][..], &[1, -1], &[-1, 2], &[0, -1]])].concat()
        }
        Scales => {
            let per_channel = if op.text(Qtype) == "per_channel" { along_axis(op, src) } else { 1 };
            let count =
                if op.kind == Interpolate { spatial } else { per_channel.clamp(0, 300) as usize };
            return Value::Floats((0..count).map(|_| Float(draw.float().0 + 0.25)).collect());
        }
        _ if name < Axis => return Value::Floats(vec![draw.float()]),
        _ if name < ExcludePad => Vec::new(),
        _ if name < AutoBroadcast => return Value::Flag(draw.chance(0.5)),
        _ => return Value::Text(draw.pick(check::choices(op.kind, name)).into()),
    };
    ints.iter_mut().for_each(|it| *it = draw.near(*it));
    if draw.is_wild() {
        ints.resize(draw.pick(&[0, 1, 4, 13]), 1);
    }
    Value::Ints(ints)
}

/// The dims of an input after the first, whose own are `src`.
pub fn input_dims(draw: &mut Draw, op: &Op, index: usize, src: &[i64]) -> Vec<i64> {
    let rank = src.len();
    let (rows, row) = src.split_at(match op.attributes.contains_key(&BeginNormAxis) {
        true => op.int(BeginNormAxis).rem_euclid(rank.max(1) as i64) as usize,
        false => rank.saturating_sub(1),
    });
    match (op.kind, index) {
        (MatMul, 1) if rank >= 2 => {
            let mut sides = [src[rank - 1 - usize::from(op.flag(TransposeA))], draw.extent()];
            sides.rotate_left(op.flag(TransposeB).into());
            let batch = [&draw.within(&src[..rank - 2])[..], &sides].concat();
            if draw.chance(0.05) { sides[..1].to_vec() } else { batch }
        }
        (MatMul, 1) => [src, &[draw.extent()]].concat(),
        (MatMul | Dropout, _) => vec![1; draw.rng.usize(0..2)],
        (GroupedMatMul, 1) => {
            let mut sides = [src.last().copied().unwrap_or(1), draw.extent()];
            sides.rotate_left(op.flag(TransposeB).into());
            [&[draw.extent()], &sides[..]].concat()
        }
        (GroupedMatMul, _) => {
            let weights = op.inputs[1].dims.unwrap_or_default();
            let dims = [0, 2 - usize::from(op.flag(TransposeB))];
            dims[..index - 1].iter().filter_map(|&dim| weights.get(dim).copied()).collect()
        }
        (Gather | Scatter, 1) => draw.dims(0..=2).to_vec(),
        (Scatter, _) if rank > 0 => {
            let dim = op.int(Axis).rem_euclid(rank as i64) as usize;
            [&src[..dim], &op.inputs[1].dims.unwrap_or_default(), &src[dim + 1..]].concat()
        }
        (Convolution | ConvTranspose, 1) => {
            let (groups, inputs, outputs) =
                (op.int(Groups).max(1), channels(op, src), draw.extent());
            let mut dims = if op.kind == Convolution {
                vec![outputs.saturating_mul(groups), inputs / groups]
            } else {
                vec![outputs, inputs]
            };
            let format = op.text(WeightsFormat);
            dims.rotate_left(
                (format.contains("IO") || format.is_empty() && op.kind == Convolution).into(),
            );
            dims.extend((2..rank).map(|_| draw.step(1..=3)));
            dims.rotate_left(if format.ends_with('X') { 0 } else { 2 });
            dims
        }
        (Convolution | ConvTranspose, _) => {
            let weights = op.inputs[1].dims.unwrap_or_default();
            vec![draw.pick(&weights)]
        }
        (BatchNormTrainingBackward | LayerNormBackward, 1) | (PReLUBackward, 2) => src.to_vec(),
        (LayerNormBackward, 2 | 3) => rows.to_vec(),
        (LayerNorm | LayerNormBackward | RMSNorm, _) => row.to_vec(),
        (
            BiasAdd
            | BatchNormInference
            | BatchNormForwardTraining
            | BatchNormTrainingBackward
            | GroupNorm,
            _,
        ) => vec![channels(op, src)],
        (DynamicQuantize | DynamicDequantize, _) => match op.text(Qtype) {
            "per_group" => {
                src.iter().zip(op.ints(GroupShape)).map(|(dim, &size)| dim / size.max(1)).collect()
            }
            "per_channel" => vec![along_axis(op, src)],
            _ => vec![1],
        },
        _ if op.attributes.contains_key(&AutoBroadcast)
            || matches!(op.kind, PReLU | PReLUBackward) =>
        {
            let (part, grown) =
                (draw.within(src), src.iter().map(|&dim| if dim == 1 { 3 } else { dim }));
            draw.pick(&[part.to_vec(), part[rank / 2..].to_vec(), grown.collect(), Vec::new()])
        }
        _ => src.to_vec(),
    }
}
