//! Lifts views off attention's scores and weights, and onto its operands and its result. JAX, for
//! one, transposes its weights, and makes the queries of all heads the columns of one matrix.
//!
//! The scores then have one shape from MatMul to MatMul, the *frame*: heads, queries and keys. Each
//! dim of the frame must be a factor of one dim that the MatMul gave or took.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::Attribute::{self, *};
use super::OpKind::{self, *};
use super::attention::{Pattern, sole_reader};
use super::geometry::{gathered, inverse};
use super::shapes::volume;
use super::{Class, Dag, Layout, LogicalTensor, Op, Value};
use crate::desc::{DataType, Dims, MemoryDesc};
use crate::error::Result;

/// The same graph, if there is nothing to lift or it cannot be. The tensors of `ports` stay.
pub fn lift_views(dag: Dag, ports: &[usize]) -> Result<Dag> {
    let find = |anchor| Some((anchor, Pattern::through_views(&dag, anchor)?));
    let Some((anchor, pattern)) = (0..dag.ops.len()).find_map(find) else { return Ok(dag) };
    let tensors = dag.ops.iter().flat_map(|op| op.inputs.iter().chain(&op.outputs));
    let taken = tensors.map(|tensor| tensor.id).collect();
    let mut edit = Edit { dag: &dag, ports, taken, removed: Vec::new(), added: Vec::new() };
    edit.lift_scores(anchor);
    edit.lift_weights(&pattern);
    let kept = (0..dag.ops.len()).filter(|position| !edit.removed.contains(position));
    Dag::new(kept.map(|position| dag.ops[position].clone()).chain(edit.added).collect())
}

fn only_moves(op: &Op) -> bool {
    op.kind.class() == Class::View || op.kind == Reorder
}

/// Whether it does the same to each element, wherever that is.
fn is_uniform(op: &Op) -> bool {
    matches!(op.kind, Add | Divide | Multiply | Subtract | Tanh | TypeCast)
        && (1..op.inputs.len()).all(|index| volume(&op.dims(index)) == 1)
        && op.outputs[0].dims == op.inputs[0].dims
}

/// How the frame's dims make up those of the scores as a MatMul has them.
struct Frame {
    dims: Dims,
    flat: Dims,
    /// The frame's dims that are not 1, outermost first, each with the flat dim that it is in.
    factors: Vec<(usize, usize)>,
    /// The flat dims, of rows and of columns, that have the frame's last two.
    sides: [usize; 2],
}

/// The way from an operand of a MatMul to the frame: a reshape, a transpose and a reshape.
struct Route {
    split: Dims,
    order: Vec<usize>,
    framed: Dims,
}

impl Frame {
    /// `run` leads from the MatMul to the frame: along the graph's edges, or else against them.
    fn new(flat: Dims, run: &[&Op], is_forward: bool) -> Option<Self> {
        let whole = MemoryDesc::row_major(&flat, DataType::U8).ok()?;
        let step = |desc: MemoryDesc, op: &&Op| match op.kind {
            StaticTranspose => {
                let order = op.transposition(desc.rank()).ok()?;
                desc.permute(&if is_forward { inverse(&order) } else { order }).ok()
            }
            _ => desc.reshape(&if is_forward { op.outputs[0].dims? } else { op.dims(0) }).ok(),
        };
        let framed = run.iter().try_fold(whole.clone(), step)?;
        let (dims, strides) = (framed.dims, framed.blocking()?.strides);
        let owner =
            |dim: usize| (0..flat.len()).find(|&it| volume(&flat[it + 1..]) <= strides[dim]);
        let factors = (0..dims.len()).filter(|&dim| dims[dim] > 1);
        let mut factors: Vec<_> =
            factors.map(|it| Some((it, owner(it)?))).collect::<Option<_>>()?;
        factors.sort_by_key(|&(dim, _)| Reverse(strides[dim]));
        let extent = |flat_dim: usize| -> i64 {
            factors.iter().filter(|it| it.1 == flat_dim).map(|it| dims[it.0]).product()
        };
        let (rows, first) = (flat.len().checked_sub(2)?, dims.len().checked_sub(2)?);
        let fits = |sides: &[usize; 2]| {
            factors.iter().all(|&(dim, owner)| dim < first || owner == sides[dim - first])
        };
        let sides = [[rows, rows + 1], [rows + 1, rows]].into_iter().find(fits)?;
        let has_rank = |op: &&Op| op.inputs[1..].iter().all(|it| rank(it) <= dims.len());
        let is_even = (0..flat.len()).all(|dim| extent(dim) == flat[dim]);
        (is_even && run.iter().all(has_rank)).then_some(Self { dims, flat, factors, sides })
    }

