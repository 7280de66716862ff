//! Graphs of any size, in the shapes that could cost more than their size. `bench/graphs.rs` times them.

use dnnl::desc::{DataType, FpmathMode};
use dnnl::error::Result;
use dnnl::graph::OpKind::{self, *};
use dnnl::graph::{Attribute, Graph, Layout, LogicalTensor, Op, Value};
use dnnl::runtime::EngineKind;

type Shape = fn(&mut Ops, usize);

/// Each adds about as many ops as it is asked for.
pub const SHAPES: [(&str, Shape); 9] = [
    ("chain", |ops, count| _ = ops.chain(ReLU, count, SOURCE)),
    ("fan", |ops, count| ops.fan(ReLU, count, SOURCE)),
    ("diamonds", diamonds),
    ("layers of attention", layers),
    ("attention between views", between_views),
    ("masks of attention", masks),
    ("sum of dequantized tensors", dequantized),
    ("matmuls, summed into a fan", hub),
    ("attentions into one Wildcard", gathered),
];

/// An id that no op makes.
const SOURCE: usize = usize::MAX;

/// Every tensor is 8 x 8. An op's output has the op's id.
#[derive(Default)]
pub struct Ops(pub Vec<Op>);

fn tensor(id: usize) -> LogicalTensor {
    let dims = Some([8, 8].into_iter().collect());
    LogicalTensor { id, data_type: DataType::F32, dims, layout: Layout::Any, ..Default::default() }
}

pub fn divided(ops: &[Op], mode: FpmathMode) -> Result<Graph> {
    let mut graph = Graph::new(EngineKind::Gpu, mode);
    ops.iter().try_for_each(|op| graph.add(op))?;
    graph.finalize()?;
    graph.divide(true).map(|()| graph)
}

impl Ops {
    pub fn divide(&self) -> Result<Graph> {
        divided(&self.0, FpmathMode::Strict)
    }

    fn add(&mut self, kind: OpKind, inputs: &[usize]) -> usize {
        let (id, inputs) = (self.0.len(), inputs.iter().copied().map(tensor).collect());
        let order = (kind == StaticTranspose).then(|| (Attribute::Order, Value::Ints(vec![1, 0])));
        let (outputs, attributes) = (vec![tensor(id)], order.into_iter().collect());
        self.0.push(Op { id, kind, name: String::new(), inputs, outputs, attributes });
        id
    }

    fn chain(&mut self, kind: OpKind, count: usize, first: usize) -> usize {
        (0..count).fold(first, |last, _| self.add(kind, &[last]))
    }

    fn fan(&mut self, kind: OpKind, count: usize, source: usize) {
        (0..count).for_each(|_| _ = self.add(kind, &[source]));
    }

    /// `masks` takes the scores to the softmax.
    fn attention(
        &mut self,
        queries: usize,
        masks: impl FnOnce(&mut Self, usize) -> usize,
    ) -> usize {
        let scores = self.add(MatMul, &[queries, SOURCE]);
        let masked = masks(self, scores);
        let weights = self.add(SoftMax, &[masked]);
        self.add(MatMul, &[weights, SOURCE])
    }

    /// Adds to `sum` a tensor that is made of three inputs of its own.
    fn add_dequantized(&mut self, sum: usize) -> usize {
        let first = SOURCE - 3 * (self.0.len() + 1);
        let term = self.add(DynamicDequantize, &[first, first + 1, first + 2]);
        let inputs = &mut self.0[term].inputs;
        [inputs[0].data_type, inputs[2].data_type] = [DataType::S8; 2];
        inputs[1..].iter_mut().for_each(|input| input.dims = Some(Default::default()));
        self.add(Add, &[sum, term])
    }
}

fn diamonds(ops: &mut Ops, count: usize) {
    (0..count / 3).fold(SOURCE, |top, _| {
        let sides = [ops.add(Sigmoid, &[top]), ops.add(MatMul, &[top, SOURCE])];
        ops.add(Multiply, &sides)
    });
}

fn layers(ops: &mut Ops, count: usize) {
    (0..count / 5).fold(SOURCE, |state, _| {
        let mixed = ops.attention(state, |ops, scores| ops.add(Add, &[scores, SOURCE]));
        ops.add(Add, &[state, mixed])
    });
}

fn between_views(ops: &mut Ops, count: usize) {
    let queries = ops.chain(StaticTranspose, count / 2, SOURCE);
    let mixed = ops.attention(queries, |_, scores| scores);
    ops.chain(StaticTranspose, count / 2, mixed);
}

fn masks(ops: &mut Ops, count: usize) {
    for _ in 0..count / 60 {
        ops.attention(SOURCE, |ops, scores| {
            (0..28).fold(scores, |sum, _| ops.add_dequantized(sum))
        });
    }
}

fn dequantized(ops: &mut Ops, count: usize) {
    let matmul = ops.add(MatMul, &[SOURCE; 2]);
    (0..count / 2).fold(matmul, |sum, _| ops.add_dequantized(sum));
}

fn hub(ops: &mut Ops, count: usize) {
    let mut level = Vec::from_iter((0..count / 3).map(|_| ops.add(MatMul, &[SOURCE; 2])));
    while level.len() > 1 {
        level =
            level.chunks(2).map(|pair| ops.add(Add, &[pair[0], pair[pair.len() - 1]])).collect();
    }
    ops.fan(SoftMax, count / 3, level[0]);
}

fn gathered(ops: &mut Ops, count: usize) {
    let all = Vec::from_iter((0..count / 3).map(|_| ops.attention(SOURCE, |_, scores| scores)));
    ops.add(Wildcard, &all);
}
