//! The functions that programs built for oneDNN's threadpool variant bind. The pool is never run.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use super::{dnnl_engine_t, dnnl_stream_t, shared_engine};
use crate::abi::dnnl_status_t;
use crate::capi::boundary::{arg, boundary, create, out};
use crate::runtime::Stream;

thread_local! {
    static MAX_CONCURRENCY: Cell<Option<c_int>> = const { Cell::new(None) };
}

/// Makes a CPU stream that keeps `threadpool`, and runs its work as any CPU stream does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_threadpool_interop_stream_create(
    stream: *mut dnnl_stream_t,
    engine: dnnl_engine_t,
    threadpool: *mut c_void,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create(stream, "stream", || {
            Stream::with_threadpool(shared_engine(engine, "engine")?, threadpool)
        })
    }
}

/// Hands back a CPU stream's pool, or null if it was made without one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_threadpool_interop_stream_get_threadpool(
    astream: dnnl_stream_t,
    threadpool: *mut *mut c_void,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let (stream, pool) = unsafe { (arg(astream, "astream")?, out(threadpool, "threadpool")?) };
        pool.write(stream.threadpool()?);
        Ok(())
    })
}

/// Sets what `dnnl_threadpool_interop_get_max_concurrency` gives on this thread.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_threadpool_interop_set_max_concurrency(
    max_concurrency: c_int,
) -> dnnl_status_t {
    MAX_CONCURRENCY.set(Some(max_concurrency));
    dnnl_status_t::dnnl_success
}

/// Gives what this thread has set, or else the number of processors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_threadpool_interop_get_max_concurrency(
    max_concurrency: *mut c_int,
) -> dnnl_status_t {
    boundary(|| {
        let processors = || std::thread::available_parallelism().map_or(1, |n| n.get() as c_int);
        // SAFETY: the module's contract.
        let concurrency = unsafe { out(max_concurrency, "max_concurrency")? };
        concurrency.write(MAX_CONCURRENCY.get().unwrap_or_else(processors));
        Ok(())
    })
}
