//! Contexts, queues and events.

use cl_sys::*;

use super::call::{Info, Out, command, create, query, status};
use super::driver::{Context, Driver, Event, Handle, Queue};

pub extern "C" fn create_context(
    _properties: usize,
    _device_count: cl_uint,
    _devices: usize,
    _notify: usize,
    _data: usize,
    status: Out<cl_int>,
) -> Handle {
    create(status, |driver| Ok(driver.add(Context)))
}

pub unsafe extern "C" fn get_context_info(
    _: Handle,
    what: cl_uint,
    capacity: usize,
    value: *mut u8,
    size: Out<usize>,
) -> cl_int {
    let answer = |driver: &mut Driver| match what {
        CL_CONTEXT_DEVICES => Ok(Info::U64(driver.device as u64)),
        CL_CONTEXT_NUM_DEVICES => Ok(Info::U32(1)),
        _ => Err(CL_INVALID_VALUE),
    };
    // SAFETY: the module's contract.
    unsafe { query((capacity, value, size), answer) }
}

pub extern "C" fn create_command_queue(
    context: Handle,
    _device: Handle,
    properties: cl_bitfield,
    status: Out<cl_int>,
) -> Handle {
    create(status, |driver| Ok(driver.add(Queue { context, properties })))
}

pub unsafe extern "C" fn get_command_queue_info(
    queue: Handle,
    what: cl_uint,
    capacity: usize,
    value: *mut u8,
    size: Out<usize>,
) -> cl_int {
    let answer = |driver: &mut Driver| match what {
        CL_QUEUE_CONTEXT => Ok(Info::U64(driver.get::<Queue>(queue)?.context as u64)),
        CL_QUEUE_PROPERTIES => Ok(Info::U64(driver.get::<Queue>(queue)?.properties)),
        CL_QUEUE_DEVICE => Ok(Info::U64(driver.device as u64)),
        _ => Err(CL_INVALID_VALUE),
    };
    // SAFETY: the module's contract.
    unsafe { query((capacity, value, size), answer) }
}

pub extern "C" fn finish(queue: Handle) -> cl_int {
    status(|driver| driver.get::<Queue>(queue).map(drop))
}

pub extern "C" fn enqueue_marker(_: Handle, _: cl_uint, _: usize, event: Out<Handle>) -> cl_int {
    command(CL_COMMAND_MARKER, event, |_| Ok(()))
}

pub extern "C" fn wait_for_events(_: cl_uint, _: usize) -> cl_int {
    CL_SUCCESS
}

pub extern "C" fn set_event_callback(
    event: Handle,
    when: cl_int,
    notify: extern "C" fn(Handle, cl_int, usize),
    data: usize,
) -> cl_int {
    notify(event, when, data);
    CL_SUCCESS
}

pub unsafe extern "C" fn get_event_info(
    event: Handle,
    what: cl_uint,
    capacity: usize,
    value: *mut u8,
    size: Out<usize>,
) -> cl_int {
    let answer = |driver: &mut Driver| match (what, driver.get::<Event>(event)?) {
        (CL_EVENT_COMMAND_TYPE, event) => Ok(Info::U32(event.command)),
        (CL_EVENT_COMMAND_EXECUTION_STATUS, _) => Ok(Info::U32(CL_COMPLETE as u32)),
        _ => Err(CL_INVALID_VALUE),
    };
    // SAFETY: the module's contract.
    unsafe { query((capacity, value, size), answer) }
}

pub unsafe extern "C" fn get_event_profiling_info(
    event: Handle,
    what: cl_uint,
    capacity: usize,
    value: *mut u8,
    size: Out<usize>,
) -> cl_int {
    let answer = |driver: &mut Driver| {
        let [start, end] = driver.get::<Event>(event)?.nanoseconds;
        Ok(Info::U64(if what < CL_PROFILING_COMMAND_END { start } else { end }))
    };
    // SAFETY: the module's contract.
    unsafe { query((capacity, value, size), answer) }
}
