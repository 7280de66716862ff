//! Narrow types reach the matrix units, whatever their scales, layouts and sizes.

use dnnl::desc::DataType::{self, *};
use dnnl::desc::{AccumulationMode, FpmathMode, Quantization, QuantizationMode, arg};
use dnnl::device::{Device, Tier};
use dnnl::ops::inner_product::InnerProduct;
use dnnl::ops::matmul::Matmul;
use dnnl::ops::{Problem, Propagation, Usage};

use crate::problems::{convolution, desc, h100, nvidia, plan};
use crate::row_counts::excess;
use crate::{assemble, steps};

/// An operand's type, and that of its scales and its zero points. Those cover a group along K, and
/// a width across it.
#[derive(Clone, Copy)]
struct Side(DataType, DataType, DataType, [i64; 2]);

const fn plain(data_type: DataType) -> Side {
    Side(data_type, Undef, Undef, [1, 1])
}

const fn scaled(data_type: DataType, scales: DataType, group: i64) -> Side {
    Side(data_type, scales, Undef, [group, 1])
}

#[derive(Clone, Copy)]
enum Mode {
    Strict,
    Rounding,
    Relaxed,
}

type Format = (&'static str, Side, Side, Mode);

const FP8_BLOCKS: Side = Side(F8E4m3, F32, Undef, [128, 128]);
const FORMATS: [Format; 14] = [
    ("s4", plain(Bf16), scaled(S4, Bf16, 128), Mode::Rounding),
    ("u4 with zero points", plain(F16), Side(U4, F16, U4, [32, 1]), Mode::Rounding),
    ("wide parameters", plain(Bf16), Side(U8, F32, S32, [64, 1]), Mode::Rounding),
    ("exact s8", plain(Bf16), scaled(S8, F32, 128), Mode::Strict),
    ("fp8 weights", plain(Bf16), plain(F8E4m3), Mode::Strict),
    ("fp8", plain(F8E4m3), plain(F8E5m2), Mode::Strict),
    ("fp8 blocks", scaled(F8E4m3, F32, 128), FP8_BLOCKS, Mode::Strict),
    ("relaxed fp8 blocks", scaled(F8E4m3, F32, 128), FP8_BLOCKS, Mode::Relaxed),
    ("MXFP8", scaled(F8E4m3, E8m0, 32), scaled(F8E4m3, E8m0, 32), Mode::Strict),
    ("MXFP4", scaled(F4E2m1, E8m0, 32), scaled(F4E2m1, E8m0, 32), Mode::Strict),
    ("NVFP4", scaled(F4E2m1, F8E4m3, 16), scaled(F4E2m1, F8E4m3, 16), Mode::Strict),
    ("s8 by s4", scaled(S8, F32, 128), scaled(S4, Bf16, 128), Mode::Strict),
    ("u8 by u4", Side(U8, F16, U8, [64, 1]), Side(U4, F16, U4, [64, 1]), Mode::Strict),
    ("s8 by s8", scaled(S8, F32, 32), scaled(S8, F32, 32), Mode::Strict),
];

fn matmul(&(_, src, weights, mode): &Format, [m, n, k]: [i64; 3], layout: &str) -> Problem {
    let mut problem = Problem::new(Matmul, Propagation::Undef)
        .input(arg::SRC, desc(&[m, k], src.0, "ab"))
        .input(arg::WEIGHTS, desc(&[k, n], weights.0, layout))
        .output(arg::DST, desc(&[m, n], if src.0 == F16 { F16 } else { Bf16 }, "ab"));
    for (id, Side(_, scales, zero_points, [group, width])) in
        [(arg::SRC, src), (arg::WEIGHTS, weights)]
    {
        let groups = if id == arg::SRC { [width, group] } else { [group, width] };
        let of = |data_type| Quantization {
            mask: 0b11,
            groups: groups.into_iter().collect(),
            data_type,
            on_host: false,
            mode: QuantizationMode::Static,
        };
        if scales != Undef {
            problem.attr.set_scales(id, of(scales)).unwrap();
        }
        if zero_points != Undef {
            problem.attr.set_zero_points(id, of(zero_points)).unwrap();
        }
    }
    let attr = &mut problem.attr;
    match mode {
        Mode::Strict => {}
        Mode::Rounding => (attr.fpmath, attr.fpmath_applies_to_int) = (FpmathMode::Any, true),
        Mode::Relaxed => attr.accumulation = AccumulationMode::Relaxed,
    }
    problem
}

fn devices() -> [Device; 3] {
    [h100(), nvidia((8, 0), 108), nvidia((8, 9), 128)]
}

/// A line that names the plan, unless it multiplies on a matrix unit.
fn missed(why: String, problem: Problem, device: &Device) -> Option<String> {
    let name = plan(problem, device, device.best_tier()).name;
    let has_unit = name.contains("hopper:") || name.contains("mma:");
    (!has_unit).then(|| format!("{why}, on {:?}: {name}\n", device.compute_capability()))
}

#[test]
fn large_quantized_matmuls_get_a_matrix_unit() {
    // The last has unaligned rows, and short last groups.
    let shapes = [[16, 8192, 4096], [100, 4096, 11008], [4096, 1024, 4096], [777, 3002, 2050]];
    let mut lines = String::new();
    for (format, device) in FORMATS.iter().flat_map(|it| devices().map(|device| (it, device))) {
        for (shape, layout) in shapes.iter().flat_map(|&it| [(it, "ab"), (it, "ba")]) {
            let why = format!("{}, {shape:?} {layout}", format.0);
            lines.extend(missed(why, matmul(format, shape, layout), &device));
        }
    }
    assert!(lines.is_empty(), "{lines}");
}

#[test]
fn large_convolutions_and_inner_products_get_a_matrix_unit() {
    use Propagation::*;
    let mut lines = String::new();
    let passes = [ForwardInference, BackwardData, BackwardWeights];
    let reals = [Bf16, F16, F8E4m3].into_iter().flat_map(|it| passes.map(|pass| (it, pass)));
    for (data_type, pass) in reals.chain([(S8, ForwardInference)]) {
        let mut problems = Vec::new();
        for shape in [[64, 64, 56, 3, 1], [256, 512, 28, 1, 2], [100, 250, 17, 5, 1]] {
            problems.extend(
                ["abcd", "acdb", "aBcd16b"].map(|tag| (tag, convolution(shape, tag, pass))),
            );
        }
        let mut flat = convolution([512, 1000, 7, 7, 7], "abcd", pass);
        let dst = if pass == ForwardInference { arg::DST } else { arg::DIFF_DST };
        let usage = if pass == ForwardInference { Usage::Output } else { Usage::Input };
        flat.operation = InnerProduct.into();
        flat.set(dst, desc(&[128, 1000], Bf16, "ab"), usage);
        problems.push(("an inner product", flat));
        for (what, mut problem) in problems {
            problem.arguments.iter_mut().for_each(|it| it.desc.data_type = data_type);
            for device in devices() {
                let why = format!("{data_type} {pass:?} {what} {}", problem.arguments[0].desc);
                lines.extend(missed(why, problem.clone(), &device));
            }
        }
    }
    assert!(lines.is_empty(), "{lines}");
}

#[test]
fn hopper_copies_no_weights_that_lie_in_aligned_rows() {
    let [n, k] = [16384, 8192];
    for format in &FORMATS {
        for (m, layout) in [1, 40, 512].into_iter().flat_map(|m| [(m, "ab"), (m, "ba")]) {
            let plan = plan(matmul(format, [m, n, k], layout), &h100(), Tier::Hopper);
            let weights_bytes = (n * k * format.2.0.bits() / 8) as usize;
            assert!(
                plan.scratch_bytes < weights_bytes,
                "{}, {m} {layout}: {}",
                format.0,
                plan.name
            );
        }
    }
}

#[test]
fn quantized_kernels_assemble_without_spills() {
    let problems = |m: i64, first: usize| {
        let formats = FORMATS.iter().zip(["ba", "ab", "ba"].into_iter().cycle());
        let share = formats.skip(first).step_by(2);
        share.map(move |(it, layout)| (it.0, matmul(it, [m, 4096, 4096], layout)))
    };
    let [hopper, ampere, _] = devices();
    assemble(steps(problems(2048, 0).chain(problems(200, 1)), &hopper, "hopper:"), &hopper);
    assemble(steps(problems(300, 1), &ampere, "mma:"), &ampere);
}

#[test]
fn quantized_matmuls_share_a_few_kernels() {
    let problem = |m| matmul(&FORMATS[0], [m, 4096, 4096], "ba");
    let lines = [Tier::Hopper, Tier::Mma].map(|tier| excess("s4".into(), tier, 1..=512, problem));
    assert!(lines.iter().all(Option::is_none), "{lines:?}");
}
