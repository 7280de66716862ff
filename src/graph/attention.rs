//! Finds attention, and its backward pass, among a graph's ops. It looks at no dims.

use std::collections::BTreeSet;

use super::dag::MAX_SIDE_TENSORS;
use super::{Attribute, Class, Dag, Op, OpKind};

/// Ends the search along a chain of residual adds, which no attention is as long as.
const MAX_SCORE_OPS: usize = 32;
/// The most ops that join a partition to prepare its inputs, and to finish each result. Lowering
/// recurses along them.
const MAX_BEFORE: usize = 40;
const MAX_AFTER: usize = 6;

/// Ops are named by their positions.
pub struct Pattern {
    /// The MatMuls that make scores, and the pointwise ops that follow from them. In the backward
    /// pass, any SoftMax and SoftMaxBackward too.
    pub scores: BTreeSet<usize>,
    /// In the forward pass: the softmax, then the ops on the way to the last MatMul.
    pub weights: Vec<usize>,
    /// The MatMuls of weights and values.
    pub mixers: Vec<usize>,
    /// Marks the gradient of the mask as an output.
    ends: Vec<usize>,
}

/// Whether the op at a position may be among those between the MatMuls.
type Filter = fn(&Dag, usize) -> bool;

fn is_matmul(dag: &Dag, position: usize) -> bool {
    dag.ops[position].kind == OpKind::MatMul && dag.ops[position].inputs.len() == 2
}

fn is_pointwise(dag: &Dag, position: usize) -> bool {
    dag.ops[position].kind.class() == Class::Pointwise && dag.ops[position].outputs.len() == 1
}

fn is_pointwise_or_view(dag: &Dag, position: usize) -> bool {
    is_pointwise(dag, position) || dag.ops[position].kind.class() == Class::View
}

fn is_pointwise_or_softmax(dag: &Dag, position: usize) -> bool {
    let op = &dag.ops[position];
    is_pointwise(dag, position) || op.kind.is_softmax() && op.outputs.len() == 1
}

/// Whether it changes nothing of a tensor but its type or the order of its elements.
fn converts(kind: OpKind) -> bool {
    let retypes = kind.quantizes() || kind.dequantizes() || kind == OpKind::TypeCast;
    retypes || kind == OpKind::Reorder || kind.class() == Class::View
}

/// Whether a tensor comes out of a cache: it is gathered or dequantized, and then only converted.
fn is_cached(dag: &Dag, id: usize) -> bool {
    let maker = |id| dag.producer(id).map(|position| &dag.ops[position]);
    let earlier = |op: &&Op| maker(op.inputs.first().filter(|_| converts(op.kind))?.id);
    let mut ops = std::iter::successors(maker(id), earlier).take(MAX_BEFORE);
    ops.any(|op| op.kind.dequantizes() || op.kind == OpKind::Gather)
}

/// Whether it reads a cache's pages, or applies its scales.
fn reads_cache(dag: &Dag, op: &Op) -> bool {
    op.kind == OpKind::Gather
        || op.kind == OpKind::Multiply && op.inputs.iter().any(|input| is_cached(dag, input.id))
}

/// The one op that reads an op's first output, if it takes that as its own first input.
pub fn sole_reader(dag: &Dag, position: usize) -> Option<usize> {
    let id = dag.ops[position].outputs.first()?.id;
    let &[reader] = dag.consumers(id) else { return None };
    let (first, others) = dag.ops[reader].inputs.split_first()?;
    (first.id == id && others.iter().all(|other| other.id != id)).then_some(reader)
}

/// Adds to `scores` what follows from `matmul`, and to `exits` the other ops that read those.
fn spread(
    dag: &Dag,
    matmul: usize,
    is_inner: Filter,
    scores: &mut BTreeSet<usize>,
    exits: &mut BTreeSet<usize>,
) -> Option<()> {
    let mut waiting = vec![matmul];
    while let Some(position) = waiting.pop() {
        if scores.insert(position) {
            // Many MatMuls may lead to one tensor with many readers.
            dag.successors(position).nth(MAX_SCORE_OPS).is_none().then_some(())?;
            let (inner, outer): (Vec<_>, Vec<_>) =
                dag.successors(position).partition(|&next| is_inner(dag, next));
            waiting.extend(inner);
            exits.extend(outer);
        }
        (scores.len() <= MAX_SCORE_OPS).then_some(())?;
    }
    Some(())
}

impl Pattern {
    /// The pattern in which `anchor` makes scores, as it can be lowered.
    pub fn find(dag: &Dag, anchor: usize) -> Option<Self> {
        let pattern = Self::forward(dag, anchor, is_pointwise);
        pattern.or_else(|| Self::backward(dag, anchor)).filter(|it| it.fits(dag, &[0]))
    }

    /// A forward pass that may have views among its ops, and its values before its weights.
    pub fn through_views(dag: &Dag, anchor: usize) -> Option<Self> {
        Self::forward(dag, anchor, is_pointwise_or_view).filter(|it| it.fits(dag, &[0, 1]))
    }

    /// Whether a kernel can read its tensors, and each mixer has weights as one of these `inputs`.
    fn fits(&self, dag: &Dag, inputs: &[usize]) -> bool {
        let takes_weights = |&mixer: &usize| {
            let is_made = |input| self.makes(dag, dag.ops[mixer].input(input));
            is_matmul(dag, mixer) && inputs.iter().any(|&it| is_made(it) && !is_made(1 - it))
        };
        dag.side_tensors(self.scores.iter().chain(&self.weights)) < MAX_SIDE_TENSORS
            && self.mixers.iter().all(takes_weights)
    }

