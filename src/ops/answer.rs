//! What a query asks of a primitive, and what it gets.

use crate::abi::{dnnl_alg_kind_t, dnnl_rnn_direction_t};
use crate::desc::{ArgId, Dims, MemoryDesc, arg};

/// A value for the caller's result. References live as long as the problem.
#[derive(Clone, Copy, Debug)]
pub enum Answer<'a> {
    /// Also flags, and each C enum's value.
    Int(i32),
    Long(i64),
    Float(f32),
    /// Lent as a `const dnnl_dims_t *`.
    Dims(&'a Dims),
    /// Lent as a `const float *`.
    Floats(&'a [crate::desc::Float]),
    /// `None` is answered with the zero descriptor.
    Desc(Option<&'a MemoryDesc>),
}

impl From<dnnl_alg_kind_t> for Answer<'_> {
    fn from(algorithm: dnnl_alg_kind_t) -> Self {
        Self::Int(algorithm.0)
    }
}

impl From<dnnl_rnn_direction_t> for Answer<'_> {
    fn from(direction: dnnl_rnn_direction_t) -> Self {
        Self::Int(direction.0)
    }
}

/// The tensors that descriptor queries number from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Src,
    DiffSrc,
    Weights,
    DiffWeights,
    Dst,
    DiffDst,
}

impl Role {
    /// The role's own tensor comes first, and a bias follows its weights.
    pub fn usual_argument(self, index: i32) -> Option<ArgId> {
        match (self, index) {
            (Self::Src, 0) => Some(arg::SRC),
            (Self::DiffSrc, 0) => Some(arg::DIFF_SRC),
            (Self::Weights, 0) => Some(arg::WEIGHTS),
            (Self::Weights, 1) => Some(arg::BIAS),
            (Self::DiffWeights, 0) => Some(arg::DIFF_WEIGHTS),
            (Self::DiffWeights, 1) => Some(arg::DIFF_BIAS),
            (Self::Dst, 0) => Some(arg::DST),
            (Self::DiffDst, 0) => Some(arg::DIFF_DST),
            _ => None,
        }
    }
}
