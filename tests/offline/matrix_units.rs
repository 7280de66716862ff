//! The kernels for the matrix units of Intel, AMD and Turing, built with the makers' compilers.

use dnnl::desc::DataType::*;
use dnnl::desc::arg;
use dnnl::device::{Device, Maker, Target, Tier};
use dnnl::ops::{self, Problem, Propagation, Usage};
use dnnl::plan::{Build, Kernel, Step};

use crate::attention::{Score, attention};
use crate::problems::{
    amd, compressed, convolution, desc, experts, gemms, intel, matmul, nvidia, plan,
};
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
    let reads_blocks = step.kernel.source.contains("2d_block_read");
    assert_eq!(assembly.text.contains("load_block2d"), reads_blocks, "{why}, on {}", device.name);
    assert_eq!(assembly.spilled_bytes, 0, "{why}: spills on {}", device.name);
}

fn check_tile(problem: Problem, device: &Device, tile: &str) {
    let preferred = &[format!("mma:{tile}:blocks"), format!("mma:{tile}"), "mma:".into()];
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

/// A bit for each of A and B that its GEMM takes by block reads.
fn block_operands(problem: Problem, device: &Device) -> u8 {
    let plan = plan(problem, device, Tier::Mma);
    let gemm = plan.steps.iter().find(|step| step.kernel.entry == "gemm_matrix").expect(&plan.name);
    let operands = gemm.kernel.source.split_once("#define BLOCK_OPERANDS ").unwrap().1;
    let operands = operands[..1].parse().unwrap();
    assert_eq!(plan.name.contains(":blocks"), operands != 0, "{}", plan.name);
    operands
}

fn transposed_src() -> Problem {
    let mut problem = matmul([2048; 3], [Bf16; 2], "ab");
    problem.set(arg::SRC, desc(&[2048; 2], Bf16, "ba"), Usage::Input);
    problem
}

#[test]
fn block_reads_take_the_operands_that_meet_their_limits() {
    let window = convolution([64, 64, 56, 3, 1], "acdb", Propagation::ForwardInference);
    for (why, problem, operands) in [
        ("weights along N", matmul([2048; 3], [F16; 2], "ab"), 0b11),
        ("bytes", unsigned_src(), 0b11),
        ("no read turns A", transposed_src(), 0b10),
        ("a window has padding", window, 0b10),
        ("rows in segments", experts(8, [8192, 2048, 2048], 0), 0b10),
        ("K in segments", experts(8, [8192, 2048, 2048], 1), 0b00),
        ("rows of A under 64 bytes", matmul([4096, 4096, 24], [F16; 2], "ab"), 0b10),
        ("rows of A that end within a word", matmul([2048, 2048, 2047], [F16; 2], "ab"), 0b10),
        ("over 2^24 rows", matmul([(1 << 24) + 8, 256, 256], [F16; 2], "ab"), 0b10),
    ] {
        assert_eq!(block_operands(problem.clone(), &intel("bmg")), operands, "{why}");
        let maker = Maker::Intel { sub_group_size: 16, has_xmx: true, has_block_io: false };
        assert_eq!(block_operands(problem, &Device { maker, ..intel("bmg") }), 0, "{why}");
    }
}

/// Bytes, which are read transposed, are built above.
#[test]
fn block_reads_assemble_alone_and_beside_a_staged_operand() {
    check_tile(matmul([2048; 3], [F16; 2], "ab"), &intel("pvc"), "256x128");
    check_tile(transposed_src(), &intel("bmg"), "256x128");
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
    check_on_turing(steps(problems, &device, "mma:"), &device);
    let name = plan(matmul([4096; 3], [Bf16; 2], "ab"), &device, Tier::Mma).name;
    assert!(name.contains("tiled:"), "{name}");
}

fn few_rows_in_f16() -> Problems {
    let mut along_n = compressed([5, 4096, 4096], [F16, S8], 128, false);
    along_n.set(arg::WEIGHTS, desc(&[4096; 2], S8, "ab"), Usage::Input);
    vec![
        ("plain", matmul([16, 6144, 4096], [F16; 2], "ba")),
        ("one row, zero points", compressed([1, 6144, 4096], [F16, U4], 32, true)),
        ("ragged int8", compressed([13, 11001, 4160], [F16, U8], 64, true)),
        ("weights along N", along_n),
        ("the tallest tile", compressed([64, 4096, 4096], [F16, S4], 128, false)),
    ]
}

fn check_on_turing(steps: Vec<(String, Step)>, device: &Device) {
    let Some(compiler) = compilers::Nvidia::find() else { return };
    for (why, step) in steps.iter().filter(|it| it.1.kernel.entry.ends_with("_matrix")) {
        assert!(compiler.ptx(step, (7, 5)).contains("mma.sync.aligned"), "{why}");
    }
    assemble(steps, device);
}

#[test]
fn turing_has_attention() {
    let device = nvidia((7, 5), 40);
    let problems = [("a decode", 1), ("a prefill", 1024)]
        .map(|(why, queries)| (why, attention([queries, 1024, 128], F16, Score::Causal)));
    check_on_turing(steps(problems, &device, "attention:decode"), &device);
}

#[test]
fn turing_multiplies_few_rows() {
    let device = nvidia((7, 5), 40);
    check_on_turing(steps(few_rows_in_f16(), &device, "small_m:mma"), &device);
}

#[test]
#[ignore = "it takes some minutes"]
fn no_tile_for_few_rows_spills_on_turing() {
    let device = nvidia((7, 5), 40);
    let target = Target { explains: true, ..Target::new(&device, Tier::Mma) };
    for (why, problem) in few_rows_in_f16() {
        let problem = ops::resolve(problem, &device).unwrap();
        let decisions = ops::plan(&problem, target).unwrap().decisions;
        let names = decisions.into_iter().flat_map(|it| it.offers).map(|it| it.name);
        for name in names.filter(|it| it.starts_with("small_m:mma") && !it.contains('/')) {
            let why = format!("{why}, {name}");
            let plan = ops::plan(&problem, Target { preferred: &[name], ..target }).unwrap();
            check_on_turing(
                Vec::from_iter(plan.steps.into_iter().map(|it| (why.clone(), it))),
                &device,
            );
        }
    }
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
