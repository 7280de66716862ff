//! Problems that between them reach every kernel, and the devices to plan them for.

use dnnl::desc::DataType::{self, *};
use dnnl::desc::{
    AccumulationMode, BinaryAlgorithm, EltwiseAlgorithm, Float, FpmathMode, MemoryDesc, PostOp, arg,
};
use dnnl::desc::{Grouping, Quantization, QuantizationMode};
use dnnl::device::{Device, Maker, Target, Tier};
use dnnl::ops::convolution::{Algorithm, Convolution};
use dnnl::ops::matmul::Matmul;
use dnnl::ops::reorder::Reorder;
use dnnl::ops::{self, Problem, Propagation, Window};
use dnnl::plan::Plan;

pub fn h100() -> Device {
    Device {
        name: "NVIDIA H100".into(),
        driver: "580.178.04 (OpenCL 3.0 CUDA 13.0.100)".into(),
        is_gpu: true,
        compute_units: 132,
        vector_bytes: 4,
        max_group_size: 1024,
        local_bytes: 48 << 10,
        max_parameter_bytes: 4096,
        max_allocation_bytes: 19 << 30,
        has_fp64: true,
        has_exact_division: true,
        has_fma: true,
        has_dot_products: false,
        maker: Maker::Nvidia { compute_capability: (9, 0) },
    }
}

/// An NVIDIA GPU of another generation.
pub fn nvidia(compute_capability: (u32, u32), compute_units: usize) -> Device {
    Device { compute_units, maker: Maker::Nvidia { compute_capability }, ..h100() }
}

/// A GPU of another maker, with the smaller limits of Intel's and AMD's.
pub fn other_gpu() -> Device {
    Device {
        name: "a GPU".into(),
        compute_units: 104,
        max_group_size: 256,
        local_bytes: 64 << 10,
        max_parameter_bytes: 1024,
        has_fp64: false,
        maker: Maker::Other,
        ..h100()
    }
}

/// One of Intel's GPUs, by the name that `ocloc` has for it.
pub fn intel(name: &str) -> Device {
    let (compute_units, sub_group_size, has_xmx) = match name {
        "tgllp" => (6, 8, false),
        "dg2" => (32, 8, true),
        "pvc" => (56, 16, true),
        "bmg" => (20, 16, true),
        _ => panic!("{name} is not listed"),
    };
    let maker = Maker::Intel { sub_group_size, has_xmx, has_block_io: sub_group_size == 16 };
    Device { name: name.into(), compute_units, max_group_size: 512, maker, ..other_gpu() }
}

/// One of AMD's GPUs, such as gfx90a.
pub fn amd(name: &str) -> Device {
    Device { name: name.into(), max_group_size: 1024, maker: Maker::amd(name), ..other_gpu() }
}

pub fn cpu() -> Device {
    Device {
        name: "a CPU".into(),
        is_gpu: false,
        compute_units: 8,
        vector_bytes: 64,
        max_group_size: 8192,
        has_fp64: true,
        has_exact_division: true,
        ..other_gpu()
    }
}

pub fn plan(problem: Problem, device: &Device, tier: Tier) -> Plan {
    let problem = ops::resolve(problem, device).unwrap();
    ops::plan(&problem, Target::new(device, tier)).unwrap()
}

pub fn desc(dims: &[i64], data_type: DataType, tag: &str) -> MemoryDesc {
    MemoryDesc::tagged(dims, data_type, tag).unwrap()
}

pub fn copy(src: MemoryDesc, dst: MemoryDesc) -> Problem {
    Problem::new(Reorder::default(), Propagation::Undef).input(arg::SRC, src).output(arg::DST, dst)
}

pub fn matmul([m, n, k]: [i64; 3], [operands, dst]: [DataType; 2], weights: &str) -> Problem {
    Problem::new(Matmul, Propagation::Undef)
        .input(arg::SRC, desc(&[m, k], operands, "ab"))
        .input(arg::WEIGHTS, desc(&[k, n], operands, weights))
        .output(arg::DST, desc(&[m, n], dst, "ab"))
}

/// Weights with a scale for each `group` terms, and perhaps a zero point.
pub fn compressed(
    [m, n, k]: [i64; 3],
    [src, weights]: [DataType; 2],
    group: i64,
    has_zero_points: bool,
) -> Problem {
    let mut problem = Problem::new(Matmul, Propagation::Undef)
        .input(arg::SRC, desc(&[m, k], src, "ab"))
        .input(arg::WEIGHTS, desc(&[k, n], weights, "ba"))
        .output(arg::DST, desc(&[m, n], src, "ab"));
    let grouped = |data_type| Quantization {
        mask: 0b11,
        groups: [group, 1].into_iter().collect(),
        data_type,
        on_host: false,
        mode: QuantizationMode::Static,
    };
    problem.attr.set_scales(arg::WEIGHTS, grouped(src)).unwrap();
    if has_zero_points {
        problem.attr.set_zero_points(arg::WEIGHTS, grouped(weights)).unwrap();
    }
    (problem.attr.fpmath, problem.attr.fpmath_applies_to_int) = (FpmathMode::Any, true);
    problem
}

