//! A model meets every row count, and must not pay a compile for each.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use dnnl::desc::DataType::*;
use dnnl::desc::{Float, arg};
use dnnl::device::Tier;
use dnnl::ops::convolution::{Algorithm, Convolution};
use dnnl::ops::layer_normalization::LayerNormalization;
use dnnl::ops::normalization::{Normalization, SCALE, SHIFT};
use dnnl::ops::softmax::{Softmax, SoftmaxAlgorithm};
use dnnl::ops::{Operation, Problem, Propagation, Window};

use crate::problems::{desc, experts, h100, matmul, plan};

const MAX_KERNELS: usize = 10;

/// A line that names the plans, if these counts of rows take too many kernels.
pub fn excess(
    why: String,
    tier: Tier,
    counts: RangeInclusive<i64>,
    problem: impl Fn(i64) -> Problem,
) -> Option<String> {
    let (mut kernels, mut news) = (HashSet::new(), Vec::new());
    for rows in counts {
        let (plan, known) = (plan(problem(rows), &h100(), tier), kernels.len());
        kernels.extend(plan.steps.iter().map(|step| step.kernel.id));
        if kernels.len() > known {
            news.push(format!("{rows}: {}", plan.name));
        }
    }
    let count = kernels.len();
    (count > MAX_KERNELS).then(|| format!("{why}, {tier:?}: {count} kernels, new at {news:?}\n"))
}

#[test]
fn matmuls_share_a_few_kernels() {
    let mut lines = String::new();
    for (tier, data_type, [n, k], weights) in [
        (Tier::Hopper, Bf16, [256, 256], "ab"),
        (Tier::Hopper, Bf16, [1024, 1024], "ab"),
        (Tier::Hopper, Bf16, [4096, 4096], "ba"),
        (Tier::Hopper, F16, [3072, 768], "ba"),
        (Tier::Hopper, Bf16, [4096, 14336], "ba"),
        (Tier::Hopper, F32, [1024, 1024], "ab"),
        (Tier::Mma, Bf16, [4096, 4096], "ba"),
        (Tier::Portable, Bf16, [256, 256], "ab"),
        (Tier::Portable, F32, [256, 256], "ab"),
    ] {
        let problem = |m| matmul([m, n, k], [data_type; 2], weights);
        lines.extend(excess(format!("{data_type} {k}x{n} {weights}"), tier, 1..=512, problem));
    }
    assert!(lines.is_empty(), "{lines}");
}

#[test]
fn grouped_matmuls_share_a_few_kernels() {
    let mut lines = String::new();
    for (tier, groups, top, [n, k]) in [
        (Tier::Hopper, 8, 2, [4096, 14336]),
        (Tier::Hopper, 128, 8, [1536, 2048]),
        (Tier::Mma, 128, 8, [1536, 2048]),
    ] {
        let problem = |tokens| experts(groups, [tokens * top, n, k], 0);
        lines.extend(excess(format!("{groups} of {k}x{n}"), tier, 1..=256, problem));
    }
    assert!(lines.is_empty(), "{lines}");
}

#[test]
fn convolutions_of_any_width_share_a_few_kernels() {
    let mut lines = String::new();
    for (tier, data_type, padding) in [
        (Tier::Hopper, F32, 0),
        (Tier::Hopper, F32, 1),
        (Tier::Hopper, Bf16, 0),
        (Tier::Hopper, Bf16, 1),
        (Tier::Mma, Bf16, 1),
    ] {
        let one = |value: i64| [value].into_iter().collect();
        let problem = |width| {
            let window = Window {
                strides: one(1),
                dilations: one(0),
                padding_left: one(padding),
                padding_right: one(padding),
            };
            let convolution = Convolution { algorithm: Algorithm::Direct, window };
            Problem::new(convolution, Propagation::ForwardInference)
                .input(arg::SRC, desc(&[1, 64, width], data_type, "acb"))
                .input(arg::WEIGHTS, desc(&[64, 64, 3], data_type, "abc"))
                .output(arg::DST, desc(&[1, 64, width - 2 + 2 * padding], data_type, "acb"))
        };
        lines.extend(excess(format!("{data_type}, padding {padding}"), tier, 100..=299, problem));
    }
    assert!(lines.is_empty(), "{lines}");
}

fn check_rows_of(operation: impl Into<Operation> + Clone) {
    let mut lines = String::new();
    for (data_type, width) in [(F32, 1000), (Bf16, 4096), (Bf16, 50257), (F32, 151936)] {
        let problem = |rows| {
            let data = desc(&[rows, width], data_type, "ab");
            let problem = Problem::new(operation.clone(), Propagation::ForwardInference);
            problem.input(arg::SRC, data.clone()).output(arg::DST, data)
        };
        lines.extend(excess(format!("{data_type} {width}"), Tier::Hopper, 1..=512, problem));
    }
    assert!(lines.is_empty(), "{lines}");
}

#[test]
fn softmaxes_share_a_few_kernels() {
    check_rows_of(Softmax::new(SoftmaxAlgorithm::Accurate, 1));
}

#[test]
fn layer_normalizations_share_a_few_kernels() {
    let normalization = Normalization { epsilon: Float(1e-5), flags: SCALE | SHIFT };
    check_rows_of(LayerNormalization { normalization, weights_type: F32, diff_weights_type: F32 });
}
