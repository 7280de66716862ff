//! The kernels that only move memory must do so from registers, and in the steps meant for them.

use dnnl::desc::DataType::{self, *};
use dnnl::desc::{EltwiseAlgorithm, Float, MemoryDesc, arg};
use dnnl::device::Tier;
use dnnl::ops::batch_normalization::BatchNormalization;
use dnnl::ops::eltwise::Eltwise;
use dnnl::ops::group_normalization::GroupNormalization;
use dnnl::ops::layer_normalization::LayerNormalization;
use dnnl::ops::normalization::{Normalization, SCALE, SHIFT};
use dnnl::ops::pooling::{Pooling, PoolingAlgorithm};
use dnnl::ops::resampling::{Resampling, ResamplingAlgorithm};
use dnnl::ops::softmax::{Softmax, SoftmaxAlgorithm};
use dnnl::ops::{Operation, Problem, Propagation, Window};

use crate::compilers::Nvidia;
use crate::problems::{convolution, copy, desc, h100, plan};

pub const AFFINE: Normalization = Normalization { epsilon: Float(1e-5), flags: SCALE | SHIFT };

pub fn between(operation: impl Into<Operation>, src: MemoryDesc, dst: MemoryDesc) -> Problem {
    let problem = Problem::new(operation, Propagation::ForwardInference);
    problem.input(arg::SRC, src).output(arg::DST, dst)
}

pub fn forward(operation: impl Into<Operation>, dims: &[i64], tag: &str) -> Problem {
    between(operation, desc(dims, Bf16, tag), desc(dims, Bf16, tag))
}

pub fn backward(operation: impl Into<Operation>, dims: &[i64], tag: &str) -> Problem {
    let data = || desc(dims, Bf16, tag);
    let problem = Problem::new(operation, Propagation::Backward).input(arg::SRC, data());
    problem.input(arg::DIFF_DST, data()).output(arg::DIFF_SRC, data())
}

fn softmax(dims: [i64; 2], data_type: DataType) -> Problem {
    let data = || desc(&dims, data_type, "ab");
    between(Softmax::new(SoftmaxAlgorithm::Accurate, 1), data(), data())
}

fn max_pooling(tag: &str) -> Problem {
    let both = |value: i64| [value; 2].into_iter().collect();
    let window = Window {
        strides: both(2),
        dilations: both(0),
        padding_left: both(1),
        padding_right: both(1),
    };
    let pooling = Pooling { algorithm: PoolingAlgorithm::Max, kernel: both(3), window };
    between(pooling, desc(&[128, 64, 112, 112], Bf16, tag), desc(&[128, 64, 56, 56], Bf16, tag))
}

fn upsampling(tag: &str) -> Problem {
    let linear = Resampling::new(ResamplingAlgorithm::Linear, Vec::new());
    between(linear, desc(&[32, 256, 64, 64], Bf16, tag), desc(&[32, 256, 128, 128], Bf16, tag))
}

fn reorder(dims: &[i64], from: &str, to: &str) -> Problem {
    copy(desc(dims, Bf16, from), desc(dims, Bf16, to))
}

fn depthwise(channels: i64, size: i64, stride: i64) -> Problem {
    let shape = [channels, channels, size, 3, stride];
    let mut problem = convolution(shape, "acdb", Propagation::ForwardInference);
    let weights = MemoryDesc::any(&[channels, 1, 1, 3, 3], Bf16).unwrap();
    problem.set(arg::WEIGHTS, weights, dnnl::ops::Usage::Input);
    problem
}

/// Each with why it is here, and its count of launches.
pub fn problems() -> Vec<(&'static str, usize, Problem)> {
    let gelu = Eltwise { algorithm: EltwiseAlgorithm::GeluErf, alpha: Float(0.), beta: Float(0.) };
    let layer =
        || LayerNormalization { normalization: AFFINE, weights_type: F32, diff_weights_type: F32 };
    let group = || GroupNormalization { normalization: AFFINE, groups: 32 };
    let batch = || BatchNormalization { normalization: AFFINE };
    let images = [128, 256, 56, 56];
    vec![
        ("gelu", 1, forward(gelu, &[32768, 4096], "ab")),
        ("resident rows", 1, softmax([32768, 4096], Bf16)),
        ("longest resident rows", 1, forward(layer(), &[4096, 32768], "ab")),
        ("running sums", 1, softmax([1024, 128256], F32)),
        ("heads and tails", 1, softmax([2048, 50257], Bf16)),
        ("short odd rows", 1, softmax([262144, 197], Bf16)),
        ("odd rows with weights", 1, forward(layer(), &[65536, 1001], "ab")),
        ("few long rows", 3, softmax([2, 1 << 20], F32)),
        ("columns", 2, backward(layer(), &[98304, 768], "ab")),
        ("widest columns", 2, backward(layer(), &[8192, 8192], "ab")),
        ("interleaved rows", 1, forward(group(), &[32, 320, 64, 64], "acdb")),
        ("groups across blocks", 1, forward(group(), &[32, 320, 64, 64], "aBcd16b")),
        ("few interleaved rows", 3, forward(group(), &[2, 320, 64, 64], "acdb")),
        ("planes of a group", 1, forward(group(), &[32, 320, 64, 64], "abcd")),
        ("odd planes of a group", 1, forward(group(), &[64, 192, 75, 75], "abcd")),
        ("across rows", 3, forward(batch(), &images, "acdb")),
        ("across rows backward", 3, backward(batch(), &images, "acdb")),
        ("odd planes", 1, forward(batch(), &[128, 256, 75, 75], "abcd")),
        ("a ragged wave, in parts", 1, forward(batch(), &[128, 192, 75, 75], "abcd")),
        ("a ragged wave, too long for parts", 3, forward(batch(), &[32, 192, 301, 301], "abcd")),
        ("planes backward", 1, backward(batch(), &images, "abcd")),
        ("overlapping windows", 1, max_pooling("acdb")),
        ("gathered windows", 1, max_pooling("abcd")),
        ("upsampling", 1, upsampling("acdb")),
        ("gathered upsampling", 1, upsampling("abcd")),
        ("depthwise", 1, depthwise(32, 112, 1)),
        ("strided depthwise", 1, depthwise(144, 56, 2)),
        ("longest strip", 1, depthwise(384, 14, 1)),
        ("transpose", 1, reorder(&images, "abcd", "acdb")),
        ("from small planes", 1, reorder(&[512, 2048, 7, 7], "abcd", "acdb")),
        ("to small planes", 1, reorder(&[512, 2048, 7, 7], "acdb", "abcd")),
        ("into blocks", 1, reorder(&images, "abcd", "aBcd16b")),
    ]
}

#[test]
fn kernels_assemble_without_spills() {
    let compiler = Nvidia::find();
    for (why, launches, problem) in problems() {
        let plan = plan(problem, &h100(), Tier::Hopper);
        assert_eq!(plan.steps.len(), launches, "{why}: planned as {}", plan.name);
        let Some(compiler) = &compiler else { continue };
        for step in &plan.steps {
            let report = compiler.compile(step, (9, 0));
            assert!(report.contains(" 0 bytes stack frame"), "{why}, {}: {report}", plan.name);
        }
    }
}
