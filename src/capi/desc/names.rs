//! The version, and the names of enum values. Each string lives as long as the library.

use std::{
    collections::BTreeSet,
    ffi::{CStr, CString, c_char, c_uint},
    fmt::Debug,
    sync::{Mutex, PoisonError},
};

use crate::{
    abi::{
        self, dnnl_accumulation_mode_t, dnnl_alg_kind_t, dnnl_cpu_isa_hints_t, dnnl_cpu_isa_t,
        dnnl_data_type_t, dnnl_engine_kind_t, dnnl_format_kind_t, dnnl_format_tag_t,
        dnnl_fpmath_mode_t, dnnl_primitive_kind_t, dnnl_prop_kind_t, dnnl_quantization_mode_t,
        dnnl_rnn_direction_t, dnnl_rnn_flags_t, dnnl_rounding_mode_t, dnnl_scratchpad_mode_t,
        dnnl_sparse_encoding_t, dnnl_status_t, dnnl_version_t,
    },
    capi::boundary::boundary_or,
    desc::short_name,
};

/// Returns the release of oneDNN whose ABI the library has, and its runtimes.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_version() -> *const dnnl_version_t {
    &dnnl_version_t {
        major: abi::DNNL_VERSION_MAJOR,
        minor: abi::DNNL_VERSION_MINOR,
        patch: abi::DNNL_VERSION_PATCH,
        hash: const { concat!("anydnn-", env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast() },
        cpu_runtime: abi::DNNL_RUNTIME_SEQ,
        gpu_runtime: abi::DNNL_RUNTIME_OCL,
    }
}

/// Names a status.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_status2str(v: dnnl_status_t) -> *const c_char {
    text(|| enumerator(v), c"unknown status")
}

/// Names a data type.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_dt2str(v: dnnl_data_type_t) -> *const c_char {
    let name = || match v {
        dnnl_data_type_t::dnnl_data_type_max => Some("data_type_max".into()),
        _ => enumerator(v),
    };
    text(name, c"unknown dt")
}

/// Names an fpmath mode.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_fpmath_mode2str(v: dnnl_fpmath_mode_t) -> *const c_char {
    text(|| enumerator(v), c"unknown fpmath_mode")
}

/// Names an accumulation mode.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_accumulation_mode2str(v: dnnl_accumulation_mode_t) -> *const c_char {
    text(|| enumerator(v), c"unknown accumulation_mode")
}

/// Names a kind of engine.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_engine_kind2str(v: dnnl_engine_kind_t) -> *const c_char {
    let name = || match v {
        dnnl_engine_kind_t::dnnl_any_engine => Some("any".into()),
        _ => enumerator(v),
    };
    text(name, c"unknown engine_kind")
}

/// Names a sparse encoding.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_sparse_encoding2str(v: dnnl_sparse_encoding_t) -> *const c_char {
    text(|| enumerator(v), c"unknown sparse_encoding")
}

/// Names a layout tag, in its letter form: `dnnl_nhwc` is `acdb`.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_fmt_tag2str(v: dnnl_format_tag_t) -> *const c_char {
    let name = || match v {
        dnnl_format_tag_t::dnnl_format_tag_last => Some("format_tag_last".into()),
        _ => v.name().map(String::from),
    };
    text(name, c"unknown fmt_tag")
}

/// Names a kind of layout.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_fmt_kind2str(v: dnnl_format_kind_t) -> *const c_char {
    text(|| enumerator(v), c"unknown fmt_kind")
}

/// Names a direction of propagation.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_prop_kind2str(v: dnnl_prop_kind_t) -> *const c_char {
    text(|| enumerator(v), c"unknown prop_kind")
}

/// Names a kind of primitive.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_prim_kind2str(v: dnnl_primitive_kind_t) -> *const c_char {
    let name = || match v {
        dnnl_primitive_kind_t::dnnl_undefined_primitive => Some("undef".into()),
        dnnl_primitive_kind_t::dnnl_primitive_kind_max => Some("primitive_kind_max".into()),
        _ => enumerator(v),
    };
    text(name, c"unknown prim_kind")
}

/// Names an algorithm.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_alg_kind2str(v: dnnl_alg_kind_t) -> *const c_char {
    text(|| enumerator(v), c"unknown alg_kind")
}

/// Names an RNN flag.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_rnn_flags2str(v: dnnl_rnn_flags_t) -> *const c_char {
    let name = || match v {
        dnnl_rnn_flags_t::dnnl_rnn_flags_diff_weights_overwrite => {
            Some("rnn_flags_diff_weights_overwrite".into())
        }
        _ => enumerator(v),
    };
    text(name, c"unknown rnn_flags")
}

/// Names an RNN's direction.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_rnn_direction2str(v: dnnl_rnn_direction_t) -> *const c_char {
    text(|| enumerator(v), c"unknown rnn_direction")
}

/// Names a scratchpad mode.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_scratchpad_mode2str(v: dnnl_scratchpad_mode_t) -> *const c_char {
    text(|| enumerator(v), c"unknown scratchpad_mode")
}

/// Names a rounding mode.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_rounding_mode2str(v: dnnl_rounding_mode_t) -> *const c_char {
    text(|| enumerator(v), c"unknown rounding_mode")
}

/// Names a quantization mode.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_quantization_mode2str(v: dnnl_quantization_mode_t) -> *const c_char {
    text(|| enumerator(v), c"unknown quantization_mode")
}

/// Names an x86 instruction set.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_cpu_isa2str(v: dnnl_cpu_isa_t) -> *const c_char {
    text(|| enumerator(v).map(|name| format!("cpu_isa_{name}")), c"unknown cpu_isa")
}

/// Names an instruction set hint.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_cpu_isa_hints2str(v: dnnl_cpu_isa_hints_t) -> *const c_char {
    text(|| enumerator(v), c"unknown cpu_isa_hints")
}

/// Names a `DNNL_RUNTIME_*` value.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_runtime2str(v: c_uint) -> *const c_char {
    let name = match v {
        abi::DNNL_RUNTIME_NONE => c"none",
        abi::DNNL_RUNTIME_SEQ => c"sequential",
        abi::DNNL_RUNTIME_OMP => c"OpenMP",
        abi::DNNL_RUNTIME_TBB => c"TBB",
        abi::DNNL_RUNTIME_THREADPOOL => c"threadpool",
        abi::DNNL_RUNTIME_OCL => c"OpenCL",
        abi::DNNL_RUNTIME_SYCL => c"SYCL",
        abi::DNNL_RUNTIME_ZE => c"Level Zero",
        _ => c"unknown",
    };
    name.as_ptr()
}

/// The short name of a value that its C enum lists. `Debug` writes any other as `type(number)`.
fn enumerator<T: Debug>(value: T) -> Option<String> {
    let (c_type, c_name) = (std::any::type_name::<T>().rsplit("::").next()?, format!("{value:?}"));
    (!c_name.ends_with(')')).then(|| short_name(c_type, &c_name).into())
}

/// Keeps one copy of each name for good.
fn text(name: impl FnOnce() -> Option<String>, unknown: &'static CStr) -> *const c_char {
    static NAMES: Mutex<BTreeSet<CString>> = Mutex::new(BTreeSet::new());
    let kept = || {
        let name = CString::new(name()?).ok()?;
        let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
        names.insert(name.clone());
        Some(names.get(&name)?.as_ptr())
    };
    boundary_or(None, || Ok(kept())).unwrap_or(unknown.as_ptr())
}
