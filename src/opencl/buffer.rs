//! An OpenCL buffer, with its transfers and maps.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::{null, null_mut};

use cl_sys::{CL_FALSE, CL_MAP_READ, CL_MAP_WRITE, CL_TRUE, cl_event};

use super::api::cl;
use super::handle::handle;
use super::info::info;
use super::pieces::pieces;
use super::status::{check, create, insist};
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

    /// Queues a copy from the host, whose memory must stay as it is until the event.
    pub fn write(
        &self,
        queue: &Queue,
        range: Range<usize>,
        from: Address,
        after: Events,
    ) -> Result<Event> {
        in_pieces("clEnqueueWriteBuffer", range, from, after, |piece, from, (count, list), done| {
            let (write, bytes) = (cl().clEnqueueWriteBuffer, piece.len());
            // SAFETY: the address is valid for these bytes, for as long as stated above.
            unsafe { write(queue.0, self.0, CL_FALSE, piece.start, bytes, from, count, list, done) }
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
        in_pieces("clEnqueueReadBuffer", range, to, after, |piece, to, (count, list), done| {
            let (read, bytes) = (cl().clEnqueueReadBuffer, piece.len());
            // SAFETY: the address is valid for these bytes, for as long as stated above.
            unsafe { read(queue.0, self.0, CL_FALSE, piece.start, bytes, to, count, list, done) }
        })
    }

    /// As `write`, but done on return, well or badly. `queue` holds nothing else.
    pub fn write_now(&self, queue: &Queue, range: Range<usize>, from: Address) -> Result<()> {
        finished(queue, self.write(queue, range, from, Events::default()))
    }

    /// As `read`, in the same way.
    pub fn read_now(&self, queue: &Queue, range: Range<usize>, to: Address) -> Result<()> {
        finished(queue, self.read(queue, range, to, Events::default()))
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

/// Queues a transfer between `range` and `host`, each piece after the one before it.
fn in_pieces(
    call: &str,
    range: Range<usize>,
    host: Address,
    after: Events,
    enqueue: impl Fn(Range<usize>, *mut c_void, (u32, *const cl_event), *mut cl_event) -> i32,
) -> Result<Event> {
    let mut last = None;
    for Range { start, end } in pieces(range.len()) {
        let (piece, host) = (range.start + start..range.start + end, host.plus(start).raw());
        let after = after.or_later(last.as_ref()).parts();
        last = Some(Event::of(call, |done| enqueue(piece, host, after, done))?);
    }
    Ok(last.expect("there is a piece"))
}

/// After a failure, earlier pieces may still be under way.
fn finished(queue: &Queue, end: Result<Event>) -> Result<()> {
    end.and_then(|end| end.settle()).inspect_err(|_| _ = insist(|| queue.finish()))
}
