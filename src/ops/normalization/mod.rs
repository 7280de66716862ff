//! What batch, layer and group normalization share. They differ in which elements have one mean
//! and variance, and in which dim holds the channels.

mod lower;

pub use lower::Grouping;

use super::{Accepted, Answer, Problem, Propagation, Role, Usage, ends};
use crate::abi::{dnnl_normalization_flags_t as Flag, dnnl_query_t};
use crate::desc::{ArgId, DataType, MemoryDesc, arg};
use crate::error::Result;
use crate::require;

pub use super::parameters::Normalization;

pub const GLOBAL_STATS: u32 = Flag::dnnl_use_global_stats.0 as u32;
pub const SCALE: u32 = Flag::dnnl_use_scale.0 as u32;
pub const SHIFT: u32 = Flag::dnnl_use_shift.0 as u32;
pub const RELU: u32 = Flag::dnnl_fuse_norm_relu.0 as u32;
pub const ADD_RELU: u32 = Flag::dnnl_fuse_norm_add_relu.0 as u32;
pub const RMS: u32 = Flag::dnnl_rms_norm.0 as u32;

/// The tensors beside the data, and the flags, that one kind of normalization has.
pub struct Parameters {
    pub extra_flags: u32,
    pub statistics: MemoryDesc,
    pub channels: i64,
    /// Of the scale and the shift.
    pub data_type: DataType,
    /// Of their gradients.
    pub diff_type: DataType,
    /// Whether a backward pass writes those gradients.
    pub learns: bool,
}

impl Parameters {
    /// All in f32, with row-major statistics.
    pub fn plain(extra_flags: u32, statistics: &[i64], channels: i64) -> Result<Self> {
        let (data_type, diff_type) = (DataType::F32, DataType::F32);
        let statistics = MemoryDesc::row_major(statistics, DataType::F32)?;
        Ok(Self { extra_flags, statistics, channels, data_type, diff_type, learns: true })
    }
}

impl Normalization {
    /// Whether any of `flags` is set.
    pub fn has(&self, flags: u32) -> bool {
        self.flags & flags != 0
    }

    pub fn accepts(problem: &Problem) -> Accepted {
        let scales =
            if problem.propagation.is_backward() { vec![] } else { vec![arg::SRC, arg::DST] };
        Accepted { scales, ..ends::forward_post_ops(problem) }
    }

    /// `None` where the statistics stay inside the primitive.
    fn statistics_usage(&self, problem: &Problem) -> Option<Usage> {
        match problem.propagation {
            _ if self.has(GLOBAL_STATS) => Some(Usage::Input),
            Propagation::ForwardInference => None,
            Propagation::ForwardTraining => Some(Usage::Output),
            _ => Some(Usage::Input),
        }
    }

    /// Lists the tensors that the flags imply. As in oneDNN, queries describe both the scale and
    /// the shift where either is used, and the mean beside an RMS.
    pub fn resolve(&self, problem: &mut Problem, parameters: Parameters) -> Result<()> {
        let foreign = self.flags & !(GLOBAL_STATS | SCALE | SHIFT | parameters.extra_flags);
        require!(foreign == 0, "the flags {foreign:#x} are not for this kind of normalization")?;
        let used_if = |is_used, usage| if is_used { usage } else { Usage::Unused };
        match self.statistics_usage(problem) {
            Some(usage) => {
                problem.set(
                    arg::MEAN,
                    parameters.statistics.clone(),
                    used_if(!self.has(RMS), usage),
                );
                problem.set(arg::VARIANCE, parameters.statistics, usage);
            }
            None => problem.arguments.retain(|listed| listed.id != arg::VARIANCE),
        }
        if self.has(SCALE | SHIFT) {
            let vector = |data_type| MemoryDesc::row_major(&[parameters.channels], data_type);
            let weights = vector(parameters.data_type)?;
            problem.set(arg::SCALE, weights.clone(), used_if(self.has(SCALE), Usage::Input));
            if problem.propagation.is_backward() {
                for (id, flag) in [(arg::DIFF_SCALE, SCALE), (arg::DIFF_SHIFT, SHIFT)] {
                    let usage = used_if(self.has(flag) && parameters.learns, Usage::Output);
                    problem.set(id, vector(parameters.diff_type)?, usage);
                }
            } else {
                problem.set(arg::SHIFT, weights, used_if(self.has(SHIFT), Usage::Input));
            }
        }
        self.resolve_fusions(problem)
    }

    /// The workspace has a byte for each element: whether the ReLU let it through.
    fn resolve_fusions(&self, problem: &mut Problem) -> Result<()> {
        let is_backward = problem.propagation.is_backward();
        if self.has(ADD_RELU) && is_backward {
            problem.set(arg::DIFF_SRC_1, problem.required(arg::DIFF_DST)?.clone(), Usage::Output);
        } else if self.has(ADD_RELU) {
            problem.set(arg::SRC_1, problem.required(arg::DST)?.clone(), Usage::Input);
        }
        if self.has(RELU | ADD_RELU) && problem.propagation != Propagation::ForwardInference {
            let src = problem.required(arg::SRC)?;
            let own = src.layout_for(&src.dims, DataType::U8)?;
            let usage = if is_backward { Usage::Input } else { Usage::Output };
            problem.set(arg::WORKSPACE, ends::workspace(problem, own)?, usage);
        }
        Ok(())
    }

    pub fn query(&self, what: dnnl_query_t) -> Option<Answer<'_>> {
        match what {
            dnnl_query_t::dnnl_query_epsilon_f32 => Some(Answer::Float(self.epsilon.0)),
            dnnl_query_t::dnnl_query_flags => Some(Answer::Int(self.flags as i32)),
            _ => None,
        }
    }

    /// The statistics follow src where they are inputs, and dst where they are outputs.
    pub fn queried(&self, problem: &Problem, role: Role, index: i32) -> Option<ArgId> {
        match (role, index, self.statistics_usage(problem)) {
            (Role::Src, 1 | 2, Some(Usage::Input)) | (Role::Dst, 1 | 2, Some(Usage::Output)) => {
                Some(if index == 1 { arg::MEAN } else { arg::VARIANCE })
            }
            (Role::Src, 3, _) => Some(arg::SRC_1),
            (Role::DiffSrc, 1, _) => Some(arg::DIFF_SRC_1),
            (Role::Weights, 0, _) => Some(arg::SCALE),
            (Role::Weights, 1, _) => Some(arg::SHIFT),
            (Role::DiffWeights, 0, _) => Some(arg::DIFF_SCALE),
            (Role::DiffWeights, 1, _) => Some(arg::DIFF_SHIFT),
            _ => role.usual_argument(index),
        }
    }

    /// The auxiliary field of a verbose line.
    pub fn describe(&self) -> String {
        let letters =
            [GLOBAL_STATS, SCALE, SHIFT, RELU, ADD_RELU, RMS].into_iter().zip("GCHRAM".chars());
        let set: String = letters.filter(|&(flag, _)| self.has(flag)).map(|pair| pair.1).collect();
        format!("flags:{set}")
    }
}
