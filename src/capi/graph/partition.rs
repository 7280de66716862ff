//! The functions of partitions.

use super::{ask, c_tensor, const_dnnl_graph_op_t, fill};
use crate::abi::{dnnl_engine_kind_t, dnnl_graph_logical_tensor_t, dnnl_status_t};
use crate::capi::boundary::{arg, boundary, create, destroy};
use crate::capi::runtime::engine_kind;
use crate::desc::FpmathMode;
use crate::graph::{Graph, Partition};

/// Ops of a graph that are compiled together.
pub type dnnl_graph_partition_t = *mut Partition;
pub type const_dnnl_graph_partition_t = *const Partition;

/// Makes the partition of one op, with no graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_partition_create_with_op(
    partition: *mut dnnl_graph_partition_t,
    op: const_dnnl_graph_op_t,
    ekind: dnnl_engine_kind_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        create(partition, "partition", || {
            let mut graph = Graph::new(engine_kind(ekind)?, FpmathMode::default());
            graph.add(arg(op, "op")?)?;
            graph.finalize()?;
            graph.divide(false).map(|()| graph.partitions()[0].clone())
        })
    }
}

/// Destroys a partition, which may be null. What was compiled from it lives on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_partition_destroy(
    partition: dnnl_graph_partition_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { destroy(partition) }
}

/// Counts the partition's ops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_partition_get_op_num(
    partition: const_dnnl_graph_partition_t,
    num: *mut usize,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { ask((partition, "partition"), num, |it| Ok(it.body.ops.len())) }
}

/// Gives the ids of all its ops, each after those that it reads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_partition_get_ops(
    partition: dnnl_graph_partition_t,
    num: usize,
    ids: *mut usize,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe {
        fill(ids, num, arg(partition, "partition")?.body.ops.iter().map(|op| op.id))
    })
}

/// Gives a number that no other partition of this process has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_partition_get_id(
    partition: const_dnnl_graph_partition_t,
    id: *mut usize,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { ask((partition, "partition"), id, |it| Ok(it.id)) }
}

/// Counts the tensors that it reads from outside. One that several ops read counts once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_partition_get_input_ports_num(
    partition: const_dnnl_graph_partition_t,
    num: *mut usize,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { ask((partition, "partition"), num, |it| Ok(it.body.inputs.len())) }
}

/// Gives all its inputs, as the graph describes them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_partition_get_input_ports(
    partition: const_dnnl_graph_partition_t,
    num: usize,
    inputs: *mut dnnl_graph_logical_tensor_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe {
        fill(inputs, num, arg(partition, "partition")?.body.inputs.iter().map(c_tensor))
    })
}

/// Counts the tensors that it makes, and that are read elsewhere or nowhere.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_partition_get_output_ports_num(
    partition: const_dnnl_graph_partition_t,
    num: *mut usize,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { ask((partition, "partition"), num, |it| Ok(it.body.outputs.len())) }
}

/// Gives all its outputs, as the graph describes them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_partition_get_output_ports(
    partition: const_dnnl_graph_partition_t,
    num: usize,
    outputs: *mut dnnl_graph_logical_tensor_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe {
        fill(outputs, num, arg(partition, "partition")?.body.outputs.iter().map(c_tensor))
    })
}

/// Tells whether it can be compiled. Only a Wildcard and an End cannot.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_partition_is_supported(
    partition: const_dnnl_graph_partition_t,
    is_supported: *mut u8,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { ask((partition, "partition"), is_supported, |it| Ok(it.is_supported().into())) }
}

/// Gives the kind of engine that it must be compiled on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_partition_get_engine_kind(
    partition: const_dnnl_graph_partition_t,
    kind: *mut dnnl_engine_kind_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { ask((partition, "partition"), kind, |it| Ok(it.body.engine_kind.into())) }
}
