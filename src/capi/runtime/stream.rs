//! The functions of streams and their profiles.

use std::ffi::{c_int, c_uint};

use super::{dnnl_engine_t, engine_handle, shared_engine};
use crate::abi::{dnnl_profiling_data_kind_t, dnnl_status_t, dnnl_stream_flags_t};
use crate::capi::boundary::{arg, boundary, create, destroy, out};
use crate::error::Result;
use crate::opencl::QueueMode;
use crate::runtime::Stream;
use crate::{invalid, require};

/// A queue of executions on one engine.
pub type dnnl_stream_t = *mut Stream;
pub type const_dnnl_stream_t = *const Stream;

fn mode(flags: c_uint) -> Result<QueueMode> {
    let [in_order, out_of_order, profiling] = [
        dnnl_stream_flags_t::dnnl_stream_in_order,
        dnnl_stream_flags_t::dnnl_stream_out_of_order,
        dnnl_stream_flags_t::dnnl_stream_profiling,
    ]
    .map(|flag| flag.0 as c_uint);
    let unknown = flags & !(in_order | out_of_order | profiling);
    require!(unknown == 0, "the stream flags have unknown bits {unknown:#x}")?;
    Ok(QueueMode { out_of_order: flags & out_of_order != 0, profiling: flags & profiling != 0 })
}

/// Makes a stream with `dnnl_stream_flags_t` flags. Profiling needs a GPU stream that is in order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_stream_create(
    stream: *mut dnnl_stream_t,
    engine: dnnl_engine_t,
    flags: c_uint,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create(stream, "stream", || Stream::new(shared_engine(engine, "engine")?, mode(flags)?))
    }
}

/// Lends the stream's engine.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_stream_get_engine(
    stream: const_dnnl_stream_t,
    engine: *mut dnnl_engine_t,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let (stream, engine) = unsafe { (arg(stream, "stream")?, out(engine, "engine")?) };
        engine.write(engine_handle(stream.engine()));
        Ok(())
    })
}

/// Blocks until all the work in the stream has finished.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_stream_wait(stream: dnnl_stream_t) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe { arg(stream, "stream")? }.wait())
}

/// Destroys a stream, which may be null, and frees its scratch. It waits for the stream's work,
/// unless the queue is the caller's and that work uses only buffers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_stream_destroy(stream: dnnl_stream_t) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { destroy(stream) }
}

/// Forgets the executions that a profiling stream has recorded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_reset_profiling(stream: dnnl_stream_t) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe { arg(stream, "stream")? }.reset_profile())
}

/// Counts the executions since the last reset. Where `data` is not null, waits for them and writes
/// the nanoseconds of each, from the start of its first kernel to the end of its last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_query_profiling_data(
    stream: dnnl_stream_t,
    data_kind: dnnl_profiling_data_kind_t,
    num_entries: *mut c_int,
    data: *mut u64,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let (stream, entries) =
            unsafe { (arg(stream, "stream")?, out(num_entries, "num_entries")?) };
        let mut count = stream.profiled_count()?;
        if !data.is_null() {
            let is_time = data_kind == dnnl_profiling_data_kind_t::dnnl_profiling_data_kind_time;
            require!(is_time, "profiling data of kind {} is not recorded", data_kind.0)?;
            let times = stream.profiled_nanoseconds()?;
            count = times.len();
            // SAFETY: the module's contract: there is room for every entry.
            unsafe { data.copy_from_nonoverlapping(times.as_ptr(), count) };
        }
        entries.write(count.try_into().map_err(|_| invalid!("{count} entries overflow an int"))?);
        Ok(())
    })
}
