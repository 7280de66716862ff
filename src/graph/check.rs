//! Holds one op against its kind: the counts and types of its tensors, and its attributes.

use super::Attribute::{self, *};
use super::{LogicalTensor, Op, OpKind, Value};
use crate::desc::{DataType, Float};
use crate::error::{Error, Result};
use crate::require;

/// The most tensors that a Concat joins.
const MAX_REPEATS: usize = 64;

/// The types that a schema's letter stands for. Tensors with one letter have one type.
pub fn types(letter: char) -> Option<&'static [DataType]> {
    use DataType::*;
    Some(match letter {
        'D' => &[F32, Bf16, F16, S32, U8, S8, U4, S4, F8E5m2, F8E4m3],
        'F' | 'G' | 'H' => &[F32, Bf16, F16],
        'N' | 'O' | 'P' => &[F32, Bf16, F16, S32],
        'S' => &[F32, Bf16],
        'Q' => &[U8, S8, F8E5m2, F8E4m3],
        'B' => &[U8, S8],
        'W' => &[U8, S8, U4, S4, F8E5m2, F8E4m3],
        'Y' => &[U8, S8, S32],
        'Z' => &[U8, S8, U4, S4, S32],
        'b' => &[Boolean],
        'f' => &[F32],
        'i' => &[S32],
        'l' => &[S64],
        'u' => &[U8],
        _ => return None,
    })
}

/// The words that an attribute may be, the default first.
pub fn choices(kind: OpKind, name: Attribute) -> &'static [&'static str] {
    match (name, kind) {
        (AccumulationMode, _) => &["strict", "relaxed", "any", "f32", "s32", "f16"],
        (AutoBroadcast, _) => &["numpy", "none"],
        (AutoPad, _) => &["None", "SAME_UPPER", "SAME_LOWER", "VALID"],
        (CoordinateTransformationMode, _) => &["half_pixel", "align_corners"],
        (DataFormat, _) => &["NXC", "NCX"],
        (Mode, OpKind::GELU | OpKind::GELUBackward) => &["gelu_erf", "gelu_tanh"],
        (Mode, OpKind::SoftMax) => &["none", "inf_as_zero"],
        (Mode, _) => &["nearest", "linear", "bilinear", "trilinear"],
        (Qtype, OpKind::DynamicDequantize) => &["per_tensor", "per_channel", "per_group"],
        (Qtype, _) => &["per_tensor", "per_channel"],
        (RoundingType, _) => &["floor", "ceil"],
        (WeightsFormat, _) if kind.is_transposed() => &["XOI", "IOX"],
        (WeightsFormat, _) => &["XIO", "OIX"],
        _ => &[],
    }
}

/// `None` where it is false or empty.
fn default(kind: OpKind, name: Attribute) -> Option<Value> {
    let is_log = matches!(kind, OpKind::LogSoftmax | OpKind::LogSoftmaxBackward);
    Some(match name {
        Beta => Value::Floats(vec![Float(1.0)]),
        Epsilon => Value::Floats(vec![Float(1e-5)]),
        Momentum => Value::Floats(vec![Float(0.5)]),
        Axis if matches!(kind, OpKind::Gather | OpKind::Scatter) => Value::Ints(vec![0]),
        Axis if !is_log && kind != OpKind::TopK => Value::Ints(vec![1]),
        Axis | BeginNormAxis => Value::Ints(vec![-1]),
        Groups | K => Value::Ints(vec![1]),
        KeepStats | PerChannelBroadcast | UseAffine | UseDst => Value::Flag(true),
        _ => Value::Text(choices(kind, name).first()?.to_string()),
    })
}

impl Op {
    /// The op with its defaults filled in, if it is well formed. Shapes are not looked at.
    pub fn checked(mut self) -> Result<Self> {
        if self.kind == OpKind::Wildcard {
            return Ok(self);
        }
        let schema = self.kind.schema();
        for &name in schema.optional {
            if let Some(value) = default(self.kind, name) {
                self.attributes.entry(name).or_insert(value);
            }
        }
        let mut bound = Vec::new();
        check_tensors("input", schema.inputs, &self.inputs, &mut bound)
            .and_then(|()| check_tensors("output", schema.outputs, &self.outputs, &mut bound))
            .and_then(|()| self.check_attributes())
            .and_then(|()| self.check_combination())
            .map_err(|error| self.blame(error, Error::InvalidOp))?;
        Ok(self)
    }

