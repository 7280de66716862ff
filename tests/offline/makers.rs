//! What Intel's and AMD's drivers need of a kernel and of a launch.

use dnnl::desc::DataType::*;
use dnnl::device::{Device, Maker, Tier};
use dnnl::ops::softmax::{Softmax, SoftmaxAlgorithm};
use dnnl::plan::Step;

use crate::compilers;
use crate::problems::{amd, copy, desc, intel, matmul, plan};
use crate::streaming::forward;

/// For each load and store that work-items make, whether its address has 64 bits. What a thread does
/// once for all of them, such as fetching its arguments, is marked `(W)`.
fn are_wide(assembly: &str) -> Vec<bool> {
    let is_access = |line: &str| [" send.", " load.", " store."].iter().any(|it| line.contains(it));
    let accesses = assembly.lines().filter(|line| is_access(line) && !line.starts_with("(W"));
    accesses.map(|line| line.contains("a64")).collect()
}

#[test]
fn intel_kernels_have_only_64_bit_addresses() {
    for device in ["tgllp", "dg2"].map(intel) {
        let problem = copy(desc(&[1 << 20], F32, "a"), desc(&[1 << 20], Bf16, "a"));
        let step = &plan(problem, &device, Tier::Portable).steps[0];
        let Some(assembly) = compilers::compile(step, &device) else { return };
        let accesses = are_wide(&assembly.text);
        assert!(accesses.len() >= 2 && !accesses.contains(&false), "{}: {accesses:?}", device.name);
    }
}

#[test]
fn a_launch_for_amd_is_cut_into_pieces_that_have_each_work_group_once() {
    let tensor = |data_type, tag| desc(&[1 << 19, 1 << 19], data_type, tag);
    let softmax = Softmax::new(SoftmaxAlgorithm::Accurate, 1);
    for (kernel, problem) in [
        ("map", copy(tensor(F32, "ab"), tensor(Bf16, "ab"))),
        ("transpose", copy(tensor(F32, "ab"), tensor(F32, "ba"))),
        ("reduce", forward(softmax, &[1 << 28, 1024], "ab")),
        ("direct", matmul([1 << 28, 1024, 3], [F32; 2], "ab")),
        ("tiled", matmul([1 << 20, 1 << 20, 64], [F32; 2], "ab")),
    ] {
        let device = amd("gfx1030");
        let cut = plan(problem.clone(), &device, Tier::Portable);
        assert!(cut.name.contains(kernel), "{kernel}: {}", cut.name);
        assert!(cut.steps.len() > 1, "{kernel}");
        let mut next = 0;
        for Step { first_group, groups, group_size, kernel: built, scalars, .. } in &cut.steps {
            assert!((1..1 << 32).contains(&(groups * group_size)), "{kernel}");
            assert_eq!(*first_group, next, "{kernel}");
            assert!(built.source.contains("#define IN_PIECES 1"), "{kernel}");
            assert_eq!((built.id, scalars), (cut.steps[0].kernel.id, &cut.steps[0].scalars));
            next += groups;
        }
        let whole = plan(problem, &Device { maker: Maker::Other, ..device }, Tier::Portable);
        let [step] = &whole.steps[..] else { panic!("{kernel}: another driver takes one launch") };
        assert_eq!(next, step.groups, "{kernel}");
    }
}
