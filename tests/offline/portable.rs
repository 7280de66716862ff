//! The portable tier's kernels, built with Intel's and AMD's compilers.

use dnnl::desc::DataType::*;
use dnnl::desc::{Quantization, QuantizationMode, arg};
use dnnl::device::{Device, Target, Tier};
use dnnl::ops::{self, Problem};

use crate::attention::{Score, attention};
use crate::problems::{amd, compressed, gemms, intel, matmul, small_m};
use crate::{compilers, share, steps_at, streaming, thin};

const INTEL: [&str; 4] = ["tgllp", "dg2", "pvc", "bmg"];
const AMD: [&str; 5] = ["gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"];

/// Of each family, those that come nearest to spilling.
const HEAVIEST: [&str; 10] = [
    "padded window",
    "narrow groups",
    "ragged int8",
    "ragged bytes",
    "four rows of int4",
    "its weights",
    "running sums",
    "columns",
    "longest strip",
    "attention",
];

fn problems() -> Vec<(&'static str, Problem)> {
    let streaming = streaming::problems().into_iter().map(|(why, _, problem)| (why, problem));
    let own = vec![
        ("few rows of f32", matmul([16, 4096, 4096], [F32; 2], "ba")),
        ("four rows of int4", compressed([4, 4096, 4096], [F16, U4], 32, true)),
        ("ragged bytes", matmul([2000, 2001, 2003], [S8; 2], "ab")),
        ("attention", attention([2048, 2048, 128], Bf16, Score::Masked)),
        ("attention's decode", attention([1, 4096, 128], F16, Score::Causal)),
    ];
    [gemms(), small_m(), thin::thin(), streaming.collect(), own].concat()
}

pub fn check_spills(problems: impl IntoIterator<Item = (&'static str, Problem)>, device: &Device) {
    for (why, step) in steps_at(Tier::Portable, problems, device, "") {
        let Some(assembly) = compilers::compile(&step, device) else { return };
        assert_eq!(assembly.spilled_bytes, 0, "{why}: {} on {}", step.kernel.entry, device.name);
    }
}

/// Each device takes the heaviest of the problems. They share the other GEMMs.
fn check_sample(devices: &[Device]) {
    let is_heavy = |problem: &(&str, Problem)| HEAVIEST.contains(&problem.0);
    let heaviest = Vec::from_iter(problems().into_iter().filter(is_heavy));
    assert_eq!(heaviest.len(), HEAVIEST.len());
    for (number, device) in devices.iter().enumerate() {
        let others = share(gemms(), number, devices.len());
        check_spills(heaviest.iter().cloned().chain(others), device);
    }
}

#[test]
fn a_sample_spills_nothing_on_intel() {
    check_sample(&INTEL.map(intel));
}

#[test]
fn a_sample_spills_nothing_on_amd() {
    check_sample(&AMD.map(amd));
}

/// The sum of many slices computes each tensor's address once, and such a scale has none.
#[test]
fn a_scale_on_the_host_compiles_after_many_splits() {
    let (device, preferred) = (intel("tgllp"), ["tiled:64x64x8:8x4/12".to_string()]);
    let mut problem = matmul([512, 512, 4096], [Bf16; 2], "ab");
    let (groups, mode) = (Default::default(), QuantizationMode::Static);
    let scale = Quantization { mask: 0, groups, data_type: F32, on_host: true, mode };
    problem.attr.set_scales(arg::DST, scale).unwrap();
    let target = Target { preferred: &preferred, ..Target::new(&device, Tier::Portable) };
    let plan = ops::plan(&ops::resolve(problem, &device).unwrap(), target).unwrap();
    assert!(plan.name.ends_with("/12+map"), "{}", plan.name);
    compilers::compile(&plan.steps[1], &amd("gfx90a"));
}

#[test]
#[ignore = "it builds 800 kernels"]
fn nothing_spills() {
    for device in INTEL.map(intel).iter().chain(&AMD.map(amd)) {
        check_spills(problems(), device);
    }
}
