//! The tensors that an execution may leave out, by passing memory whose handle is null.

use super::normalization::{SCALE, SHIFT};
use super::{Operation, Problem};
use crate::desc::{ArgId, arg};

const OF_GEMMS: [ArgId; 3] = [arg::BIAS, arg::DIFF_BIAS, arg::POST_OP_DW | arg::BIAS];
const OF_NORMALIZATIONS: [ArgId; 4] = [arg::SCALE, arg::SHIFT, arg::DIFF_SCALE, arg::DIFF_SHIFT];
const OF_RNNS: [ArgId; 10] = [
    arg::BIAS,
    arg::DIFF_BIAS,
    arg::SRC_ITER,
    arg::SRC_ITER_C,
    arg::DST_ITER,
    arg::DST_ITER_C,
    arg::DIFF_SRC_ITER,
    arg::DIFF_SRC_ITER_C,
    arg::DIFF_DST_ITER,
    arg::DIFF_DST_ITER_C,
];

impl Problem {
    pub fn is_optional(&self, id: ArgId) -> bool {
        match self.operation {
            Operation::Convolution(_) | Operation::InnerProduct(_) | Operation::Matmul(_) => {
                OF_GEMMS.contains(&id)
            }
            Operation::BatchNormalization(_)
            | Operation::GroupNormalization(_)
            | Operation::LayerNormalization(_) => OF_NORMALIZATIONS.contains(&id),
            Operation::Rnn(_) => OF_RNNS.contains(&id),
            Operation::Pooling(_) => id == arg::WORKSPACE && !self.propagation.is_backward(),
            _ => false,
        }
    }

    /// A resolved problem, less some of its optional tensors. The others keep their layouts.
    pub fn without(&self, absent: &[ArgId]) -> Self {
        let mut problem = self.clone();
        problem.arguments.retain(|argument| !absent.contains(&argument.id));
        let normalization = match &mut problem.operation {
            Operation::BatchNormalization(it) => &mut it.normalization,
            Operation::GroupNormalization(it) => &mut it.normalization,
            Operation::LayerNormalization(it) => &mut it.normalization,
            _ => return problem,
        };
        for (id, flag) in [(arg::SCALE, SCALE), (arg::SHIFT, SHIFT)] {
            if absent.contains(&id) {
                normalization.flags &= !flag;
            }
        }
        problem
    }
}
