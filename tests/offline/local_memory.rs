//! Off Hopper, a kernel must leave its driver some of the local memory that the device reports.

use dnnl::desc::DataType::*;
use dnnl::device::{Device, Tier};
use dnnl::ops::Problem;
use dnnl::ops::batch_normalization::BatchNormalization;
use dnnl::ops::group_normalization::GroupNormalization;
use dnnl::ops::layer_normalization::LayerNormalization;
use dnnl::ops::softmax::{Softmax, SoftmaxAlgorithm};
use dnnl::plan::Step;

use crate::compilers::Nvidia;
use crate::problems::{desc, nvidia, other_gpu, plan};
use crate::streaming::{AFFINE, between};

fn check(why: &str, bytes: usize, device: &Device) {
    assert!(bytes + 16 <= device.local_bytes, "{why}: {bytes} bytes on {}", device.name);
}

/// Checks what the assembler's `report` says that a kernel declares.
pub fn check_report(why: &str, report: &str, device: &Device) {
    let declared = report.split_once(" bytes smem").and_then(|it| it.0.rsplit(' ').next());
    if let Some(bytes) = declared.filter(|_| device.best_tier() != Tier::Hopper) {
        check(why, bytes.parse().unwrap(), device);
    }
}

/// What the arrays of `reduce.cl` take, the only ones whose size follows a problem's dims.
fn declared_by_reduce(step: &Step) -> usize {
    let [exchange, kept, held, words] = ["EXCHANGE_BYTES", "KEPT", "HELD", "WORDS"].map(|name| {
        let (_, rest) = step.kernel.source.split_once(&format!("#define {name} ")).unwrap();
        rest.lines().next().unwrap().parse::<usize>().unwrap()
    });
    exchange + 4 * kept * held * words * step.group_size
}

fn group_normalization(data: dnnl::desc::MemoryDesc) -> Problem {
    between(GroupNormalization { normalization: AFFINE, groups: 32 }, data.clone(), data)
}

#[test]
fn reductions_leave_room_for_the_driver() {
    let layer =
        LayerNormalization { normalization: AFFINE, weights_type: F32, diff_weights_type: F32 };
    let smallest = Device { local_bytes: 32 << 10, max_group_size: 1024, ..other_gpu() };
    let (devices, mut rng) = ([nvidia((8, 6), 82), smallest], fastrand::Rng::with_seed(1));
    for number in 0..600 {
        let (side, device) = (8 << rng.u32(0..5), &devices[number % 2]);
        let dims = [8 << rng.u32(0..4), 64 * rng.i64(1..=16), side, side];
        let data_type = [F16, F32, S8][rng.usize(0..3)];
        let data = desc(&dims, data_type, ["abcd", "acdb", "aBcd16b"][rng.usize(0..3)]);
        let rows = desc(&[1024, dims[1] * side], data_type, "ab");
        let why = format!("case {number}, {data} or {rows}");
        let problem = match rng.u8(0..4) {
            0 => between(BatchNormalization { normalization: AFFINE }, data.clone(), data),
            1 => between(Softmax::new(SoftmaxAlgorithm::Accurate, 1), rows.clone(), rows),
            2 => between(layer.clone(), rows.clone(), rows),
            _ => group_normalization(data),
        };
        let plan = plan(problem, device, device.best_tier());
        let reductions = plan.steps.iter().filter(|step| step.kernel.entry == "reduce");
        reductions.for_each(|step| check(&why, declared_by_reduce(step), device));
    }
}

#[test]
fn a_group_normalization_that_could_fill_local_memory_keeps_its_one_kernel() {
    let device = nvidia((8, 6), 82);
    let problem = group_normalization(desc(&[32, 512, 32, 32], F16, "acdb"));
    let plan = plan(problem, &device, Tier::Mma);
    let [step] = &plan.steps[..] else { panic!("planned as {}", plan.name) };
    check(&plan.name, declared_by_reduce(step), &device);
    let Some(compiler) = Nvidia::find() else { return };
    let report = compiler.compile(step, (8, 6));
    assert!(report.contains(&format!(" {} bytes smem", declared_by_reduce(step))), "{report}");
    assert!(report.contains(" 0 bytes stack frame"), "{report}");
}
