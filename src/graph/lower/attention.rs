//! Attention and its backward pass: one partition each, whose scores are never stored.

use std::collections::HashMap;

use super::Builder;
use super::masking::{Role, Value, guarded};
use super::pointwise::data_count;
use crate::desc::{BinaryAlgorithm, DataType, Dims, EltwiseAlgorithm, Float, MemoryDesc, arg};
use crate::error::{Error, Result};
use crate::graph::attention::Pattern;
use crate::graph::geometry::dim_of;
use crate::graph::{Attribute, Class, Op, OpKind};
use crate::ops::attention::{Attention, Matrices, ROW_MAX, ROW_SCALE, SECOND_DST, Weights};
use crate::ops::eltwise::Eltwise;
use crate::ops::partition::{Chain, Operand, Term};
use crate::ops::softmax::STATS;
use crate::ops::{Problem, Propagation};

/// Makes the MatMuls of weights and values, if the partition is attention of a shape that fuses.
pub fn lower(builder: &mut Builder) -> Result<()> {
    let dag = builder.dag;
    let Some(pattern) = (0..dag.ops.len()).find_map(|it| Pattern::find(dag, it)) else {
        return Ok(());
    };
    if !has_plain_shapes(builder, &pattern) {
        return Ok(());
    }
    let mut inner = pattern.scores.iter().chain(&pattern.weights);
    let is_quantized = inner.any(|&it| dag.ops[it].kind.quantizes());
    let mut fusion = Fusion { builder, pattern: &pattern, is_quantized, normalizers: None };
    let mut mixers = Vec::from_iter(pattern.mixers.iter().map(|&it| &dag.ops[it]));
    while !mixers.is_empty() {
        let mixer = mixers.remove(0);
        let second = mixers.iter().position(|other| fusion.can_share(mixer, other));
        let second = second.map(|position| mixers.remove(position));
        fusion.make(mixer, second).map_err(|error| mixer.blame(error, Error::InvalidShape))?;
    }
    for op in pattern.scores.iter().map(|&it| &dag.ops[it]) {
        if op.kind != OpKind::MatMul && fusion.builder.outputs.contains(&op.output(0)) {
            fusion.store(op.output(0)).map_err(|error| op.blame(error, Error::InvalidShape))?;
        }
    }
    Ok(())
}

/// Whether every MatMul is of matrices, scores and weights are broadcast over heads alone, and
/// any softmax runs along the keys.
fn has_plain_shapes(builder: &Builder, pattern: &Pattern) -> bool {
    let ops = &builder.dag.ops;
    let sides = |id| builder.dims(id).last_chunk::<2>().copied();
    let inner = || pattern.scores.iter().chain(&pattern.weights).map(|&it| &ops[it]);
    let mixers = || pattern.mixers.iter().map(|&it| &ops[it]);
    let mut matmuls = inner().filter(|op| op.kind == OpKind::MatMul).chain(mixers());
    let is_along_keys = |op: &Op| {
        let rank = op.dims(0).len();
        dim_of(op.int(Attribute::Axis), rank) == Ok(rank - 1)
    };
    matmuls.all(|op| op.inputs.iter().all(|input| sides(input.id).is_some()))
        && inner().all(|op| sides(op.output(0)) == sides(ops[pattern.mixers[0]].input(0)))
        && inner().filter(|op| op.kind == OpKind::SoftMax).all(is_along_keys)
        && mixers().all(|op| !builder.dims(op.output(0)).contains(&0))
}

struct Fusion<'a, 'b> {
    builder: &'a mut Builder<'b>,
    pattern: &'a Pattern,
    /// Whether any of its scores or weights are.
    is_quantized: bool,
    /// The softmax's [`ROW_MAX`] and [`ROW_SCALE`], once a first pass has made them.
    normalizers: Option<[Operand; 2]>,
}

#[derive(Default)]
struct PartialChain {
    chain: Chain,
    /// By the ids of their tensors.
    values: HashMap<usize, Value>,
    /// The positions of the MatMuls whose results it reads.
    matmuls: Vec<usize>,
    /// Whether it reads them from memory.
    loads_matmuls: bool,
}

impl Fusion<'_, '_> {
    /// Whether one pass over the scores can make the outputs of both.
    fn can_share(&self, mixer: &Op, other: &Op) -> bool {
        let form = |op: &Op| {
            let result = self.builder.dims(op.output(0));
            let types = [0, 1].map(|input| op.inputs[input].data_type);
            let rows = result[..result.len() - 1].to_vec();
            (op.flag(Attribute::TransposeA), self.builder.dims(op.input(0)), rows, types)
        };
        form(mixer) == form(other)
    }

