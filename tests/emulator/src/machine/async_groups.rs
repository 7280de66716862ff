//! Operations that are committed in groups. Each completes in the wait that covers it, no sooner.

use std::collections::VecDeque;

pub struct AsyncGroups<T> {
    /// Oldest first, each with the number of its group.
    pending: VecDeque<(usize, T)>,
    commits: usize,
}

impl<T> Default for AsyncGroups<T> {
    fn default() -> Self {
        Self { pending: VecDeque::new(), commits: 0 }
    }
}

impl<T> AsyncGroups<T> {
    pub fn issue(&mut self, operation: T) {
        self.pending.push_back((self.commits, operation));
    }

    pub fn commit(&mut self) {
        self.commits += 1;
    }

    /// Takes the operations of all committed groups but the latest `pending`.
    pub fn due(&mut self, pending: usize) -> impl Iterator<Item = T> {
        let count = self.pending.partition_point(|(group, _)| group + pending < self.commits);
        self.pending.drain(..count).map(|(_, operation)| operation)
    }

    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    pub fn clear(&mut self) {
        self.pending.clear();
    }
}
