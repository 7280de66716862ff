//! A program whose shapes keep changing must not keep compiling.

use std::collections::HashSet;

use dnnl::desc::DataType::{self, *};
use dnnl::desc::{Float, MemoryDesc, RUNTIME_DIM, arg};
use dnnl::device::{Device, Target};
use dnnl::ops::batch_normalization::BatchNormalization;
use dnnl::ops::group_normalization::GroupNormalization;
use dnnl::ops::layer_normalization::LayerNormalization;
use dnnl::ops::reduction::{Reduction, ReductionAlgorithm};
use dnnl::ops::softmax::{Softmax, SoftmaxAlgorithm};
use dnnl::ops::{self, Operation, Problem};
use dnnl::plan::Step;
use fastrand::Rng;

use crate::compilers::Nvidia;
use crate::problems::{copy, cpu, desc, h100, matmul, nvidia};
use crate::streaming::{AFFINE, backward, between, forward};

const MAX_KERNELS: usize = 12;

/// A step for each kernel of these resolved problems, with the first plan that has it.
fn kernels(problems: &[Problem], device: &Device) -> Vec<(String, Step)> {
    let (mut seen, mut kernels) = (HashSet::new(), Vec::new());
    for problem in problems {
        let target = Target::new(device, device.best_tier());
        let plan = ops::plan(problem, target).unwrap();
        for step in plan.steps.into_iter().filter(|step| seen.insert(step.kernel.id)) {
            let shape = ops::describe(problem).shape;
            kernels.push((format!("{} of {} at {shape}", step.kernel.entry, plan.name), step));
        }
    }
    kernels
}

/// A line for each device on which `problems` take too many kernels.
fn excess(why: &str, problems: &[Problem]) -> String {
    let line = |device: Device| {
        let found = kernels(problems, &device);
        let firsts = Vec::from_iter(found.iter().map(|it| it.0.clone()));
        let count = firsts.len();
        (count > MAX_KERNELS).then(|| format!("{why}, {}: {count}: {firsts:#?}\n", device.name))
    };
    [h100(), cpu()].into_iter().filter_map(line).collect()
}

