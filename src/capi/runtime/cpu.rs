//! oneDNN's CPU tuning calls. They answer as oneDNN's do, and steer nothing: the OpenCL runtime
//! makes the machine code.

use std::ffi::{c_char, c_int, c_uint};
use std::sync::OnceLock;

use crate::abi::{DNNL_JIT_PROFILE_LINUX_JITDUMP_USE_TSC, DNNL_JIT_PROFILE_LINUX_PERF};
use crate::abi::{DNNL_JIT_PROFILE_VTUNE, dnnl_cpu_isa_hints_t, dnnl_cpu_isa_t, dnnl_status_t};
use crate::capi::boundary::boundary;
use crate::desc::environment_variable;
use crate::error::Error;
use crate::{invalid, require};

/// Each is fixed by its first setting or reading.
static MAX_ISA: OnceLock<dnnl_cpu_isa_t> = OnceLock::new();
static HINTS: OnceLock<dnnl_cpu_isa_hints_t> = OnceLock::new();

/// The instruction sets, oldest first, with their names in `ONEDNN_MAX_CPU_ISA`.
const ISAS: [(dnnl_cpu_isa_t, &[&str]); 13] = {
    use dnnl_cpu_isa_t as Isa;
    [
        (Isa::dnnl_cpu_isa_sse41, &["sse41"]),
        (Isa::dnnl_cpu_isa_avx, &["avx"]),
        (Isa::dnnl_cpu_isa_avx2, &["avx2"]),
        (Isa::dnnl_cpu_isa_avx2_vnni, &["avx2_vnni"]),
        (Isa::dnnl_cpu_isa_avx2_vnni_2, &["avx2_vnni_2"]),
        (Isa::dnnl_cpu_isa_avx512_core, &["avx512_core"]),
        (Isa::dnnl_cpu_isa_avx512_core_vnni, &["avx512_core_vnni"]),
        (Isa::dnnl_cpu_isa_avx512_core_bf16, &["avx512_core_bf16"]),
        (Isa::dnnl_cpu_isa_avx10_1_512, &["avx10_1_512", "avx512_core_fp16"]),
        (Isa::dnnl_cpu_isa_avx10_1_512_amx, &["avx10_1_512_amx", "avx512_core_amx"]),
        (Isa::dnnl_cpu_isa_avx10_1_512_amx_fp16, &["avx10_1_512_amx_fp16", "avx512_core_amx_fp16"]),
        (Isa::dnnl_cpu_isa_avx10_2, &["avx10_2", "avx10_2_512"]),
        (Isa::dnnl_cpu_isa_avx10_2_amx_2, &["avx10_2_amx_2", "avx10_2_512_amx_2"]),
    ]
};

/// Whether the host has each of the first `ISAS`. Those with AMX or AVX10.2 are never reported.
fn host_isas() -> Vec<bool> {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        let avx512 = has!("avx512bw") && has!("avx512vl") && has!("avx512dq");
        vec![
            has!("sse4.1"),
            has!("avx"),
            has!("avx2"),
            has!("avxvnni"),
            has!("avxvnniint8") && has!("avxneconvert"),
            avx512,
            avx512 && has!("avx512vnni"),
            avx512 && has!("avx512bf16"),
            avx512 && has!("avx512fp16"),
        ]
    }
    #[cfg(not(target_arch = "x86_64"))]
    Vec::new()
}

/// Caps what `dnnl_get_effective_cpu_isa` reports. It can be set once, before that is called.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_set_max_cpu_isa(isa: dnnl_cpu_isa_t) -> dnnl_status_t {
    boundary(|| {
        let is_known =
            isa == dnnl_cpu_isa_t::dnnl_cpu_isa_default || ISAS.iter().any(|known| known.0 == isa);
        require!(is_known, "{:#x} is not a dnnl_cpu_isa_t", isa.0)?;
        MAX_ISA.set(isa).map_err(|_| invalid!("the maximal isa was already set or read"))
    })
}

/// Gives the newest instruction set that the host has and the cap allows.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_get_effective_cpu_isa() -> dnnl_cpu_isa_t {
    let any = dnnl_cpu_isa_t::dnnl_cpu_isa_default;
    let cap = *MAX_ISA.get_or_init(|| {
        let name = environment_variable("MAX_CPU_ISA").unwrap_or_default().to_lowercase();
        ISAS.iter().find(|(_, names)| names.contains(&&*name)).map_or(any, |known| known.0)
    });
    let allowed = |isa: dnnl_cpu_isa_t| cap == any || isa.0 & !cap.0 == 0;
    let present = ISAS.iter().zip(host_isas()).filter(|&(known, has)| has && allowed(known.0));
    present.map(|(known, _)| known.0).next_back().unwrap_or(any)
}

/// Sets what `dnnl_get_cpu_isa_hints` reports. It can be set once, before that is called.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_set_cpu_isa_hints(isa_hints: dnnl_cpu_isa_hints_t) -> dnnl_status_t {
    boundary(|| HINTS.set(isa_hints).map_err(|_| Error::Runtime("the hints are fixed".into())))
}

/// Gives the hints that were set, by the call or by `ONEDNN_CPU_ISA_HINTS`.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_get_cpu_isa_hints() -> dnnl_cpu_isa_hints_t {
    *HINTS.get_or_init(|| match environment_variable("CPU_ISA_HINTS") {
        Some(name) if name.eq_ignore_ascii_case("prefer_ymm") => {
            dnnl_cpu_isa_hints_t::dnnl_cpu_isa_prefer_ymm
        }
        _ => dnnl_cpu_isa_hints_t::dnnl_cpu_isa_no_hints,
    })
}

/// Overrides `ONEDNN_JIT_DUMP`: unless `enable` is 0, the source of each kernel that is built from
/// now on is written to the working directory, or to `ANYDNN_DUMP`.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_set_jit_dump(enable: c_int) -> dnnl_status_t {
    boundary(|| {
        crate::runtime::diagnostics::dump::set_enabled(enable != 0);
        Ok(())
    })
}

/// Accepts any combination of the `DNNL_JIT_PROFILE_*` flags, to no effect.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_set_jit_profiling_flags(flags: c_uint) -> dnnl_status_t {
    let known = DNNL_JIT_PROFILE_VTUNE
        | DNNL_JIT_PROFILE_LINUX_PERF
        | DNNL_JIT_PROFILE_LINUX_JITDUMP_USE_TSC;
    boundary(|| require!(flags & !known == 0, "the profiling flags {flags:#x} have unknown bits"))
}

/// Accepts any directory, or null, to no effect.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_set_jit_profiling_jitdumpdir(dir: *const c_char) -> dnnl_status_t {
    _ = dir;
    dnnl_status_t::dnnl_success
}
