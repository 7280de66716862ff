//! The time of each execution on a profiling stream.

use std::collections::VecDeque;

use crate::error::Result;
use crate::opencl::Event;

/// Beyond this many executions, those that have ended give their events back.
const PENDING: usize = 256;

/// An execution's first and last kernels. It may have launched none.
pub type Span = Option<(Event, Event)>;

#[derive(Default)]
pub struct Profile {
    nanoseconds: Vec<u64>,
    pending: VecDeque<Span>,
}

impl Profile {
    pub fn record(&mut self, span: Span) {
        self.pending.push_back(span);
        let has_ended = |span: &Span| span.as_ref().is_none_or(|(_, last)| last.has_ended());
        while self.pending.len() > PENDING && has_ended(&self.pending[0]) {
            // That is another execution's failure, which the query of the times will report.
            if self.settle_oldest().is_err() {
                break;
            }
        }
    }

    pub fn count(&self) -> usize {
        self.nanoseconds.len() + self.pending.len()
    }

    /// Waits for the executions that are still running.
    pub fn nanoseconds(&mut self) -> Result<&[u64]> {
        while !self.pending.is_empty() {
            self.settle_oldest()?;
        }
        Ok(&self.nanoseconds)
    }

    fn settle_oldest(&mut self) -> Result<()> {
        let measure = |(first, last): &(Event, Event)| {
            last.wait()?;
            first.nanoseconds_until(last)
        };
        self.nanoseconds.push(self.pending[0].as_ref().map_or(Ok(0), measure)?);
        self.pending.pop_front();
        Ok(())
    }
}
