//! Group normalization: each group of channels has one mean and variance in each sample.

use super::normalization::{Grouping, Normalization, Parameters};
use super::{Accepted, Answer, Fields, Lowering, Primitive, Problem, Role, ends};
use crate::abi::{dnnl_primitive_kind_t, dnnl_query_t};
use crate::codegen::{Axis, Index};
use crate::desc::{ArgId, MAX_RANK, arg};
use crate::error::Result;
use crate::require;

pub use super::parameters::GroupNormalization;

impl Primitive for GroupNormalization {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_group_normalization
    }

    fn accepts(&self, problem: &Problem) -> Accepted {
        Normalization::accepts(problem)
    }

    fn resolve(&mut self, problem: &mut Problem) -> Result<()> {
        ends::require_rank(problem, arg::SRC, 2..=MAX_RANK)?;
        ends::resolve_same_shapes(problem, arg::SRC)?;
        let (dims, groups) = (ends::dims(problem, arg::SRC), self.groups);
        let (batch, channels) = (dims[0], dims[1]);
        require!(
            (1..=channels).contains(&groups) && channels % groups == 0,
            "{groups} groups do not divide the {channels} channels of DNNL_ARG_SRC"
        )?;
        self.normalization.resolve(problem, Parameters::plain(0, &[batch, groups], channels)?)
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        let dims = ends::dims(lowering.problem, arg::SRC);
        let axes =
            Axis::over(&[&[dims[0], self.groups, dims[1] / self.groups], &dims[2..]].concat());
        let (sample, group, member) = (axes[0], axes[1], axes[2]);
        let spatial = axes[3..].iter().map(Index::from);
        let data =
            [sample.into(), group * member.extent + member].into_iter().chain(spatial).collect();
        let (shared, channel_axes) = (axes[2..].to_vec(), vec![group, member]);
        self.normalization.lower(lowering, &Grouping { axes, shared, channel_axes, data })
    }

    fn query(&self, _problem: &Problem, what: dnnl_query_t) -> Option<Answer<'_>> {
        match what {
            dnnl_query_t::dnnl_query_group_size_s64 => Some(Answer::Long(self.groups)),
            _ => self.normalization.query(what),
        }
    }

    fn queried(&self, problem: &Problem, role: Role, index: i32) -> Option<ArgId> {
        self.normalization.queried(problem, role, index)
    }

    fn describe(&self, problem: &Problem) -> Fields {
        let tensors =
            [("src", arg::SRC), ("dst", ends::Ends::of(problem).dst), ("diff_src", arg::DIFF_SRC)];
        Fields {
            tensors: ends::labelled(problem, &tensors),
            aux: self.normalization.describe(),
            shape: format!("g{}{}", self.groups, ends::image_shape(ends::dims(problem, arg::SRC))),
        }
    }
}
