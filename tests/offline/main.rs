//! Plans for GPUs that need not be present, and compiles what the plans hold.

mod compilers;
mod problems;
mod row_counts;

use std::collections::HashSet;

use dnnl::device::Tier;
use problems::{contractions, h100, plan};

#[test]
fn hopper_kernels_assemble_without_spills() {
    let compiler = compilers::Nvidia::find();
    for (why, problem) in contractions() {
        let plan = plan(problem, &h100(), Tier::Hopper);
        assert!(plan.name.contains("hopper"), "{why}: planned as {}", plan.name);
        let Some(compiler) = &compiler else { continue };
        let mut seen = HashSet::new();
        for step in plan.steps.iter().filter(|step| seen.insert(step.kernel.id)) {
            let report = compiler.compile(&step.kernel, step.group_size);
            assert!(report.contains(" 0 bytes spill stores"), "{why}, {}: {report}", plan.name);
            assert!(!report.contains("Potential Performance Loss"), "{why}: {report}");
        }
    }
}
