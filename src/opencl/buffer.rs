//! An OpenCL buffer, with its transfers and maps.

use std::ops::Range;
use std::ptr::{null, null_mut};

use cl_sys::{CL_MAP_READ, CL_MAP_WRITE, CL_TRUE};

use super::api::cl;
use super::handle::handle;
use super::info::info;
use super::pieces::in_pieces;
use super::status::{check, create};
use super::{Address, Context, DeviceId, Event, Events, Queue};
use crate::error::Result;
use crate::require;

handle!(Buffer, clReleaseMemObject, clRetainMemObject, "cl_mem");

impl Buffer {
    pub fn new(context: &Context, device: &DeviceId, bytes: usize) -> Result<Self> {
        let flags = cl_sys::CL_MEM_READ_WRITE | device.allocation_flags(bytes)?;
        // SAFETY: the context is live, and no host memory is given.
        let make =
            |status| unsafe { (cl().clCreateBuffer)(context.0, flags, bytes, null_mut(), status) };
        create("clCreateBuffer", make).map(Self)
    }

    pub fn bytes(&self) -> Result<usize> {
        self.value(cl_sys::CL_MEM_SIZE)
    }

    /// The caller's memory that backs the buffer, or 0. A driver may use it however it is aligned,
    /// or keep an aligned copy, and does not say which.
    pub fn host_address(&self) -> Result<usize> {
        self.value(cl_sys::CL_MEM_HOST_PTR)
    }

    /// Whether this is a buffer, and not an image, of `context`.
    pub fn belongs_to(&self, context: &Context) -> Result<bool> {
        Ok(self.value::<usize>(cl_sys::CL_MEM_CONTEXT)? == context.0 as usize
            && self.value::<u32>(cl_sys::CL_MEM_TYPE)? == cl_sys::CL_MEM_OBJECT_BUFFER)
    }

    /// Whether the host may both read and write it.
    pub fn is_open_to_host(&self) -> Result<bool> {
        use cl_sys::{CL_MEM_HOST_NO_ACCESS, CL_MEM_HOST_READ_ONLY, CL_MEM_HOST_WRITE_ONLY};
        let limits = CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_WRITE_ONLY;
        Ok(self.value::<u64>(cl_sys::CL_MEM_FLAGS)? & limits == 0)
    }

    /// Queues a copy from the host, whose memory must stay as it is until the event.
    pub fn write(
        &self,
        queue: &Queue,
        range: Range<usize>,
        from: Address,
        after: Events,
        blocks: bool,
    ) -> Result<Event> {
        in_pieces("clEnqueueWriteBuffer", range.len(), after, |piece, (count, list), done| {
            let (start, from) = (range.start + piece.start, from.plus(piece.start).raw());
            let (write, blocks) = (cl().clEnqueueWriteBuffer, blocks.into());
            // SAFETY: the address is valid for these bytes, for as long as stated above.
            unsafe { write(queue.0, self.0, blocks, start, piece.len(), from, count, list, done) }
        })
    }

    /// Queues a copy to the host, whose memory must live until the event.
    pub fn read(
        &self,
        queue: &Queue,
        range: Range<usize>,
        to: Address,
        after: Events,
        blocks: bool,
    ) -> Result<Event> {
        in_pieces("clEnqueueReadBuffer", range.len(), after, |piece, (count, list), done| {
            let (start, to) = (range.start + piece.start, to.plus(piece.start).raw());
            let (read, blocks) = (cl().clEnqueueReadBuffer, blocks.into());
            // SAFETY: the address is valid for these bytes, for as long as stated above.
            unsafe { read(queue.0, self.0, blocks, start, piece.len(), to, count, list, done) }
        })
    }

    /// Queues a copy into `range`, from a byte of another buffer on.
    pub fn copy(
        &self,
        queue: &Queue,
        range: Range<usize>,
        (from, start): (&Self, usize),
        after: Events,
    ) -> Result<Event> {
        let (copy, (count, list)) = (cl().clEnqueueCopyBuffer, after.parts());
        // SAFETY: the handles are live, and the driver checks the ranges.
        Event::of("clEnqueueCopyBuffer", |done| unsafe {
            copy(queue.0, from.0, self.0, start, range.start, range.len(), count, list, done)
        })
    }

    /// As `write`, but done on return, well or badly. `queue` holds nothing else.
    pub fn write_now(&self, queue: &Queue, range: Range<usize>, from: Address) -> Result<()> {
        queue.settle(self.write(queue, range, from, Events::default(), true))
    }

    /// As `read`, in the same way.
    pub fn read_now(&self, queue: &Queue, range: Range<usize>, to: Address) -> Result<()> {
        queue.settle(self.read(queue, range, to, Events::default(), true))
    }

    /// A new one, with a copy of `bytes`.
    pub fn holding(
        context: &Context,
        device: &DeviceId,
        queue: &Queue,
        bytes: &[u8],
    ) -> Result<Self> {
        let buffer = Self::new(context, device, bytes.len())?;
        buffer.write_now(queue, 0..bytes.len(), Address(bytes.as_ptr() as usize)).map(|()| buffer)
    }

    /// Its first bytes, once the work in `queue` has ended.
    pub fn read_into(&self, queue: &Queue, bytes: &mut [u8]) -> Result<()> {
        self.read_now(queue, 0..bytes.len(), Address(bytes.as_mut_ptr() as usize))
    }

    /// Maps the whole buffer, with all the access that its flags give the host.
    pub fn map(&self, queue: &Queue) -> Result<Address> {
        let (flags, bytes) = (self.value::<u64>(cl_sys::CL_MEM_FLAGS)?, self.bytes()?);
        let is_closed = flags & cl_sys::CL_MEM_HOST_NO_ACCESS != 0;
        require!(!is_closed, "a buffer with CL_MEM_HOST_NO_ACCESS cannot be mapped")?;
        let unless = |flag, access| if flags & flag == 0 { access } else { 0 };
        let access = unless(cl_sys::CL_MEM_HOST_WRITE_ONLY, CL_MAP_READ)
            | unless(cl_sys::CL_MEM_HOST_READ_ONLY, CL_MAP_WRITE);
        // SAFETY: both handles are live, and the range is the buffer's.
        let address = create("clEnqueueMapBuffer", |status| unsafe {
            let map = cl().clEnqueueMapBuffer;
            map(queue.0, self.0, CL_TRUE, access, 0, bytes, 0, null(), null_mut(), status)
        })?;
        // SAFETY: the driver keeps it valid until the unmap.
        Ok(unsafe { Address::new(address) })
    }

    /// Queues the end of the map that gave `address`.
    pub fn unmap(&self, queue: &Queue, address: Address) -> Result<()> {
        // SAFETY: the handles are live, and the driver refuses an address that is not a map's.
        check("clEnqueueUnmapMemObject", unsafe {
            (cl().clEnqueueUnmapMemObject)(queue.0, self.0, address.raw(), 0, null(), null_mut())
        })
    }

    fn value<T: Copy + Default>(&self, what: u32) -> Result<T> {
        info!(clGetMemObjectInfo(self.0, what)).value()
    }
}
