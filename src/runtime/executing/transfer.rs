//! A plain copy between the host and the device, which the driver makes with no kernel.

use std::ops::Range;

use super::channel::Channel;
use crate::error::Result;
use crate::opencl::{Address, Buffer, Event, Events, KernelArg, pieces};

pub struct Transfer<'a> {
    pub channel: &'a Channel,
    /// Its first byte on the host.
    pub host: Address,
    pub device: KernelArg,
    /// Its bytes in that.
    pub range: Range<usize>,
    pub is_upload: bool,
    /// Drivers copy faster on the caller's thread than on one of their own.
    pub blocks: bool,
}

impl Transfer<'_> {
    /// Gives the events of its first command and its last.
    pub fn enqueue(&self, after: Events) -> Result<(Event, Event)> {
        let (mut first, mut last) = (None, None);
        for piece in pieces(self.range.len()) {
            let end = self.enqueue_piece(piece, after.or_later(last.as_ref()))?;
            first = Some(first.map_or_else(|| end.share(), Ok)?);
            last = Some(end);
        }
        Ok(first.zip(last).expect("there is a piece"))
    }

    fn enqueue_piece(&self, piece: Range<usize>, after: Events) -> Result<Event> {
        let (backend, queue) = (&self.channel.backend, self.channel.queue());
        let (host, start, bytes) =
            (self.host.plus(piece.start), self.range.start + piece.start, piece.len());
        let by_host = |buffer: &Buffer, start, after: Events| match self.is_upload {
            true => buffer.write(queue, start..start + bytes, host, after, self.blocks),
            false => buffer.read(queue, start..start + bytes, host, after, self.blocks),
        };
        let buffer = match self.device {
            KernelArg::Buffer(buffer) => buffer.share()?,
            // A CPU engine's memory may be a GPU engine's host USM.
            KernelArg::Pointer(device) if device.plus(start) == host => return queue.marker(after),
            KernelArg::Pointer(device) => {
                let device = device.plus(start);
                let ends = if self.is_upload { (device, host) } else { (host, device) };
                let end = backend.usm.copy_after(queue, ends, bytes, after, self.blocks);
                self.channel.watched.note_work();
                return end;
            }
        };
        if buffer.is_open_to_host()? {
            return by_host(&buffer, start, after);
        }
        let open = backend.allocate_buffer(bytes)?;
        if self.is_upload {
            let written = [by_host(&open, 0, after)?];
            buffer.copy(queue, start..start + bytes, (&open, 0), Events::of(&written))
        } else {
            let copied = [open.copy(queue, 0..bytes, (&buffer, start), after)?];
            by_host(&open, 0, Events::of(&copied))
        }
    }
}
