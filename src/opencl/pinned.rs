//! Host memory that NVIDIA's GPUs reach at the host's own address, which stands in for host USM.
//!
//! It is a buffer of `cl_nv_create_buffer` that stays mapped. No specification promises that kernels
//! can use it meanwhile, so [`Pinned::behaves_as_usm`] asks the driver at hand.

use super::api::NvBuffers;
use super::status::{create, insist};
use super::{Address, Buffer, Context, DeviceId, Queue, QueueMode};
use crate::error::Result;
use crate::unsupported;

const CL_MEM_LOCATION_HOST_NV: u64 = 1;

pub struct Pinned {
    pub address: Address,
    buffer: Buffer,
    context: Context,
    device: DeviceId,
}

impl Pinned {
    pub fn new(context: &Context, device: &DeviceId, bytes: usize) -> Result<Self> {
        let (platform, context, device) = (device.platform()?, context.share()?, device.share()?);
        // SAFETY: the platform gives its own functions, by name.
        let functions = unsafe { NvBuffers::load(|name| DeviceId::extension(platform, name)) };
        let make = functions.ok_or_else(|| unsupported!("there is no clCreateBufferNV"))?;
        // SAFETY: the context is live, and no host memory is given.
        let buffer = Buffer(create("clCreateBufferNV", |status| unsafe {
            let (flags, host) = (cl_sys::CL_MEM_READ_WRITE, std::ptr::null_mut());
            (make.clCreateBufferNV)(context.0, flags, CL_MEM_LOCATION_HOST_NV, bytes, host, status)
        })?);
        let address = buffer.map(&Queue::new(&context, &device, QueueMode::default())?)?;
        Ok(Self { address, buffer, context, device })
    }

    /// `run` takes `pinned_probe.cl` to its end, on the buffer or else on the pointer. It gets the
    /// pointer alone only once the device has shown the same address for the buffer, since a fault
    /// would cost the context.
    pub fn behaves_as_usm(
        context: &Context,
        device: &DeviceId,
        run: impl Fn(Option<&Buffer>, Address) -> Result<()>,
    ) -> Result<bool> {
        type Words = [u64; 2];
        const COUNT: u64 = 41;
        let block = Self::new(context, device, 2 * size_of::<Words>())?;
        let is_seen = |buffer, at: Address| {
            let words = at.raw().cast::<Words>();
            // SAFETY: the words lie in the mapped block, and no kernel runs beside either access.
            unsafe {
                words.write_volatile([COUNT, 0]);
                run(buffer, at).map(|()| words.read_volatile() == [COUNT + 1, at.value() as u64])
            }
        };
        let inside = block.address.plus(size_of::<Words>());
        Ok(is_seen(Some(&block.buffer), block.address)? && is_seen(None, inside)?)
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if super::is_forked() {
            return;
        }
        let queue = insist(|| Queue::new(&self.context, &self.device, QueueMode::default()));
        let Ok(queue) = queue else { return };
        _ = insist(|| self.buffer.unmap(&queue, self.address));
        _ = insist(|| queue.finish());
    }
}
