//! Attention's scores, weights and operands, as terms of chains that a kernel computes as it goes.

use std::collections::HashMap;

use super::Builder;
use super::masking::{Role, Value, guarded};
use super::pointwise::data_count;
use crate::desc::{BinaryAlgorithm, DataType, Dims};
use crate::error::Result;
use crate::graph::attention::Pattern;
use crate::graph::{Class, Op, OpKind};
use crate::ops::attention::Matrices;
use crate::ops::partition::{Chain, Operand, Term};

pub struct Fusion<'a, 'b> {
    pub builder: &'a mut Builder<'b>,
    pub pattern: &'a Pattern,
    /// Whether any of its scores or weights are.
    is_quantized: bool,
    /// By the id of an op's output, what its first pass has found for each row.
    pub first_passes: HashMap<usize, Vec<Operand>>,
}

#[derive(Default)]
pub struct PartialChain {
    pub chain: Chain,
    /// By the ids of their tensors.
    pub values: HashMap<usize, Value>,
    /// The positions of the MatMuls whose results it reads.
    pub matmuls: Vec<usize>,
    /// Whether it reads them from memory.
    pub loads_matmuls: bool,
}

impl PartialChain {
    pub fn over(dims: Dims) -> Self {
        Self { chain: Chain { dims, ..Chain::default() }, ..Self::default() }
    }
}

/// A score, rounded as it was for its row's maximum, so that the two cancel however vast they are.
/// Adding zero keeps a compiler from fusing its last product with the subtraction.
pub fn unfused(score: usize, chain: &mut Chain) -> usize {
    let zero = chain.constant(0.0);
    chain.binary(BinaryAlgorithm::Add, score, zero)
}

impl<'a, 'b> Fusion<'a, 'b> {
    pub fn new(builder: &'a mut Builder<'b>, pattern: &'a Pattern) -> Self {
        let mut inner = pattern.scores.iter().chain(&pattern.weights);
        let is_quantized = inner.any(|&it| builder.dag.ops[it].kind.quantizes());
        Self { builder, pattern, is_quantized, first_passes: HashMap::new() }
    }

    /// A tensor as a chain of the pointwise ops before it.
    pub fn matrices(&mut self, id: usize, is_transposed: bool) -> Result<Matrices> {
        let mut partial = PartialChain::over(self.builder.dims(id));
        let term = self.value(id, &mut partial)?.term;
        Ok(Matrices { chain: partial.chain, term, is_transposed })
    }

    pub fn value(&mut self, id: usize, partial: &mut PartialChain) -> Result<Value> {
        if let Some(&known) = partial.values.get(&id) {
            return Ok(known);
        }
        let value = match self.computed(id, partial)? {
            Some(value) if self.is_rounded(id) => {
                let rounded = Term::Rounded(self.builder.dag.tensor(id).data_type, value.term);
                Value { term: partial.chain.push(rounded), ..value }
            }
            Some(value) => value,
            None => Value {
                term: partial.chain.push(Term::Load(self.builder.place(id)?)),
                role: if self.pattern.makes(self.builder.dag, id) {
                    Role::Score
                } else {
                    Role::Given
                },
            },
        };
        partial.values.insert(id, value);
        Ok(value)
    }

