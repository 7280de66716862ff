//! The stages of a partition so far, and where each tensor is once they have run.

use std::collections::HashMap;

use crate::desc::{ArgId, DataType, Dims, MemoryDesc, arg};
use crate::error::{Error, Result};
use crate::graph::geometry::{dim_of, inverse};
use crate::graph::{Attribute, Class, Dag, Layout, LogicalTensor, Math, Op, OpKind, Property};
use crate::ops::partition::{Call, Chain, Home, Operand, Partition, Stage};
use crate::ops::{Problem, Propagation, Usage, layout};
use crate::require;

/// Values that an op's attribute holds, passed as one more argument.
pub struct Literal {
    pub id: ArgId,
    pub desc: MemoryDesc,
    pub bytes: Vec<u8>,
}

/// All that is needed to run a partition, on any engine.
pub struct Program {
    /// Input `i` is `MULTIPLE_SRC + i`, and output `i` is `MULTIPLE_DST + i`.
    pub problem: Problem,
    pub literals: Vec<Literal>,
    /// Makes further inputs of `problem` from constant ones, under the same ids.
    pub preparation: Option<Problem>,
}

pub struct Builder<'a> {
    pub dag: &'a Dag,
    pub math: Math,
    /// The ids of the output ports.
    pub outputs: &'a [usize],
    /// Tensors that are in memory once the stages so far have run.
    placed: HashMap<usize, Operand>,
    /// For sources of a Concat, their part of its output.
    parts: HashMap<usize, Operand>,
    partition: Partition,
    inputs: Vec<MemoryDesc>,
    literals: Vec<Literal>,
    /// The inputs from which something may be prepared once.
    pub constants: Vec<Home>,
    preparation: Vec<Chain>,
}

impl<'a> Builder<'a> {
    pub fn new(
        dag: &'a Dag,
        [inputs, outputs]: [&'a [usize]; 2],
        math: Math,
        may_prepare: bool,
    ) -> Result<Self> {
        let (placed, parts, partition, literals, constants, preparation) = Default::default();
        let mut builder = Self {
            dag,
            math,
            outputs,
            placed,
            parts,
            partition,
            inputs: Vec::new(),
            literals,
            constants,
            preparation,
        };
        for &id in inputs {
            let tensor = dag.tensor(id);
            let operand =
                builder.argument(tensor.desc()?, tensor.property == Property::HostScalar)?;
            if may_prepare && tensor.property == Property::Constant {
                builder.constants.push(operand.home);
            }
            builder.placed.insert(id, operand);
        }
        Ok(builder)
    }

    pub fn dims(&self, id: usize) -> Dims {
        self.dag.tensor(id).dims.unwrap_or_default()
    }

    /// The dims of a tensor in memory, where a scalar has one.
    pub fn extents(&self, id: usize) -> Dims {
        let dims = self.dims(id);
        if dims.is_empty() { [1].into_iter().collect() } else { dims }
    }

    /// The op that is still to make a tensor.
    pub fn maker(&self, id: usize) -> Option<&'a Op> {
        let position = self.dag.producer(id).filter(|_| !self.placed.contains_key(&id))?;
        Some(&self.dag.ops[position])
    }

    /// Where a tensor is, once any stages that make it have been added.
    pub fn place(&mut self, id: usize) -> Result<Operand> {
        if let Some(op) = self.maker(id) {
            let made = match op.kind.class() {
                Class::View => self.view(op),
                _ if op.kind == OpKind::Concat => self.concat(op),
                _ if op.kind == OpKind::Scatter => self.scatter(op),
                Class::Primitive if !op.kind.has_chain() => self.unchained(op),
                Class::Primitive => self.chained(op.output(0)),
                _ => self.chained(id),
            };
            made.map_err(|error| op.blame(error, Error::InvalidShape))?;
        }
        Ok(self.placed[&id].clone())
    }

    /// Where the next stage is to write a tensor.
    pub fn output(&mut self, id: usize) -> Result<Operand> {
        self.output_in_order(id, 0..self.extents(id).len())
    }

