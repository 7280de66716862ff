//! What convolution, inner product and matmul share.

mod dot;
mod sliding;

pub use dot::{GemmOperand, dot, stored};
pub use sliding::Sliding;

use super::arithmetic::extended;
use super::{Accepted, Lowering, Problem, Propagation, Usage, describe, layout};
use crate::codegen::{Axis, Expr, Index};
use crate::desc::{ArgId, DataType, MemoryDesc, arg, dims_text};
use crate::error::Result;
use crate::{require, unsupported};

/// The ids under which a pass has the forward pass's tensors, or their gradients.
#[derive(Clone, Copy)]
pub struct Tensors {
    pub src: ArgId,
    pub weights: ArgId,
    pub bias: ArgId,
    pub dst: ArgId,
}

impl Tensors {
    pub fn of(problem: &Problem) -> Self {
        let (src, weights, bias, dst) = match problem.propagation {
            Propagation::BackwardData => (arg::DIFF_SRC, arg::WEIGHTS, arg::BIAS, arg::DIFF_DST),
            Propagation::BackwardWeights => {
                (arg::SRC, arg::DIFF_WEIGHTS, arg::DIFF_BIAS, arg::DIFF_DST)
            }
            _ => (arg::SRC, arg::WEIGHTS, arg::BIAS, arg::DST),
        };
        Self { src, weights, bias, dst }
    }

    /// Src, weights, bias and dst, each with what the pass does with it.
    pub fn with_usages(self) -> [(ArgId, Usage); 4] {
        [self.src, self.weights, self.bias, self.dst].map(|id| match id {
            arg::DST | arg::DIFF_SRC | arg::DIFF_WEIGHTS | arg::DIFF_BIAS => (id, Usage::Output),
            _ => (id, Usage::Input),
        })
    }

    /// Of src, weights and dst.
    pub fn descs(self, problem: &Problem) -> Result<[&MemoryDesc; 3]> {
        let [src, weights, dst] = [self.src, self.weights, self.dst].map(|id| problem.required(id));
        Ok([src?, weights?, dst?])
    }

    /// Checks that a bias, if there is one, has a value for each of dst's channels.
    pub fn resolve_channel_bias(self, problem: &mut Problem) -> Result<()> {
        let channels = problem.required(self.dst)?.dims[1];
        if let Some(bias) = problem.desc(self.bias) {
            require!(
                bias.dims[..] == [channels],
                "{} has dims {:?}, but {} has {channels} channels",
                arg::name(self.bias),
                bias.dims,
                arg::name(self.dst)
            )?;
        }
        problem.resolve_any(self.bias, layout::dense)
    }

    pub fn check_types(self, problem: &Problem) -> Result<()> {
        let types @ [src, weights, dst] = self.descs(problem)?.map(|desc| desc.data_type);
        require!(
            go_together(problem.propagation, types),
            "{} in {src}, {} in {weights} and {} in {dst} have no type in common to sum in",
            arg::name(self.src),
            arg::name(self.weights),
            arg::name(self.dst)
        )?;
        for id in [self.src, self.weights, self.bias, self.dst] {
            let data_type = problem.desc(id).map(|desc| desc.data_type);
            if let Some(refused @ (DataType::Boolean | DataType::E8m0 | DataType::S64)) = data_type
            {
                return Err(unsupported!("{} cannot be {}", arg::name(id), refused.name()));
            }
        }
        Ok(())
    }

    pub fn describe(self, problem: &Problem) -> Vec<String> {
        [("src", self.src), ("wei", self.weights), ("bia", self.bias), ("dst", self.dst)]
            .map(|(label, id)| describe::tensor(problem, label, id))
            .into()
    }
}

/// Whether oneDNN defines a sum for these types of src, weights and dst.
fn go_together(propagation: Propagation, types: [DataType; 3]) -> bool {
    use DataType::*;
    let is_narrow_real =
        |it: &DataType| matches!(it, F16 | Bf16 | F8E5m2 | F8E4m3 | F4E2m1 | F4E3m0);
    match (propagation, types) {
        _ if types.iter().any(is_narrow_real) => true,
        (_, [F32, F32, _] | [F64, F64, _]) => true,
        (Propagation::BackwardWeights, _) => false,
        (Propagation::BackwardData, _) => {
            matches!(types, [F32 | S32 | S8 | U8, S8, S32 | S8 | U8] | [S8 | U8, F32, F32])
        }
        _ => matches!(types, [F32 | S8 | U8, S8 | U8 | S4 | U4, _]),
    }
}

/// Checks that two dims, each an argument's and its index there, are equal.
pub fn require_equal_dims(problem: &Problem, a: (ArgId, usize), b: (ArgId, usize)) -> Result<()> {
    let (first, second) = (problem.required(a.0)?.dims[a.1], problem.required(b.0)?.dims[b.1]);
    require!(
        first == second,
        "dim {} of {} is {}, but dim {} of {} is {}: they must be equal",
        a.1,
        arg::name(a.0),
        dims_text(&[first]),
        b.1,
        arg::name(b.0),
        dims_text(&[second])
    )
}

pub fn accepts(problem: &Problem) -> Accepted {
    let quantized = vec![arg::SRC, arg::WEIGHTS, arg::DST];
    let output = match problem.propagation {
        Propagation::BackwardData => arg::DIFF_SRC,
        Propagation::BackwardWeights => arg::DIFF_WEIGHTS,
        _ => arg::DST,
    };
    let any_pass = Accepted { stochastic_rounding: vec![output], ..Accepted::default() };
    if problem.propagation.is_backward() {
        return any_pass;
    }
    Accepted {
        post_ops: true,
        scales: quantized.clone(),
        dynamic_scales: true,
        zero_points: quantized,
        dropout: true,
        ..any_pass
    }
}

/// Adds the element `at` of the bias `id`, if there is one.
pub fn biased(lowering: &Lowering, value: Expr, id: ArgId, at: &[Index]) -> Expr {
    match lowering.optional(id) {
        Some(bias) if bias.data_type.is_integer() => {
            extended(&value) + bias.broadcast_at(at).load()
        }
        Some(bias) => value + bias.broadcast_at(at).load(),
        None => value,
    }
}

/// Plans the sum of each channel of diff_dst into diff_bias, if there is one.
pub fn bias_gradient(lowering: &mut Lowering) -> Result<()> {
    let Some(diff_bias) = lowering.optional(arg::DIFF_BIAS) else { return Ok(()) };
    let diff_dst = lowering.view(arg::DIFF_DST)?;
    let mut axes = Axis::over(&diff_dst.dims);
    let term = diff_dst.at(&axes).load();
    let channel = axes.remove(1);
    lowering.run([diff_bias.at([channel]).store(term.sum(&axes))])
}