    /// A tensor as its op gives it, unless it is to be read from memory.
    fn computed(&mut self, id: usize, partial: &mut PartialChain) -> Result<Option<Value>> {
        let dag = self.builder.dag;
        let Some(position) = dag.producer(id) else { return Ok(None) };
        let (op, is_inner) = (&dag.ops[position], self.pattern.makes(dag, id));
        Ok(Some(match op.kind {
            OpKind::MatMul if is_inner && !partial.loads_matmuls => {
                partial.matmuls.push(position);
                Value { term: partial.chain.push(Term::Result), role: Role::Score }
            }
            OpKind::SoftMax if is_inner && op.output(0) == id => self.softmax(op, partial)?,
            OpKind::SoftMaxBackward if is_inner => self.softmax_backward(op, partial)?,
            kind if kind.class() == Class::View && self.is_formula(id) => {
                let order = match kind {
                    OpKind::StaticTranspose => op.transposition(op.dims(0).len())?,
                    _ => Vec::new(),
                };
                let view = self.view(op.input(0), self.builder.extents(id), order)?;
                Value { term: partial.chain.push(view), role: Role::Given }
            }
            OpKind::DynamicDequantize if op.inputs[1..].iter().any(|it| self.is_formula(it.id)) => {
                let mut terms = vec![self.value(op.input(0), partial)?.term];
                for index in 1..op.inputs.len() {
                    let view = self.view(op.input(index), op.quantization_dims(index)?, vec![])?;
                    terms.push(partial.chain.push(view));
                }
                let term = self.builder.terms(op, &terms, &mut partial.chain)?[0];
                Value { term, role: Role::Given }
            }
            kind if kind.has_terms() && op.output(0) == id => {
                let inputs =
                    op.inputs[..data_count(op)].iter().map(|it| self.value(it.id, partial));
                let inputs = inputs.collect::<Result<Vec<_>>>()?;
                let mut data = Vec::from_iter(inputs.iter().map(|input| input.term));
                let is_power = dag.consumers(id).iter().any(|&it| dag.ops[it].kind == OpKind::Exp);
                if kind == OpKind::Subtract && is_inner && is_power {
                    data[0] = unfused(data[0], &mut partial.chain);
                }
                let term = self.builder.terms(op, &data, &mut partial.chain)?[0];
                guarded(kind, &inputs, term, &mut partial.chain)
            }
            OpKind::ReduceSum => return self.store_row_sums(op).map(|()| None),
            _ => return Ok(None),
        }))
    }

    /// A backward pass sums each row of dst * diff_dst. This stores such sums, and not their terms.
    fn store_row_sums(&mut self, sum: &Op) -> Result<()> {
        let (terms, id) = (sum.input(0), sum.output(0));
        let (dims, rows) = (self.builder.dims(terms), self.builder.dims(id));
        let is_of_rows = rows.last() == Some(&1)
            && rows.len() == dims.len()
            && rows[..rows.len() - 1] == dims[..dims.len() - 1];
        let is_open = |id| self.builder.maker(id).is_some();
        if !is_of_rows
            || !is_open(id)
            || !self.is_formula(terms)
            || self.pattern.makes(self.builder.dag, terms)
        {
            return Ok(());
        }
        let Matrices { chain: mut of, term, .. } = self.matrices(terms, false)?;
        let term = of.push(Term::Rounded(sum.inputs[0].data_type, term));
        let stored = vec![(0, self.builder.output(id)?)];
        let chain =
            Chain { dims: rows, terms: vec![Term::RowSum { of, term }], stored, order: vec![] };
        self.builder.push(None, Some(chain));
        Ok(())
    }

    /// Whether a tensor, or what it is a view of, can be computed as it is read.
    fn is_formula(&self, id: usize) -> bool {
        self.builder.maker(id).is_some_and(|op| match op.kind.class() {
            Class::View => self.is_formula(op.input(0)),
            _ => op.kind.has_terms(),
        })
    }

    /// A tensor under other `dims`, with `order` as [`Chain::order`].
    fn view(&mut self, id: usize, dims: Dims, order: Vec<usize>) -> Result<Term> {
        let mut partial = PartialChain::over(self.builder.extents(id));
        let term = self.value(id, &mut partial)?.term;
        Ok(Term::View { of: Chain { order, ..partial.chain }, term, dims })
    }

    /// Whether a tensor is rounded to its type. It is on either side of a cast, and wherever scores
    /// or weights are quantized, since a last bit then moves a whole step. Others keep f32's bits.
    fn is_rounded(&self, id: usize) -> bool {
        let dag = self.builder.dag;
        let kind = |&position: &usize| dag.ops[position].kind;
        let producer = dag.producer(id);
        let mut ends = producer.iter().chain(dag.consumers(id)).map(kind);
        dag.tensor(id).data_type.bits() < 32
            && dag.tensor(id).data_type != DataType::Boolean
            && (self.is_quantized || ends.any(|it| it == OpKind::TypeCast || it.quantizes()))
    }
}
