//! A problem has the same kernels in every run, and with the deterministic attribute, wherever its
//! arguments lie.

use dnnl::codegen::{Expr, Launch, Source};
use dnnl::device::{Device, Target};
use dnnl::ops::{self, Problem};
use dnnl::plan::{Plan, Slot};

use crate::problems::{cpu, gemms, h100, nvidia, plan, small_m};
use crate::streaming;

/// The plans for aligned arguments and for unaligned ones.
fn plans(mut problem: Problem, device: &Device) -> [Plan; 2] {
    problem.attr.deterministic = true;
    let problem = ops::resolve(problem, device).unwrap();
    let all = Vec::from_iter(problem.arguments.iter().map(|argument| argument.id));
    let target = |unaligned| Target { unaligned, ..Target::new(device, device.best_tier()) };
    [&[][..], &all].map(|unaligned| ops::plan(&problem, target(unaligned)).unwrap())
}

#[test]
fn unaligned_arguments_add_only_copies() {
    let streaming = streaming::problems().into_iter().map(|(why, _, problem)| (why, problem));
    let problems = Vec::from_iter(streaming.chain(gemms()).chain(small_m()));
    for device in [h100(), nvidia((8, 6), 82), cpu()] {
        for (why, problem) in problems.clone() {
            let usual = plan(problem.clone(), &device, device.best_tier());
            let [aligned, moved] = plans(problem, &device);
            assert_eq!(aligned.name, usual.name, "{why}: the attribute costs a faster kernel");
            assert_eq!(aligned.max_scratch_bytes(), moved.scratch_bytes, "{why}");
            let launches = |plan: &Plan| {
                let steps = plan.steps.iter();
                Vec::from_iter(steps.map(|it| (it.kernel.id, it.groups, it.scalars.clone())))
            };
            let (all, wanted) = (launches(&moved), launches(&aligned));
            assert!(all.windows(wanted.len()).any(|it| it == wanted), "{why}: {}", moved.name);
            assert!(device.is_gpu || all == wanted, "{why}: a CPU needs no copies");
        }
    }
}

#[test]
fn tensor_cores_never_meet_an_unaligned_operand() {
    for device in [h100(), nvidia((8, 6), 82)] {
        for (why, problem) in gemms().into_iter().take(1).chain(small_m()) {
            let [_, moved] = plans(problem, &device);
            let operands = [dnnl::desc::arg::SRC, dnnl::desc::arg::WEIGHTS];
            let is_operand =
                |slot: &Slot| matches!(slot, Slot::Argument { id, .. } if operands.contains(id));
            let gemms = moved.steps.iter().filter(|step| step.kernel.entry != "map");
            assert!(!gemms.flat_map(|step| &step.slots).any(is_operand), "{why}");
        }
    }
}

#[test]
fn a_source_does_not_depend_on_which_addresses_the_allocator_reuses() {
    let (device, count) = (cpu(), 20);
    let source_of = |is_kept: bool| {
        let (mut source, mut kept) =
            (Source::new(Target::new(&device, device.best_tier())), vec![]);
        for number in 0..count {
            let half = Expr::from(0.5);
            source.function("float half").case("number", number).body(|formula| {
                let value = formula.value(&half);
                formula.line(format!("return {value};"));
            });
            kept.extend(is_kept.then_some(half));
        }
        let launch = Launch { entry: "nothing", text: "", groups: 1, group_size: 1 };
        source.finish(launch).unwrap().kernel.source.clone()
    };
    assert_eq!(source_of(false), source_of(true));
}
