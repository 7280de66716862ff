//! Attention and its backward pass: one partition each, whose scores are never stored.

mod masking;
mod pattern;

use std::collections::HashMap;

use masking::{Role, Value, guarded};
use pattern::Pattern;

use super::geometry::dim_of;
use super::lower::{Builder, data_count};
use super::{Attribute, Class, Dag, Op, OpKind};
use crate::desc::{BinaryAlgorithm, DataType, EltwiseAlgorithm, Float, MemoryDesc, arg};
use crate::error::{Error, Result};
use crate::ops::attention::{Attention, Matrices, ROW_MAX, ROW_SCALE, Weights};
use crate::ops::eltwise::Eltwise;
use crate::ops::partition::{Chain, Operand, Term};
use crate::ops::softmax::STATS;
use crate::ops::{Problem, Propagation};

/// The ops of the partition in which the op at `anchor` makes scores, if there is one.
pub fn find(dag: &Dag, anchor: usize) -> Option<Vec<usize>> {
    Pattern::find(dag, anchor).map(|pattern| pattern.partition(dag))
}

/// Makes the products of weights and values, if the partition is attention of a shape that fuses.
pub fn lower(builder: &mut Builder) -> Result<()> {
    let dag = builder.dag;
    let Some(pattern) = (0..dag.ops.len()).find_map(|it| Pattern::find(dag, it)) else {
        return Ok(());
    };
    if !has_plain_shapes(builder, &pattern) {
        return Ok(());
    }
    let mut fusion = Fusion { builder, pattern: &pattern, normalizers: None };
    for mixer in pattern.mixers.iter().map(|&it| &dag.ops[it]) {
        fusion.make(mixer).map_err(|error| mixer.blame(error, Error::InvalidShape))?;
    }
    for op in pattern.scores.iter().map(|&it| &dag.ops[it]) {
        if op.kind != OpKind::MatMul && fusion.builder.outputs.contains(&op.output(0)) {
            fusion.store(op.output(0)).map_err(|error| op.blame(error, Error::InvalidShape))?;
        }
    }
    Ok(())
}

/// Whether every product is of matrices, scores and weights are broadcast over heads alone, and
/// any softmax runs along the keys.
fn has_plain_shapes(builder: &Builder, pattern: &Pattern) -> bool {
    let ops = &builder.dag.ops;
    let sides = |id| builder.dims(id).last_chunk::<2>().copied();
    let inner = || pattern.scores.iter().chain(&pattern.weights).map(|&it| &ops[it]);
    let mixers = || pattern.mixers.iter().map(|&it| &ops[it]);
    let mut products = inner().filter(|op| op.kind == OpKind::MatMul).chain(mixers());
    let is_along_keys = |op: &Op| {
        let rank = op.dims(0).len();
        dim_of(op.int(Attribute::Axis), rank) == Ok(rank - 1)
    };
    products.all(|op| op.inputs.iter().all(|input| sides(input.id).is_some()))
        && inner().all(|op| sides(op.output(0)) == sides(ops[pattern.mixers[0]].input(0)))
        && inner().filter(|op| op.kind == OpKind::SoftMax).all(is_along_keys)
        && mixers().all(|op| !builder.dims(op.output(0)).contains(&0))
}

struct Fusion<'a, 'b> {
    builder: &'a mut Builder<'b>,
    pattern: &'a Pattern,
    /// The softmax's [`ROW_MAX`] and [`ROW_SCALE`], once a first pass has made them.
    normalizers: Option<[Operand; 2]>,
}

/// A chain on its way.
#[derive(Default)]
struct Draft {
    chain: Chain,
    /// By the ids of their tensors.
    values: HashMap<usize, Value>,
    /// The positions of the products whose results it reads.
    products: Vec<usize>,
    /// Whether it reads them from memory.
    loads_products: bool,
}

impl Fusion<'_, '_> {
    /// Adds the stages that store the output of `mixer`.
    fn make(&mut self, mixer: &Op) -> Result<()> {
        let ops = &self.builder.dag.ops;
        if let Some((&softmax, after)) = self.pattern.weights.split_first() {
            let softmax = &ops[softmax];
            let inf_as_zero = softmax.text(Attribute::Mode) == "inf_as_zero";
            let problem =
                self.problem(mixer, softmax.input(0), Weights::Softmax { inf_as_zero })?;
            let mut outputs = Vec::new();
            if let Some(stats) = softmax.outputs.get(1) {
                outputs.push((STATS, self.builder.output(stats.id)?));
            }
            if after.is_empty() {
                outputs.push((arg::DST, self.builder.output(mixer.output(0))?));
                return self.builder.run(problem, &[], &outputs);
            }
            // The ops after the softmax need whole weights, so a first pass finds what divides them.
            let (dims, mut rows) = (self.builder.dims(mixer.output(0)), softmax.dims(0));
            let unused = MemoryDesc::row_major(&dims, mixer.outputs[0].data_type)?;
            rows[softmax.dims(0).len() - 1] = 1;
            let of_rows = MemoryDesc::row_major(&rows, DataType::F32)?;
            let [unused, row_max, row_scale] =
                [unused, of_rows.clone(), of_rows].map(|desc| self.builder.temporary(desc));
            self.normalizers = Some([row_max.clone(), row_scale.clone()]);
            outputs.extend([(arg::DST, unused), (ROW_MAX, row_max), (ROW_SCALE, row_scale)]);
            self.builder.run(problem, &[], &outputs)?;
        }
        let problem = self.problem(mixer, mixer.input(0), Weights::Scores)?;
        let dst = self.builder.output(mixer.output(0))?;
        self.builder.run(problem, &[], &[(arg::DST, dst)])
    }

