//! The portable GEMM multiplies small integers with the instructions that are made for them.

use dnnl::desc::DataType::{self, *};
use dnnl::desc::{Quantization, QuantizationMode, arg};
use dnnl::device::{Device, Tier};
use dnnl::ops::{Problem, Usage};

use crate::problems::{amd, desc, h100, intel, matmul, nvidia, other_gpu, plan};
use crate::{assemble, compilers, steps_at};

fn bytes([src, weights]: [DataType; 2], layout: &str) -> Problem {
    let mut problem = matmul([2048; 3], [weights, S32], layout);
    problem.set(arg::SRC, desc(&[2048; 2], src, "ab"), Usage::Input);
    problem
}

/// Zero points that change along K are subtracted before the multiply, which leaves no bytes.
fn with_zero_points(data_type: DataType) -> Problem {
    let (mut problem, groups) = (bytes([U8, S8], "ba"), [64, 1].into_iter().collect());
    let mode = QuantizationMode::Static;
    let grouped = Quantization { mask: 0b11, groups, data_type, on_host: false, mode };
    problem.attr.set_zero_points(arg::WEIGHTS, grouped).unwrap();
    problem
}

/// A K tile has 8 k or more, for 32 accumulators or more.
const MIN_MULTIPLIES: usize = 8 * 32;

fn check(device: Device, problem: Problem, instruction: &str) {
    let (why, step) = &steps_at(Tier::Portable, [("bytes", problem)], &device, "tiled")[0];
    let Some(assembly) = compilers::compile(step, &device) else { return };
    let count = assembly.text.matches(instruction).count();
    assert!(count >= MIN_MULTIPLIES, "{why}, on {}: {count} of {instruction}", device.name);
    assert_eq!(assembly.spilled_bytes, 0, "{why}, on {}", device.name);
}

#[test]
fn intel_multiplies_packed_bytes_or_shorts() {
    check(intel("tgllp"), bytes([U8, S8], "ab"), " dp4a ");
    check(intel("pvc"), bytes([S8, U8], "ba"), " dp4a ");
    check(intel("dg2"), with_zero_points(S8), " mad ");
}

#[test]
fn amd_multiplies_packed_bytes_or_24_bits() {
    check(amd("gfx90a"), bytes([U8, U8], "ba"), "v_dot4_u32_u8");
    check(amd("gfx1030"), bytes([U8, S8], "ab"), "v_dot4c_i32_i8");
    check(amd("gfx1201"), bytes([S8, U8], "ba"), "v_dot4_i32_iu8");
    check(amd("gfx1010"), bytes([U8, S8], "ba"), "v_mad_i32_i24");
    check(amd("gfx1100"), with_zero_points(U8), "v_mad_i32_i24");
}

#[test]
fn a_zero_point_of_32_bits_takes_a_whole_multiply() {
    let step = &plan(with_zero_points(S32), &amd("gfx1100"), Tier::Portable).steps[0];
    assert!(step.kernel.source.contains("#define PACKED 0\n#define SHORT_FACTORS 0\n"));
}

#[test]
fn dp4a_assembles_without_spills() {
    let problems = [("K-major", bytes([U8, S8], "ba")), ("N-major", bytes([S8, S8], "ab"))];
    assemble(steps_at(Tier::Portable, problems, &h100(), ":packed"), &h100());
}

#[test]
fn other_devices_pack_only_where_they_can() {
    let with_extension = Device { has_dot_products: true, ..other_gpu() };
    let pascals = [(nvidia((6, 1), 28), true), (nvidia((6, 0), 56), false)];
    for (device, packs) in [(with_extension, true), (other_gpu(), false)].into_iter().chain(pascals)
    {
        let name = plan(bytes([U8, S8], "ba"), &device, Tier::Portable).name;
        assert_eq!(name.contains(":packed"), packs, "{name}");
    }
}
