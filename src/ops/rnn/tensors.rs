//! An RNN's tensors: their names, and the rules for their shapes, types and layouts.

use super::{Cell, Direction, Rnn};
use crate::desc::{ArgId, DataType, MemoryDesc, arg, dims_text};
use crate::error::Result;
use crate::ops::{Problem, Propagation, Usage, ends, layout};
use crate::{invalid, require, unsupported};

/// A plan lists the launches of every layer, so this bounds its size.
const MAX_LAYERS: i64 = 1 << 10;

/// Each tensor's name, and a letter for each of its dims: see [`Shape::dim`].
const TENSORS: [(ArgId, &str, &str); 12] = [
    (arg::SRC_LAYER, "src_layer", "tnx"),
    (arg::SRC_ITER, "src_iter", "ldnf"),
    (arg::SRC_ITER_C, "src_iter_c", "ldnh"),
    (arg::AUGRU_ATTENTION, "attention", "tn1"),
    (arg::WEIGHTS_LAYER, "weights_layer", "ldxgh"),
    (arg::WEIGHTS_ITER, "weights_iter", "ldfgh"),
    (arg::WEIGHTS_PEEPHOLE, "weights_peephole", "ld3h"),
    (arg::WEIGHTS_PROJECTION, "weights_projection", "ldhs"),
    (arg::BIAS, "bias", "ldbh"),
    (arg::DST_LAYER, "dst_layer", "tny"),
    (arg::DST_ITER, "dst_iter", "ldns"),
    (arg::DST_ITER_C, "dst_iter_c", "ldnh"),
];

const GRADIENT_OFFSET: ArgId = arg::DIFF_SRC - arg::SRC;

pub const fn gradient(id: ArgId) -> ArgId {
    id + GRADIENT_OFFSET
}

/// The tensor itself, or the one that it is the gradient of.
fn primal(id: ArgId) -> ArgId {
    id % GRADIENT_OFFSET
}

/// As the C functions call it.
pub(super) fn name(id: ArgId) -> String {
    let prefix = if id == primal(id) { "" } else { "diff_" };
    let entry = TENSORS.iter().find(|entry| entry.0 == primal(id));
    entry.map_or_else(|| arg::name(id), |entry| format!("{prefix}{}", entry.1))
}

pub(super) fn is_int8(problem: &Problem) -> bool {
    problem.desc(arg::WEIGHTS_LAYER).is_some_and(|weights| weights.data_type == DataType::S8)
}

pub fn usage(id: ArgId, propagation: Propagation) -> Usage {
    let is_result = (arg::DST_LAYER..=arg::DST_ITER_C).contains(&primal(id));
    let is_written =
        if propagation.is_backward() { id != primal(id) && !is_result } else { is_result };
    if is_written { Usage::Output } else { Usage::Input }
}

#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub layers: i64,
    pub directions: i64,
    pub steps: i64,
    pub batch: i64,
    /// The channels of what a layer reads.
    pub input: i64,
    /// The channels of a gate.
    pub hidden: i64,
    /// The channels of what a cell gives: `hidden`, unless it is projected.
    pub state: i64,
    /// The channels of the state before the first step: `state`, unless that is the only step.
    pub first_state: i64,
    pub has_projection: bool,
    /// What states are kept in, and so the type of each GEMM's operand.
    pub data_type: DataType,
}

fn required(problem: &Problem, id: ArgId) -> Result<&MemoryDesc> {
    let desc = problem.desc(id);
    desc.ok_or_else(|| invalid!("{} is required, but its descriptor is empty", name(id)))
}

fn with_rank(problem: &Problem, id: ArgId, rank: usize) -> Result<&MemoryDesc> {
    let desc = required(problem, id)?;
    require!(desc.rank() == rank, "{} has {} dims, not {rank}", name(id), desc.rank())?;
    Ok(desc)
}

impl Shape {
    pub fn of(problem: &Problem) -> Result<Self> {
        let src = with_rank(problem, arg::SRC_LAYER, 3)?;
        let weights = &with_rank(problem, arg::WEIGHTS_LAYER, 5)?.dims;
        let has_projection = problem.desc(arg::WEIGHTS_PROJECTION).is_some();
        Ok(Self {
            layers: weights[0],
            directions: weights[1],
            steps: src.dims[0],
            batch: src.dims[1],
            input: src.dims[2],
            hidden: weights[4],
            state: match has_projection {
                true => with_rank(problem, arg::WEIGHTS_PROJECTION, 4)?.dims[3],
                false => weights[4],
            },
            first_state: with_rank(problem, arg::WEIGHTS_ITER, 5)?.dims[2],
            has_projection,
            data_type: src.data_type,
        })
    }

    /// The extent that a letter of [`TENSORS`] stands for, and what that is.
    fn dim(&self, rnn: &Rnn, letter: char) -> (i64, &'static str) {
        match letter {
            'l' => (self.layers, "the layers of weights_layer"),
            'd' => (rnn.direction.count(), "the number of directions"),
            't' => (self.steps, "the time steps of src_layer"),
            'n' => (self.batch, "the batch of src_layer"),
            'x' => (self.input, "the channels of src_layer"),
            'f' => (self.first_state, "the input channels of weights_iter"),
            'g' => (rnn.cell.gates(), "the cell's gates"),
            'b' => (rnn.cell.biases(), "the cell's biases"),
            'h' => (self.hidden, "the output channels of weights_layer"),
            'y' if rnn.direction == Direction::Concat => {
                (self.state.saturating_mul(2), "the channels of both directions' states")
            }
            'y' | 's' => (self.state, "the channels of the state"),
            '3' => (3, "the gates that have a peephole"),
            _ => (1, "one value for each sample"),
        }
    }
}

