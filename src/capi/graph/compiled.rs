//! The functions of compiled partitions.

use std::ffi::c_int;
use std::ptr::{null, null_mut};

use cl_sys::cl_event;

use super::{ask, c_tensor, const_dnnl_graph_tensor_t, dnnl_graph_partition_t, logical};
use crate::abi::{dnnl_graph_inplace_pair_t, dnnl_graph_logical_tensor_t, dnnl_status_t};
use crate::capi::boundary::{arg, arg_mut, boundary, create, destroy, out, slice, write_optional};
use crate::capi::runtime::{dnnl_engine_t, dnnl_stream_t, shared_engine};
use crate::desc::{DataType, to_dims};
use crate::error::Result;
use crate::graph::{Arguments, Compiled, LogicalTensor, Property, Tensor};
use crate::opencl::{Event, Events};
use crate::{invalid, require};

/// Empty until it is compiled into.
pub struct CompiledPartition(Option<Compiled>);

/// A partition that is ready to run on one engine, from any number of threads.
pub type dnnl_graph_compiled_partition_t = *mut CompiledPartition;
pub type const_dnnl_graph_compiled_partition_t = *const CompiledPartition;

impl CompiledPartition {
    fn get(&self) -> Result<&Compiled> {
        self.0.as_ref().ok_or_else(|| invalid!("nothing has been compiled into compiled_partition"))
    }
}

/// Makes a place for `dnnl_graph_partition_compile` to fill.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_compiled_partition_create(
    compiled_partition: *mut dnnl_graph_compiled_partition_t,
    partition: dnnl_graph_partition_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create(compiled_partition, "compiled_partition", || {
            arg(partition, "partition").map(|_| CompiledPartition(None))
        })
    }
}

/// Destroys a compiled partition, which may be null. Work that is queued goes on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_compiled_partition_destroy(
    compiled_partition: dnnl_graph_compiled_partition_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { destroy(compiled_partition) }
}

/// Builds a partition's kernels. Ports are found by id, in any order. Inputs need their dims; what
/// outputs lack is worked out. Dims that disagree are `dnnl_invalid_shape`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_partition_compile(
    partition: dnnl_graph_partition_t,
    compiled_partition: dnnl_graph_compiled_partition_t,
    in_num: usize,
    inputs: *mut *const dnnl_graph_logical_tensor_t,
    out_num: usize,
    outputs: *mut *const dnnl_graph_logical_tensor_t,
    engine: dnnl_engine_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe {
        let list = |tensors, count: usize, name| -> Result<Vec<LogicalTensor>> {
            slice(tensors, count, name)?.iter().map(|&tensor| logical(tensor)).collect()
        };
        let (inputs, outputs) =
            (list(inputs, in_num, "inputs")?, list(outputs, out_num, "outputs")?);
        let (partition, engine) = (arg(partition, "partition")?, shared_engine(engine, "engine")?);
        let place = arg_mut(compiled_partition, "compiled_partition")?;
        place.0 = Some(Compiled::new(partition, [&inputs, &outputs], &engine)?);
        Ok(())
    })
}

/// Gives a port with its dims and strides. Any other id gives a tensor of no type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_compiled_partition_query_logical_tensor(
    compiled_partition: const_dnnl_graph_compiled_partition_t,
    tid: usize,
    lt: *mut dnnl_graph_logical_tensor_t,
) -> dnnl_status_t {
    let absent = LogicalTensor { id: usize::MAX, ..LogicalTensor::default() };
    // SAFETY: the module's contract.
    unsafe {
        ask((compiled_partition, "compiled_partition"), lt, |it| {
            Ok(c_tensor(it.get()?.port(tid).unwrap_or(&absent)))
        })
    }
}

/// Lends the pairs of ports that may share their storage.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_compiled_partition_get_inplace_ports(
    compiled_partition: const_dnnl_graph_compiled_partition_t,
    num_inplace_pairs: *mut usize,
    inplace_pairs: *mut *const dnnl_graph_inplace_pair_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe {
        let found = arg(compiled_partition, "compiled_partition")?.get()?.in_place.as_slice();
        let count = out(num_inplace_pairs, "num_inplace_pairs")?;
        out(inplace_pairs, "inplace_pairs")?.write(found.as_ptr());
        count.write(found.len());
        Ok(())
    })
}

