//! A stream: an engine's queue of executions.

use std::ffi::c_void;
use std::sync::{Arc, OnceLock};

use super::diagnostics::profile::Profile;
use super::engine::{Engine, EngineKind};
use super::executing::channel::Channel;
use crate::error::Result;
use crate::opencl::{Address, Events, Queue, QueueMode, usm};
use crate::sync::{get_or_try, lock};
use crate::{invalid, require, unsupported};

pub struct Stream {
    /// A CPU stream has none until it computes.
    channel: OnceLock<Channel>,
    engine: Arc<Engine>,
    /// The caller's, kept only to be handed back.
    threadpool: usize,
}

impl Stream {
    pub fn new(engine: Arc<Engine>, mode: QueueMode) -> Result<Self> {
        if engine.kind() == EngineKind::Cpu {
            if mode.profiling {
                return Err(unsupported!("a CPU stream cannot profile"));
            }
            return Self::with_threadpool(engine, std::ptr::null_mut());
        }
        require!(!(mode.profiling && mode.out_of_order), "a profiling stream must be in order")?;
        let channel = Channel::open(engine.gpu()?, mode)?;
        Ok(Self { channel: channel.into(), engine, threadpool: 0 })
    }

    pub fn on_queue(engine: Arc<Engine>, queue: Queue) -> Result<Self> {
        let channel = Channel::adopt(engine.gpu()?, queue)?;
        Ok(Self { channel: channel.into(), engine, threadpool: 0 })
    }

    pub fn with_threadpool(engine: Arc<Engine>, threadpool: *mut c_void) -> Result<Self> {
        require!(engine.kind() == EngineKind::Cpu, "only a CPU stream takes a threadpool")?;
        Ok(Self { channel: OnceLock::new(), engine, threadpool: threadpool as usize })
    }

    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    pub fn threadpool(&self) -> Result<*mut c_void> {
        require!(self.engine.kind() == EngineKind::Cpu, "only a CPU stream has a threadpool")?;
        Ok(self.threadpool as *mut c_void)
    }

    /// Lends the queue to the caller.
    pub fn queue(&self) -> Result<&Queue> {
        let watched = &self.gpu_channel()?.watched;
        watched.expose();
        Ok(&watched.queue)
    }

    pub fn wait(&self) -> Result<()> {
        self.channel.get().map_or(Ok(()), |_| self.channel()?.wait())
    }

    pub fn reset_profile(&self) -> Result<()> {
        self.with_profile(|profile| {
            *profile = Profile::default();
            Ok(())
        })
    }

    pub fn profiled_count(&self) -> Result<usize> {
        self.with_profile(|profile| Ok(profile.count()))
    }

    pub fn profiled_nanoseconds(&self) -> Result<Vec<u64>> {
        self.with_profile(|profile| Ok(profile.nanoseconds()?.to_vec()))
    }

    /// Follows the stream's earlier work, and blocks.
    pub fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()> {
        let is_apart = to.value().abs_diff(from.value()) >= bytes;
        self.transfer(&[("dst", to), ("src", from)], bytes, |channel| {
            require!(is_apart, "dst and src overlap")?;
            channel.backend.usm.copy(channel.queue(), to, from, bytes)
        })
    }

    /// Follows the stream's earlier work, and blocks.
    pub fn fill(&self, to: Address, pattern: &[u8], bytes: usize) -> Result<()> {
        usm::check_fill(to, pattern, bytes)?;
        self.transfer(&[("dst", to)], bytes, |channel| {
            channel.backend.reachable_extent(to)?;
            let (usm, queue) = (&channel.backend.usm, channel.queue());
            queue.settle(usm.fill_after(queue, to, pattern, bytes, Events::default()))
        })
    }

    fn transfer(
        &self,
        ends: &[(&str, Address)],
        bytes: usize,
        body: impl FnOnce(&Channel) -> Result<()>,
    ) -> Result<()> {
        let channel = self.gpu_channel()?;
        for &(name, address) in ends {
            require!(bytes == 0 || !address.is_null(), "{name} is null")?;
            let extent = channel.backend.extent(address)?;
            let left = extent.map_or(isize::MAX as usize, |extent| extent.bytes_left);
            require!(bytes <= left, "{bytes} bytes are asked for, but {name} has only {left}")?;
        }
        // A marker would do, but the call blocks anyway.
        channel.wait()?;
        if bytes == 0 { Ok(()) } else { body(channel) }
    }

    #[inline]
    pub(super) fn channel(&self) -> Result<&Channel> {
        let backend = self.engine.backend()?;
        get_or_try(&self.channel, || Channel::open(backend, QueueMode::default()))
    }

    fn gpu_channel(&self) -> Result<&Channel> {
        self.engine.gpu().and_then(|_| self.channel())
    }

    fn with_profile<T>(&self, body: impl FnOnce(&mut Profile) -> Result<T>) -> Result<T> {
        if self.engine.kind() == EngineKind::Cpu {
            return Err(unsupported!("a CPU stream cannot profile"));
        }
        let mut state = lock(&self.channel()?.state);
        let absent = || invalid!("the stream is not an in-order one with profiling");
        body(state.profile.as_mut().ok_or_else(absent)?)
    }
}
