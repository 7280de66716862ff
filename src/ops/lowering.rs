//! What a primitive is handed to say what it computes.

use std::ops::{Deref, DerefMut};

use super::Problem;
use super::staged::Staged;
use crate::codegen::{Axis, Index, View};
use crate::desc::{ArgId, MemoryDesc};
use crate::device::Tier;
use crate::error::Result;
use crate::kernels::Planner;
use crate::plan::Plan;

/// A [`Planner`] that knows the problem: its tensors, their quantization and the epilogue.
pub struct Lowering<'a> {
    pub problem: &'a Problem,
    planner: Planner<'a>,
    /// Where the result waits while its scales are computed from it.
    pub(super) unscaled: Option<View>,
    /// Set where the problem is one stage of a graph's partition.
    pub(super) staged: Option<Staged<'a>>,
    /// In a grouped matmul, the group that the result's row is in.
    pub(super) group: Option<Axis>,
    /// The indices of a partition's Scatters, each with its copy that has no repeats.
    pub(super) distinct: Vec<[View; 2]>,
    /// Adds the steps of `problem`, whatever its primitive. A partition calls it for each stage.
    lower: Lower,
}

type Lower = fn(&mut Lowering) -> Result<()>;

/// The indices that run along `axes`.
pub fn indices(axes: &[Axis]) -> Vec<Index> {
    axes.iter().map(Index::from).collect()
}

impl<'a> Lowering<'a> {
    pub(super) fn new(problem: &'a Problem, planner: Planner<'a>, lower: Lower) -> Self {
        Self {
            problem,
            planner,
            unscaled: None,
            staged: None,
            group: None,
            distinct: Vec::new(),
            lower,
        }
    }

    pub(super) fn finish(self) -> Plan {
        self.planner.finish()
    }

    pub(super) fn tier(&self) -> Tier {
        self.planner.target.tier
    }

    /// A tensor that resolving has required.
    pub fn view(&self, id: ArgId) -> Result<View> {
        Ok(self.argument(id, self.problem.required(id)?))
    }

    pub fn optional(&self, id: ArgId) -> Option<View> {
        self.problem.desc(id).map(|desc| self.argument(id, desc))
    }

    fn argument(&self, id: ArgId, desc: &MemoryDesc) -> View {
        let moved = self.staged.as_ref().and_then(|staged| staged.argument(id, desc));
        moved.unwrap_or_else(|| View::argument(id, desc))
    }

    /// Adds the steps of another problem, whose tensors are where `staged` says.
    pub(super) fn lower_stage(&mut self, problem: &'a Problem, staged: Staged<'a>) -> Result<()> {
        let whole = std::mem::replace(&mut self.problem, problem);
        self.staged = Some(staged);
        let lowered = (self.lower)(self);
        (self.problem, self.staged) = (whole, None);
        lowered
    }

    /// A temporary with the type and layout of `desc`, which has no offset and no gaps.
    pub fn scratch_like(&mut self, desc: &MemoryDesc) -> Result<View> {
        let slot = self.scratch(desc.data_type, &desc.padded_dims)?.slot;
        Ok(View { slot, ..View::argument(ArgId::default(), desc) })
    }
}

impl<'a> Deref for Lowering<'a> {
    type Target = Planner<'a>;

    fn deref(&self) -> &Planner<'a> {
        &self.planner
    }
}

impl<'a> DerefMut for Lowering<'a> {
    fn deref_mut(&mut self) -> &mut Planner<'a> {
        &mut self.planner
    }
}
