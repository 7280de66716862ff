//! Pointwise arithmetic on any number of tensors, in one pass.

use super::{Operand, Staged};
use crate::codegen::{ELTWISE, Element, Expr, Index, Store};
use crate::desc::{BinaryAlgorithm, DataType, Dims, Float};
use crate::ops::eltwise::Eltwise;
use crate::ops::epilogue::binary;
use crate::ops::random::dropout;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Chain {
    pub dims: Dims,
    /// For each dim of a call's result, which of `dims` it is. Empty where the two only hold
    /// their elements in the same row-major order.
    pub order: Vec<usize>,
    pub terms: Vec<Term>,
    /// Each operand has all of `dims`.
    pub stored: Vec<(usize, Operand)>,
}

/// A value for each point of a chain. A `usize` is the number of an earlier term.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(clippy::large_enum_variant, reason = "a chain has few terms, and many are loads")]
pub enum Term {
    /// Of the call that the chain follows.
    Result,
    /// Its dims are the chain's last, or divide them: neighbours then share an element.
    Load(Operand),
    Constant(Float),
    /// The sum of the last indices, each times its factor.
    Position(Dims),
    Eltwise(Eltwise, usize),
    Gradient {
        function: Eltwise,
        diff: usize,
        data: usize,
    },
    InverseRoot(usize),
    Binary(BinaryAlgorithm, [usize; 2]),
    Select {
        condition: usize,
        then: usize,
        otherwise: usize,
    },
    Rounded(DataType, usize),
    /// The settings are the seed, the offset and the probability. The mask is 1 for what is kept.
    Dropout {
        of: usize,
        factors: Dims,
        settings: [usize; 3],
        gives_mask: bool,
    },
}

impl Chain {
    /// Converts `from` into `to`, whose dims it has.
    pub fn copy(from: Operand, to: Operand) -> Self {
        let (dims, terms) = (to.desc.dims, vec![Term::Load(from)]);
        Self { dims, terms, stored: vec![(0, to)], ..Self::default() }
    }

    /// Gives the term's number.
    pub fn push(&mut self, term: Term) -> usize {
        self.terms.push(term);
        self.terms.len() - 1
    }

    pub fn binary(&mut self, algorithm: BinaryAlgorithm, a: usize, b: usize) -> usize {
        self.push(Term::Binary(algorithm, [a, b]))
    }

    pub fn constant(&mut self, value: f32) -> usize {
        self.push(Term::Constant(Float(value)))
    }

    /// Where the element `at` of a result of `dims` is among the chain's own dims.
    pub(super) fn point(&self, at: &[Index], dims: &[i64]) -> Vec<Index> {
        if self.order.is_empty() && self.dims[..] != *dims {
            return Index::ravel(at, dims).unravel(&self.dims);
        }
        let mut point = at.to_vec();
        self.order.iter().zip(at).for_each(|(&dim, index)| point[dim] = index.clone());
        point
    }

    pub(super) fn stores(
        &self,
        staged: &Staged,
        result: Option<&Expr>,
        at: &[Index],
    ) -> Vec<Store> {
        let values = self.values(staged, result.cloned().as_slice(), at);
        let store = |(term, to): &(usize, Operand)| {
            staged.view(to.home, &to.desc).at(at).store(&values[*term])
        };
        self.stored.iter().map(store).collect()
    }

    /// Each term at one point. The terms that are results take `results` in turn.
    pub(in crate::ops) fn values(
        &self,
        staged: &Staged,
        results: &[Expr],
        at: &[Index],
    ) -> Vec<Expr> {
        let mut results = results.iter();
        let position = |factors: &Dims| {
            let pairs = at[at.len() - factors.len()..].iter().zip(factors);
            pairs.fold(Index::default(), |sum, (index, &factor)| sum + index.clone() * factor)
        };
        let mut values: Vec<Expr> = Vec::new();
        for term in &self.terms {
            let real = |term: &usize| values[*term].real();
            values.push(match term {
                Term::Result => results.next().expect("only a call's chain has this term").clone(),
                Term::Load(operand) => self.shared(staged, operand, at).load(),
                Term::Constant(value) => value.0.into(),
                Term::Position(factors) => position(factors).into(),
                Term::Eltwise(Eltwise { algorithm, alpha, beta }, of) => {
                    Expr::call(ELTWISE, algorithm.name(), [real(of), alpha.0.into(), beta.0.into()])
                }
                Term::Gradient { function: Eltwise { algorithm, alpha, beta }, diff, data } => {
                    let arguments = [real(diff), real(data), alpha.0.into(), beta.0.into()];
                    Expr::call(ELTWISE, format!("{algorithm}_backward"), arguments)
                }
                Term::InverseRoot(of) => values[*of].rsqrt(),
                &Term::Binary(algorithm, [a, b]) => binary(algorithm, &values[a], &values[b], None),
                &Term::Select { condition, then, otherwise } => {
                    values[condition].choose(&values[then], &values[otherwise])
                }
                &Term::Rounded(data_type, of) => values[of].rounded_to(data_type),
                Term::Dropout { of, factors, settings, gives_mask } => {
                    let settings = settings.map(|term| values[term].clone());
                    let (value, mask) = dropout(&values[*of], position(factors), settings);
                    if *gives_mask { mask } else { value }
                }
            });
        }
        values
    }

    fn shared(&self, staged: &Staged, operand: &Operand, at: &[Index]) -> Element {
        let first = at.len() - operand.desc.rank();
        let wholes = at[first..].iter().zip(&self.dims[first..]).zip(&operand.desc.dims);
        let groups = wholes.map(|((index, whole), own)| index.clone() / (whole / own.max(&1)));
        staged.view(operand.home, &operand.desc).broadcast_at(groups)
    }
}