    fn check_attributes(&self) -> Result<()> {
        let schema = self.kind.schema();
        for name in schema.required {
            require!(self.attributes.contains_key(name), "the attribute {name} is missing")?;
        }
        for (name, value) in &self.attributes {
            let is_known = schema.required.contains(name) || schema.optional.contains(name);
            require!(is_known, "this kind of op has no attribute {name}")?;
            require!(name.holds(value), "the attribute {name} has the wrong kind of value")?;
            if let Value::Text(text) = value {
                let choices = choices(self.kind, *name);
                require!(choices.contains(&&**text), "{name} is {text:?}, not one of {choices:?}")?;
            }
        }
        let is_negative = |name| self.ints(name).iter().any(|&pad| pad < 0);
        require!(!is_negative(PadsBegin) && !is_negative(PadsEnd), "padding cannot be negative")
    }

    /// The rules that tie several tensors or attributes together.
    fn check_combination(&self) -> Result<()> {
        use {DataType::*, OpKind::*};
        let src = self.inputs[0].data_type;
        let dst = self.outputs.first().map_or(src, |dst| dst.data_type);
        let has_statistics = self.outputs.len() == 3;
        let is_bf16 = |tensor: &LogicalTensor| tensor.data_type == Bf16;
        let mixes_bf16 = src != Bf16 && self.inputs.iter().chain(&self.outputs).any(is_bf16);
        match self.kind {
            GroupedMatMul | MatMul | SoftMaxBackward => {
                require!(dst == src || dst == F32, "{src} cannot give {dst}")
            }
            SoftMax => require!(dst == src || dst == F32 || src == F32, "{src} cannot give {dst}"),
            Route => {
                require!(self.int(Groups) > 0, "groups is {}, not 1 or more", self.int(Groups))
            }
            TopK => require!(self.int(K) > 0, "k is {}, not 1 or more", self.int(K)),
            TypeCast => require!((src == F32) != (dst == F32), "one side alone must be f32"),
            BatchNormForwardTraining
            | BatchNormInference
            | BatchNormTrainingBackward
            | GroupNorm
            | LayerNorm
            | LayerNormBackward
            | RMSNorm
                if mixes_bf16 =>
            {
                require!(false, "its src is {src}, so no other tensor can be bf16")
            }
            GroupNorm | LayerNorm => {
                require!(has_statistics || !self.flag(KeepStats), "keep_stats needs 3 outputs")
            }
            LayerNormBackward => {
                require!(has_statistics || !self.flag(UseAffine), "use_affine needs 3 outputs")
            }
            Interpolate | InterpolateBackward => require!(
                self.ints(Sizes).is_empty() != self.floats(Scales).is_empty(),
                "it takes either sizes or scales"
            ),
            MaxPool | MaxPoolBackward => require!(
                [0, self.ints(Kernel).len()].contains(&self.ints(Dilations).len()),
                "dilations and kernel differ in length"
            ),
            Quantize | Dequantize => {
                let (scales, zps) = (self.floats(Scales).len(), self.ints(Zps).len());
                let is_one = self.text(Qtype) == "per_tensor";
                require!(scales == 1 || !is_one, "per_tensor takes one scale, not {scales}")?;
                require!(zps == 0 || zps == scales, "it has {zps} zps for {scales} scales")?;
                require!(zps == 0 || src == F32 || src.is_integer(), "{src} has no zero points")
            }
            DynamicDequantize => {
                require!(self.inputs.len() == 2 || src.is_integer(), "{src} has no zero points")
            }
            _ => Ok(()),
        }
    }
}

/// `bound` has the type that each letter so far has taken.
fn check_tensors(
    role: &str,
    schema: &str,
    tensors: &[LogicalTensor],
    bound: &mut Vec<(char, DataType)>,
) -> Result<()> {
    let count = tensors.len();
    let mut counts = Vec::new();
    let mut letters = Vec::new();
    for symbol in schema.chars().chain(['|']) {
        match symbol {
            '|' => counts.push(letters.len()),
            '*' => letters.resize(count.clamp(1, MAX_REPEATS), letters[0]),
            letter => letters.push(letter),
        }
    }
    let allowed = || Vec::from_iter(counts.iter().map(usize::to_string)).join(" or ");
    require!(counts.contains(&count), "it has {count} {role}s, not {}", allowed())?;
    for (index, (&letter, tensor)) in letters.iter().zip(tensors).enumerate() {
        let Some(types) = types(letter) else { continue };
        let earlier = bound.iter().find(|pair| pair.0 == letter).map(|pair| [pair.1]);
        let types = earlier.as_ref().map_or(types, |earlier| earlier);
        let names = || Vec::from_iter(types.iter().map(|it| it.name())).join(" or ");
        let own = tensor.data_type;
        require!(types.contains(&own), "{role} {index} is {own}, not {}", names())?;
        bound.push((letter, own));
    }
    Ok(())
}
