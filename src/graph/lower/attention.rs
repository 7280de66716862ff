//! Attention and its backward pass: one partition each, whose scores are never stored.

use super::Builder;
use super::scores::{Fusion, PartialChain};
use crate::desc::{ArgId, DataType, arg};
use crate::error::{Error, Result};
use crate::graph::attention::Pattern;
use crate::graph::geometry::dim_of;
use crate::graph::{Attribute, Op, OpKind};
use crate::ops::attention::{Attention, Matrices, SECOND_DST, Weights};
use crate::ops::partition::Operand;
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
    let mut fusion = Fusion::new(builder, &pattern);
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
        && inner().filter(|op| op.kind.is_softmax()).all(is_along_keys)
        && mixers().all(|op| !builder.dims(op.output(0)).contains(&0))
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
        // Any op after the softmax needs whole weights, and so does a sum along the queries.
        if let (&[softmax], false) = (&self.pattern.weights[..], mixer.flag(Attribute::TransposeA))
        {
            let softmax = &self.builder.dag.ops[softmax];
            let (weights, mut outputs) = self.softmax_weights(softmax)?;
            let problem = self.problem(mixer, None, softmax.input(0), weights)?;
            outputs.push((arg::DST, self.builder.output(mixer.output(0))?));
            return self.builder.run(problem, &[], &outputs);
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
        let mut partial =
            PartialChain { loads_matmuls: true, ..PartialChain::over(self.builder.dims(id)) };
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
        let mut partial = PartialChain::over(self.builder.dims(scores));
        let term = self.value(scores, &mut partial)?.term;
        let second = match second {
            Some(op) => Some((self.value(op.input(0), &mut partial)?.term, self.values_of(op)?)),
            None => None,
        };
        let (read, is_transposed) = (partial.matmuls, mixer.flag(Attribute::TransposeA));
        let scores = Matrices { chain: partial.chain, term, is_transposed };
        let values = self.values_of(mixer)?;
        let (gemms, operand_type) = self.gemms(&read, mixer)?;
        Ok(self.problem_of(Attention { gemms, scores, weights, values, second, operand_type }))
    }

    fn values_of(&mut self, mixer: &Op) -> Result<Matrices> {
        self.matrices(mixer.input(1), mixer.flag(Attribute::TransposeB))
    }

    /// The operands of these MatMuls, and what they and the mixer's may be rounded to.
    pub(super) fn gemms(
        &mut self,
        positions: &[usize],
        mixer: &Op,
    ) -> Result<(Vec<[Matrices; 2]>, DataType)> {
        let matmuls = positions.iter().map(|&it| &self.builder.dag.ops[it]);
        let (matmuls, mut gemms) = (Vec::from_iter(matmuls), Vec::new());
        for op in &matmuls {
            let left = self.matrices(op.input(0), op.flag(Attribute::TransposeA))?;
            gemms.push([left, self.matrices(op.input(1), !op.flag(Attribute::TransposeB))?]);
        }
        let own = mixer.inputs[0].data_type;
        let mut operands = matmuls.iter().flat_map(|op| &op.inputs).chain(&mixer.inputs);
        Ok((gemms, if operands.all(|it| it.data_type == own) { own } else { DataType::F32 }))
    }

    /// What a SoftMax does to the scores, and where it writes any statistics.
    pub(super) fn softmax_weights(&mut self, op: &Op) -> Result<(Weights, Vec<(ArgId, Operand)>)> {
        let stats = op.outputs.get(1).map(|stats| self.builder.output(stats.id)).transpose()?;
        let inf_as_zero = op.text(Attribute::Mode) == "inf_as_zero";
        Ok((Weights::Softmax { inf_as_zero }, Vec::from_iter(stats.map(|it| (STATS, it)))))
    }

    pub(super) fn problem_of(&self, attention: Attention) -> Problem {
        self.builder.with_math(Problem::new(attention, Propagation::Undef))
    }
}
