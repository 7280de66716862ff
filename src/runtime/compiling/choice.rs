//! The implementation that is chosen for a problem.

use std::ffi::CString;
use std::sync::{Arc, OnceLock};

use super::blob::{Digest, digest};
use super::compiler::Compiler;
use super::planning;
use super::program::Programs;
use crate::desc::{DataType, MemoryDesc, ScratchpadMode};
use crate::device::Tier;
use crate::error::Result;
use crate::ops::Problem;
use crate::plan::{Kernel, Plan, SCRATCH_ALIGNMENT};

/// One implementation of a resolved problem. It holds nothing of OpenCL's.
pub struct Choice {
    pub problem: Arc<Problem>,
    pub tier: Tier,
    /// For aligned arguments. `None` until an execution gives the run-time dims.
    pub plan: Option<Arc<Plan>>,
    pub name: CString,
    /// The zero descriptor unless the caller is to pass one.
    pub scratchpad: MemoryDesc,
    /// Covers the device, the problem and every kernel's source.
    pub id: Digest,
    /// It takes a second plan, so it waits until it is needed.
    allowance: OnceLock<usize>,
}

impl Choice {
    /// The first implementation, from `tier` on, that the driver is not known to refuse.
    pub fn new(compiler: Compiler, problem: Arc<Problem>, tier: Tier) -> Result<Self> {
        let target = planning::target(&problem, compiler.device, tier);
        let planned =
            (!problem.has_runtime_dims()).then(|| planning::within_limits(&problem, target));
        let (tier, plan) =
            planned.transpose()?.map_or((tier, None), |(tier, plan)| (tier, Some(plan)));
        let is_refused = compiler.programs.refuses_any(kernels(plan.as_ref()));
        if let Some(next) = tier.next().filter(|_| is_refused) {
            return Self::new(compiler, problem, next);
        }
        let name = match (&plan, tier) {
            (Some(plan), _) => plan.name.clone(),
            (None, Tier::General) => "ocl:runtime_dims:ref".into(),
            (None, _) => format!("ocl:runtime_dims:{}", tier.name()),
        };
        let kernel_ids: Vec<_> = kernels(plan.as_ref()).map(|kernel| kernel.id).collect();
        let id = digest(&(compiler.id, &problem, tier, &name, kernel_ids));
        let name = CString::new(name).expect("a plan's name is text");
        let (plan, (scratchpad, allowance)) = (plan.map(Arc::new), Default::default());
        let mut choice = Self { problem, tier, plan, name, scratchpad, id, allowance };
        if choice.problem.attr.scratchpad == ScratchpadMode::User
            && let bytes @ 1.. = choice.allowance(compiler)
        {
            // The caller's may start anywhere.
            let dims = [(bytes + SCRATCH_ALIGNMENT) as i64];
            choice.scratchpad = MemoryDesc::row_major(&dims, DataType::U8)?;
        }
        Ok(choice)
    }

    /// Whether the driver has since turned out not to build it.
    pub fn is_refused(&self, programs: &Programs) -> bool {
        programs.refuses_any(kernels(self.plan.as_deref()))
    }

    /// The scratch that any execution may take.
    pub fn allowance(&self, compiler: Compiler) -> usize {
        let target = planning::target(&self.problem, compiler.device, self.tier);
        let find = || planning::allowance(&self.problem, target, self.plan.as_deref());
        *self.allowance.get_or_init(find)
    }
}

fn kernels(plan: Option<&Plan>) -> impl Iterator<Item = &Kernel> {
    plan.into_iter().flat_map(|plan| &plan.steps).map(|step| &*step.kernel)
}