    /// `order` is taken, outermost first, where the layout is ours to choose.
    pub fn output_in_order(
        &mut self,
        id: usize,
        order: impl IntoIterator<Item = usize>,
    ) -> Result<Operand> {
        let tensor = self.dag.tensor(id);
        let chosen = layout::in_order(&tensor.desc()?, order)?;
        let operand = match self.port(tensor)? {
            Some(port) if tensor.layout == Layout::Any => Operand { desc: chosen, ..port },
            Some(port) => port,
            None => match self.behind_views(id) {
                Some(operands) => {
                    self.placed.extend(operands);
                    return Ok(self.placed[&id].clone());
                }
                None => self.parts.remove(&id).unwrap_or_else(|| self.temporary(chosen)),
            },
        };
        self.placed.insert(id, operand.clone());
        Ok(operand)
    }

    fn port(&self, tensor: &LogicalTensor) -> Result<Option<Operand>> {
        let Some(index) = self.outputs.iter().position(|&id| id == tensor.id) else {
            return Ok(None);
        };
        let desc = tensor.desc()?;
        let strides = desc.blocking().map(|blocking| blocking.strides).unwrap_or_default();
        let is_apart = !desc.repeats_elements()
            && MemoryDesc::from_strides(&desc.dims, desc.data_type, &strides).is_ok();
        require!(is_apart || desc.has_zero_dim(), "the strides {strides} overlap in its {tensor}")?;
        Ok(Some(Operand { home: Home::Argument(arg::MULTIPLE_DST + index as ArgId), desc }))
    }

    /// Where only views lead from a tensor to an output port, each of them as part of that port.
    fn behind_views(&self, id: usize) -> Option<Vec<(usize, Operand)>> {
        if let Some(port) = self.port(self.dag.tensor(id)).ok()? {
            return (!self.placed.contains_key(&id)).then(|| vec![(id, port)]);
        }
        let &[next] = self.dag.consumers(id) else { return None };
        let op = &self.dag.ops[next];
        let mut operands = match op.kind {
            OpKind::StaticReshape | OpKind::StaticTranspose | OpKind::Reorder => {
                self.behind_views(op.output(0))?
            }
            _ => return None,
        };
        let (after, extents) = (&operands.last()?.1, self.extents(id));
        let before = match op.kind {
            OpKind::StaticTranspose if extents.len() > 1 => {
                after.permuted(&inverse(&op.transposition(extents.len()).ok()?))
            }
            _ => after.reshaped(&extents),
        };
        operands.push((id, before.ok()?));
        Some(operands)
    }

    /// Places the output of a reshape or transpose, with no copy unless it is a port.
    fn view(&mut self, op: &Op) -> Result<()> {
        let (src, id) = (self.place(op.input(0))?, op.output(0));
        if self.placed.contains_key(&id) {
            return Ok(());
        }
        let view = match (op.kind, src.desc.rank()) {
            (OpKind::StaticTranspose, rank @ 2..) => src.permuted(&op.transposition(rank)?)?,
            _ => self.reshaped(src, &self.extents(id))?,
        };
        if self.outputs.contains(&id) {
            let dst = self.output_in_order(id, layout::order(&view.desc))?;
            self.push(None, Some(Chain::copy(view, dst)));
        } else {
            self.placed.insert(id, view);
        }
        Ok(())
    }

    /// A source that is still to be made is written straight into its part of the output.
    pub fn concat(&mut self, op: &Op) -> Result<()> {
        let model = self.placed.get(&op.input(0)).map(|first| layout::order(&first.desc));
        let rank = op.dims(0).len();
        let dst =
            self.output_in_order(op.output(0), model.unwrap_or_else(|| (0..rank).collect()))?;
        let (dim, mut start) = (dim_of(op.int(Attribute::Axis), rank)?, vec![0; rank]);
        for source in op.inputs.iter().map(|input| input.id) {
            let dims = self.dims(source);
            let part = Operand { desc: dst.desc.submemory(&dims, &start)?, ..dst };
            start[dim] += dims[dim];
            self.parts.insert(source, part.clone());
            let placed = self.place(source)?;
            if placed != part {
                self.push(None, Some(Chain::copy(placed, part)));
            }
        }
        Ok(())
    }

