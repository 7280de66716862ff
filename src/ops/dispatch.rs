//! From an operation to the primitive that implements it. No primitive comes back here.

use super::{Operation, Primitive};

/// One `match` for both kinds of reference.
macro_rules! parameters_of {
    ($operation:expr) => {
        match $operation {
            Operation::Attention(it) => it,
            Operation::BatchNormalization(it) => it,
            Operation::Binary(it) => it,
            Operation::Concat(it) => it,
            Operation::Convolution(it) => it,
            Operation::Eltwise(it) => it,
            Operation::GroupNormalization(it) => it,
            Operation::InnerProduct(it) => it,
            Operation::LayerNormalization(it) => it,
            Operation::Lrn(it) => it,
            Operation::Matmul(it) => it,
            Operation::Partition(it) => it,
            Operation::Pooling(it) => it,
            Operation::Prelu(it) => it,
            Operation::Reduction(it) => it,
            Operation::Reorder(it) => it,
            Operation::Resampling(it) => it,
            Operation::Rnn(it) => it,
            Operation::Route(it) => it,
            Operation::Scatter(it) => it,
            Operation::Shuffle(it) => it,
            Operation::Softmax(it) => it,
            Operation::Sum(it) => it,
            Operation::TopK(it) => it,
        }
    };
}

pub fn primitive_of(operation: &Operation) -> &dyn Primitive {
    parameters_of!(operation)
}

pub(super) fn primitive_of_mut(operation: &mut Operation) -> &mut dyn Primitive {
    parameters_of!(operation)
}
