//! An execution with host memory: brings that to the device, and the results back.
//!
//! An execution that returns before its turn still reads its inputs during the call, since the caller
//! may then reuse them. It cannot wait for that turn, which a user event may be holding back. Only
//! what earlier work has yet to write is read in turn.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::argument::ExecArg;
use super::bind::{Binding, Value};
use super::channel::{Channel, Order, State};
use super::transfer::Transfer;
use crate::desc::{PostOp, arg};
use crate::error::Result;
use crate::opencl::{Address, Buffer, Event, Events, KernelArg};
use crate::ops::Operation;
use crate::plan::ARGUMENT_ALIGNMENT;
use crate::runtime::compiling::executable::Variant;
use crate::runtime::compiling::signature::Port;
use crate::runtime::host::system;
use crate::runtime::host::system::HostBlock;
use crate::runtime::memory::runs::{bytes_of, for_each_run, shares_bytes};
use crate::sync::lock;

/// A queued download rewrites whole bytes, so those that share one must follow each other. This is
/// held from the search for the earlier ones until the new one is listed.
static SHARED_BYTES: Mutex<()> = Mutex::new(());

pub struct Staging<'a> {
    pub channel: &'a Channel,
    pub ports: &'a [Port],
    pub variant: &'a Variant,
    pub order: Order<'a>,
}

/// Arguments that overlap on the host, and so must share a buffer.
struct Region {
    start: Address,
    bytes: usize,
    /// Each one's port and address.
    members: Vec<(usize, Address)>,
}

impl Region {
    /// A place in the buffer has the alignment that its address has on the host.
    fn offset_of(&self, address: Address) -> usize {
        self.start.value() % ARGUMENT_ALIGNMENT + (address.value() - self.start.value())
    }

    fn addresses(&self) -> Range<usize> {
        self.start.value()..self.start.value() + self.bytes
    }
}

