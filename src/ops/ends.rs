//! What the primitives with one src and one dst share: their ids, checks and layouts.

use std::ops::RangeInclusive;

use super::{Accepted, Lowering, Problem, describe, indices, layout, spatial_letters};
use crate::codegen::{Axis, Element, Expr, Index, Store};
use crate::desc::{ArgId, DataType, MemoryDesc, arg, dims_text};
use crate::error::Result;
use crate::{invalid, require, unsupported};

/// The ids under which a pass has src and dst, or their gradients.
#[derive(Clone, Copy)]
pub struct Ends {
    pub src: ArgId,
    pub dst: ArgId,
}

impl Ends {
    pub fn of(problem: &Problem) -> Self {
        match problem.propagation.is_backward() {
            true => Self { src: arg::DIFF_SRC, dst: arg::DIFF_DST },
            false => Self { src: arg::SRC, dst: arg::DST },
        }
    }

    pub fn dims(self, problem: &Problem) -> [&[i64]; 2] {
        [self.src, self.dst].map(|id| dims(problem, id))
    }

    pub fn describe(self, problem: &Problem) -> Vec<String> {
        labelled(problem, &[("src", self.src), ("dst", self.dst)])
    }

    /// Checks that both have one batch and one set of channels, and 1 to 3 spatial dims.
    pub fn require_images(self, problem: &Problem) -> Result<()> {
        require_rank(problem, self.src, 3..=5)?;
        let [src, dst] = self.dims(problem);
        require_rank(problem, self.dst, src.len()..=src.len())?;
        require!(
            src[..2] == dst[..2],
            "{} is {} and {} is {}, but their batch and channels must be equal",
            arg::name(self.src),
            dims_text(src),
            arg::name(self.dst),
            dims_text(dst)
        )
    }

    /// Gives the output the input's order. A diff_dst of `any` follows the forward pass.
    pub fn resolve_layouts(self, problem: &mut Problem) -> Result<()> {
        if !problem.propagation.is_backward() {
            require_layout(problem, self.src)?;
            return order_like(problem, self.dst, self.src);
        }
        let model = hinted(problem, arg::DST).unwrap_or(problem.required(self.src)?).clone();
        problem.resolve_any(self.dst, |open| layout::like(open, &model))?;
        order_like(problem, self.src, self.dst)
    }
}

impl Lowering<'_> {
    /// Indices that run over the whole of an argument.
    pub(super) fn everywhere_in(&self, id: ArgId) -> Vec<Index> {
        indices(&self.axes_of(id))
    }

    /// An axis for each dim of an argument. Those of run-time dims are open.
    pub(super) fn axes_of(&self, id: ArgId) -> Vec<Axis> {
        let open_dims = self.problem.argument(id).map_or(0, |argument| argument.open_dims);
        let dims = dims(self.problem, id).iter().enumerate();
        dims.map(|(dim, &extent)| Axis::open_if(open_dims >> dim & 1 == 1, extent)).collect()
    }

    /// An argument's element, as a real.
    pub(super) fn read(&self, id: ArgId, at: &[Index]) -> Result<Expr> {
        Ok(self.view(id)?.at(at).load().real())
    }

    /// `result` times src's scale. That is what the scale means for softmax and normalization.
    pub(super) fn times_src_scale(&self, result: Expr, at: &[Index]) -> Expr {
        self.scale(arg::SRC, at).into_iter().fold(result, |result, scale| result * scale)
    }
}

/// An argument's dims: none where it is absent.
pub fn dims(problem: &Problem, id: ArgId) -> &[i64] {
    problem.desc(id).map_or(&[], |desc| &desc.dims)
}

/// A tensor of the forward pass that a backward one was created with.
pub fn hinted(problem: &Problem, id: ArgId) -> Option<&MemoryDesc> {
    problem.hint.as_ref()?.desc(id)
}

pub fn require_rank(problem: &Problem, id: ArgId, ranks: RangeInclusive<usize>) -> Result<()> {
    let (rank, min, max) = (problem.required(id)?.rank(), ranks.start(), ranks.end());
    let wanted = || if min == max { min.to_string() } else { format!("{min} to {max}") };
    require!(ranks.contains(&rank), "{} has {rank} dims, not {}", arg::name(id), wanted())
}

pub fn require_same_dims(problem: &Problem, id: ArgId, model: ArgId) -> Result<()> {
    let (own, wanted) = (&problem.required(id)?.dims, &problem.required(model)?.dims);
    require!(
        own == wanted,
        "{} is {} and {} is {}, but their dims must be equal",
        arg::name(id),
        dims_text(own),
        arg::name(model),
        dims_text(wanted)
    )
}

/// Checks that each dim of `id` is that of `full`, or 1.
pub fn require_broadcasts(problem: &Problem, id: ArgId, full: ArgId) -> Result<()> {
    let (own, wanted) = (&problem.required(id)?.dims, &problem.required(full)?.dims);
    require!(
        own.len() == wanted.len() && own.iter().zip(wanted).all(|(&a, &b)| a == 1 || a == b),
        "{} is {} and {} is {}, but each dim of the first must be that of the second, or 1",
        arg::name(id),
        dims_text(own),
        arg::name(full),
        dims_text(wanted)
    )
}