/// A grouped matmul in bf16. Its `total` is M if the variable dim of src is 0, or else K.
pub fn experts(groups: i64, [total, n, k]: [i64; 3], variable_dim: usize) -> Problem {
    let grouped = |dims: [i64; 2], variable_dim| {
        MemoryDesc::grouped(&dims, Bf16, Grouping { variable_dim, groups }).unwrap()
    };
    let [src, weights, dst] = match variable_dim {
        0 => [grouped([total, k], 0), desc(&[groups, k, n], Bf16, "acb"), grouped([total, n], 0)],
        _ => [grouped([k, total], 1), grouped([total, n], 0), desc(&[groups, k, n], Bf16, "abc")],
    };
    let problem = Problem::new(Matmul, Propagation::Undef).input(arg::SRC, src);
    problem.input(arg::WEIGHTS, weights).output(arg::DST, dst)
}

/// A square bf16 convolution at batch 128, padded to keep its size.
pub fn convolution(shape: [i64; 5], tag: &str, propagation: Propagation) -> Problem {
    let [inputs, outputs, size, kernel, stride] = shape;
    let both = |value: i64| [value; 2].into_iter().collect();
    let window = Window {
        strides: both(stride),
        dilations: both(0),
        padding_left: both(kernel / 2),
        padding_right: both(kernel / 2),
    };
    let narrow = (size - 1) / stride + 1;
    let src = desc(&[128, inputs, size, size], Bf16, tag);
    let weights = desc(&[outputs, inputs, kernel, kernel], Bf16, tag);
    let dst = desc(&[128, outputs, narrow, narrow], Bf16, tag);
    let problem = Problem::new(Convolution { algorithm: Algorithm::Direct, window }, propagation);
    match propagation {
        Propagation::BackwardData => problem
            .output(arg::DIFF_SRC, src)
            .input(arg::WEIGHTS, weights)
            .input(arg::DIFF_DST, dst),
        Propagation::BackwardWeights => problem
            .input(arg::SRC, src)
            .output(arg::DIFF_WEIGHTS, weights)
            .input(arg::DIFF_DST, dst),
        _ => problem.input(arg::SRC, src).input(arg::WEIGHTS, weights).output(arg::DST, dst),
    }
}

/// Adds a bias, a residual and an activation.
pub fn fused(problem: Problem, bias: &[i64], algorithm: EltwiseAlgorithm) -> Problem {
    let src1 = Box::new(problem.desc(arg::DST).unwrap().clone());
    let mut problem = problem.input(arg::BIAS, MemoryDesc::row_major(bias, F32).unwrap());
    problem.attr.post_ops.0 = vec![
        PostOp::Binary { algorithm: BinaryAlgorithm::Add, src1, src2: Box::default() },
        PostOp::Eltwise { algorithm, alpha: Float(0.0), beta: Float(0.0) },
    ];
    problem
}

/// Each with why it is here. All of them belong on tensor cores.
pub fn gemms() -> Vec<(&'static str, Problem)> {
    use Propagation::*;
    let forward = |shape| convolution(shape, "acdb", ForwardInference);
    let mut tf32 = matmul([2048; 3], [F32; 2], "ab");
    tf32.attr.fpmath = FpmathMode::Tf32;
    let mut fp8 = matmul([4096; 3], [F8E4m3, Bf16], "ba");
    fp8.attr.accumulation = AccumulationMode::Relaxed;
    let mut grouped = forward([256, 256, 28, 3, 1]);
    grouped.set(arg::WEIGHTS, desc(&[8, 32, 32, 3, 3], Bf16, "abdec"), ops::Usage::Input);
    let wide = matmul([12288, 3072, 768], [F16; 2], "ba");
    vec![
        ("square", matmul([4096; 3], [Bf16; 2], "ab")),
        ("heavy epilogue", fused(wide, &[1, 3072], EltwiseAlgorithm::GeluErf)),
        ("small M", matmul([16, 6144, 4096], [Bf16; 2], "ab")),
        ("deep", matmul([256, 256, 65536], [Bf16; 2], "ab")),
        ("unaligned", matmul([2000, 2001, 2003], [Bf16; 2], "ab")),
        ("integers", matmul([2048; 3], [S8, S32], "ba")),
        ("tf32", tf32),
        ("fp8", fp8),
        ("narrow groups", grouped),
        ("past 32 bits", matmul([1 << 20, 8192, 64], [Bf16; 2], "ba")),
        ("three channels", forward([3, 64, 224, 7, 2])),
        ("padded window", forward([64, 64, 56, 3, 1])),
        ("residual", fused(forward([128, 512, 28, 1, 1]), &[512], EltwiseAlgorithm::Relu)),
        ("plain layout", convolution([256, 256, 14, 3, 1], "abcd", ForwardInference)),
        ("strided backward data", convolution([128, 128, 56, 3, 2], "acdb", BackwardData)),
        ("backward weights", convolution([128, 128, 28, 3, 1], "acdb", BackwardWeights)),
        ("experts", experts(8, [8192, 14336, 4096], 0)),
        ("experts with few rows", experts(128, [64, 1536, 2048], 0)),
        ("experts' gradient", experts(128, [32768, 1536, 2048], 1)),
    ]
}

/// Each with why it is here. All of them belong to the small-M kernels.
pub fn small_m() -> Vec<(&'static str, Problem)> {
    vec![
        ("int4", compressed([16, 4096, 4096], [Bf16, S4], 128, false)),
        ("one row, zero points", compressed([1, 6144, 4096], [F16, U4], 32, true)),
        ("ragged int8", compressed([7, 1001, 4160], [Bf16, U8], 64, true)),
        ("plain", matmul([16, 6144, 4096], [Bf16; 2], "ba")),
    ]
}
