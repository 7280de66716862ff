//! The arguments of the CPU tuning calls.

use open_enum::open_enum;

/// cbindgen:ignore
pub const DNNL_JIT_PROFILE_NONE: u32 = 0;
/// cbindgen:ignore
pub const DNNL_JIT_PROFILE_VTUNE: u32 = 1;
/// cbindgen:ignore
pub const DNNL_JIT_PROFILE_LINUX_PERFMAP: u32 = 2;
/// cbindgen:ignore
pub const DNNL_JIT_PROFILE_LINUX_JITDUMP: u32 = 4;
/// cbindgen:ignore
pub const DNNL_JIT_PROFILE_LINUX_JITDUMP_USE_TSC: u32 = 8;
/// cbindgen:ignore
pub const DNNL_JIT_PROFILE_LINUX_PERF: u32 = 6;

/// An x86 instruction set.
#[open_enum(allow_alias)]
#[repr(C)]
#[derive(Clone, Copy, Hash)]
pub enum dnnl_cpu_isa_t {
    dnnl_cpu_isa_default = 0x0,
    dnnl_cpu_isa_sse41 = 0x1,
    dnnl_cpu_isa_avx = 0x3,
    dnnl_cpu_isa_avx2 = 0x7,
    dnnl_cpu_isa_avx2_vnni = 0xf,
    dnnl_cpu_isa_avx2_vnni_2 = 0x1f,
    dnnl_cpu_isa_avx512_core = 0x27,
    dnnl_cpu_isa_avx512_core_vnni = 0x67,
    dnnl_cpu_isa_avx512_core_bf16 = 0xe7,
    dnnl_cpu_isa_avx10_1_512 = 0x1ef,
    dnnl_cpu_isa_avx512_core_fp16 = 0x1ef,
    dnnl_cpu_isa_avx10_1_512_amx = 0xfef,
    dnnl_cpu_isa_avx512_core_amx = 0xfef,
    dnnl_cpu_isa_avx10_1_512_amx_fp16 = 0x1fef,
    dnnl_cpu_isa_avx512_core_amx_fp16 = 0x1fef,
    dnnl_cpu_isa_avx10_2 = 0x201ff,
    dnnl_cpu_isa_avx10_2_512 = 0x201ff,
    dnnl_cpu_isa_avx10_2_amx_2 = 0x22fff,
    dnnl_cpu_isa_avx10_2_512_amx_2 = 0x22fff,
}

debug_names!(dnnl_cpu_isa_t:
    dnnl_cpu_isa_default dnnl_cpu_isa_sse41 dnnl_cpu_isa_avx dnnl_cpu_isa_avx2
    dnnl_cpu_isa_avx2_vnni dnnl_cpu_isa_avx2_vnni_2 dnnl_cpu_isa_avx512_core
    dnnl_cpu_isa_avx512_core_vnni dnnl_cpu_isa_avx512_core_bf16 dnnl_cpu_isa_avx10_1_512
    dnnl_cpu_isa_avx10_1_512_amx dnnl_cpu_isa_avx10_1_512_amx_fp16 dnnl_cpu_isa_avx10_2
    dnnl_cpu_isa_avx10_2_amx_2
);

/// A preference among the instructions of a set.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_cpu_isa_hints_t {
    dnnl_cpu_isa_no_hints = 0,
    dnnl_cpu_isa_prefer_ymm = 1,
}
