//! Attention's parameters: its operands, scores and values, each as a chain.

use super::Chain;
use crate::desc::DataType;

/// One term of a chain, as matrices. Its other dims are dst's, or 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Matrices {
    pub chain: Chain,
    pub term: usize,
    pub is_transposed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Weights {
    Scores,
    /// Along each row of scores. It also writes `STATS`, `ROW_MAX` and `ROW_SCALE`, if listed.
    Softmax {
        inf_as_zero: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Attention {
    /// One or two. Each multiplies the rows of its first operand by those of its second.
    pub gemms: Vec<[Matrices; 2]>,
    /// The results that its chain reads are the GEMMs'.
    pub scores: Matrices,
    pub weights: Weights,
    pub values: Matrices,
    /// For `SECOND_DST`, which differs from dst only in its last dim: another term of the scores'
    /// chain, and its values. So the gradients of keys and of values share their GEMMs.
    pub second: Option<(usize, Matrices)>,
    /// What the GEMMs' operands, the weights and the values may be rounded to.
    pub operand_type: DataType,
}