    /// Adds the stages that store the output of `mixer`, and of any `second` one.
    fn make(&mut self, mixer: &Op, second: Option<&Op>) -> Result<()> {
        let ops = &self.builder.dag.ops;
        if let Some((&softmax, after)) = self.pattern.weights.split_first() {
            let softmax = &ops[softmax];
            let inf_as_zero = softmax.text(Attribute::Mode) == "inf_as_zero";
            let problem =
                self.problem(mixer, None, softmax.input(0), Weights::Softmax { inf_as_zero })?;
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
        let problem = self.problem(mixer, second, mixer.input(0), Weights::Scores)?;
        let mut outputs = vec![(arg::DST, self.builder.output(mixer.output(0))?)];
        if let Some(second) = second {
            outputs.push((SECOND_DST, self.builder.output(second.output(0))?));
        }
        self.builder.run(problem, &[], &outputs)
    }

    /// Adds the stages that store a tensor among the scores, as the MatMuls with values saw it.
    fn store(&mut self, id: usize) -> Result<()> {
        let mut partial = PartialChain { loads_matmuls: true, ..PartialChain::default() };
        partial.chain.dims = self.builder.dims(id);
        let term = self.value(id, &mut partial)?.term;
        partial.chain.stored.push((term, self.builder.output(id)?));
        self.builder.push(None, Some(partial.chain));
        Ok(())
    }

    fn problem(
        &mut self,
        mixer: &Op,
        second: Option<&Op>,
        scores: usize,
        weights: Weights,
    ) -> Result<Problem> {
        let ops = &self.builder.dag.ops;
        let mut partial = PartialChain::default();
        partial.chain.dims = self.builder.dims(scores);
        let term = self.value(scores, &mut partial)?.term;
        let second = match second {
            Some(op) => Some((self.value(op.input(0), &mut partial)?.term, self.values_of(op)?)),
            None => None,
        };
        let (read, is_transposed) = (partial.matmuls, mixer.flag(Attribute::TransposeA));
        let scores = Matrices { chain: partial.chain, term, is_transposed };
        let values = self.values_of(mixer)?;
        let mut matmuls = Vec::new();
        for op in read.iter().map(|&it| &ops[it]) {
            let left = self.matrices(op.input(0), op.flag(Attribute::TransposeA))?;
            matmuls.push([left, self.matrices(op.input(1), !op.flag(Attribute::TransposeB))?]);
        }
        let own = mixer.inputs[0].data_type;
        let mut operands = read.iter().flat_map(|&it| &ops[it].inputs).chain(&mixer.inputs);
        let operand_type = if operands.all(|it| it.data_type == own) { own } else { DataType::F32 };
        let attention = Attention { gemms: matmuls, scores, weights, values, second, operand_type };
        Ok(self.builder.with_math(Problem::new(attention, Propagation::Undef)))
    }

    fn values_of(&mut self, mixer: &Op) -> Result<Matrices> {
        self.matrices(mixer.input(1), mixer.flag(Attribute::TransposeB))
    }

    /// A tensor as a chain of the pointwise ops before it.
    fn matrices(&mut self, id: usize, is_transposed: bool) -> Result<Matrices> {
        let mut partial = PartialChain::default();
        partial.chain.dims = self.builder.dims(id);
        let term = self.value(id, &mut partial)?.term;
        Ok(Matrices { chain: partial.chain, term, is_transposed })
    }

    fn value(&mut self, id: usize, partial: &mut PartialChain) -> Result<Value> {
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
        Ok(Some(match (op.kind, self.normalizers.clone()) {
            (OpKind::MatMul, _) if is_inner && !partial.loads_matmuls => {
                partial.matmuls.push(position);
                Value { term: partial.chain.push(Term::Result), role: Role::Score }
            }
            (OpKind::SoftMax, Some(normalizers)) if is_inner => {
                let (score, chain) = (self.value(op.input(0), partial)?, &mut partial.chain);
                let [row_max, row_scale] = normalizers.map(|it| chain.push(Term::Load(it)));
                let lowered = chain.binary(BinaryAlgorithm::Sub, score.term, row_max);
                let [alpha, beta] = [Float(0.0); 2];
                let exp = Eltwise { algorithm: EltwiseAlgorithm::Exp, alpha, beta };
                let exp = chain.push(Term::Eltwise(exp, lowered));
                let term = chain.binary(BinaryAlgorithm::Mul, exp, row_scale);
                Value { term, role: score.role.after_exp() }
            }
            (kind, _) if kind.class() == Class::View && self.is_formula(id) => {
                let order = match kind {
                    OpKind::StaticTranspose => op.transposition(op.dims(0).len())?,
                    _ => Vec::new(),
                };
                let view = self.view(op.input(0), self.builder.extents(id), order)?;
                Value { term: partial.chain.push(view), role: Role::Given }
            }
            (OpKind::DynamicDequantize, _)
                if op.inputs[1..].iter().any(|it| self.is_formula(it.id)) =>
            {
                let mut terms = vec![self.value(op.input(0), partial)?.term];
                for index in 1..op.inputs.len() {
                    let view = self.view(op.input(index), op.quantization_dims(index)?, vec![])?;
                    terms.push(partial.chain.push(view));
                }
                let term = self.builder.terms(op, &terms, &mut partial.chain)?[0];
                Value { term, role: Role::Given }
            }
            (kind, _) if kind.has_terms() && op.output(0) == id => {
                let inputs =
                    op.inputs[..data_count(op)].iter().map(|it| self.value(it.id, partial));
                let inputs = inputs.collect::<Result<Vec<_>>>()?;
                let data = Vec::from_iter(inputs.iter().map(|input| input.term));
                let term = self.builder.terms(op, &data, &mut partial.chain)?[0];
                guarded(op, &inputs, term, &mut partial.chain)
            }
            _ => return Ok(None),
        }))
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
        let chain = Chain { dims: self.builder.extents(id), order, ..Chain::default() };
        let mut partial = PartialChain { chain, loads_matmuls: true, ..PartialChain::default() };
        let term = self.value(id, &mut partial)?.term;
        Ok(Term::View { of: partial.chain, term, dims })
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