/// Checks every tensor, and gives each `any` a layout.
pub(super) fn resolve(rnn: &Rnn, problem: &mut Problem) -> Result<Shape> {
    check_presence(rnn.cell, problem)?;
    check_types(problem)?;
    let shape = Shape::of(problem)?;
    for (id, _, letters) in TENSORS {
        for id in [id, gradient(id)] {
            if problem.desc(id).is_some() {
                check_dims(rnn, &shape, problem, id, letters)?;
                resolve_layout(problem, id)?;
            }
        }
    }
    check_stacking(rnn.cell, &shape)?;
    Ok(shape)
}

fn check_presence(cell: Cell, problem: &Problem) -> Result<()> {
    let attention = cell.has_attention().then_some(arg::AUGRU_ATTENTION);
    let needed = [arg::SRC_LAYER, arg::WEIGHTS_LAYER, arg::WEIGHTS_ITER, arg::DST_LAYER];
    needed.into_iter().chain(attention).try_for_each(|id| required(problem, id).map(drop))?;
    let mut pairs = Vec::new();
    if cell == Cell::Lstm {
        pairs.extend([(arg::SRC_ITER, arg::SRC_ITER_C), (arg::DST_ITER, arg::DST_ITER_C)]);
    }
    if problem.propagation.is_backward() {
        pairs.extend(TENSORS.map(|(id, ..)| (id, gradient(id))));
    }
    pairs.into_iter().try_for_each(|(one, other)| {
        require!(
            problem.desc(one).is_some() == problem.desc(other).is_some(),
            "{} and {} must both be given, or neither",
            name(one),
            name(other)
        )
    })
}

fn check_types(problem: &Problem) -> Result<()> {
    use DataType::{Bf16, F16, F32, S8, U8};
    let is_int8 = is_int8(problem);
    if is_int8 && problem.propagation != Propagation::ForwardInference {
        return Err(unsupported!("weights_layer is s8, which is for forward_inference alone"));
    }
    for argument in problem.arguments.iter().filter(|argument| argument.id != arg::WORKSPACE) {
        let allowed: &[DataType] = match argument.id {
            _ if !is_int8 => &[F32, F16, Bf16],
            arg::WEIGHTS_LAYER | arg::WEIGHTS_ITER | arg::WEIGHTS_PROJECTION => &[S8],
            arg::SRC_LAYER => &[U8, S8],
            arg::SRC_ITER | arg::DST_LAYER | arg::DST_ITER => &[U8, S8, F32, F16, Bf16],
            _ => &[F32, F16, Bf16],
        };
        if !allowed.contains(&argument.desc.data_type) {
            let allowed: Vec<_> = allowed.iter().map(|data_type| data_type.name()).collect();
            return Err(unsupported!(
                "{} is {}, but with weights_layer of {} it must be one of {}",
                name(argument.id),
                argument.desc.data_type,
                required(problem, arg::WEIGHTS_LAYER)?.data_type,
                allowed.join(", ")
            ));
        }
    }
    Ok(())
}

fn check_dims(rnn: &Rnn, shape: &Shape, problem: &Problem, id: ArgId, letters: &str) -> Result<()> {
    let dims = &with_rank(problem, id, letters.len())?.dims;
    letters.chars().enumerate().try_for_each(|(dim, letter)| {
        let (extent, meaning) = shape.dim(rnn, letter);
        require!(
            dims[dim] == extent,
            "{} is {}, but its dim {dim} must be {extent}, {meaning}",
            name(id),
            dims_text(dims)
        )
    })
}

/// A cell's state goes to the next step and the next layer, whose weights must take it.
fn check_stacking(cell: Cell, shape: &Shape) -> Result<()> {
    let Shape { layers, steps, input, state, first_state, .. } = *shape;
    require!(
        layers <= 1 || input == state,
        "src_layer has {input} channels, but with {layers} layers it must have the state's {state}"
    )?;
    require!(
        first_state == state || steps <= 1 && matches!(cell, Cell::Vanilla | Cell::Lstm),
        "weights_iter has {first_state} input channels, but must have the state's {state}"
    )?;
    if layers > MAX_LAYERS {
        return Err(unsupported!("{layers} layers are past the limit of {MAX_LAYERS}"));
    }
    Ok(())
}

/// Inference has the summed dim of its weights innermost, where tensor cores read every type.
/// Training has one layout for both passes and the gradients, so that it needs no reorder.
fn resolve_layout(problem: &mut Problem, id: ArgId) -> Result<()> {
    let is_operand = [arg::WEIGHTS_LAYER, arg::WEIGHTS_ITER, arg::WEIGHTS_PROJECTION].contains(&id);
    if is_operand && problem.propagation == Propagation::ForwardInference {
        return problem.resolve_any(id, |open| layout::with_innermost(open, 2));
    }
    let forward = ends::hinted(problem, id).cloned();
    problem.resolve_any(id, |open| match forward {
        Some(forward) => layout::like(open, &forward),
        None => layout::dense(open),
    })
}
