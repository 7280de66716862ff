//! The host memory that a context's queued executions have yet to write.

use std::ops::Range;
use std::sync::Mutex;

use crate::error::Result;
use crate::opencl::Event;
use crate::sync::lock;

/// Addresses, each range with the end of the execution that writes it.
#[derive(Default)]
pub struct Downloads(Mutex<Vec<(Range<usize>, Event)>>);

impl Downloads {
    pub fn add(&self, addresses: Range<usize>, end: Event) {
        lock(&self.0).push((addresses, end));
    }

    /// The ends of those that overlap `addresses`, as of the last `forget_ended`.
    pub fn overlapping(&self, addresses: &Range<usize>) -> Result<Vec<Event>> {
        let overlaps = |it: &Range<usize>| it.start < addresses.end && addresses.start < it.end;
        lock(&self.0).iter().filter(|it| overlaps(&it.0)).map(|it| it.1.share()).collect()
    }

    pub fn forget_ended(&self) {
        lock(&self.0).retain(|(_, end)| !end.has_ended());
    }
}
