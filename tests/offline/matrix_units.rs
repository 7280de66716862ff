//! The GEMM on the matrix units of Intel, AMD and Turing, built with the makers' compilers.

use dnnl::desc::DataType::*;
use dnnl::desc::arg;
use dnnl::device::{Device, Maker, Target, Tier};
use dnnl::ops::{self, Problem, Usage};
use dnnl::plan::Step;

use crate::problems::{amd, desc, gemms, intel, matmul, nvidia, plan};
use crate::{assemble, compilers, share, steps};

pub fn devices() -> Vec<Device> {
    let amds = ["gfx90a", "gfx942", "gfx1100", "gfx1201"].map(amd);
    ["dg2", "pvc", "bmg"].map(intel).into_iter().chain(amds).collect()
}

fn quantized() -> Problem {
    let mut problem = matmul([2048; 3], [S8, S32], "ba");
    problem.set(arg::SRC, desc(&[2048; 2], U8, "ab"), Usage::Input);
    problem
}

/// Those that every one of these units has an instruction for, but Turing, which lacks bf16.
fn narrow_gemms() -> Vec<(&'static str, Problem)> {
    let mut problems = gemms();
    problems.retain(|problem| !["tf32", "small M", "narrow groups"].contains(&problem.0));
    problems.push(("unsigned src", quantized()));
    problems
}

pub fn check(why: &str, step: &Step, device: &Device) {
    let Some(assembly) = compilers::compile(step, device) else { return };
    if let Ok(d) = std::env::var("SURVEY") {
        let n = format!("{d}/{}-{}", device.name, why.replace([' ', '/', '\''], "_"));
        std::fs::write(format!("{n}.s"), &assembly.text).unwrap();
        std::fs::write(format!("{n}.cl"), &step.kernel.source).unwrap();
        println!("{} {why}: spill {}", device.name, assembly.spilled_bytes);
        return;
    } //TEMP
    let instruction = match device.maker {
        Maker::Amd { gfx: ..0x1000 } => "v_mfma_",
        Maker::Amd { .. } => "v_wmma_",
        _ => "dpas",
    };
    assert!(assembly.text.contains(instruction), "{why}: no {instruction} on {}", device.name);
    assert_eq!(assembly.spilled_bytes, 0, "{why}: spills on {}", device.name);
}

#[test]
fn every_narrow_gemm_gets_the_unit() {
    for device in devices() {
        for (why, problem) in narrow_gemms() {
            let name = plan(problem, &device, device.best_tier()).name;
            assert!(name.contains("mma:"), "{why}, on {}: {name}", device.name);
        }
    }
}

#[test]
fn the_instruction_is_there_and_nothing_spills() {
    let devices = devices();
    for (number, device) in devices.iter().enumerate() {
        let own = steps(share(narrow_gemms(), number, devices.len()), device, "mma:");
        let multiplying = own.iter().filter(|(_, step)| step.kernel.entry == "gemm_matrix");
        multiplying.for_each(|(why, step)| check(why, step, device));
    }
}

#[test]
#[ignore = "it takes some minutes"]
fn no_tile_spills() {
    let tiles = ["256x128", "128x128", "128x64", "64x128", "64x64", "128x32", "32x128", "32x32"];
    for device in devices() {
        for tile in tiles {
            for problem in [matmul([4000; 3], [F16; 2], "ab"), quantized()] {
                let preferred = &[format!("mma:{tile}")];
                let target = Target { preferred, ..Target::new(&device, Tier::Mma) };
                let plan = ops::plan(&ops::resolve(problem, &device).unwrap(), target).unwrap();
                check(&plan.name, &plan.steps[0], &device);
            }
        }
    }
}

#[test]
fn turing_has_f16_and_bytes() {
    let device = nvidia((7, 5), 40);
    let problems = [("f16", matmul([4096; 3], [F16; 2], "ab")), ("bytes", quantized())];
    assemble(steps(problems, &device, "mma:"), &device);
    let name = plan(matmul([4096; 3], [Bf16; 2], "ab"), &device, Tier::Mma).name;
    assert!(name.contains("tiled:"), "{name}");
}
