//! The RNN quantization attributes, in an int8 RNN and in the reorders that make its tensors.

use super::tensors;
use crate::codegen::{Axis, Element, Expr, Index, Store, View};
use crate::desc::{ArgId, Attr, DataType, Dims, Float, MemoryDesc, RnnWeightsQuantization, arg};
use crate::error::Result;
use crate::ops::{Lowering, Problem, ends};
use crate::plan::MAX_SCALAR_BYTES;
use crate::{require, unsupported};

/// How data is held in an integer tensor: as `scale * value + shift`.
#[derive(Clone, Copy)]
pub(super) struct Coding {
    pub scale: f32,
    pub shift: f32,
}

impl Coding {
    pub fn of(attr: &Attr) -> Self {
        let (scale, shift) = attr.rnn_data.map_or((1.0, 0.0), |it| (it.scale.0, it.shift.0));
        Self { scale, shift }
    }

    pub fn read(self, element: &Element) -> Expr {
        match element.data_type.is_integer() {
            true => (element.load() - self.shift) / self.scale,
            false => element.load(),
        }
    }

    pub fn write(self, element: &Element, value: Expr) -> Store {
        match element.data_type.is_integer() {
            true => element.store(value * self.scale + self.shift),
            false => element.store(value),
        }
    }

    pub fn copy(self, from: &Element, to: &Element) -> Store {
        match from.data_type == to.data_type {
            true => to.store(from.load()),
            false => self.write(to, self.read(from)),
        }
    }
}

/// The attribute for weights of this rank: only a projection's have four dims.
fn attribute<'a>(attr: &'a Attr, weights: &MemoryDesc) -> Option<&'a RnnWeightsQuantization> {
    if weights.rank() == 4 {
        attr.rnn_projection_weights.as_ref()
    } else {
        attr.rnn_weights.as_ref()
    }
}

fn scale_dims(weights: &MemoryDesc, mask: i32) -> Dims {
    let dims = weights.dims.iter().enumerate();
    dims.map(|(bit, &dim)| if mask >> bit & 1 == 1 { dim } else { 1 }).collect()
}

fn check_count(attr: &Attr, weights: &MemoryDesc, name: &str) -> Result<()> {
    let Some(RnnWeightsQuantization { mask, scales }) = attribute(attr, weights) else {
        return Ok(());
    };
    let wanted = scale_dims(weights, *mask).iter().fold(1, |a: i64, &b| a.saturating_mul(b));
    require!(
        scales.len() as i64 == wanted,
        "{name} has {} RNN scales, but their mask {mask} asks for {wanted}",
        scales.len()
    )
}

pub(super) fn check(problem: &Problem) -> Result<()> {
    let ids = [arg::WEIGHTS_LAYER, arg::WEIGHTS_ITER, arg::WEIGHTS_PROJECTION];
    for id in ids.into_iter().filter(|_| tensors::is_int8(problem)) {
        let (Some(weights), name) = (problem.desc(id), tensors::name(id)) else { continue };
        if attribute(&problem.attr, weights).is_some_and(|it| it.mask >> 2 & 1 == 1) {
            return Err(unsupported!("the scales of {name} cannot vary along its input channels"));
        }
        check_count(&problem.attr, weights, &name)?;
    }
    Ok(())
}

/// What real weights were multiplied by.
#[derive(Clone)]
pub(super) enum Scales {
    Common(f32),
    Table(Box<View>),
}

impl Scales {
    /// The scales of the argument `id`, brought to the device if there are several.
    pub fn new(lowering: &mut Lowering, id: ArgId) -> Result<Self> {
        let (attr, weights) = (&lowering.problem.attr, lowering.problem.required(id)?);
        let Some(RnnWeightsQuantization { mask, scales }) = attribute(attr, weights) else {
            return Ok(Self::Common(1.0));
        };
        if let [scale] = scales[..] {
            return Ok(Self::Common(scale.0));
        }
        let slot = upload(lowering, scales)?.slot;
        Ok(Self::Table(View::dense(slot, DataType::F32, &scale_dims(weights, *mask)).into()))
    }

    pub fn at(&self, indices: &[Index]) -> Expr {
        match self {
            Self::Common(scale) => (*scale).into(),
            Self::Table(table) => table.broadcast_at(indices).load(),
        }
    }
}

/// Writes `values` to scratch. They travel as the scalars of launches, a part in each.
fn upload(lowering: &mut Lowering, values: &[Float]) -> Result<View> {
    let room = lowering.target.device.max_parameter_bytes.min(MAX_SCALAR_BYTES);
    let levels = (room / 8).ilog2();
    let (size, place) = (1 << levels, Axis::new(1 << levels));
    let table =
        lowering.scratch(DataType::F32, &[values.len().div_ceil(size) as i64, place.extent])?;
    for (number, part) in values.chunks(size).enumerate() {
        // Negated, since a 0 or a 1 among them would be baked into a kernel of its own.
        let value = |at: usize| Expr::from(-part.get(at).map_or(0.0, |it| it.0));
        let mut choices: Vec<Expr> = (0..size).map(value).collect();
        for level in 0..levels {
            let bit = Expr::from(place / (1 << level) % 2);
            choices = choices.chunks(2).map(|pair| bit.choose(&pair[1], &pair[0])).collect();
        }
        lowering.run([table.at([Index::from(number as i64), place.into()]).store(-&choices[0])])?;
    }
    Ok(table)
}

/// One set of attributes serves all of an RNN's reorders, so dst tells which part applies. Of
/// the tensors of four dims, a projection's weights are the one whose `any` has dim 2 innermost.
fn is_weights(attr: &Attr, dst: &MemoryDesc) -> bool {
    let is_transposed = dst.blocking().is_some_and(|it| it.strides.get(2) == Some(&1));
    let is_projection = dst.rank() == 4 && (is_transposed || attr.rnn_data.is_none());
    dst.data_type == DataType::S8 && (dst.rank() == 5 || is_projection)
}

pub fn check_reorder(problem: &Problem) -> Result<()> {
    let (attr, src, dst) =
        (&problem.attr, problem.required(arg::SRC)?, problem.required(arg::DST)?);
    let (from, to) = (src.data_type, dst.data_type);
    if !matches!(to, DataType::U8 | DataType::S8) || from.is_integer() && from != to {
        return Err(unsupported!("RNN quantization makes u8 or s8 of reals, not {to} of {from}"));
    }
    match dst.rank() {
        _ if is_weights(attr, dst) => check_count(attr, dst, &arg::name(arg::DST)),
        3 | 4 => Ok(()),
        rank => Err(unsupported!("no quantized tensor of an RNN is {to} with {rank} dims")),
    }
}

pub fn lower_reorder(lowering: &mut Lowering) -> Result<()> {
    let (problem, at) = (lowering.problem, lowering.everywhere_in(arg::DST));
    let (src, dst) = (lowering.view(arg::SRC)?.at(&at), lowering.view(arg::DST)?.at(&at));
    let store = if src.data_type == dst.data_type {
        ends::copy(src, dst)
    } else if is_weights(&problem.attr, problem.required(arg::DST)?) {
        dst.store(src.load() * Scales::new(lowering, arg::DST)?.at(&at))
    } else {
        Coding::of(&problem.attr).copy(&src, &dst)
    };
    lowering.run([store])
}
