//! Contractions that would leave most of a tile empty have kernels of their own.

use dnnl::desc::DataType::Bf16;
use dnnl::desc::{MemoryDesc, arg};
use dnnl::device::{Target, Tier};
use dnnl::ops::Propagation::{self, *};
use dnnl::ops::{self, Problem, Usage};

use crate::problems::{convolution, h100, matmul, plan};
use crate::{assemble, steps};

/// As [`convolution`], in `groups` and with weights of any layout.
fn grouped(groups: i64, shape: [i64; 5], tag: &str, propagation: Propagation) -> Problem {
    let [inputs, outputs, _, kernel, _] = shape;
    let dims = [groups, outputs / groups, inputs / groups, kernel, kernel];
    let (id, usage) = match propagation {
        BackwardWeights => (arg::DIFF_WEIGHTS, Usage::Output),
        _ => (arg::WEIGHTS, Usage::Input),
    };
    let mut problem = convolution(shape, tag, propagation);
    problem.set(id, MemoryDesc::any(&dims, Bf16).unwrap(), usage);
    problem
}

pub fn thin() -> Vec<(&'static str, Problem)> {
    vec![
        ("depthwise 7x7", grouped(96, [96, 96, 56, 7, 1], "acdb", ForwardInference)),
        ("its weights", grouped(96, [96, 96, 56, 7, 1], "acdb", BackwardWeights)),
        ("weights from odd planes", grouped(64, [64, 64, 29, 3, 2], "abcd", BackwardWeights)),
        ("two outputs a channel", grouped(128, [128, 256, 28, 3, 1], "acdb", ForwardInference)),
        ("three terms", matmul([4096, 1024, 3], [Bf16; 2], "ab")),
    ]
}

#[test]
fn direct_kernels_assemble_without_spills() {
    assemble(steps(thin(), &h100(), "direct:"), &h100());
}

#[test]
fn the_weights_of_narrow_groups_are_the_diagonal_of_wide_ones() {
    let problem = grouped(32, [512, 512, 14, 3, 1], "acdb", BackwardWeights);
    let device = h100();
    let problem = ops::resolve(problem, &device).unwrap();
    let target = Target { explains: true, ..Target::new(&device, Tier::Hopper) };
    let plan = ops::plan(&problem, target).unwrap();
    assert_eq!(plan.decisions[0].chosen.as_deref(), Some("diagonal"), "{}", plan.name);
}

#[test]
fn a_new_batch_compiles_no_depthwise_kernel() {
    let kernel = |batch: i64| {
        let mut problem = grouped(96, [96, 96, 56, 7, 1], "acdb", ForwardInference);
        for (id, usage) in [(arg::SRC, Usage::Input), (arg::DST, Usage::Output)] {
            problem.set(id, MemoryDesc::tagged(&[batch, 96, 56, 56], Bf16, "acdb").unwrap(), usage);
        }
        plan(problem, &h100(), Tier::Hopper).steps[0].kernel.id
    };
    assert_eq!(kernel(64), kernel(101));
}
