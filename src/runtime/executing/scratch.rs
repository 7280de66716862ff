//! A stream's scratch memory, which all the primitives that run on it share.

use std::collections::VecDeque;

use crate::error::Result;
use crate::opencl::{Buffer, Event};
use crate::runtime::backend::Backend;

/// How many of the oldest blocks are asked whether they are free, which bounds an execution's time.
const SEARCHED: usize = 16;
/// How many blocks an idle stream keeps.
const KEPT: usize = 4;

pub struct ScratchBlock {
    pub buffer: Buffer,
    bytes: usize,
    /// Its last use on an out-of-order queue. In order, the next use simply follows.
    pub busy_until: Option<Event>,
}

#[derive(Default)]
pub struct ScratchPool(VecDeque<ScratchBlock>);

impl ScratchPool {
    /// A busy block is never waited for.
    pub fn take(&mut self, backend: &Backend, bytes: usize) -> Result<ScratchBlock> {
        let is_free = |block: &ScratchBlock| block.busy_until.as_ref().is_none_or(Event::has_ended);
        let free = self.0.iter().take(SEARCHED).position(is_free);
        // One that is too small is replaced, so that blocks grow to the largest need.
        match free.and_then(|at| self.0.remove(at)).filter(|block| block.bytes >= bytes) {
            Some(block) => Ok(block),
            None => {
                let (buffer, bytes) = backend.temporary(bytes)?;
                Ok(ScratchBlock { buffer, bytes, busy_until: None })
            }
        }
    }

    pub fn give_back(&mut self, block: ScratchBlock) {
        self.0.push_back(block);
    }

    /// Leaves its blocks to later streams. No queued command uses them.
    pub fn hand_on(&mut self, backend: &Backend) {
        self.0.drain(..).for_each(|block| backend.heap.spares.keep(block.buffer, block.bytes));
    }

    /// Lets go of what a burst of work took.
    pub fn trim(&mut self) {
        self.0.truncate(KEPT);
    }
}
