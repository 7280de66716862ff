//! What a SoftMax or a SoftMaxBackward needs of a whole row before it can give one element. A first
//! pass finds that, and stores no scores: it is attention whose values are all 1.

use super::masking::{Role, Value, guarded};
use super::scores::{Fusion, PartialChain, unfused};
use crate::desc::{ArgId, BinaryAlgorithm, DataType, EltwiseAlgorithm, Float, MemoryDesc, arg};
use crate::error::Result;
use crate::graph::{Attribute, Op, OpKind};
use crate::ops::attention::{Attention, Matrices, ROW_MAX, ROW_SCALE, Weights};
use crate::ops::eltwise::Eltwise;
use crate::ops::partition::{Chain, Operand, Term};

/// The narrowest values that tensor cores take.
const CHANNELS: i64 = 8;

impl Fusion<'_, '_> {
    /// `exp(score - row_max) * row_scale`.
    pub(super) fn softmax(&mut self, op: &Op, partial: &mut PartialChain) -> Result<Value> {
        let rows = self.once(op, |fusion| {
            let (weights, mut outputs) = fusion.softmax_weights(op)?;
            let normalizers = [fusion.of_rows(op, 1)?, fusion.of_rows(op, 1)?];
            outputs.extend([ROW_MAX, ROW_SCALE].into_iter().zip(normalizers.clone()));
            let mut scores = PartialChain::over(op.dims(0));
            let term = fusion.value(op.input(0), &mut scores)?.term;
            fusion.sum_rows(op, (scores, term), weights, outputs).map(|_| normalizers.into())
        })?;
        let (score, chain) = (self.value(op.input(0), partial)?, &mut partial.chain);
        let [row_max, row_scale] = [0, 1].map(|it| chain.push(Term::Load(rows[it].clone())));
        let rounded = unfused(score.term, chain);
        let lowered = chain.binary(BinaryAlgorithm::Sub, rounded, row_max);
        let [alpha, beta] = [Float(0.0); 2];
        let exp = Eltwise { algorithm: EltwiseAlgorithm::Exp, alpha, beta };
        let exp = chain.push(Term::Eltwise(exp, lowered));
        let role = score.role.after_exp();
        let factors = [Value { term: exp, role }, Value { term: row_scale, role: Role::Score }];
        // Otherwise a wholly masked row is NaN, through its infinite scale, and so may not be skipped.
        Ok(match op.text(Attribute::Mode) == "inf_as_zero" {
            true => Value { role, ..product(factors, chain) },
            false => Value { term: chain.binary(BinaryAlgorithm::Mul, exp, row_scale), role },
        })
    }

    /// `weight * (diff - sum(weight * diff))`.
    pub(super) fn softmax_backward(
        &mut self,
        op: &Op,
        partial: &mut PartialChain,
    ) -> Result<Value> {
        let inputs = |fusion: &mut Self, partial: &mut PartialChain| -> Result<_> {
            Ok([fusion.value(op.input(0), partial)?, fusion.value(op.input(1), partial)?])
        };
        let rows = self.once(op, |fusion| {
            let mut terms = PartialChain::over(op.dims(0));
            let term = product(inputs(fusion, &mut terms)?, &mut terms.chain).term;
            Ok(vec![fusion.sum_rows(op, (terms, term), Weights::Scores, Vec::new())?])
        })?;
        let ([diff, weight], chain) = (inputs(self, partial)?, &mut partial.chain);
        let sum = chain.push(Term::Load(rows[0].clone()));
        let term = chain.binary(BinaryAlgorithm::Sub, diff.term, sum);
        Ok(product([Value { term, ..diff }, weight], chain))
    }

    /// What `pass` gives for the op, which every later pass shares.
    fn once(
        &mut self,
        op: &Op,
        pass: impl FnOnce(&mut Self) -> Result<Vec<Operand>>,
    ) -> Result<Vec<Operand>> {
        if !self.first_passes.contains_key(&op.output(0)) {
            let rows = pass(self)?;
            self.first_passes.insert(op.output(0), rows);
        }
        Ok(self.first_passes[&op.output(0)].clone())
    }

    /// A temporary with `count` numbers for each row of the op's input.
    fn of_rows(&mut self, op: &Op, count: i64) -> Result<Operand> {
        let rows = &op.dims(0)[..op.dims(0).len() - 1];
        let desc = MemoryDesc::row_major(&[rows, &[count]].concat(), DataType::F32)?;
        Ok(self.builder.temporary(desc))
    }

    /// Adds the stages that sum each row's weights, and also write `outputs`.
    fn sum_rows(
        &mut self,
        op: &Op,
        (scores, term): (PartialChain, usize),
        weights: Weights,
        mut outputs: Vec<(ArgId, Operand)>,
    ) -> Result<Operand> {
        let mixer = &self.builder.dag.ops[self.pattern.mixers[0]];
        let (gemms, operand_type) = self.gemms(&scores.matmuls, mixer)?;
        let (mut dims, last) = (op.dims(0), op.dims(0).len() - 1);
        let values = self.ones(dims[last], operand_type)?;
        let scores = Matrices { chain: scores.chain, term, is_transposed: false };
        let sums = self.of_rows(op, CHANNELS)?;
        outputs.push((arg::DST, sums.clone()));
        let attention = Attention { gemms, scores, weights, values, second: None, operand_type };
        self.builder.run(self.problem_of(attention), &[], &outputs)?;
        dims[last] = 1;
        Ok(Operand { desc: sums.desc.submemory(&dims, &vec![0; dims.len()])?, ..sums })
    }

    /// They are stored, since the fastest kernels copy their values from memory.
    fn ones(&mut self, keys: i64, data_type: DataType) -> Result<Matrices> {
        let ones = self.builder.temporary(MemoryDesc::row_major(&[keys, CHANNELS], data_type)?);
        let mut chain = Chain { dims: ones.desc.dims, ..Chain::default() };
        let (terms, stored) = (vec![Term::Constant(Float(1.0))], vec![(0, ones.clone())]);
        self.builder.push(None, Some(Chain { terms, stored, ..chain.clone() }));
        let term = chain.push(Term::Load(ones));
        Ok(Matrices { chain, term, is_transposed: false })
    }
}

fn product(factors: [Value; 2], chain: &mut Chain) -> Value {
    let term = chain.binary(BinaryAlgorithm::Mul, factors[0].term, factors[1].term);
    guarded(OpKind::Multiply, &factors, term, chain)
}
