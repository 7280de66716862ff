//! A reorder between GPU engines that do not share their context, or their device.
//!
//! No event crosses from one context to another, so the host carries the data, and does the waiting.

use super::argument::ExecArg;
use super::channel::{Channel, Order};
use crate::desc::arg;
use crate::error::Result;
use crate::opencl::Event;
use crate::runtime::compiling::signature::Signature;
use crate::runtime::memory::object::Memory;
use crate::runtime::primitive_desc::PrimitiveDesc;
use crate::sync::lock;

/// For each of `args`, its copy on the engine that computes, if it is an input in src's context.
pub fn fetch_inputs(
    desc: &PrimitiveDesc,
    signature: &Signature,
    args: &[ExecArg],
) -> Result<Vec<Option<Memory>>> {
    let fetch = |&ExecArg { id, memory }: &ExecArg| {
        let port = signature.port(id, 0, false).filter(|_| id != arg::SCRATCHPAD);
        let is_input = port.is_some_and(|port| !signature.ports[port].is_output);
        let is_remote = |memory: &&Memory| match (memory.engine(), desc.remote_engine()) {
            (Some(engine), Some(remote)) => engine.shares_memory_with(remote),
            _ => false,
        };
        let remote = memory.filter(is_remote).filter(|_| is_input);
        remote.map(|memory| memory.copy_to(desc.engine())).transpose()
    };
    args.iter().map(fetch).collect()
}

/// Takes the turn of an execution in `channel`, while `run` does its work somewhere else.
pub fn in_turn(
    channel: &Channel,
    order: Order,
    run: impl FnOnce() -> Result<()>,
) -> Result<Option<Event>> {
    let (mut state, queue) = (lock(&channel.state), channel.queue());
    if channel.is_out_of_order {
        order.after.wait()?;
    } else {
        queue.submitted_marker(order.after)?.wait()?;
    }
    run()?;
    if let Some(profile) = &mut state.profile {
        profile.record(None);
    }
    let wants_event = order.wants_event && channel.is_out_of_order;
    wants_event.then(|| Event::complete(&channel.backend.context)).transpose()
}
