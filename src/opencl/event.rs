//! OpenCL events, and lists of them to wait for.

use std::ffi::c_void;

use cl_sys::{CL_PROFILING_COMMAND_END, CL_PROFILING_COMMAND_QUEUED, CL_PROFILING_COMMAND_START};
use cl_sys::{cl_event, cl_uint};

use super::api::cl;
use super::handle::handle;
use super::info::info;
use super::status::{check, create, insist};
use super::{Context, is_forked};
use crate::error::Result;

const CL_COMMAND_MEMFILL_INTEL: cl_uint = 0x4204;
const CL_COMMAND_MEMCPY_INTEL: cl_uint = 0x4205;

/// The commands that may write any memory of the host's. A user event stands for the host itself.
const HOST_WRITERS: [cl_uint; 12] = [
    cl_sys::CL_COMMAND_USER,
    cl_sys::CL_COMMAND_NATIVE_KERNEL,
    cl_sys::CL_COMMAND_READ_BUFFER,
    cl_sys::CL_COMMAND_READ_BUFFER_RECT,
    cl_sys::CL_COMMAND_READ_IMAGE,
    cl_sys::CL_COMMAND_MAP_BUFFER,
    cl_sys::CL_COMMAND_MAP_IMAGE,
    cl_sys::CL_COMMAND_SVM_MAP,
    cl_sys::CL_COMMAND_SVM_MEMCPY,
    cl_sys::CL_COMMAND_SVM_MEMFILL,
    CL_COMMAND_MEMCPY_INTEL,
    CL_COMMAND_MEMFILL_INTEL,
];

handle!(Event, clReleaseEvent, clRetainEvent, "event");

impl Event {
    /// The event of the command that `enqueue` queues.
    pub(super) fn of(call: &str, enqueue: impl FnOnce(*mut cl_event) -> i32) -> Result<Self> {
        let mut event = std::ptr::null_mut();
        check(call, enqueue(&mut event))?;
        Ok(Self(event))
    }

    fn of_user(context: &Context) -> Result<Self> {
        // SAFETY: the context is live.
        let make = |status| unsafe { (cl().clCreateUserEvent)(context.0, status) };
        create("clCreateUserEvent", make).map(Self)
    }

    /// One that ends once the host has seen this one end. NVIDIA's driver otherwise starts a write
    /// before the read that it waits for has reached the caller's memory.
    pub fn seen_by_host(&self, context: &Context) -> Result<Self> {
        let follower = Self::of_user(context)?;
        let passed = follower.share()?;
        // SAFETY: this is a user event, and only this sets its status.
        self.then(move |status| _ = unsafe { (cl().clSetUserEventStatus)(passed.raw(), status) })?;
        Ok(follower)
    }

    /// Has the driver run `action` once this has ended, with its status. It must not block.
    pub fn then<F: FnOnce(i32) + Send + 'static>(&self, action: F) -> Result<()> {
        extern "C" fn run<F: FnOnce(i32)>(_: cl_event, status: i32, action: *mut c_void) {
            // SAFETY: this is the box that was given up below, and the callback runs once.
            let action = unsafe { Box::from_raw(action.cast::<F>()) };
            action(status);
        }
        let (set, action) = (cl().clSetEventCallback, Box::into_raw(Box::new(action)));
        // SAFETY: the event is live, and the library is never unloaded. After a failure, the box
        // is ours again.
        unsafe {
            let status = set(self.0, cl_sys::CL_COMPLETE, run::<F>, action.cast());
            check("clSetEventCallback", status).inspect_err(|_| drop(Box::from_raw(action)))
        }
    }

    /// One that has ended already.
    pub fn complete(context: &Context) -> Result<Self> {
        let event = Self::of_user(context)?;
        // SAFETY: the event is live, and has no status yet.
        let status = unsafe { (cl().clSetUserEventStatus)(event.0, cl_sys::CL_COMPLETE) };
        check("clSetUserEventStatus", status).map(|()| event)
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the list holds one live event.
        check("clWaitForEvents", unsafe { (cl().clWaitForEvents)(1, &self.0) })
    }

    /// As `wait`, for when memory is about to go.
    pub fn settle(&self) -> Result<()> {
        insist(|| self.wait())
    }

    pub fn may_write_host_memory(&self) -> Result<bool> {
        let command = info!(clGetEventInfo(self.0, cl_sys::CL_EVENT_COMMAND_TYPE)).value()?;
        Ok(HOST_WRITERS.contains(&command))
    }

    /// Whether the command has ended, well or badly.
    pub fn has_ended(&self) -> bool {
        self.outcome().is_some()
    }

    /// Whether the command ended well, or `None` while it may still run. It does not block.
    pub fn outcome(&self) -> Option<bool> {
        if is_forked() {
            return None;
        }
        let status = info!(clGetEventInfo(self.0, cl_sys::CL_EVENT_COMMAND_EXECUTION_STATUS));
        match status.value::<i32>().ok()? {
            // Only a wait orders what the command wrote before what we queue next.
            cl_sys::CL_COMPLETE => self.wait().ok().map(|()| true),
            status => (status < 0).then_some(false),
        }
    }

    /// From the start of this command to the end of `last`, both finished on a profiling queue.
    pub fn nanoseconds_until(&self, last: &Event) -> Result<u64> {
        let end = last.time(CL_PROFILING_COMMAND_END)?;
        Ok(end.saturating_sub(self.time(CL_PROFILING_COMMAND_START)?))
    }

    /// When a finished command was queued, started and ended, in the device's nanoseconds.
    pub fn device_times(&self) -> Result<[u64; 3]> {
        let queued = self.time(CL_PROFILING_COMMAND_QUEUED)?;
        Ok([queued, self.time(CL_PROFILING_COMMAND_START)?, self.time(CL_PROFILING_COMMAND_END)?])
    }

    fn time(&self, what: cl_uint) -> Result<u64> {
        info!(clGetEventProfilingInfo(self.0, what)).value()
    }

    /// # Safety
    /// `event` is live, and one reference to it is handed over.
    pub unsafe fn from_raw(event: cl_event) -> Self {
        Self(event)
    }

    /// Hands our reference over.
    pub fn into_raw(self) -> cl_event {
        std::mem::ManuallyDrop::new(self).0
    }
}

/// Borrowed events that a command waits for.
#[derive(Clone, Copy, Default)]
pub struct Events<'a>(&'a [cl_event]);

impl<'a> Events<'a> {
    /// # Safety
    /// Each event is live.
    pub unsafe fn new(events: &'a [cl_event]) -> Self {
        Self(events)
    }

    pub fn of(events: &'a [Event]) -> Self {
        // SAFETY: an event is laid out as its handle, which it keeps alive.
        Self(unsafe { std::slice::from_raw_parts(events.as_ptr().cast(), events.len()) })
    }

    /// `later`, which follows these events, where there is one.
    pub fn or_later(self, later: Option<&'a Event>) -> Self {
        later.map_or(self, |event| Self::of(std::slice::from_ref(event)))
    }

    pub fn as_slice(self) -> &'a [Event] {
        // SAFETY: an event is laid out as its handle, and one that is borrowed releases nothing.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len()) }
    }

    pub fn wait(self) -> Result<()> {
        self.as_slice().iter().try_for_each(Event::wait)
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// The count and the list, as an enqueue takes them.
    pub(super) fn parts(self) -> (cl_uint, *const cl_event) {
        if self.is_empty() { (0, std::ptr::null()) } else { (self.0.len() as u32, self.0.as_ptr()) }
    }
}
