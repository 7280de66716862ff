//! Ops that are compiled together, and what becomes of them once their shapes are given.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::lower::{self, Program};
use super::{
    Class, Dag, Layout, LogicalTensor, Math, Op, OpKind, Property, describe, dump, lifting,
    rewrite, shape_text,
};
use crate::desc::{DataType, Dims, arg};
use crate::error::{Error, Result};
use crate::ops::Operation;
use crate::runtime::EngineKind;
use crate::runtime::diagnostics::verbose;
use crate::{invalid, require};

#[derive(Clone)]
pub struct Partition {
    pub id: usize,
    pub body: Arc<Body>,
}

/// All that settles what a partition computes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Body {
    /// In order.
    pub ops: Vec<Op>,
    /// Each tensor once, in the order of first use.
    pub inputs: Vec<LogicalTensor>,
    pub outputs: Vec<LogicalTensor>,
    pub engine_kind: EngineKind,
    math: Math,
}

/// A partition with its shapes, before it meets a device.
pub struct Recipe {
    pub program: Program,
    /// The ports, with their dims and strides.
    pub inputs: Vec<LogicalTensor>,
    pub outputs: Vec<LogicalTensor>,
}

impl Partition {
    /// `positions` are in order.
    pub(super) fn new(dag: &Dag, positions: &[usize], engine_kind: EngineKind, math: Math) -> Self {
        static NEXT_ID: AtomicUsize = AtomicUsize::new(1);
        let ops = Vec::from_iter(positions.iter().map(|&position| dag.ops[position].clone()));
        let is_inside = |position: &usize| positions.binary_search(position).is_ok();
        let mut seen = HashSet::new();
        let inputs = ops.iter().flat_map(|op| &op.inputs).filter(|input| {
            !dag.producer(input.id).as_ref().is_some_and(is_inside) && seen.insert(input.id)
        });
        let outputs = ops.iter().flat_map(|op| &op.outputs).filter(|output| {
            let leaves =
                |reader: &usize| !is_inside(reader) || dag.ops[*reader].kind == OpKind::End;
            let readers = dag.consumers(output.id);
            readers.is_empty() || readers.iter().any(leaves)
        });
        let (inputs, outputs) = (inputs.cloned().collect(), outputs.cloned().collect());
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Self { id, body: Body { ops, inputs, outputs, engine_kind, math }.into() }
    }

    pub fn is_supported(&self) -> bool {
        self.body.ops.iter().any(|op| op.kind.class() != Class::Foreign)
    }
}

impl Body {
    /// The same partition, with its ports as the caller gives them to compile it. Also gives the
    /// place of each port among those, of which there may be more.
    pub fn with_ports(&self, given: [&[LogicalTensor]; 2]) -> Result<(Self, [Vec<usize>; 2])> {
        let (mut body, mut places) = (self.clone(), [Vec::new(), Vec::new()]);
        for (side, ports) in [&mut body.inputs, &mut body.outputs].into_iter().enumerate() {
            for port in ports {
                let role = ["input", "output"][side];
                let place = given[side].iter().position(|tensor| tensor.id == port.id);
                let place = place.ok_or_else(|| invalid!("{port} is not among the {role}s"))?;
                let tensor = given[side][place].clone();
                let is_opaque = matches!(tensor.layout, Layout::Opaque(_));
                require!(!is_opaque, "{tensor} has an opaque layout, which anyDNN never makes")?;
                let is_typed = tensor.data_type != DataType::Undef;
                let data_type = if is_typed { tensor.data_type } else { port.data_type };
                let property = match tensor.property {
                    Property::Undef if port.property == Property::Constant => port.property,
                    property => property,
                };
                *port = LogicalTensor { data_type, property, ..tensor };
                places[side].push(place);
            }
        }
        Ok((body, places))
    }