    /// Adds the stages that store a tensor among the scores, as the products with values saw it.
    fn store(&mut self, id: usize) -> Result<()> {
        let mut draft = Draft { loads_products: true, ..Draft::default() };
        draft.chain.dims = self.builder.dims(id);
        let term = self.value(id, &mut draft)?.term;
        draft.chain.stored.push((term, self.builder.output(id)?));
        self.builder.push(None, Some(draft.chain));
        Ok(())
    }

    fn problem(&mut self, mixer: &Op, scores: usize, weights: Weights) -> Result<Problem> {
        let ops = &self.builder.dag.ops;
        let (scores, read) = self.matrices(scores, mixer.flag(Attribute::TransposeA))?;
        let values = self.matrices(mixer.input(1), mixer.flag(Attribute::TransposeB))?.0;
        let mut products = Vec::new();
        for op in read.iter().map(|&it| &ops[it]) {
            let left = self.matrices(op.input(0), op.flag(Attribute::TransposeA))?.0;
            products.push([left, self.matrices(op.input(1), !op.flag(Attribute::TransposeB))?.0]);
        }
        let own = mixer.inputs[0].data_type;
        let mut factors = read.iter().flat_map(|&it| &ops[it].inputs).chain(&mixer.inputs);
        let operand_type = if factors.all(|it| it.data_type == own) { own } else { DataType::F32 };
        let attention = Attention { products, scores, weights, values, operand_type };
        Ok(Problem::new(attention, Propagation::Undef))
    }

    /// A tensor as a chain of the pointwise ops before it, and the products that those read.
    fn matrices(&mut self, id: usize, is_transposed: bool) -> Result<(Matrices, Vec<usize>)> {
        let mut draft = Draft::default();
        draft.chain.dims = self.builder.dims(id);
        let term = self.value(id, &mut draft)?.term;
        Ok((Matrices { chain: draft.chain, term, is_transposed }, draft.products))
    }

    fn value(&mut self, id: usize, draft: &mut Draft) -> Result<Value> {
        if let Some(&known) = draft.values.get(&id) {
            return Ok(known);
        }
        let value = match self.computed(id, draft)? {
            Some(value) if self.is_rounded(id) => {
                let rounded = Term::Rounded(self.builder.dag.tensor(id).data_type, value.term);
                Value { term: draft.chain.push(rounded), ..value }
            }
            Some(value) => value,
            None => Value {
                term: draft.chain.push(Term::Load(self.builder.place(id)?)),
                role: if self.pattern.makes(self.builder.dag, id) {
                    Role::Score
                } else {
                    Role::Given
                },
            },
        };
        draft.values.insert(id, value);
        Ok(value)
    }

    /// A tensor as its op gives it, unless it is to be read from memory.
    fn computed(&mut self, id: usize, draft: &mut Draft) -> Result<Option<Value>> {
        let dag = self.builder.dag;
        let Some(position) = dag.producer(id) else { return Ok(None) };
        let (op, is_inner) = (&dag.ops[position], self.pattern.makes(dag, id));
        Ok(Some(match (op.kind, self.normalizers.clone()) {
            (OpKind::MatMul, _) if is_inner && !draft.loads_products => {
                draft.products.push(position);
                Value { term: draft.chain.push(Term::Result), role: Role::Score }
            }
            (OpKind::SoftMax, Some(normalizers)) if is_inner => {
                let (score, chain) = (self.value(op.input(0), draft)?, &mut draft.chain);
                let [row_max, row_scale] = normalizers.map(|it| chain.push(Term::Load(it)));
                let lowered = chain.binary(BinaryAlgorithm::Sub, score.term, row_max);
                let [alpha, beta] = [Float(0.0); 2];
                let exp = Eltwise { algorithm: EltwiseAlgorithm::Exp, alpha, beta };
                let exp = chain.push(Term::Eltwise(exp, lowered));
                let term = chain.binary(BinaryAlgorithm::Mul, exp, row_scale);
                Value { term, role: score.role.after_exp() }
            }
            (kind, _) if kind.class() == Class::Pointwise && op.output(0) == id => {
                let inputs = op.inputs[..data_count(op)].iter().map(|it| self.value(it.id, draft));
                let inputs = inputs.collect::<Result<Vec<_>>>()?;
                let data = Vec::from_iter(inputs.iter().map(|input| input.term));
                let term = self.builder.terms(op, &data, &mut draft.chain)?[0];
                guarded(op, &inputs, term, &mut draft.chain)
            }
            _ => return Ok(None),
        }))
    }

    /// Whether a tensor is rounded to its type. It is on either side of a cast, and wherever scores
    /// or weights are quantized, since a last bit then moves a whole step. Others keep f32's bits.
    fn is_rounded(&self, id: usize) -> bool {
        let dag = self.builder.dag;
        let kind = |&position: &usize| dag.ops[position].kind;
        let ends = Vec::from_iter(dag.producer(id).iter().chain(dag.consumers(id)).map(kind));
        let mut inner = self.pattern.scores.iter().chain(&self.pattern.weights).map(kind);
        dag.tensor(id).data_type.bits() < 32
            && dag.tensor(id).data_type != DataType::Boolean
            && (ends.iter().any(|&it| it == OpKind::TypeCast || it.quantizes())
                || inner.any(OpKind::quantizes))
    }
}
