//! Pointwise arithmetic on any number of tensors, in one pass.

use std::ops::Range;

use super::{Eltwise, Home, Operand};
use crate::desc::{BinaryAlgorithm, DataType, Dims, Float};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Chain {
    pub dims: Dims,
    /// For each dim of a call's result, or of a view of this chain, which of `dims` it is. Empty
    /// where the two only hold their elements in the same row-major order.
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
    /// Zero where an index is outside `data`. Of its dims, `slices` are those of `indices`.
    Gather {
        data: Operand,
        indices: Operand,
        slices: Range<usize>,
    },
    /// A term of another chain, reshaped or transposed to `dims`, which are read as a load's are.
    View {
        of: Chain,
        term: usize,
        dims: Dims,
    },
    /// The sum of a term of another chain along its last dim, which is 1 in this one.
    RowSum {
        of: Chain,
        term: usize,
    },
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

    pub fn reads(&self, home: Home) -> bool {
        self.terms.iter().any(|term| match term {
            Term::Load(operand) => operand.home == home,
            Term::Gather { data, indices, .. } => data.home == home || indices.home == home,
            Term::View { of, .. } | Term::RowSum { of, .. } => of.reads(home),
            _ => false,
        })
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
}
