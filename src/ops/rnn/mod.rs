//! Recurrent networks: stacks of cells that walk a sequence, in one direction or in both.
//! A pass copies the caller's data into buffers that hold each direction in the order of its own
//! steps, so both directions share every launch, and steps differ only by an offset. All that
//! does not depend on the step before is one GEMM for many steps.

mod backward;
mod buffers;
mod cells;
mod forward;
mod network;
pub(super) mod quantization;
pub mod tensors;
mod waves;
mod weights;

use super::parameters::OVERWRITE;
use super::{Accepted, Answer, Fields, Lowering, Primitive, Problem, Propagation, Role, Usage};
use super::{describe, ends};
use crate::abi::{dnnl_alg_kind_t, dnnl_primitive_kind_t, dnnl_query_t};
use crate::desc::{ArgId, EltwiseAlgorithm, arg};
use crate::error::Result;
use crate::require;
use buffers::Saved;
use tensors::{Shape, gradient};

pub use super::parameters::{Activation, Cell, Direction, Rnn};

impl Primitive for Rnn {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_rnn
    }

    fn accepts(&self, problem: &Problem) -> Accepted {
        Accepted { rnn_quantization: tensors::is_int8(problem), ..Accepted::default() }
    }

    fn resolve(&mut self, problem: &mut Problem) -> Result<()> {
        use EltwiseAlgorithm::{Logistic, Relu, Tanh};
        if let Some(Activation { algorithm, .. }) = self.activation {
            require!(
                matches!(algorithm, Relu | Tanh | Logistic),
                "the activation is {algorithm}, but must be {Relu}, {Tanh} or {Logistic}"
            )?;
        }
        let flags = self.flags;
        require!(flags & !OVERWRITE == 0, "flags is {flags:#x}, which has unknown bits")?;
        let shape = tensors::resolve(self, problem)?;
        quantization::check(problem)?;
        let usage = match problem.propagation {
            Propagation::ForwardInference => return Ok(()),
            Propagation::ForwardTraining => Usage::Output,
            _ => Usage::Input,
        };
        let workspace = ends::workspace(problem, Saved::workspace(self.cell, &shape)?)?;
        problem.set(arg::WORKSPACE, workspace, usage);
        Ok(())
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        let network = network::Network::new(self, lowering)?;
        match lowering.problem.propagation.is_backward() {
            true => backward::lower(&network, lowering),
            false => forward::lower(&network, lowering),
        }
    }

    fn query(&self, _problem: &Problem, what: dnnl_query_t) -> Option<Answer<'_>> {
        Some(match what {
            dnnl_query_t::dnnl_query_cell_kind => dnnl_alg_kind_t::from(self.cell).into(),
            dnnl_query_t::dnnl_query_direction => {
                crate::abi::dnnl_rnn_direction_t::from(self.direction).into()
            }
            dnnl_query_t::dnnl_query_activation_kind => {
                let none = dnnl_alg_kind_t::dnnl_alg_kind_undef;
                self.activation.map_or(none, |it| it.algorithm.into()).into()
            }
            dnnl_query_t::dnnl_query_alpha_f32 => {
                Answer::Float(self.activation.map_or(0.0, |it| it.alpha.0))
            }
            _ => return None,
        })
    }

    fn queried(&self, problem: &Problem, role: Role, index: i32) -> Option<ArgId> {
        let mut ids = match role {
            Role::Src | Role::DiffSrc => vec![arg::SRC_LAYER, arg::SRC_ITER, arg::SRC_ITER_C],
            Role::Dst | Role::DiffDst => vec![arg::DST_LAYER, arg::DST_ITER, arg::DST_ITER_C],
            Role::Weights | Role::DiffWeights => {
                let optional = [arg::WEIGHTS_PEEPHOLE, arg::WEIGHTS_PROJECTION, arg::BIAS];
                let present = optional.into_iter().filter(|&id| problem.desc(id).is_some());
                [arg::WEIGHTS_LAYER, arg::WEIGHTS_ITER].into_iter().chain(present).collect()
            }
        };
        if matches!(role, Role::DiffSrc | Role::DiffWeights | Role::DiffDst) {
            ids = ids.into_iter().map(gradient).collect();
        }
        ids.get(usize::try_from(index).ok()?).copied()
    }

    fn describe(&self, problem: &Problem) -> Fields {
        let Ok(shape) = Shape::of(problem) else { return Fields::default() };
        let Shape { layers, steps, batch, input, first_state, hidden, state, .. } = shape;
        let mut tensors = Vec::new();
        let prefixes = if problem.propagation.is_backward() { &["", "diff_"][..] } else { &[""] };
        for prefix in prefixes {
            for (label, id, is_always_shown) in [
                ("src_layer", arg::SRC_LAYER, true),
                ("src_iter", arg::SRC_ITER, false),
                ("wei_layer", arg::WEIGHTS_LAYER, true),
                ("wei_iter", arg::WEIGHTS_ITER, true),
                ("wei_peephole", arg::WEIGHTS_PEEPHOLE, false),
                ("wei_proj", arg::WEIGHTS_PROJECTION, false),
                ("bias", arg::BIAS, false),
                ("dst_layer", arg::DST_LAYER, true),
                ("dst_iter", arg::DST_ITER, false),
            ] {
                let id = if prefix.is_empty() { id } else { gradient(id) };
                if is_always_shown || problem.desc(id).is_some() {
                    tensors.push(describe::tensor(problem, &format!("{prefix}{label}"), id));
                }
            }
        }
        let (cell, direction) = (self.cell, self.direction);
        let activation = self.activation.map_or("undef", |it| it.algorithm.name());
        let flags = if self.overwrites_gradients() { "O" } else { "" };
        Fields {
            tensors,
            aux: format!("alg:{cell} direction:{direction} activation:{activation} flags:{flags}"),
            shape: format!(
                "l{layers}t{steps}mb{batch}sic{first_state}slc{input}dhc{hidden}dic{state}"
            ),
        }
    }
}
