//! Builds a graph of one partition, and gives its problem.

use dnnl::desc::{DataType, FpmathMode};
use dnnl::graph::Attribute::{self, *};
use dnnl::graph::OpKind::{self, *};
use dnnl::graph::{Graph, Layout, LogicalTensor, Op, Property, Value};
use dnnl::ops::Problem;
use dnnl::runtime::EngineKind;

pub type Edge = LogicalTensor;

pub struct Builder {
    graph: Graph,
    ids: std::ops::RangeFrom<usize>,
}

pub fn ints(values: &[i64]) -> Value {
    Value::Ints(values.into())
}

impl Builder {
    pub fn new(fpmath: FpmathMode) -> Self {
        Self { graph: Graph::new(EngineKind::Gpu, fpmath), ids: 0.. }
    }

    pub fn edge(&mut self, data_type: DataType) -> Edge {
        Edge { id: self.ids.next().unwrap(), data_type, layout: Layout::Any, ..Edge::default() }
    }

    pub fn input(&mut self, data_type: DataType, dims: &[i64]) -> Edge {
        Edge { dims: Some(dims.iter().copied().collect()), ..self.edge(data_type) }.row_major()
    }

    pub fn scalar(&mut self, data_type: DataType) -> Edge {
        Edge { property: Property::HostScalar, ..self.input(data_type, &[]) }
    }

    pub fn add(&mut self, kind: OpKind, inputs: &[&Edge], made: DataType) -> Edge {
        self.add_with(kind, inputs, made, [])
    }

    pub fn add_with<const N: usize>(
        &mut self,
        kind: OpKind,
        inputs: &[&Edge],
        made: DataType,
        attributes: [(Attribute, Value); N],
    ) -> Edge {
        self.add_making(kind, inputs, &[made], attributes).swap_remove(0)
    }

    pub fn add_making<const N: usize>(
        &mut self,
        kind: OpKind,
        inputs: &[&Edge],
        made: &[DataType],
        attributes: [(Attribute, Value); N],
    ) -> Vec<Edge> {
        let made = Vec::from_iter(made.iter().map(|&data_type| self.edge(data_type)));
        let inputs = inputs.iter().copied().cloned().collect();
        let (id, outputs, attributes) = (made[0].id, made.clone(), attributes.into());
        self.graph.add(&Op { id, kind, name: String::new(), inputs, outputs, attributes }).unwrap();
        made
    }

    /// Makes it an output, though an op reads it.
    pub fn keep(&mut self, edge: &Edge) {
        let (id, inputs) = (self.ids.next().unwrap(), vec![edge.clone()]);
        let (name, outputs, attributes) = Default::default();
        self.graph.add(&Op { id, kind: End, name, inputs, outputs, attributes }).unwrap();
    }

    pub fn sum(&mut self, of: &Edge, axis: i64) -> Edge {
        let attributes = [(Axes, ints(&[axis])), (KeepDims, Value::Flag(true))];
        self.add_with(ReduceSum, &[of], of.data_type, attributes)
    }

    pub fn narrowed(&mut self, of: Edge, to: DataType) -> Edge {
        if to == of.data_type { of } else { self.add(TypeCast, &[&of], to) }
    }

    pub fn problem(mut self) -> Problem {
        self.graph.finalize().and_then(|()| self.graph.divide(true)).unwrap();
        let partitions =
            Vec::from_iter(self.graph.partitions().iter().filter(|it| it.is_supported()));
        let [partition] = partitions[..] else { panic!("it is not one partition") };
        partition.body.recipe(false).unwrap().program.problem
    }
}