    /// For a tensor of `dims`: any of the flat batch, the flat dim `side`, and one dim of its own.
    fn route(&self, dims: &[i64], side: usize) -> Route {
        let (rows, first) = (self.flat.len() - 2, self.dims.len() - 2);
        let has = |owner: usize| {
            let own = (dims.len() + owner).checked_sub(self.flat.len());
            owner == side || owner < rows && own.is_some_and(|dim| dims[dim] > 1)
        };
        let factors = Vec::from_iter(self.factors.iter().filter(|it| has(it.1)).map(|it| it.0));
        let (inner, last) = (dims[dims.len() - 1], first + usize::from(self.sides[1] == side));
        let extent = |dim| if factors.contains(&dim) { self.dims[dim] } else { 1 };
        Route {
            split: factors.iter().map(|&dim| self.dims[dim]).chain([inner]).collect(),
            order: [inverse(&factors), vec![factors.len()]].concat(),
            framed: (0..first).chain([last]).map(extent).chain([inner]).collect(),
        }
    }
}

fn rank(tensor: &LogicalTensor) -> usize {
    tensor.dims.map_or(0, |dims| dims.len())
}

struct Edit<'a> {
    dag: &'a Dag,
    ports: &'a [usize],
    /// The ids of tensors.
    taken: HashSet<usize>,
    removed: Vec<usize>,
    added: Vec<Op>,
}

impl<'a> Edit<'a> {
    /// Has the MatMul at `anchor` give the scores as the views after it do.
    fn lift_scores(&mut self, anchor: usize) -> Option<()> {
        let (dag, matmul) = (self.dag, &self.dag.ops[anchor]);
        let after = std::iter::successors(sole_reader(dag, anchor), |&it| sole_reader(dag, it));
        let (positions, run) = self.run(after, |op| op.input(0));
        let end = run.last()?.outputs[0].clone();
        let frame = self.frame(matmul, &matmul.outputs[0], &run, true)?;
        let operands = frame.sides.map(|side| {
            let index = side + 2 - frame.flat.len();
            let has_depth_last = matmul.is_transposed_operand(index) == (index == 1);
            self.framed(matmul, index, has_depth_last, &frame, side)
        });
        let raw = LogicalTensor { dims: Some(frame.dims), ..matmul.outputs[0].clone() };
        self.add_matmul(matmul, operands, raw.clone(), [false, true]);
        self.add_uniform(raw, run.into_iter());
        self.added.last_mut()?.outputs = vec![end];
        self.removed.extend(positions.into_iter().chain([anchor]));
        Some(())
    }

    /// Has the last MatMul take the weights first, and as they are before their views.
    fn lift_weights(&mut self, pattern: &Pattern) -> Option<()> {
        let (dag, mixer) = (self.dag, &self.dag.ops[pattern.mixers[0]]);
        let index = usize::from(pattern.makes(dag, mixer.input(1)));
        let before = pattern.weights.iter().rev().copied();
        let (positions, run) = self.run(before, |op| op.output(0));
        let (weights, dst) = (&mixer.inputs[index], &mixer.outputs[0]);
        let frame = self.frame(mixer, weights, &run, false)?;
        let rows = frame.flat.len() - 2;
        let summed = rows + usize::from(mixer.is_transposed_operand(index) == (index == 1));
        let (kept, place) = (2 * rows + 1 - summed, usize::from(frame.sides[1] == summed));
        let is_whole = frame.dims[frame.dims.len() - 2 + place] == frame.flat[summed];
        let is_broadcast = dst.dims?[..rank(dst) - 2] != frame.flat[..rows];
        if !is_whole || is_broadcast || run.is_empty() && index == 0 {
            return None;
        }

        let start = run.last().map_or(weights, |op| &op.inputs[0]).clone();
        let weights = self.add_uniform(start, run.into_iter().rev());
        let has_channels_last = mixer.is_transposed_operand(1 - index) == (index == 1);
        let values = self.framed(mixer, 1 - index, has_channels_last, &frame, summed);
        let dims = gathered(&dst.dims?, &last_two_turned(rank(dst), index == 1));
        let Route { split, order, framed } = frame.route(&dims, kept);
        let result = self.tensor(dst, framed);
        self.add_matmul(mixer, [weights, values], result.clone(), [place == 0, false]);
        let result = self.reshape(mixer, result, gathered(&split, &order));
        let result = self.transpose(mixer, result, &inverse(&order));
        let result = self.reshape(mixer, result, dims);
        self.transpose(mixer, result, &last_two_turned(rank(dst), index == 1));
        self.added.last_mut()?.outputs = vec![dst.clone()];
        self.removed.extend(positions.into_iter().chain([pattern.mixers[0]]));
        Some(())
    }