    fn forward(dag: &Dag, anchor: usize, is_inner: Filter) -> Option<Self> {
        let (mut scores, mut exits) = (BTreeSet::new(), BTreeSet::new());
        is_matmul(dag, anchor)
            .then(|| spread(dag, anchor, is_inner, &mut scores, &mut exits))??;
        let is_softmax = |&it: &usize| dag.ops[it].kind == OpKind::SoftMax;
        let mut last = exits.first().copied().filter(|it| exits.len() == 1 && is_softmax(it))?;
        let mut weights = vec![last];
        while let Some(next) = sole_reader(dag, last).filter(|&it| is_inner(dag, it)) {
            (weights.len() < MAX_SCORE_OPS).then(|| weights.push(next))?;
            last = next;
        }
        let &[mixer] = dag.consumers(dag.ops[last].output(0)) else { return None };
        Some(Self { scores, weights, mixers: vec![mixer], ends: Vec::new() })
    }

    /// The weights come from one MatMul, and their gradient from another.
    fn backward(dag: &Dag, anchor: usize) -> Option<Self> {
        let is_inner = is_pointwise_or_softmax;
        let (mut scores, mut exits) = (BTreeSet::new(), BTreeSet::new());
        is_matmul(dag, anchor)
            .then(|| spread(dag, anchor, is_inner, &mut scores, &mut exits))??;
        let origin = |mut id: usize| {
            for _ in 0..MAX_SCORE_OPS {
                match dag.producer(id)? {
                    position if is_matmul(dag, position) => return Some(position),
                    position if is_inner(dag, position) => id = dag.ops[position].input(0),
                    _ => break,
                }
            }
            None
        };
        let is_join = |op: &&Op| matches!(op.kind, OpKind::Multiply | OpKind::SoftMaxBackward);
        let joins = scores.iter().map(|&it| &dag.ops[it]).filter(is_join);
        let mut origins = joins.flat_map(|op| &op.inputs).filter_map(|input| origin(input.id));
        let other = origins.find(|matmul| !scores.contains(matmul) && !exits.contains(matmul))?;
        spread(dag, other, is_inner, &mut scores, &mut exits)?;
        let (ends, mixers): (Vec<_>, Vec<_>) =
            exits.into_iter().partition(|&it| dag.ops[it].kind == OpKind::End);
        let has = |kind| scores.iter().any(|&it| dag.ops[it].kind == kind);
        // Where a graph has both passes, the gradient may wait for the forward pass's result.
        let is_forward =
            |&it: &usize| it < anchor.max(other) && !dag.ops[it].flag(Attribute::TransposeA);
        let has_weights =
            if has(OpKind::SoftMax) { !mixers.iter().any(is_forward) } else { has(OpKind::Exp) };
        let is_apart = |&it: &usize| {
            let reads_own = |id| dag.producer(id).is_some_and(|maker| scores.contains(&maker));
            !is_matmul(dag, it) || !dag.ops[it].inputs.iter().any(|input| reads_own(input.id))
        };
        (has_weights && scores.iter().all(is_apart) && !mixers.is_empty()).then(|| Self {
            scores,
            weights: Vec::new(),
            mixers,
            ends,
        })
    }

    /// Whether the tensor is one of those with an element for each query and key.
    pub fn makes(&self, dag: &Dag, id: usize) -> bool {
        dag.producer(id).is_some_and(|it| self.scores.contains(&it) || self.weights.contains(&it))
    }

    /// Its own ops, and those that only prepare its inputs or finish its results.
    pub fn partition(&self, dag: &Dag) -> Vec<usize> {
        let is_backward = self.weights.is_empty();
        let own = [&self.weights, &self.mixers, &self.ends].into_iter().flatten();
        let mut members: BTreeSet<usize> = own.chain(&self.scores).copied().collect();
        // The backward pass sums the gradients of grouped heads, and each row of dst * diff_dst.
        let belongs = |position: usize, backward_kinds: &[OpKind]| {
            let kind = dag.ops[position].kind;
            converts(kind) || (is_backward && backward_kinds.contains(&kind))
        };
        let mut waiting = Vec::from_iter(members.iter().copied());
        let max = members.len() + MAX_BEFORE;
        while let Some(position) = waiting.pop() {
            let (op, is_sum) = (&dag.ops[position], dag.ops[position].kind == OpKind::ReduceSum);
            let kinds = [if is_sum { OpKind::Multiply } else { OpKind::ReduceSum }];
            for producer in op.inputs.iter().filter_map(|input| dag.producer(input.id)) {
                let is_private = dag.successors(producer).all(|it| members.contains(&it));
                // What quantizes an input ends the op before it.
                let is_start = !dag.ops[producer].kind.quantizes();
                if is_private
                    && is_start
                    && (belongs(producer, &kinds) || reads_cache(dag, &dag.ops[producer]))
                    && members.len() < max
                    && dag.has_room(&members, producer)
                    && members.insert(producer)
                {
                    waiting.push(producer);
                }
            }
        }
        for &mixer in &self.mixers {
            let after = std::iter::successors(sole_reader(dag, mixer), |&it| sole_reader(dag, it));
            let finishes =
                |&it: &usize| belongs(it, &[OpKind::ReduceSum]) && !dag.ops[it].kind.dequantizes();
            members.extend(after.take_while(finishes).take(MAX_AFTER));
        }
        members.into_iter().collect()
    }
}