/// Describes the scratch that an execution may be given. It is empty on a CPU engine.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_compiled_partition_get_scratchpad_logical_tensor(
    compiled_partition: const_dnnl_graph_compiled_partition_t,
    lt: *mut dnnl_graph_logical_tensor_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        ask((compiled_partition, "compiled_partition"), lt, |it| {
            let dims = Some(to_dims(&[it.get()?.scratchpad_bytes() as i64])?);
            let (id, data_type, property) = (usize::MAX, DataType::U8, Property::Variable);
            let bytes = LogicalTensor { id, data_type, dims, property, ..LogicalTensor::default() };
            Ok(c_tensor(&bytes.row_major()))
        })
    }
}

/// # Safety
/// Each list has that many tensors, and each tensor is null or live for `'a`.
unsafe fn arguments<'a>(
    lists: [(*mut const_dnnl_graph_tensor_t, usize); 2],
    scratchpad: const_dnnl_graph_tensor_t,
) -> Result<Arguments<'a>> {
    // SAFETY: the caller's contract, above. An `Option<&Tensor>` is laid out as a pointer.
    unsafe {
        let [inputs, outputs] = lists
            .map(|(list, count)| slice(list.cast::<Option<&Tensor>>(), count, "a list of tensors"));
        Ok(Arguments { inputs: inputs?, outputs: outputs?, scratchpad: scratchpad.as_ref() })
    }
}

/// Runs a compiled partition. The tensors are in the order of the logical tensors that it was
/// compiled with, and are taken to be laid out as its ports are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_compiled_partition_execute(
    compiled_partition: const_dnnl_graph_compiled_partition_t,
    stream: dnnl_stream_t,
    num_inputs: usize,
    inputs: *mut const_dnnl_graph_tensor_t,
    num_outputs: usize,
    outputs: *mut const_dnnl_graph_tensor_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        dnnl_graph_compiled_partition_execute_v2(
            compiled_partition,
            stream,
            num_inputs,
            inputs,
            num_outputs,
            outputs,
            null(),
        )
    }
}

/// As `dnnl_graph_compiled_partition_execute`, with the caller's scratch unless that is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_compiled_partition_execute_v2(
    compiled_partition: const_dnnl_graph_compiled_partition_t,
    stream: dnnl_stream_t,
    num_inputs: usize,
    inputs: *mut const_dnnl_graph_tensor_t,
    num_outputs: usize,
    outputs: *mut const_dnnl_graph_tensor_t,
    scratchpad: const_dnnl_graph_tensor_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe {
        let arguments = arguments([(inputs, num_inputs), (outputs, num_outputs)], scratchpad)?;
        let compiled = arg(compiled_partition, "compiled_partition")?.get()?;
        compiled.execute(arg(stream, "stream")?, arguments, Events::default(), false).map(drop)
    })
}

/// As `dnnl_graph_compiled_partition_execute` on a GPU engine, but it starts after `deps`. Where
/// `return_event` is not null, it gets the event of the execution's end, for the caller to
/// release, or null on a stream that is in order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_ocl_interop_compiled_partition_execute(
    compiled_partition: const_dnnl_graph_compiled_partition_t,
    stream: dnnl_stream_t,
    num_inputs: usize,
    inputs: *mut const_dnnl_graph_tensor_t,
    num_outputs: usize,
    outputs: *mut const_dnnl_graph_tensor_t,
    deps: *const cl_event,
    ndeps: c_int,
    return_event: *mut cl_event,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        dnnl_graph_ocl_interop_compiled_partition_execute_v2(
            compiled_partition,
            stream,
            num_inputs,
            inputs,
            num_outputs,
            outputs,
            null(),
            deps,
            ndeps,
            return_event,
        )
    }
}

/// The same, with the caller's scratch unless that is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_ocl_interop_compiled_partition_execute_v2(
    compiled_partition: const_dnnl_graph_compiled_partition_t,
    stream: dnnl_stream_t,
    num_inputs: usize,
    inputs: *mut const_dnnl_graph_tensor_t,
    num_outputs: usize,
    outputs: *mut const_dnnl_graph_tensor_t,
    scratchpad: const_dnnl_graph_tensor_t,
    deps: *const cl_event,
    ndeps: c_int,
    return_event: *mut cl_event,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe {
        let arguments = arguments([(inputs, num_inputs), (outputs, num_outputs)], scratchpad)?;
        let compiled = arg(compiled_partition, "compiled_partition")?.get()?;
        let (stream, deps) = (arg(stream, "stream")?, slice(deps, ndeps, "deps")?);
        stream.engine().context()?;
        require!(!deps.contains(&null_mut()), "an event in deps is null")?;
        let event =
            compiled.execute(stream, arguments, Events::new(deps), !return_event.is_null())?;
        write_optional(return_event, event.map_or(null_mut(), Event::into_raw));
        Ok(())
    })
}
