//! The host's way into device memory, which belongs to no stream.
//!
//! One thread at a time has it. A driver's wait may last until its whole queue is idle, and so
//! would never end while other threads kept adding to it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use crate::error::Result;
use crate::opencl::{Address, Buffer, Queue, insist};

pub struct Maps {
    pub queue: Queue,
    /// By the buffer's handle, where it is mapped and for how many. OpenCL forbids a second map for
    /// writing, so memory objects on one buffer, such as a tensor and its views, share the first.
    open: HashMap<usize, (Address, usize)>,
}

impl Maps {
    pub fn new(queue: Queue) -> Self {
        Self { queue, open: HashMap::new() }
    }

    pub fn open(&mut self, buffer: &Buffer) -> Result<Address> {
        let (address, users) = match self.open.entry(buffer.raw() as usize) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(closed) => closed.insert((buffer.map(&self.queue)?, 0)),
        };
        *users += 1;
        Ok(*address)
    }

    /// The last to close waits until the device has the host's changes. After a failure it can be
    /// called again.
    pub fn close(&mut self, buffer: &Buffer) -> Result<()> {
        if let Entry::Occupied(mut open) = self.open.entry(buffer.raw() as usize) {
            if let (_, users @ 2..) = open.get_mut() {
                *users -= 1;
                return Ok(());
            }
            buffer.unmap(&self.queue, open.get().0)?;
            open.remove();
        }
        insist(|| self.queue.finish())
    }
}
