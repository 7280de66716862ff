//! One primitive's whole question, as a value that can key a cache.

use crate::desc::{ArgId, Attr, MemoryDesc};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub operation: Operation,
    pub propagation: Propagation,
    /// Tensors that are present, each id once. Resolving adds the ones that attributes and
    /// flags imply. The scratchpad is the runtime's, and is never listed.
    pub arguments: Vec<Argument>,
    pub attr: Attr,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Argument {
    pub id: ArgId,
    pub desc: MemoryDesc,
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Usage {
    Input,
    /// Written, and perhaps read first, as under a sum post-op.
    Output,
    /// Answers queries, but an execution need not pass it.
    Unused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Propagation {
    /// For primitives that have no direction, such as reorder.
    Undef,
    ForwardTraining,
    ForwardInference,
    Backward,
    BackwardData,
    BackwardWeights,
}

/// A primitive's kind, with the parameters that are not tensors.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Reorder,
}
