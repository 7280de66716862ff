//! Plans for GPUs that need not be present, and compiles what the plans hold.

mod attention;
mod attention_graphs;
mod candidates;
mod compilers;
mod determinism;
mod experts;
mod graphs;
mod integers;
mod layers;
mod local_memory;
mod makers;
mod matrix_units;
mod portable;
mod problems;
mod quantized;
mod rnn;
mod row_counts;
mod shapes;
mod streaming;
mod thin;

use std::collections::HashSet;

use dnnl::device::{Device, Tier};
use dnnl::ops::Problem;
use dnnl::plan::Step;
use problems::{gemms, h100, nvidia, plan, small_m};

/// The steps that hold the problems' distinct kernels, each with why it is there. Every plan must
/// have `name` in its own.
fn steps(
    problems: impl IntoIterator<Item = (&'static str, Problem)>,
    device: &Device,
    name: &str,
) -> Vec<(String, Step)> {
    steps_at(device.best_tier(), problems, device, name)
}

fn steps_at(
    tier: Tier,
    problems: impl IntoIterator<Item = (&'static str, Problem)>,
    device: &Device,
    name: &str,
) -> Vec<(String, Step)> {
    let (mut seen, mut steps) = (HashSet::new(), Vec::new());
    for (why, problem) in problems {
        let plan = plan(problem, device, tier);
        let why = format!("{why}, planned as {}", plan.name);
        assert!(plan.name.contains(name), "{why}");
        let new = plan.steps.into_iter().filter(|step| seen.insert(step.kernel.id));
        steps.extend(new.map(|step| (why.clone(), step)));
    }
    steps
}

fn assemble(steps: Vec<(String, Step)>, device: &Device) {
    assemble_spilling(0, steps, device);
}

/// For kernels that take every register. Their spills then depend on the front end, and clang's
/// code needs a few more than NVIDIA's.
fn assemble_spilling(max_bytes: u64, steps: Vec<(String, Step)>, device: &Device) {
    let Some(compiler) = compilers::Nvidia::find() else { return };
    for (why, step) in steps {
        let report = compiler.compile(&step, device.compute_capability().unwrap());
        let [stack, spilled] = [" bytes stack frame", " bytes spill stores"].map(|label| {
            let before = report.split_once(label).unwrap().0;
            before.rsplit(' ').next().unwrap().parse::<u64>().unwrap()
        });
        // An array that is indexed at run time lands on the stack, though nothing spills.
        assert!(spilled <= max_bytes && stack <= spilled.next_multiple_of(8), "{why}: {report}");
        local_memory::check_report(&why, &report, device);
        assert!(!report.contains("Potential Performance Loss"), "{why}: {report}");
    }
}

#[test]
fn hopper_kernels_assemble_without_spills() {
    assemble(steps(gemms(), &h100(), "hopper"), &h100());
    assemble(steps(small_m(), &h100(), "small_m:mma"), &h100());
}

/// Every `count`th problem, so that each device takes a share.
fn share<T>(problems: Vec<T>, first: usize, count: usize) -> impl Iterator<Item = T> {
    problems.into_iter().skip(first).step_by(count)
}

#[test]
fn mma_kernels_assemble_without_spills() {
    let devices = [((8, 0), 108), ((8, 6), 82), ((8, 9), 128), ((10, 0), 148), ((12, 0), 170)];
    let devices = devices.map(|(capability, units)| nvidia(capability, units));
    for (number, device) in devices.iter().enumerate() {
        assert_eq!(device.best_tier(), Tier::Mma);
        assemble(steps(share(gemms(), number, devices.len()), device, "mma:"), device);
        assemble(steps(share(small_m(), number, devices.len()), device, "small_m:mma"), device);
    }
}

#[test]
fn hopper_kernels_need_a_recent_driver() {
    for (driver, tier) in [("550.54.15", Tier::Mma), ("555.42.02", Tier::Hopper), ("", Tier::Mma)] {
        let device = Device { driver: driver.into(), ..h100() };
        assert_eq!(device.best_tier(), tier, "{driver}");
    }
}