    /// The first of `ops`, up to the last view that only uniform ops precede. `link` is the tensor
    /// that an op has on the MatMul's side.
    fn run(
        &self,
        ops: impl Iterator<Item = usize>,
        link: impl Fn(&Op) -> usize,
    ) -> (Vec<usize>, Vec<&'a Op>) {
        let can_move =
            |op: &Op| (only_moves(op) || is_uniform(op)) && !self.ports.contains(&link(op));
        let ops = ops.map(|position| (position, &self.dag.ops[position]));
        let mut run = Vec::from_iter(ops.take_while(|it| can_move(it.1)));
        run.truncate(run.iter().rposition(|it| only_moves(it.1)).map_or(0, |last| last + 1));
        run.into_iter().unzip()
    }

    fn frame(
        &self,
        matmul: &Op,
        scores: &LogicalTensor,
        run: &[&Op],
        is_forward: bool,
    ) -> Option<Frame> {
        let has_matrices =
            |it: &LogicalTensor| rank(it) >= 2 && it.dims.is_some_and(|it| !it.contains(&0));
        matmul.inputs.iter().all(has_matrices).then(|| Frame::new(scores.dims?, run, is_forward))?
    }

    /// An operand with the frame's heads, then its `side`, then the dim that the scores lack.
    fn framed(
        &mut self,
        matmul: &Op,
        index: usize,
        has_own_last: bool,
        frame: &Frame,
        side: usize,
    ) -> LogicalTensor {
        let operand = matmul.inputs[index].clone();
        let order = last_two_turned(rank(&operand), !has_own_last);
        let operand = self.transpose(matmul, operand, &order);
        let Route { split, order, framed } = frame.route(&operand.dims.unwrap_or_default(), side);
        let operand = self.reshape(matmul, operand, split);
        let operand = self.transpose(matmul, operand, &order);
        self.reshape(matmul, operand, framed)
    }

    /// Applies those of `ops` that are not views to `tensor`, and gives the result.
    fn add_uniform(
        &mut self,
        tensor: LogicalTensor,
        ops: impl Iterator<Item = &'a Op>,
    ) -> LogicalTensor {
        ops.filter(|op| !only_moves(op)).fold(tensor, |src, op| {
            let mut op = op.clone();
            (op.outputs[0].dims, op.inputs[0]) = (src.dims, src);
            self.added.push(op.clone());
            op.outputs.remove(0)
        })
    }

    fn add_matmul(
        &mut self,
        model: &Op,
        inputs: [LogicalTensor; 2],
        dst: LogicalTensor,
        transposes: [bool; 2],
    ) {
        let mut op = Op { inputs: inputs.into(), outputs: vec![dst], ..model.clone() };
        op.attributes.extend([TransposeA, TransposeB].into_iter().zip(transposes.map(Value::Flag)));
        self.added.push(op);
    }

    fn reshape(&mut self, model: &Op, src: LogicalTensor, dims: Dims) -> LogicalTensor {
        self.view(model, StaticReshape, (Shape, dims.to_vec()), src, dims)
    }

    fn transpose(&mut self, model: &Op, src: LogicalTensor, order: &[usize]) -> LogicalTensor {
        let dims = gathered(&src.dims.unwrap_or_default(), order);
        let order = order.iter().map(|&dim| dim as i64).collect();
        self.view(model, StaticTranspose, (Order, order), src, dims)
    }

    /// It has the id and the name of `model`, which an error then blames.
    fn view(
        &mut self,
        model: &Op,
        kind: OpKind,
        (name, numbers): (Attribute, Vec<i64>),
        src: LogicalTensor,
        dims: Dims,
    ) -> LogicalTensor {
        let (dst, attributes) = (self.tensor(&src, dims), [(name, Value::Ints(numbers))].into());
        let (inputs, outputs) = (vec![src], vec![dst.clone()]);
        self.added.push(Op { kind, inputs, outputs, attributes, ..model.clone() });
        dst
    }

    fn tensor(&mut self, model: &LogicalTensor, dims: Dims) -> LogicalTensor {
        let id = (0..).find(|&id| self.taken.insert(id)).expect("ids do not run out");
        let (data_type, dims) = (model.data_type, Some(dims));
        LogicalTensor { id, data_type, dims, layout: Layout::Any, ..LogicalTensor::default() }
    }
}

/// The order of `rank` dims, with the last two exchanged if `is_turned`.
fn last_two_turned(rank: usize, is_turned: bool) -> Vec<usize> {
    let mut order = Vec::from_iter(0..rank);
    order[rank - 2..].rotate_left(is_turned.into());
    order
}
