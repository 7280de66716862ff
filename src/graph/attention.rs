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
    /// The MatMuls that make scores, and the pointwise ops that follow from them.
    pub scores: BTreeSet<usize>,
    /// In the forward pass: the softmax, then the ops on the way to the last MatMul.
    pub weights: Vec<usize>,
    /// The MatMuls of weights and values.
    pub mixers: Vec<usize>,
    /// Marks the gradient of the mask as an output.
    ends: Vec<usize>,
}

/// The ops of the partition in which the op at `anchor` makes scores, if there is one.
pub fn find(dag: &Dag, anchor: usize) -> Option<Vec<usize>> {
    Pattern::find(dag, anchor).map(|pattern| pattern.partition(dag))
}

fn is_matmul(dag: &Dag, position: usize) -> bool {
    dag.ops[position].kind == OpKind::MatMul && dag.ops[position].inputs.len() == 2
}

fn is_pointwise(dag: &Dag, position: usize) -> bool {
    dag.ops[position].kind.class() == Class::Pointwise && dag.ops[position].outputs.len() == 1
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
fn sole_reader(dag: &Dag, position: usize) -> Option<usize> {
    let id = dag.ops[position].output(0);
    let &[reader] = dag.consumers(id) else { return None };
    let (first, others) = dag.ops[reader].inputs.split_first()?;
    (first.id == id && others.iter().all(|other| other.id != id)).then_some(reader)
}

/// Adds to `scores` what follows from `matmul`, and to `exits` the other ops that read those.
fn spread(
    dag: &Dag,
    matmul: usize,
    scores: &mut BTreeSet<usize>,
    exits: &mut BTreeSet<usize>,
) -> Option<()> {
    let mut waiting = vec![matmul];
    while let Some(position) = waiting.pop() {
        if scores.insert(position) {
            // Many MatMuls may lead to one tensor with many readers.
            dag.successors(position).nth(MAX_SCORE_OPS).is_none().then_some(())?;
            let (inner, outer): (Vec<_>, Vec<_>) =
                dag.successors(position).partition(|&next| is_pointwise(dag, next));
            waiting.extend(inner);
            exits.extend(outer);
        }
        (scores.len() <= MAX_SCORE_OPS).then_some(())?;
    }
    Some(())
}

impl Pattern {
    /// The pattern in which `anchor` makes scores.
    pub fn find(dag: &Dag, anchor: usize) -> Option<Self> {
        let (mut scores, mut exits) = (BTreeSet::new(), BTreeSet::new());
        is_matmul(dag, anchor).then(|| spread(dag, anchor, &mut scores, &mut exits))??;
        let pattern = match Vec::from_iter(exits.iter().copied())[..] {
            [softmax] if dag.ops[softmax].kind == OpKind::SoftMax => {
                Self::forward(dag, scores, softmax)
            }
            _ => Self::backward(dag, scores, exits),
        }?;
        let takes_weights = |&mixer: &usize| {
            let is_made = |input| pattern.makes(dag, dag.ops[mixer].input(input));
            is_matmul(dag, mixer) && is_made(0) && !is_made(1)
        };
        let fits =
            dag.side_tensors(pattern.scores.iter().chain(&pattern.weights)) < MAX_SIDE_TENSORS;
        (fits && pattern.mixers.iter().all(takes_weights)).then_some(pattern)
    }

    fn forward(dag: &Dag, scores: BTreeSet<usize>, softmax: usize) -> Option<Self> {
        let (mut weights, mut next) = (vec![softmax], sole_reader(dag, softmax)?);
        while is_pointwise(dag, next) && weights.len() < MAX_SCORE_OPS {
            weights.push(next);
            next = sole_reader(dag, next)?;
        }
        let pattern = Self { scores, weights, mixers: vec![next], ends: Vec::new() };
        (!dag.ops[next].flag(Attribute::TransposeA)).then_some(pattern)
    }

    /// The weights come from one MatMul, and their gradient from another.
    fn backward(
        dag: &Dag,
        mut scores: BTreeSet<usize>,
        mut exits: BTreeSet<usize>,
    ) -> Option<Self> {
        let origin = |mut id: usize| {
            for _ in 0..MAX_SCORE_OPS {
                match dag.producer(id)? {
                    position if is_matmul(dag, position) => return Some(position),
                    position if is_pointwise(dag, position) => id = dag.ops[position].input(0),
                    _ => break,
                }
            }
            None
        };
        let joins = scores.iter().map(|&it| &dag.ops[it]).filter(|op| op.kind == OpKind::Multiply);
        let mut origins = joins.flat_map(|op| &op.inputs).filter_map(|input| origin(input.id));
        let other = origins.find(|matmul| !scores.contains(matmul) && !exits.contains(matmul))?;
        spread(dag, other, &mut scores, &mut exits)?;
        let (ends, mixers): (Vec<_>, Vec<_>) =
            exits.into_iter().partition(|&it| dag.ops[it].kind == OpKind::End);
        let has_exp = scores.iter().any(|&it| dag.ops[it].kind == OpKind::Exp);
        let is_apart = |&it: &usize| {
            let reads_own = |id| dag.producer(id).is_some_and(|maker| scores.contains(&maker));
            !is_matmul(dag, it) || !dag.ops[it].inputs.iter().any(|input| reads_own(input.id))
        };
        (has_exp && scores.iter().all(is_apart) && !mixers.is_empty()).then(|| Self {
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
            let after = std::iter::successors(sole_reader(dag, mixer), |&it| {
                dag.ops[it].outputs.first().and_then(|_| sole_reader(dag, it))
            });
            let finishes =
                |&it: &usize| belongs(it, &[OpKind::ReduceSum]) && !dag.ops[it].kind.dequantizes();
            members.extend(after.take_while(finishes).take(MAX_AFTER));
        }
        members.into_iter().collect()
    }
}
