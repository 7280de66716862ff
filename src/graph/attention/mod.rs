//! Attention and its backward pass: one partition each, whose scores are never stored.

mod pattern;

use std::collections::HashMap;

use pattern::Pattern;

use super::geometry::dim_of;
use super::lower::{Builder, data_count};
use super::{Attribute, Class, Dag, Op, OpKind};
use crate::desc::{BinaryAlgorithm, DataType, EltwiseAlgorithm, Float, MemoryDesc, arg};
use crate::error::{Error, Result};
use crate::ops::attention::{Attention, Matrices, Weights};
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
    let mut fusion = Fusion { builder, pattern: &pattern, stats: None };
    pattern.mixers.iter().try_for_each(|&mixer| {
        let mixer = &dag.ops[mixer];
        fusion.make(mixer).map_err(|error| mixer.blame(error, Error::InvalidShape))
    })
}

/// Whether every product is of matrices, nothing broadcasts scores or weights, and any softmax
/// runs along the keys.
fn has_plain_shapes(builder: &Builder, pattern: &Pattern) -> bool {
    let ops = &builder.dag.ops;
    let dims = builder.dims(ops[pattern.mixers[0]].input(0));
    let rank = dims.len();
    let inner = || pattern.scores.iter().chain(&pattern.weights).map(|&it| &ops[it]);
    let mixers = || pattern.mixers.iter().map(|&it| &ops[it]);
    let mut products = inner().filter(|op| op.kind == OpKind::MatMul).chain(mixers());
    let keeps_heads = |op: &Op| {
        builder.dims(op.output(0)).split_last_chunk::<2>().map(|it| it.0) == Some(&dims[..rank - 2])
    };
    let is_along_keys = |op: &Op| dim_of(op.int(Attribute::Axis), rank) == Ok(rank - 1);
    products.all(|op| op.inputs.iter().all(|input| builder.dims(input.id).len() >= 2))
        && inner().all(|op| builder.dims(op.output(0)) == dims)
        && inner().filter(|op| op.kind == OpKind::SoftMax).all(is_along_keys)
        && mixers().all(|op| keeps_heads(op) && !builder.dims(op.output(0)).contains(&0))
}

struct Fusion<'a, 'b> {
    builder: &'a mut Builder<'b>,
    pattern: &'a Pattern,
    /// The softmax's, once they are made.
    stats: Option<Operand>,
}

/// A chain on its way.
#[derive(Default)]
struct Draft {
    chain: Chain,
    /// By the ids of their tensors.
    terms: HashMap<usize, usize>,
    /// The positions of the products whose results it reads.
    products: Vec<usize>,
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
            self.stats = softmax.outputs.get(1).map(|it| self.builder.output(it.id)).transpose()?;
            // Dropout and quantization need whole weights, so a first pass finds what divides them.
            let is_last = after.iter().all(|&it| ops[it].kind == OpKind::TypeCast);
            let dst = match is_last {
                true => self.builder.output(mixer.output(0))?,
                false => self.temporaries(mixer)?,
            };
            let stats = self.stats.clone().map(|stats| (STATS, stats));
            let outputs = Vec::from_iter([(arg::DST, dst)].into_iter().chain(stats));
            self.builder.run(problem, &[], &outputs)?;
            if is_last {
                return Ok(());
            }
        }
        let problem = self.problem(mixer, mixer.input(0), Weights::Scores)?;
        let dst = self.builder.output(mixer.output(0))?;
        self.builder.run(problem, &[], &[(arg::DST, dst)])
    }

    /// A place for the output of a first pass, and one for its statistics if they have none.
    fn temporaries(&mut self, mixer: &Op) -> Result<Operand> {
        let mut dims = self.builder.dims(mixer.output(0));
        let dst = self.builder.temporary(MemoryDesc::row_major(&dims, mixer.outputs[0].data_type)?);
        if self.stats.is_none() {
            dims[dst.desc.rank() - 1] = 1;
            self.stats = Some(self.builder.temporary(MemoryDesc::row_major(&dims, DataType::F32)?));
        }
        Ok(dst)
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
        let term = self.term(id, &mut draft)?;
        Ok((Matrices { chain: draft.chain, term, is_transposed }, draft.products))
    }

    fn term(&mut self, id: usize, draft: &mut Draft) -> Result<usize> {
        if let Some(&known) = draft.terms.get(&id) {
            return Ok(known);
        }
        let dag = self.builder.dag;
        let is_inner = self.pattern.makes(dag, id);
        let term = match (dag.producer(id).map(|it| (it, &dag.ops[it])), self.stats.clone()) {
            (Some((position, op)), _) if is_inner && op.kind == OpKind::MatMul => {
                draft.products.push(position);
                draft.chain.push(Term::Result)
            }
            (Some((_, op)), Some(stats)) if is_inner && op.kind == OpKind::SoftMax => {
                let (score, stats) = (self.term(op.input(0), draft)?, Term::Load(stats));
                let stats = draft.chain.push(stats);
                let lowered = draft.chain.binary(BinaryAlgorithm::Sub, score, stats);
                let [alpha, beta] = [Float(0.0); 2];
                let exp = Eltwise { algorithm: EltwiseAlgorithm::Exp, alpha, beta };
                draft.chain.push(Term::Eltwise(exp, lowered))
            }
            (Some((_, op)), _) if op.kind.class() == Class::Pointwise && op.output(0) == id => {
                let data = op.inputs[..data_count(op)].iter().map(|it| self.term(it.id, draft));
                let data = data.collect::<Result<Vec<_>>>()?;
                let term = self.builder.terms(op, &data, &mut draft.chain)?[0];
                // Other results keep all of f32's bits.
                match op.kind.quantizes() {
                    true => draft.chain.push(Term::Rounded(op.outputs[0].data_type, term)),
                    false => term,
                }
            }
            _ => draft.chain.push(Term::Load(self.builder.place(id)?)),
        };
        draft.terms.insert(id, term);
        Ok(term)
    }
}