/// Ways to draw a dim, each with its name.
type Draw = (&'static str, fn(&mut Rng) -> i64);

const DIMS: [Draw; 4] = [
    ("small", |rng| rng.i64(1..=300)),
    ("large", |rng| rng.i64(1..=2048)),
    ("round", |rng| 16 * rng.i64(1..=256)),
    ("of every magnitude", |rng| 4096_f64.powf(rng.f64()) as i64),
];

/// `problem` as 100 executions would have it, had it been created with all its dims open.
fn executions<const N: usize>(
    draw: fn(&mut Rng) -> i64,
    problem: impl Fn([i64; N]) -> Problem,
) -> Vec<Problem> {
    let (open, mut rng) = (ops::complete(problem([RUNTIME_DIM; N])).unwrap(), Rng::with_seed(1));
    let execution = |_| {
        let given = problem([0; N].map(|_| draw(&mut rng)));
        open.with_runtime_descs(|id| given.desc(id).unwrap()).unwrap()
    };
    (0..100).map(execution).collect()
}

fn matmuls(draw: fn(&mut Rng) -> i64, data_type: DataType, weights: &str) -> Vec<Problem> {
    executions(draw, |dims| matmul(dims, [data_type; 2], weights))
}

#[test]
fn matmuls_with_run_time_dims_share_a_few_kernels() {
    let mut lines = String::new();
    for (data_type, weights) in [(F32, "ab"), (F32, "ba"), (Bf16, "ab"), (Bf16, "ba")] {
        for (name, draw) in DIMS {
            let problems = matmuls(draw, data_type, weights);
            lines += &excess(&format!("{data_type} {weights}, {name}"), &problems);
        }
    }
    assert!(lines.is_empty(), "{lines}");
}

#[test]
fn reorders_with_run_time_dims_share_a_few_kernels() {
    let mut lines = String::new();
    for (data_type, tag) in [(F32, "ba"), (Bf16, "ba"), (Bf16, "ab")] {
        for (name, draw) in DIMS {
            let reorder =
                |dims: [i64; 2]| copy(desc(&dims, F32, "ab"), desc(&dims, data_type, tag));
            lines += &excess(&format!("to {data_type} {tag}, {name}"), &executions(draw, reorder));
        }
    }
    assert!(lines.is_empty(), "{lines}");
}

const LENGTHS: [fn(i64) -> i64; 3] = [
    |number| number,
    |number| 41 * number,
    |number| (50_000_f64.powf(number as f64 / 200.0) as i64).max(number),
];

fn at_lengths(length: fn(i64) -> i64, problem: fn(i64) -> Problem) -> Vec<Problem> {
    (1..=200).map(|number| ops::complete(problem(length(number))).unwrap()).collect()
}

fn on(operation: impl Into<Operation>, data: MemoryDesc) -> Problem {
    between(operation, data.clone(), data)
}

fn softmax() -> Softmax {
    Softmax::new(SoftmaxAlgorithm::Accurate, 1)
}

fn layer() -> LayerNormalization {
    LayerNormalization { normalization: AFFINE, weights_type: F32, diff_weights_type: F32 }
}

fn mean(src: [i64; 2], dst: [i64; 2]) -> Problem {
    let mean = Reduction { algorithm: ReductionAlgorithm::Mean, p: Float(0.), epsilon: Float(0.) };
    between(mean, desc(&src, F32, "ab"), desc(&dst, F32, "ab"))
}

/// A problem for each length.
type Family = (&'static str, fn(i64) -> Problem);

fn reductions() -> Vec<Family> {
    const GROUP: GroupNormalization = GroupNormalization { normalization: AFFINE, groups: 4 };
    const BATCH: BatchNormalization = BatchNormalization { normalization: AFFINE };
    vec![
        ("softmax", |n| on(softmax(), desc(&[64, n], F32, "ab"))),
        ("softmax of one row", |n| on(softmax(), desc(&[1, n], F32, "ab"))),
        ("bf16 softmax", |n| forward(softmax(), &[32, n], "ab")),
        ("softmax across rows", |n| on(softmax(), desc(&[2, n, 32], F32, "abc"))),
        ("softmax backward", |n| {
            backward(softmax(), &[32, n], "ab").input(arg::DST, desc(&[32, n], Bf16, "ab"))
        }),
        ("layer normalization", |n| on(layer(), desc(&[16, n], F32, "ab"))),
        ("layer normalization backward", |n| backward(layer(), &[16, n], "ab")),
        ("group normalization", |n| forward(GROUP, &[2, 16, n], "abc")),
        ("channels-last group normalization", |n| forward(GROUP, &[2, 32, n], "acb")),
        ("batch normalization", |n| forward(BATCH, &[2, 16, n], "abc")),
        ("channels-last batch normalization", |n| forward(BATCH, &[2, 32, n], "acb")),
        ("means of rows", |n| mean([16, n + 1], [16, 1])),
        ("means of columns", |n| mean([n + 1, 64], [1, 64])),
    ]
}

#[test]
fn reductions_of_any_length_share_a_few_kernels() {
    let mut lines = String::new();
    for (why, problem) in reductions() {
        // The others are fitted to the shape sooner.
        let is_of_sequence =
            why.contains("softmax") && !why.contains("across") || why == "means of rows";
        for (number, length) in
            LENGTHS.into_iter().enumerate().take(if is_of_sequence { 3 } else { 1 })
        {
            lines += &excess(&format!("{why}, series {number}"), &at_lengths(length, problem));
        }
    }
    assert!(lines.is_empty(), "{lines}");
}

#[test]
fn shared_kernels_assemble_without_spills() {
    let Some(compiler) = Nvidia::find() else { return };
    let mixed = |data_type| [1, 2].map(|draw| matmuls(DIMS[draw].1, data_type, "ab")).concat();
    let softmaxes = at_lengths(LENGTHS[2], reductions()[0].1);
    for (problems, device) in [
        (mixed(F32), h100()),
        (mixed(Bf16), h100()),
        (mixed(Bf16), nvidia((8, 6), 82)),
        (softmaxes, h100()),
    ] {
        for (why, step) in kernels(&problems, &device) {
            let report = compiler.compile(&step, device.compute_capability().unwrap());
            assert!(report.contains(" 0 bytes spill stores"), "{why}: {report}");
            assert!(!report.contains("Potential Performance Loss"), "{why}: {report}");
        }
    }
}

/// Four batch dims with gaps between them, beside M and K, are more than a tensor map has.
#[test]
fn an_open_gemm_that_tma_cannot_read_stays_on_tensor_cores() {
    let problem = |n: i64| {
        let strides = [27 << 17, 9 << 17, 3 << 17, 1 << 17, 256, 1];
        let src = MemoryDesc::from_strides(&[2, 2, 2, 2, 256, 256], Bf16, &strides).unwrap();
        let [weights, dst] = [1, 2].map(|b| desc(&[b, b, b, b, 256, n], Bf16, "abcdef"));
        let problem = Problem::new(ops::matmul::Matmul, ops::Propagation::Undef);
        problem.input(arg::SRC, src).input(arg::WEIGHTS, weights).output(arg::DST, dst)
    };
    let (open, given, device) =
        (ops::complete(problem(RUNTIME_DIM)).unwrap(), problem(512), h100());
    let problem = open.with_runtime_descs(|id| given.desc(id).unwrap()).unwrap();
    let plan = ops::plan(&problem, Target::new(&device, device.best_tier())).unwrap();
    assert!(plan.name.contains("mma:"), "{}", plan.name);
}
