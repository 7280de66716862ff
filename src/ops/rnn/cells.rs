//! The cells' equations and their gradients, for one channel.
//!
//! Each starts from its gates' sums, so a backward pass computes the same gates again.

use super::Activation;
use crate::codegen::Expr;
use crate::desc::{EltwiseAlgorithm, Float};

const LOGISTIC: Activation = Activation::plain(EltwiseAlgorithm::Logistic);
const TANH: Activation = Activation::plain(EltwiseAlgorithm::Tanh);

impl Activation {
    const fn plain(algorithm: EltwiseAlgorithm) -> Self {
        Self { algorithm, alpha: Float(0.0), beta: Float(0.0) }
    }

    pub(super) fn of(self, sum: Expr) -> Gate {
        let value = sum.eltwise(self.algorithm, self.alpha.0, self.beta.0);
        Gate { activation: self, sum, value }
    }
}

/// An activation at one point. That is all of a vanilla cell.
pub struct Gate {
    activation: Activation,
    sum: Expr,
    pub value: Expr,
}

impl Gate {
    pub fn logistic(sum: Expr) -> Self {
        LOGISTIC.of(sum)
    }

    /// The gradient of the sum, from that of the value.
    pub fn backward(&self, diff: Expr) -> Expr {
        let Activation { algorithm, alpha, beta } = self.activation;
        diff.eltwise_backward(&self.sum, algorithm, alpha.0, beta.0)
    }
}

pub struct Lstm {
    /// Input, forget, candidate and output.
    gates: [Gate; 4],
    peepholes: Option<[Expr; 3]>,
    old_memory: Expr,
    squashed: Gate,
    pub memory: Expr,
    pub state: Expr,
}

/// For each peephole: its gate, and whether it sees the new memory.
pub const PEEPHOLES: [(i64, bool); 3] = [(0, false), (1, false), (3, true)];

/// `base`, plus `value` through one of the peepholes, if there are any.
fn peeping(base: Expr, peepholes: &Option<[Expr; 3]>, which: usize, value: &Expr) -> Expr {
    peepholes.iter().fold(base, |base, weights| base + &weights[which] * value)
}

impl Lstm {
    pub fn new(sums: [Expr; 4], old_memory: Expr, peepholes: Option<[Expr; 3]>) -> Self {
        let [input, forget, candidate, output] = sums;
        let input = LOGISTIC.of(peeping(input, &peepholes, 0, &old_memory));
        let forget = LOGISTIC.of(peeping(forget, &peepholes, 1, &old_memory));
        let candidate = TANH.of(candidate);
        let memory = &forget.value * &old_memory + &input.value * &candidate.value;
        let output = LOGISTIC.of(peeping(output, &peepholes, 2, &memory));
        let squashed = TANH.of(memory.clone());
        let state = &squashed.value * &output.value;
        let gates = [input, forget, candidate, output];
        Self { gates, peepholes, old_memory, squashed, memory, state }
    }

    /// The gradients of the sums and of the old memory.
    pub fn backward(&self, diff_state: Expr, diff_memory: Expr) -> ([Expr; 4], Expr) {
        let ([input, forget, candidate, output], peepholes) = (&self.gates, &self.peepholes);
        let diff_output = output.backward(&diff_state * &self.squashed.value);
        let diff_memory = diff_memory + self.squashed.backward(diff_state * &output.value);
        let diff_memory = peeping(diff_memory, peepholes, 2, &diff_output);
        let diff_input = input.backward(&diff_memory * &candidate.value);
        let diff_forget = forget.backward(&diff_memory * &self.old_memory);
        let diff_candidate = candidate.backward(&diff_memory * &input.value);
        let diff_old = peeping(diff_memory * &forget.value, peepholes, 0, &diff_input);
        let diff_old = peeping(diff_old, peepholes, 1, &diff_forget);
        ([diff_input, diff_forget, diff_candidate, diff_output], diff_old)
    }
}

/// A GRU's reset gate, on the old state or on its product with the weights.
pub struct Reset {
    gate: Gate,
    operand: Expr,
    pub value: Expr,
}

impl Reset {
    pub fn new(sum: Expr, operand: Expr) -> Self {
        let gate = Gate::logistic(sum);
        Self { value: &gate.value * &operand, gate, operand }
    }

    /// The gradients of the sum and of the operand.
    pub fn backward(&self, diff: &Expr) -> [Expr; 2] {
        [self.gate.backward(diff * &self.operand), diff * &self.gate.value]
    }
}

/// The rest of every GRU: a blend of the old state with a candidate.
pub struct Blend {
    update: Gate,
    candidate: Gate,
    old_state: Expr,
    /// One less the attention.
    damping: Expr,
    kept: Expr,
    pub state: Expr,
}

pub struct BlendGradients {
    pub update: Expr,
    pub candidate: Expr,
    pub old_state: Expr,
    pub attention: Expr,
}

impl Blend {
    pub fn new(update: Expr, candidate: Expr, old_state: Expr, attention: Expr) -> Self {
        let (update, candidate) = (Gate::logistic(update), TANH.of(candidate));
        let damping = Expr::from(1.0) - attention;
        let kept = &damping * &update.value;
        let state = &kept * &old_state + (Expr::from(1.0) - &kept) * &candidate.value;
        Self { update, candidate, old_state, damping, kept, state }
    }

    pub fn backward(&self, diff_state: Expr) -> BlendGradients {
        let diff_kept = &diff_state * (&self.old_state - &self.candidate.value);
        BlendGradients {
            update: self.update.backward(&diff_kept * &self.damping),
            candidate: self.candidate.backward(&diff_state * (Expr::from(1.0) - &self.kept)),
            old_state: diff_state * &self.kept,
            attention: -(diff_kept * &self.update.value),
        }
    }
}