    /// `may_prepare` lets work on constant inputs be split off.
    pub fn recipe(&self, may_prepare: bool) -> Result<Recipe> {
        let ids = |ports: &[LogicalTensor]| Vec::from_iter(ports.iter().map(|port| port.id));
        let (input_ids, output_ids) = (ids(&self.inputs), ids(&self.outputs));
        let dag = Dag::new(self.with_shapes(&output_ids)?)?;
        dump::subgraph(&dag.ops, self.engine_kind, self.math);
        let words = verbose::is_profiling().then(|| {
            describe::words(
                &self.ops,
                [&self.inputs, &self.outputs],
                &dag.ops,
                self.math,
                may_prepare,
            )
        });
        let dag = lifting::lift_views(dag, &output_ids)?;
        let mut program = lower::program(&dag, [&input_ids, &output_ids], self.math, may_prepare)?;
        if let (Operation::Partition(partition), Some(words)) =
            (&mut program.problem.operation, words)
        {
            partition.label += &words;
        }
        let resolved = |ids: &[usize], first| {
            let port = |(argument, &id)| {
                let tensor = dag.tensor(id).clone();
                let blocking = program.problem.desc(argument).and_then(|desc| desc.blocking());
                let mut strides = blocking.map(|it| it.strides).unwrap_or_default();
                strides.truncate(tensor.dims.map_or(0, |dims| dims.len()));
                LogicalTensor { layout: Layout::Strided(strides), ..tensor }
            };
            (first..).zip(ids).map(port).collect()
        };
        let inputs = resolved(&input_ids, arg::MULTIPLE_SRC);
        let outputs = resolved(&output_ids, arg::MULTIPLE_DST);
        Ok(Recipe { program, inputs, outputs })
    }

    /// The ops, with the dims of every tensor.
    fn with_shapes(&self, outputs: &[usize]) -> Result<Vec<Op>> {
        let ports = self.inputs.iter().chain(&self.outputs);
        let mut known: HashMap<usize, LogicalTensor> =
            ports.map(|it| (it.id, it.clone())).collect();
        let mut ops = Vec::new();
        for mut op in self.ops.iter().filter(|op| op.kind != OpKind::End).cloned() {
            for tensor in op.inputs.iter_mut().chain(&mut op.outputs) {
                known.get(&tensor.id).into_iter().for_each(|port| tensor.clone_from(port));
            }
            ops.push(op.checked()?);
        }
        rewrite::rewrite(&mut ops, outputs);
        for op in &mut ops {
            op.inputs.iter_mut().for_each(|input| input.clone_from(&known[&input.id]));
            let inferred =
                infer(op, outputs).map_err(|error| op.blame(error, Error::InvalidShape))?;
            known.extend(inferred.iter().map(|output| (output.id, output.clone())));
            op.outputs = inferred;
        }
        Ok(ops)
    }
}

/// The op's outputs, with their dims. Only `ports` are held to what the caller said of them: the
/// rest may have been described for other shapes.
fn infer(op: &Op, ports: &[usize]) -> Result<Vec<LogicalTensor>> {
    for input in &op.inputs {
        require!(input.known_dims().is_some(), "the dims of its input {input} must be known")?;
        input.desc()?;
    }
    let complete = |(output, dims): (&LogicalTensor, Dims)| {
        let is_port = ports.contains(&output.id);
        let agrees = |given: Dims| {
            given.len() == dims.len() && given.iter().zip(dims).all(|(&a, b)| a < 0 || a == b)
        };
        let fits = !is_port || output.dims.is_none_or(agrees);
        require!(fits, "its output is {output}, but its inputs give {}", shape_text(&dims))?;
        require!(dims.iter().all(|&dim| dim >= 0), "its output would have the dims {dims}")?;
        let layout = if is_port { output.layout.clone() } else { Layout::Any };
        let output = LogicalTensor { dims: Some(dims), layout, ..output.clone() };
        output.desc().map(|_| output)
    };
    op.outputs.iter().zip(op.infer()?).map(complete).collect()
}