pub fn require_layout(problem: &Problem, id: ArgId) -> Result<()> {
    require!(!problem.required(id)?.is_any(), "the layout of {} cannot be any", arg::name(id))
}

/// `axis` as the number of one of the dims of `id`.
pub fn checked_axis(problem: &Problem, id: ArgId, axis: i32) -> Result<usize> {
    let rank = problem.required(id)?.rank();
    let dim = usize::try_from(axis).ok().filter(|&dim| dim < rank);
    dim.ok_or_else(|| invalid!("the axis is {axis}, but {} has {rank} dims", arg::name(id)))
}

/// Resolves `id` to a dense tensor with the order and blocks of `model`.
pub fn order_like(problem: &mut Problem, id: ArgId, model: ArgId) -> Result<()> {
    let model = problem.required(model)?.clone();
    problem.resolve_any(id, |open| layout::like(open, &model))
}

/// Checks that `id` has the dims of `model`, and resolves it to the very same layout, gaps and
/// all, so that one memory object can serve as both. An offset is not copied: callers allocate a
/// descriptor's size, which leaves it out.
pub fn mirror(problem: &mut Problem, id: ArgId, model: ArgId) -> Result<()> {
    require_same_dims(problem, id, model)?;
    let model = problem.required(model)?.clone();
    let can_be_copied = model.offset == 0
        && model.blocking().is_some_and(|blocking| !blocking.strides.contains(&0));
    problem.resolve_any(id, |open| match can_be_copied {
        true => Ok(MemoryDesc { data_type: open.data_type, ..model }),
        false => layout::like(open, &model),
    })
}

/// Resolves a primitive whose tensors all have one shape. A backward pass has the forward
/// pass's `data` beside the two gradients.
pub fn resolve_same_shapes(problem: &mut Problem, data: ArgId) -> Result<()> {
    if !problem.propagation.is_backward() {
        require_layout(problem, arg::SRC)?;
        return mirror(problem, arg::DST, arg::SRC);
    }
    let model = hinted(problem, data).unwrap_or(problem.required(arg::DIFF_DST)?).clone();
    problem.resolve_any(data, |open| layout::like(open, &model))?;
    mirror(problem, arg::DIFF_DST, data)?;
    mirror(problem, arg::DIFF_SRC, data)
}

/// The workspace of a pass whose own layout for it is `own`. A backward pass reads what its
/// forward pass wrote, so it takes that one's layout.
pub fn workspace(problem: &Problem, own: MemoryDesc) -> Result<MemoryDesc> {
    let Some(hint) = &problem.hint else {
        return Ok(problem.desc(arg::WORKSPACE).cloned().unwrap_or(own));
    };
    let fits = |it: &&MemoryDesc| it.dims == own.dims && it.data_type == own.data_type;
    hint.desc(arg::WORKSPACE).filter(fits).cloned().ok_or_else(|| {
        unsupported!("hint_fwd_pd must be this primitive's forward training, for its workspace")
    })
}

/// Post-ops on a forward pass, and nothing on a backward one.
pub fn forward_post_ops(problem: &Problem) -> Accepted {
    Accepted { post_ops: !problem.propagation.is_backward(), ..Accepted::default() }
}

/// The type that the problem's arithmetic is done in.
pub fn real_type(problem: &Problem) -> DataType {
    let is_double = problem.arguments.iter().any(|it| it.desc.data_type == DataType::F64);
    if is_double { DataType::F64 } else { DataType::F32 }
}

/// Converts an element. Within a type it moves bits where an integer has that width, which keeps
/// subnormal numbers and spares the narrow floats their conversions.
pub fn copy(from: Element, to: Element) -> Store {
    let data_type = match from.data_type.bits() {
        _ if from.data_type != to.data_type => return to.store(from.load()),
        4 => DataType::U4,
        8 => DataType::U8,
        32 => DataType::S32,
        64 => DataType::S64,
        _ => from.data_type,
    };
    Element { data_type, ..to }.store(Element { data_type, ..from }.load())
}

/// The verbose words for those of `tensors` that are present.
pub fn labelled(problem: &Problem, tensors: &[(&str, ArgId)]) -> Vec<String> {
    let present = tensors.iter().filter(|(_, id)| problem.desc(*id).is_some());
    present.map(|&(label, id)| describe::tensor(problem, label, id)).collect()
}

/// Such as `mb2ic3ih4iw5`.
pub fn image_shape(dims: &[i64]) -> String {
    let spatial = spatial_letters(dims.len() - 2).zip(&dims[2..]);
    let spatial: String = spatial.map(|(letter, extent)| format!("i{letter}{extent}")).collect();
    format!("mb{}ic{}{spatial}", dims[0], dims[1])
}

/// Those of `axes` along which a tensor of `dims` has one element.
pub fn collapsed(axes: &[Axis], dims: &[i64]) -> Vec<Axis> {
    axes.iter().zip(dims).filter(|(_, dim)| **dim == 1).map(|(&axis, _)| axis).collect()
}
