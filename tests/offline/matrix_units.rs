//! The kernels for the matrix units of Intel, AMD and Turing, built with the makers' compilers.

use dnnl::desc::DataType::*;
use dnnl::desc::arg;
use dnnl::device::{Device, Maker, Target, Tier};
use dnnl::ops::{self, Problem, Usage};
use dnnl::plan::{Build, Kernel, Step};

use crate::attention::{Score, attention};
use crate::problems::{amd, compressed, desc, gemms, intel, matmul, nvidia, plan};
use crate::{assemble, compilers, share, steps};

type Problems = Vec<(&'static str, Problem)>;

fn devices() -> Vec<Device> {
    let amds = ["gfx90a", "gfx942", "gfx1100", "gfx1201"].map(amd);
    ["dg2", "pvc", "bmg"].map(intel).into_iter().chain(amds).collect()
}

fn unsigned_src() -> Problem {
    let mut problem = matmul([2048; 3], [S8, S32], "ba");
    problem.set(arg::SRC, desc(&[2048; 2], U8, "ab"), Usage::Input);
    problem
}

/// Integers have a test of their own.
fn narrow_gemms() -> Problems {
    let mut problems = gemms();
    problems.retain(|it| !["integers", "tf32", "small M", "narrow groups"].contains(&it.0));
    problems
}

fn few_rows() -> Problems {
    vec![
        ("int4", compressed([16, 4096, 4096], [Bf16, S4], 128, false)),
        ("zero points", compressed([32, 6144, 4096], [Bf16, U4], 32, true)),
        ("ragged int8", compressed([13, 11001, 4160], [Bf16, U8], 64, true)),
    ]
}

fn attentions() -> Problems {
    vec![
        ("a causal prefill", attention([4096, 4096, 128], Bf16, Score::Causal)),
        ("a prefill with a mask", attention([2048, 2048, 128], F16, Score::Masked)),
        ("a gradient", attention([2048, 2048, 128], Bf16, Score::Gradient)),
        ("short heads", attention([1536, 1536, 64], F16, Score::Scaled)),
        ("odd heads in a window", attention([1000, 1000, 80], Bf16, Score::Window)),
        ("few queries", attention([16, 8192, 128], Bf16, Score::Causal)),
        ("the longest heads", attention([2048, 2048, 256], Bf16, Score::Causal)),
    ]
}

/// Each with what its plans are named after.
fn families() -> [(&'static str, Problems); 3] {
    [("mma:", narrow_gemms()), ("small_m:mma", few_rows()), ("attention:mma", attentions())]
}

fn check(why: &str, step: &Step, device: &Device) {
    let Some(assembly) = compilers::compile(step, device) else { return };
    let instruction = match device.maker {
        Maker::Amd { gfx: ..0x1000 } => "v_mfma_",
        Maker::Amd { .. } => "v_wmma_",
        _ => "dpas",
    };
    assert!(assembly.text.contains(instruction), "{why}: no {instruction} on {}", device.name);
    assert_eq!(assembly.spilled_bytes, 0, "{why}: spills on {}", device.name);
}

fn check_tile(problem: Problem, device: &Device, tile: &str) {
    let preferred = &[format!("mma:{tile}"), "mma:".into()];
    let target = Target { preferred, ..Target::new(device, Tier::Mma) };
    let plan = ops::plan(&ops::resolve(problem, device).unwrap(), target).unwrap();
    assert!(plan.name.starts_with("ocl:mma:"), "{}", plan.name);
    check(&plan.name, &plan.steps[0], device);
}

/// Each device takes every `count`th problem of a family, and at least one.
fn check_shares(count: usize) {
    for (number, device) in devices().iter().enumerate() {
        for (name, problems) in families() {
            let first = number % count.min(problems.len());
            let mut own = steps(share(problems, first, count), device, name);
            own.retain(|(_, step)| step.kernel.source.contains("MMA_INSTRUCTION"));
            assert!(!own.is_empty(), "no step of {name} multiplies on {}", device.name);
            own.iter().for_each(|(why, step)| check(why, step, device));
        }
    }
}

#[test]
fn every_narrow_problem_gets_the_unit() {
    for device in devices() {
        for (name, problems) in families() {
            assert!(!steps(problems, &device, name).is_empty());
        }
    }
}

/// On gfx90a, packed dot products are priced lower.
#[test]
fn bytes_get_the_unit() {
    for device in devices().iter().filter(|device| device.name != "gfx90a") {
        let signed = matmul([2048; 3], [S8, S32], "ba");
        assert!(!steps([("s8", signed), ("u8", unsigned_src())], device, "mma:").is_empty());
    }
}

#[test]
fn the_instruction_is_there_and_nothing_spills() {
    check_shares(devices().len());
    devices().iter().for_each(|device| check_tile(unsigned_src(), device, "128x128"));
}

#[test]
#[ignore = "it takes some minutes"]
fn no_problem_or_tile_spills_on_any_device() {
    check_shares(1);
    let tiles = ["256x128", "128x128", "128x64", "64x128", "64x64", "128x32", "32x128", "32x32"];
    for device in devices() {
        for tile in tiles {
            for problem in [matmul([4000; 3], [F16; 2], "ab"), unsigned_src()] {
                check_tile(problem, &device, tile);
            }
        }
    }
}

#[test]
fn a_longer_prompt_compiles_no_more_attention() {
    let lengths = [1000, 1023, 1024, 1025, 4096, 131_072];
    let problems = lengths.map(|it| ("a prompt", attention([it, it, 128], F16, Score::Causal)));
    assert_eq!(steps(problems, &intel("bmg"), "attention:mma").len(), 1);
}

#[test]
fn turing_has_f16_and_bytes() {
    let device = nvidia((7, 5), 40);
    let problems = [("f16", matmul([4096; 3], [F16; 2], "ab")), ("bytes", unsigned_src())];
    assemble(steps(problems, &device, "mma:"), &device);
    let name = plan(matmul([4096; 3], [Bf16; 2], "ab"), &device, Tier::Mma).name;
    assert!(name.contains("tiled:"), "{name}");
}

#[test]
fn a_turing_without_tensor_cores_has_no_unit() {
    for (name, tier) in [
        ("NVIDIA GeForce GTX 1660 SUPER", Tier::Portable),
        ("Quadro T1000 with Max-Q Design", Tier::Portable),
        ("NVIDIA GeForce RTX 2060", Tier::Mma),
        ("Tesla T4", Tier::Mma),
    ] {
        assert_eq!(Device { name: name.into(), ..nvidia((7, 5), 22) }.best_tier(), tier, "{name}");
    }
}

/// Or a compiler that words its report anew would pass every test of spills.
#[test]
fn a_spill_is_seen() {
    const TOO_MANY_SUMS: &str = "
        kernel void sums(global float *data, int rounds) {
            float sum[384];
            global float *own = data + get_global_id(0);
            #pragma unroll
            for (int i = 0; i < 384; i++) sum[i] = own[i * 64];
            for (int round = 0; round < rounds; round++) {
                #pragma unroll
                for (int i = 0; i < 384; i++) sum[i] = sum[i] * sum[(i + 1) % 384] + own[round];
            }
            #pragma unroll
            for (int i = 0; i < 384; i++) own[i * 64] = sum[i];
        }";
    let kernel =
        Kernel { entry: "sums", source: TOO_MANY_SUMS.into(), build: Build::Source, id: [0; 32] };
    let any = plan(unsigned_src(), &intel("dg2"), Tier::Portable).steps[0].clone();
    let step = Step { kernel: kernel.into(), ..any };
    for device in [intel("dg2"), intel("bmg"), amd("gfx1100")] {
        let Some(assembly) = compilers::compile(&step, &device) else { continue };
        assert!(assembly.spilled_bytes > 0, "{}", device.name);
    }
}