impl Staging<'_> {
    /// As [`Channel::run`]. Unless the order is asynchronous, host memory is free again on return.
    pub fn run(
        &self,
        state: &mut State,
        scratchpad: Option<Value>,
        args: &[ExecArg],
    ) -> Result<Option<Event>> {
        let (channel, regions) = (self.channel, self.regions(&state.bindings));
        let downloads = &channel.backend.downloads;
        let sharing = self.ports_that_share_bytes(&regions)?;
        let shares = |region: &&Region| region.members.iter().any(|it| sharing.contains(&it.0));
        let shared: Vec<_> = regions.iter().filter(shares).collect();
        let _alone =
            (self.order.is_asynchronous && !shared.is_empty()).then(|| lock(&SHARED_BYTES));
        downloads.forget_ended();
        let first = self.after_downloads_into(&shared)?;
        let mut staged = Vec::new();
        let end = match (&self.variant.plan.transfer, &regions[..]) {
            (Some(ends), [region]) => self.transfer(state, region, ends),
            _ => self.enqueue(state, &regions, &sharing, first, scratchpad, &mut staged),
        };
        let end = end.and_then(|end| {
            let returned = self.order.wants_event && channel.is_out_of_order;
            let returned = returned.then(|| end.share()).transpose()?;
            if !self.order.is_asynchronous {
                end.wait()?;
                staged.into_iter().for_each(|it| channel.backend.heap.spares.keep(it.1, it.2));
                return Ok(returned);
            }
            // The host's memory may be USM of ours, which a free must then hold back.
            if regions.iter().any(|region| channel.backend.heap.extent(region.start).is_some()) {
                channel.watched.note_work();
            }
            let mut written = regions.iter().filter(|region| self.is_written(region)).peekable();
            // Another queue may wait only for work that has been submitted.
            if returned.is_some() || written.peek().is_some() {
                channel.queue().flush()?;
            }
            for region in written {
                downloads.add(region.addresses(), end.share()?);
            }
            state.drop_ended_loans();
            let memories = args.iter().filter_map(|entry| entry.memory);
            let blocks: Vec<_> = memories.flat_map(|memory| memory.host_blocks()).collect();
            if !blocks.is_empty() {
                state.lent.push((end, blocks));
            }
            Ok(returned)
        });
        // A failure gives the caller nothing to wait for.
        end.inspect_err(|_| channel.watched.settle())
    }

    /// Gives the event of the last command. Each command follows the one before it, and the first
    /// follows `last` where that stands in for the order's events. `staged` gets each buffer, with
    /// its bytes.
    fn enqueue<'a>(
        &self,
        state: &mut State,
        regions: &'a [Region],
        sharing: &[usize],
        mut last: Option<Event>,
        scratchpad: Option<Value>,
        staged: &mut Vec<(&'a Region, Buffer, usize)>,
    ) -> Result<Event> {
        let (backend, queue) = (&self.channel.backend, self.channel.queue());
        let works_in_place = backend.usm.reaches_system() && !backend.device.is_gpu;
        for region in regions {
            let writers = self.unfinished_writers(region)?;
            let is_read_now =
                self.order.is_asynchronous && self.is_read(region) && writers.is_empty();
            if works_in_place && !is_read_now {
                for &(port, address) in &region.members {
                    state.bindings[port].value = Value::at(KernelArg::Pointer(address));
                }
                continue;
            }
            let first = region.offset_of(region.start);
            let range = first..first + region.bytes;
            let (buffer, bytes) = match self.order.is_asynchronous {
                true => (backend.allocate_buffer(range.end)?, range.end),
                false => backend.temporary(range.end)?,
            };
            if is_read_now {
                buffer.write_now(self.channel.side_queue()?, range, region.start)?;
            } else if !matches!(region.members[..], [(port, _)] if self.is_overwritten(port)) {
                let after = self.joined(self.order.after.or_later(last.as_ref()), &writers)?;
                last = Some(buffer.write(queue, range, region.start, Events::of(&after), false)?);
            }
            for &(port, address) in &region.members {
                let word = region.offset_of(address) as u64;
                state.bindings[port].value = Value { pointer: KernelArg::buffer(&buffer), word };
            }
            staged.push((region, buffer, bytes));
        }
        let after = self.order.after.or_later(last.as_ref());
        let order = Order { after, wants_event: true, ..self.order };
        let mut last = self.channel.run(state, self.variant, scratchpad, order)?;
        for (region, buffer, _) in staged {
            for &(port, address) in &region.members {
                let (offset, shares_bytes) = (region.offset_of(address), sharing.contains(&port));
                self.download(port, shares_bytes, buffer, offset, address, &mut last)?;
            }
        }
        last.map_or_else(|| queue.marker(Events::default()), Ok)
    }

    /// As `enqueue`, for a plan that is one copy. `region` is the end of it that is on the host.
    fn transfer(
        &self,
        state: &mut State,
        region: &Region,
        ends: &[Range<usize>; 2],
    ) -> Result<Event> {
        let (channel, is_upload) = (self.channel, !self.is_written(region));
        let [on_host, range] =
            [!is_upload, is_upload].map(|is_dst| ends[usize::from(is_dst)].clone());
        let is_device = |binding: &&Binding| binding.host.is_none();
        let device = state.bindings.iter().find(is_device).expect("one end is").value.pointer;
        let (mut host, blocks) = (region.start.plus(on_host.start), !self.order.is_asynchronous);
        let writers = if is_upload { self.unfinished_writers(region)? } else { Vec::new() };
        let is_read_now = is_upload && !blocks && writers.is_empty();
        let copy = is_read_now.then(|| HostBlock::new(range.len())).transpose()?;
        if let Some(copy) = &copy {
            system::copy(copy.address(), host, range.len());
            host = copy.address();
        }
        let after = self.joined(self.order.after, &writers)?;
        let transfer = Transfer { channel, host, device, range, is_upload, blocks };
        let span = transfer
            .enqueue(Events::of(&after))
            .and_then(|(first, end)| Ok((first, end.share()?, end.share()?, end)));
        let (first, timed, kept, end) = span.inspect_err(|_| channel.watched.settle())?;
        state.lent.extend(copy.map(|copy| (kept, vec![Arc::new(copy)])));
        if let Some(profile) = &mut state.profile {
            profile.record(Some((first, timed)));
        }
        Ok(end)
    }

    /// What a write from the host must follow: `earlier`, and the arrival of what `writers` bring.
    fn joined(&self, earlier: Events, writers: &[Event]) -> Result<Vec<Event>> {
        let seen = writers.iter().map(|writer| writer.seen_by_host(&self.channel.backend.context));
        earlier.as_slice().iter().map(Event::share).chain(seen).collect()
    }

    fn is_written(&self, region: &Region) -> bool {
        region.members.iter().any(|&(port, _)| self.ports[port].is_output)
    }

    /// Whether a result depends on what it holds.
    fn is_read(&self, region: &Region) -> bool {
        let post_ops = &self.variant.problem.attr.post_ops.0;
        post_ops.iter().any(|post_op| matches!(post_op, PostOp::Sum { .. }))
            || region.members.iter().any(|&(port, _)| !self.ports[port].is_output)
    }

    /// The work that has not ended and may be what fills it: downloads, and the order's events.
    fn unfinished_writers(&self, region: &Region) -> Result<Vec<Event>> {
        let backend = &self.channel.backend;
        let mut writers = backend.downloads.overlapping(&region.addresses())?;
        for event in self.order.after.as_slice().iter().filter(|event| !event.has_ended()) {
            // Any kernel can write USM.
            if event.may_write_host_memory()? || backend.extent(region.start)?.is_some() {
                writers.push(event.share()?);
            }
        }
        Ok(writers)
    }

    /// The outputs of which some byte is only partly their own.
    fn ports_that_share_bytes(&self, regions: &[Region]) -> Result<Vec<usize>> {
        let mut found = Vec::new();
        for &(port, _) in regions.iter().flat_map(|region| &region.members) {
            let Port { id, handle, is_output, .. } = self.ports[port];
            let desc = self.variant.problem.desc(id).filter(|_| is_output);
            if desc.map_or(Ok(false), |desc| shares_bytes(desc, handle))? {
                found.push(port);
            }
        }
        Ok(found)
    }

    /// An event that follows the order's and the queued downloads into `regions`, if there are any.
    fn after_downloads_into(&self, regions: &[&Region]) -> Result<Option<Event>> {
        let mut events = Vec::new();
        for region in regions {
            events.extend(self.channel.backend.downloads.overlapping(&region.addresses())?);
        }
        if events.is_empty() {
            return Ok(None);
        }
        for event in self.order.after.as_slice() {
            events.push(event.share()?);
        }
        self.channel.queue().marker(Events::of(&events)).map(Some)
    }

    fn regions(&self, bindings: &[Binding]) -> Vec<Region> {
        let needs = &self.variant.needs;
        let is_used = |&port: &usize| needs[port] > 0 && self.ports[port].id != arg::SCRATCHPAD;
        let used = (0..needs.len()).filter(is_used);
        let mut hosted: Vec<_> =
            used.filter_map(|port| Some((bindings[port].host?, port))).collect();
        hosted.sort_unstable();
        let mut regions: Vec<Region> = Vec::new();
        for (start, port) in hosted {
            match regions.last_mut().filter(|last| start < last.start.plus(last.bytes)) {
                Some(last) => {
                    last.bytes = last.bytes.max(start.value() - last.start.value() + needs[port]);
                    last.members.push((port, start));
                }
                None => {
                    regions.push(Region { start, bytes: needs[port], members: vec![(port, start)] })
                }
            }
        }
        regions
    }

    /// Whether the old contents surely do not matter, as for a plain download.
    fn is_overwritten(&self, port: usize) -> bool {
        let (problem, id) = (&self.variant.problem, self.ports[port].id);
        id == arg::DST
            && matches!(problem.operation, Operation::Reorder(_))
            && problem.attr.post_ops.0.is_empty()
            && problem.desc(id).is_some_and(|desc| desc.is_plain() && desc.data_type.bits() >= 8)
    }

    /// Copies back an output's own elements. Its gaps may be another thread's to write.
    fn download(
        &self,
        port: usize,
        shares_bytes: bool,
        buffer: &Buffer,
        offset: usize,
        host: Address,
        last: &mut Option<Event>,
    ) -> Result<()> {
        let Port { id, handle, is_output, .. } = self.ports[port];
        let Some(desc) = self.variant.problem.desc(id).filter(|_| is_output) else { return Ok(()) };
        let read = |start: usize, bytes: usize, to, last: &Option<Event>| {
            let after = Events::default().or_later(last.as_ref());
            let range = offset + start..offset + start + bytes;
            buffer.read(self.channel.queue(), range, to, after, !self.order.is_asynchronous)
        };
        if self.order.is_asynchronous || desc.is_dense() && !shares_bytes {
            return for_each_run(desc, handle, |bits| {
                let run = bytes_of(bits);
                *last = Some(read(run.start, run.len(), host.plus(run.start), last)?);
                Ok(())
            });
        }
        // One transfer is far cheaper than one for each run.
        let bytes = self.variant.needs[port];
        let copy = HostBlock::new(bytes)?;
        let arrived = read(0, bytes, copy.address(), last).and_then(|end| last.insert(end).wait());
        arrived.inspect_err(|_| self.channel.watched.settle())?;
        for_each_run(desc, handle, |bits| {
            system::copy_bits(host, copy.address(), bits);
            Ok(())
        })
    }
}
