//! Ops, connected by the ids of their tensors and put in order.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::{Class, LogicalTensor, Op, OpKind};
use crate::error::{Error, Result};

/// Bounds a group's [`Dag::side_tensors`], which keeps a kernel's parameters within any device's.
pub const MAX_SIDE_TENSORS: usize = 48;

#[derive(Clone, Debug, Default)]
pub struct Dag {
    /// Each comes after those that it reads. An op's position here stands for it.
    pub ops: Vec<Op>,
    edges: HashMap<usize, Edge>,
}

#[derive(Clone, Debug)]
struct Edge {
    tensor: LogicalTensor,
    producer: Option<usize>,
    consumers: Vec<usize>,
}

impl Dag {
    /// Keeps the order of `ops` as far as their connections allow.
    pub fn new(ops: Vec<Op>) -> Result<Self> {
        let unsorted = Self::connect(ops)?;
        let order = unsorted.order()?;
        let mut ops: Vec<_> = unsorted.ops.into_iter().map(Some).collect();
        Self::connect(order.into_iter().filter_map(|position| ops[position].take()).collect())
    }

    /// Panics unless some op names the tensor.
    pub fn tensor(&self, id: usize) -> &LogicalTensor {
        &self.edges[&id].tensor
    }

    pub fn producer(&self, id: usize) -> Option<usize> {
        self.edges.get(&id)?.producer
    }

    /// In order, and each once.
    pub fn consumers(&self, id: usize) -> &[usize] {
        self.edges.get(&id).map_or(&[], |edge| &edge.consumers)
    }

    /// The ops that read an op's outputs, once for each output that they read.
    pub fn successors(&self, position: usize) -> impl Iterator<Item = usize> {
        self.ops[position].outputs.iter().flat_map(|output| self.consumers(output.id)).copied()
    }

    /// For each op, the next Scatter into each tensor that it reads, or into another view of that.
    pub fn overwriters(&self) -> Vec<Vec<usize>> {
        let mut roots = HashMap::new();
        for view in self.ops.iter().filter(|op| op.kind.class() == Class::View) {
            let root = *roots.get(&view.input(0)).unwrap_or(&view.input(0));
            roots.insert(view.output(0), root);
        }
        let root = |id: usize| *roots.get(&id).unwrap_or(&id);
        let (mut next, mut overwriters) = (HashMap::new(), vec![Vec::new(); self.ops.len()]);
        for (position, op) in self.ops.iter().enumerate().rev() {
            overwriters[position].extend(op.inputs.iter().filter_map(|it| next.get(&root(it.id))));
            if op.kind == OpKind::Scatter {
                next.insert(root(op.input(0)), position);
            }
        }
        overwriters
    }

    /// At most how many tensors a kernel reads for these ops, beyond one.
    pub fn side_tensors<'a>(&self, positions: impl IntoIterator<Item = &'a usize>) -> usize {
        let count = |op: &Op| match op.kind {
            // Each source has a kernel of its own.
            OpKind::Concat => 0,
            OpKind::Quantize | OpKind::Dequantize => 2,
            _ => op.inputs.len() - 1,
        };
        positions.into_iter().map(|&position| count(&self.ops[position])).sum()
    }

    /// Whether a kernel for `ops` could read the tensors of `op` too.
    pub fn has_room<'a>(&self, ops: impl IntoIterator<Item = &'a usize>, op: usize) -> bool {
        self.side_tensors(ops) + self.side_tensors([&op]) <= MAX_SIDE_TENSORS
    }

    fn connect(ops: Vec<Op>) -> Result<Self> {
        let mut edges: HashMap<usize, Edge> = HashMap::new();
        for (position, op) in ops.iter().enumerate() {
            let refuse = |sentence| Err(Error::InvalidGraph(format!("{op}: {sentence}")));
            for (index, tensor) in op.inputs.iter().chain(&op.outputs).enumerate() {
                let new = || Edge { tensor: tensor.clone(), producer: None, consumers: Vec::new() };
                let edge = edges.entry(tensor.id).or_insert_with(new);
                if edge.tensor != *tensor {
                    let known = &edge.tensor;
                    return refuse(format!(
                        "its {tensor} differs in type, dims, layout or property from the earlier \
                         {known}"
                    ));
                }
                if index >= op.inputs.len() {
                    if let Some(other) = edge.producer.replace(position) {
                        return refuse(format!("its {tensor} is also made by {}", ops[other]));
                    }
                } else if edge.consumers.last() != Some(&position) {
                    edge.consumers.push(position);
                }
            }
        }
        Ok(Self { ops, edges })
    }

    fn order(&self) -> Result<Vec<usize>> {
        let count = self.ops.len();
        let mut waiting = vec![0_usize; count];
        (0..count).flat_map(|position| self.successors(position)).for_each(|it| waiting[it] += 1);
        let mut ready: BinaryHeap<_> =
            (0..count).filter(|&it| waiting[it] == 0).map(Reverse).collect();
        let mut order = Vec::with_capacity(count);
        while let Some(Reverse(position)) = ready.pop() {
            order.push(position);
            for next in self.successors(position) {
                waiting[next] -= 1;
                ready.extend((waiting[next] == 0).then_some(Reverse(next)));
            }
        }
        let Some(mut stuck) = waiting.iter().position(|&count| count > 0) else { return Ok(order) };
        // An op may only be waiting for a cycle, so walk back until one comes up again.
        let mut is_seen = vec![false; count];
        while !std::mem::replace(&mut is_seen[stuck], true) {
            let mut producers = self.ops[stuck].inputs.iter().filter_map(|it| self.producer(it.id));
            stuck = producers.find(|&producer| waiting[producer] > 0).unwrap_or(stuck);
        }
        Err(Error::InvalidGraph(format!(
            "{} is in a cycle: it needs its own output",
            self.ops[stuck]
        )))
    }
}
