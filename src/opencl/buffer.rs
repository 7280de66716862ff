//! An OpenCL buffer, with its transfers and maps.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::{null, null_mut};

use cl_sys::{CL_FALSE, CL_MAP_READ, CL_MAP_WRITE, CL_TRUE};

use super::api::cl;
use super::handle::handle;
use super::info::info;
use super::status::{check, create};
use super::{Address, Context, Event, Events, Queue};
use crate::error::Result;

handle!(Buffer, clReleaseMemObject, clRetainMemObject, "cl_mem");

impl Buffer {
    pub fn new(context: &Context, bytes: usize) -> Result<Self> {
        // SAFETY: the context is live, and no host memory is given.
        let make = |status| unsafe {
            (cl().clCreateBuffer)(context.0, cl_sys::CL_MEM_READ_WRITE, bytes, null_mut(), status)
        };
        create("clCreateBuffer", make).map(Self)
    }

    pub fn bytes(&self) -> Result<usize> {
        self.value(cl_sys::CL_MEM_SIZE)
    }

    /// The caller's memory that backs the buffer, or 0. A CPU runtime uses it however it is aligned.
    pub fn host_address(&self) -> Result<usize> {
        self.value(cl_sys::CL_MEM_HOST_PTR)
    }

    /// Whether this is a buffer, and not an image, of `context`.
    pub fn belongs_to(&self, context: &Context) -> Result<bool> {
        Ok(self.value::<usize>(cl_sys::CL_MEM_CONTEXT)? == context.0 as usize
            && self.value::<u32>(cl_sys::CL_MEM_TYPE)? == cl_sys::CL_MEM_OBJECT_BUFFER)
    }

    /// Queues a copy from the host, whose memory must stay as it is until the event.
    pub fn write(
        &self,
        queue: &Queue,
        range: Range<usize>,
        from: Address,
        after: Events,
    ) -> Result<Event> {
        let ((count, list), write) = (after.parts(), cl().clEnqueueWriteBuffer);
        // SAFETY: the address is valid for these bytes, for as long as stated above.
        Event::of("clEnqueueWriteBuffer", |done| unsafe {
            write(
                queue.0,
                self.0,
                CL_FALSE,
                range.start,
                range.len(),
                from.raw(),
                count,
                list,
                done,
            )
        })
    }

    /// Queues a copy to the host, whose memory must live until the event.
    pub fn read(
        &self,
        queue: &Queue,
        range: Range<usize>,
        to: Address,
        after: Events,
    ) -> Result<Event> {
        let ((count, list), read) = (after.parts(), cl().clEnqueueReadBuffer);
        // SAFETY: the address is valid for these bytes, for as long as stated above.
        Event::of("clEnqueueReadBuffer", |done| unsafe {
            read(queue.0, self.0, CL_FALSE, range.start, range.len(), to.raw(), count, list, done)
        })
    }

    /// Maps the whole buffer for reading and writing.
    pub fn map(&self, queue: &Queue) -> Result<BufferMap> {
        let (buffer, queue, bytes) = (self.share()?, queue.share()?, self.bytes()?);
        // SAFETY: both handles are live, and the range is the buffer's.
        let address = create("clEnqueueMapBuffer", |status| unsafe {
            let (map, access) = (cl().clEnqueueMapBuffer, CL_MAP_READ | CL_MAP_WRITE);
            map(queue.0, self.0, CL_TRUE, access, 0, bytes, 0, null(), null_mut(), status)
        })?;
        // SAFETY: the driver keeps it valid until the unmap.
        let address = unsafe { Address::new(address) };
        Ok(BufferMap { buffer, queue, address, stage: Stage::Mapped })
    }

    fn value<T: Copy + Default>(&self, what: u32) -> Result<T> {
        info!(clGetMemObjectInfo(self.0, what)).value()
    }
}

/// A buffer that is mapped into the host's address space, until `unmap` or the drop.
pub struct BufferMap {
    buffer: Buffer,
    queue: Queue,
    address: Address,
    stage: Stage,
}

#[derive(PartialEq)]
enum Stage {
    Mapped,
    Unmapping,
    Unmapped,
}

impl BufferMap {
    pub fn pointer(&self) -> *mut c_void {
        self.address.raw()
    }

    /// After a failure it can be called again.
    pub fn unmap(&mut self) -> Result<()> {
        if self.stage == Stage::Mapped {
            // SAFETY: the address came from mapping this buffer, and is unmapped once.
            check("clEnqueueUnmapMemObject", unsafe {
                let unmap = cl().clEnqueueUnmapMemObject;
                unmap(self.queue.0, self.buffer.0, self.pointer(), 0, null(), null_mut())
            })?;
            self.stage = Stage::Unmapping;
        }
        if self.stage == Stage::Unmapping {
            self.queue.finish()?;
            self.stage = Stage::Unmapped;
        }
        Ok(())
    }
}

impl Drop for BufferMap {
    fn drop(&mut self) {
        if let Err(error) = self.unmap() {
            crate::log!(Warn, "a buffer stays mapped: {error}");
        }
    }
}
