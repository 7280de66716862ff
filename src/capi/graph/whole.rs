//! The functions of graphs.

use std::ffi::c_int;

use super::{ask, dnnl_graph_op_t, dnnl_graph_partition_t, fill};
use crate::abi::{
    dnnl_engine_kind_t, dnnl_fpmath_mode_t, dnnl_graph_partition_policy_t, dnnl_status_t,
};
use crate::capi::boundary::{arg, arg_mut, boundary, create, destroy, write_optional};
use crate::capi::runtime::engine_kind;
use crate::desc::FpmathMode;
use crate::graph::{Graph, Math};
use crate::invalid;

/// Ops that are added, finalized, and then divided into partitions.
pub type dnnl_graph_graph_t = *mut Graph;
pub type const_dnnl_graph_graph_t = *const Graph;

/// Makes an empty graph, with the default fpmath mode.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_graph_create(
    graph: *mut dnnl_graph_graph_t,
    engine_kind: dnnl_engine_kind_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        dnnl_graph_graph_create_with_fpmath_mode(graph, engine_kind, FpmathMode::default().into())
    }
}

/// Makes an empty graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_graph_create_with_fpmath_mode(
    graph: *mut dnnl_graph_graph_t,
    kind: dnnl_engine_kind_t,
    mode: dnnl_fpmath_mode_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { create(graph, "graph", || Ok(Graph::new(engine_kind(kind)?, mode.try_into()?))) }
}

/// Destroys a graph, which may be null. Its partitions live on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_graph_destroy(graph: dnnl_graph_graph_t) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { destroy(graph) }
}

/// Sets what the operands of GEMMs may be rounded to, until the graph is finalized.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_graph_set_fpmath_mode(
    graph: dnnl_graph_graph_t,
    mode: dnnl_fpmath_mode_t,
    apply_to_int: c_int,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let graph = unsafe { arg_mut(graph, "graph")? };
        graph.require_open()?;
        graph.math = Math { mode: mode.try_into()?, applies_to_int: apply_to_int != 0 };
        Ok(())
    })
}

/// Gets the fpmath mode, until the graph is finalized. Either output may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_graph_get_fpmath_mode(
    graph: dnnl_graph_graph_t,
    mode: *mut dnnl_fpmath_mode_t,
    apply_to_int: *mut c_int,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe {
        let graph = arg(graph, "graph")?;
        graph.require_open()?;
        write_optional(mode, graph.math.mode.into());
        write_optional(apply_to_int, graph.math.applies_to_int.into());
        Ok(())
    })
}

/// Adds a copy of an op, unless the graph has one with its id. An op that does not suit its kind
/// is `dnnl_invalid_graph_op`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_add_op(
    graph: dnnl_graph_graph_t,
    op: dnnl_graph_op_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe { arg_mut(graph, "graph")?.add(arg(op, "op")?) })
}

/// Connects the ops. A cycle, or one id for two tensors, is `dnnl_invalid_graph`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_graph_finalize(graph: dnnl_graph_graph_t) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe { arg_mut(graph, "graph")?.finalize() })
}

/// Tells whether the graph has been finalized.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_graph_is_finalized(
    graph: dnnl_graph_graph_t,
    finalized: *mut u8,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { ask((graph, "graph"), finalized, |graph: &Graph| Ok(graph.is_finalized().into())) }
}

/// Divides a finalized graph into partitions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_graph_filter(
    graph: dnnl_graph_graph_t,
    policy: dnnl_graph_partition_policy_t,
) -> dnnl_status_t {
    boundary(|| {
        let fuses = match policy {
            dnnl_graph_partition_policy_t::dnnl_graph_partition_policy_fusion => true,
            dnnl_graph_partition_policy_t::dnnl_graph_partition_policy_debug => false,
            _ => return Err(invalid!("{policy:?} is not a partition policy")),
        };
        // SAFETY: the module's contract.
        unsafe { arg_mut(graph, "graph")? }.divide(fuses)
    })
}

/// Counts the partitions, of which there are none before `dnnl_graph_graph_filter`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_graph_get_partition_num(
    graph: const_dnnl_graph_graph_t,
    num: *mut usize,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { ask((graph, "graph"), num, |graph| Ok(graph.partitions().len())) }
}

/// Gives all the partitions, in an order in which they can run. The caller destroys each.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_graph_graph_get_partitions(
    graph: dnnl_graph_graph_t,
    num: usize,
    partitions: *mut dnnl_graph_partition_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe {
        let all = arg(graph, "graph")?.partitions().iter();
        fill(partitions, num, all.map(|partition| Box::into_raw(Box::new(partition.clone()))))
    })
}
