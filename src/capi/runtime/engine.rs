//! The functions that count, make and destroy engines.

use std::sync::{Arc, Once};

use crate::abi::{dnnl_engine_kind_t, dnnl_status_t};
use crate::capi::boundary::{arg, boundary, boundary_or, out};
use crate::error::Result;
use crate::invalid;
use crate::runtime::{Engine, EngineKind};

/// Where memory lives and primitives run. What is made on an engine keeps it alive.
pub type dnnl_engine_t = *mut Engine;

/// A reference of our own to a caller's engine.
///
/// # Safety
/// `engine` is null or a live handle.
pub unsafe fn shared_engine(engine: dnnl_engine_t, name: &str) -> Result<Arc<Engine>> {
    // SAFETY: the caller's contract, above, and every handle is an `Arc`'s pointer.
    unsafe {
        arg(engine, name)?;
        Arc::increment_strong_count(engine);
        Ok(Arc::from_raw(engine))
    }
}

/// The handle that the caller knows this engine by.
pub fn engine_handle(engine: &Arc<Engine>) -> dnnl_engine_t {
    Arc::as_ptr(engine).cast_mut()
}

/// A whole entry point that makes an engine.
///
/// # Safety
/// `engine` is null or writable.
pub unsafe fn create_engine(
    engine: *mut dnnl_engine_t,
    body: impl FnOnce() -> Result<Arc<Engine>>,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the caller's contract, above.
        let engine = unsafe { out(engine, "engine")? };
        engine.write(Arc::into_raw(body()?).cast_mut());
        Ok(())
    })
}

pub fn engine_kind(kind: dnnl_engine_kind_t) -> Result<EngineKind> {
    match kind {
        dnnl_engine_kind_t::dnnl_cpu => Ok(EngineKind::Cpu),
        dnnl_engine_kind_t::dnnl_gpu => Ok(EngineKind::Gpu),
        _ => Err(invalid!("engine kind {} is neither dnnl_cpu nor dnnl_gpu", kind.0)),
    }
}

impl From<EngineKind> for dnnl_engine_kind_t {
    fn from(kind: EngineKind) -> Self {
        match kind {
            EngineKind::Cpu => Self::dnnl_cpu,
            EngineKind::Gpu => Self::dnnl_gpu,
        }
    }
}

/// Counts one CPU engine, and a GPU engine for each GPU of every OpenCL platform. Without any GPU,
/// the other OpenCL devices count as GPUs. After a count of 0, `anydnn_last_error` says why.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_engine_get_count(kind: dnnl_engine_kind_t) -> usize {
    static WARNING: Once = Once::new();
    boundary_or(0, || {
        let count = Engine::count(engine_kind(kind)?);
        count.inspect_err(|error| WARNING.call_once(|| crate::log!(Warn, "no GPU engine: {error}")))
    })
}

/// Makes the engine with this index. All such engines of one device share an OpenCL context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_engine_create(
    engine: *mut dnnl_engine_t,
    kind: dnnl_engine_kind_t,
    index: usize,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { create_engine(engine, || Engine::new(engine_kind(kind)?, index)) }
}

/// Tells a CPU engine from a GPU engine.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_engine_get_kind(
    engine: dnnl_engine_t,
    kind: *mut dnnl_engine_kind_t,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let (engine, kind) = unsafe { (arg(engine, "engine")?, out(kind, "kind")?) };
        kind.write(engine.kind().into());
        Ok(())
    })
}

/// Gives up the caller's hold on an engine, which may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_engine_destroy(engine: dnnl_engine_t) -> dnnl_status_t {
    boundary(|| {
        if !engine.is_null() {
            // SAFETY: the module's contract, and every handle is an `Arc`'s pointer.
            drop(unsafe { Arc::from_raw(engine) });
        }
        Ok(())
    })
}
