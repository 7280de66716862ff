//! The out-of-order queues of a CPU's destroyed streams, which are released late.
//!
//! Intel's CPU runtime reports a kernel's end before the task that ran it lets go of its queue. If
//! that is then the last reference, the task waits for itself, for good. No call tells when it has
//! let go, so it is given time.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use crate::opencl::Queue;
use crate::sync::lock;

const KEPT: usize = 32;
const GRACE: Duration = Duration::from_millis(2);

/// The oldest first, each with the time that its work had ended by.
#[derive(Default)]
pub struct SpentQueues(Mutex<VecDeque<(Queue, Instant)>>);

impl SpentQueues {
    pub fn keep(&self, queue: Queue) {
        let mut queues = lock(&self.0);
        if queues.len() == KEPT {
            queues.pop_front();
        }
        queues.push_back((queue, Instant::now()));
    }
}

impl Drop for SpentQueues {
    fn drop(&mut self) {
        if let Some((_, ended)) = lock(&self.0).back() {
            thread::sleep(GRACE.saturating_sub(ended.elapsed()));
        }
    }
}
