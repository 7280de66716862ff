//! An OpenCL command queue.

use cl_sys::{CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CL_QUEUE_PROFILING_ENABLE};

use super::api::cl;
use super::handle::handle;
use super::info::info;
use super::status::{check, create, insist};
use super::{Context, DeviceId, Event, Events};
use crate::error::Result;

handle!(Queue, clReleaseCommandQueue, clRetainCommandQueue, "queue");

#[derive(Clone, Copy, Debug, Default)]
pub struct QueueMode {
    pub out_of_order: bool,
    pub profiling: bool,
}

impl Queue {
    /// A device that cannot reorder gets a queue in order, which is one of the orders allowed.
    pub fn new(context: &Context, device: &DeviceId, mode: QueueMode) -> Result<Self> {
        let mut properties = if mode.profiling { CL_QUEUE_PROFILING_ENABLE } else { 0 };
        if mode.out_of_order {
            let offered: u64 = device.value(cl_sys::CL_DEVICE_QUEUE_ON_HOST_PROPERTIES)?;
            properties |= offered & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
        }
        // SAFETY: both handles are live.
        let make = |status| unsafe {
            (cl().clCreateCommandQueue)(context.0, device.0, properties, status)
        };
        create("clCreateCommandQueue", make).map(Self)
    }

    pub fn mode(&self) -> Result<QueueMode> {
        let bits: u64 =
            info!(clGetCommandQueueInfo(self.0, cl_sys::CL_QUEUE_PROPERTIES)).value()?;
        Ok(QueueMode {
            out_of_order: bits & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0,
            profiling: bits & CL_QUEUE_PROFILING_ENABLE != 0,
        })
    }

    pub fn belongs_to(&self, context: &Context, device: &DeviceId) -> Result<bool> {
        let owner = |what| info!(clGetCommandQueueInfo(self.0, what)).value::<usize>();
        Ok(owner(cl_sys::CL_QUEUE_CONTEXT)? == context.0 as usize
            && owner(cl_sys::CL_QUEUE_DEVICE)? == device.0 as usize)
    }

    pub fn flush(&self) -> Result<()> {
        // SAFETY: the queue is live.
        check("clFlush", unsafe { (cl().clFlush)(self.0) })
    }

    pub fn finish(&self) -> Result<()> {
        // SAFETY: the queue is live.
        check("clFinish", unsafe { (cl().clFinish)(self.0) })
    }

    /// Waits for a command of this queue. After a failure, earlier pieces of it may be under way.
    pub fn settle(&self, end: Result<Event>) -> Result<()> {
        end.and_then(|end| end.settle()).inspect_err(|_| _ = insist(|| self.finish()))
    }

    /// Has all later commands follow all earlier ones.
    pub fn barrier(&self) -> Result<()> {
        // SAFETY: the queue is live.
        check("clEnqueueBarrierWithWaitList", unsafe {
            (cl().clEnqueueBarrierWithWaitList)(self.0, 0, std::ptr::null(), std::ptr::null_mut())
        })
    }

    /// An event that follows `after`, or all earlier commands when that is empty.
    pub fn marker(&self, after: Events) -> Result<Event> {
        let (count, list) = after.parts();
        // SAFETY: the queue and the listed events are live.
        Event::of("clEnqueueMarkerWithWaitList", |done| unsafe {
            (cl().clEnqueueMarkerWithWaitList)(self.0, count, list, done)
        })
    }

    /// A marker that ends with nobody waiting for it, and that other queues may wait for.
    pub fn submitted_marker(&self, after: Events) -> Result<Event> {
        let marker = self.marker(after)?;
        self.flush().map(|()| marker)
    }
}