    /// The same elements under other dims, copied first if their strides are in the way.
    pub fn reshaped(&mut self, operand: Operand, dims: &[i64]) -> Result<Operand> {
        operand.reshaped(dims).or_else(|_| {
            let copy = self.temporary(layout::dense(&operand.desc)?);
            self.push(None, Some(Chain::copy(operand, copy.clone())));
            copy.reshaped(dims)
        })
    }

    pub fn temporary(&mut self, desc: MemoryDesc) -> Operand {
        self.partition.temporaries.push(desc.clone());
        Operand { home: Home::Temporary(self.partition.temporaries.len() - 1), desc }
    }

    /// Lists one more input of the whole.
    pub fn argument(&mut self, desc: MemoryDesc, is_on_host: bool) -> Result<Operand> {
        let home = Home::Argument(arg::multiple_src(self.inputs.len()));
        let listed =
            if is_on_host { MemoryDesc::host_scalar(desc.data_type)? } else { desc.clone() };
        self.inputs.push(listed);
        Ok(Operand { home, desc })
    }

    /// One value travels with the launch.
    pub fn literal(
        &mut self,
        data_type: DataType,
        dims: &[i64],
        bytes: Vec<u8>,
    ) -> Result<Operand> {
        let (id, desc) =
            (arg::multiple_src(self.inputs.len()), MemoryDesc::row_major(dims, data_type)?);
        let is_one = desc.element_count() == 1;
        let operand = self.argument(desc, is_one)?;
        self.literals.push(Literal { id, desc: self.inputs[self.inputs.len() - 1].clone(), bytes });
        Ok(operand)
    }

    /// A copy of a constant input in the layout of `model`, which is made once.
    pub fn prepared(&mut self, operand: Operand, model: &MemoryDesc) -> Result<Operand> {
        if operand.desc.same_layout(model) {
            return Ok(operand);
        }
        let copy = self.argument(layout::like(&operand.desc, model)?, false)?;
        self.preparation.push(Chain::copy(operand, copy.clone()));
        Ok(copy)
    }

    pub fn push(&mut self, call: Option<Call>, chain: Option<Chain>) {
        self.partition.stages.push(Stage { call, chain });
    }

    pub fn is_read(&self, input: Home) -> bool {
        self.partition.stages.iter().any(|stage| stage.reads(input))
    }

    /// Ahead of all stages, for a chain that reads only inputs.
    pub fn push_first(&mut self, chain: Chain) {
        self.partition.stages.insert(0, Stage { call: None, chain: Some(chain) });
    }

    pub fn finish(mut self) -> Program {
        let kinds = Vec::from_iter(self.dag.ops.iter().map(|op| format!("{:?}", op.kind)));
        self.partition.label = kinds.join("+");
        let mut problem = Problem::new(self.partition, Propagation::Undef);
        for (index, desc) in self.inputs.into_iter().enumerate() {
            problem.set(arg::multiple_src(index), desc, Usage::Input);
        }
        for (id, tensor) in (arg::MULTIPLE_DST..).zip(self.outputs) {
            problem.set(id, self.placed[tensor].desc.clone(), Usage::Output);
        }
        let preparation = (!self.preparation.is_empty()).then(|| {
            let is_made = |id| {
                self.preparation.iter().any(|copy| copy.stored[0].1.home == Home::Argument(id))
            };
            let stages =
                self.preparation.iter().map(|it| Stage { call: None, chain: Some(it.clone()) });
            let copies = Partition {
                label: "constants".into(),
                stages: stages.collect(),
                ..Partition::default()
            };
            let mut preparation = Problem::new(copies, Propagation::Undef);
            for argument in &problem.arguments {
                if is_made(argument.id) {
                    preparation.set(argument.id, argument.desc.clone(), Usage::Output);
                } else if self.constants.contains(&Home::Argument(argument.id)) {
                    preparation.set(argument.id, argument.desc.clone(), Usage::Input);
                }
            }
            preparation
        });
        Program { problem, literals: self.literals, preparation }
    }
}
