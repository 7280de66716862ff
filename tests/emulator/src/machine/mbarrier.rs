//! Barriers in shared memory, whose phases count arrivals and the bytes of asynchronous copies.

use std::collections::BTreeMap;

use super::lanes_of;
use super::warp::Warp;
use super::work_group::WorkGroup;
use crate::ptx::instruction::{Address, Register};
use crate::{Result, ensure};

const MAX_COUNT: u32 = (1 << 20) - 1;
/// What its bytes hold, so that a write over them shows.
const MARK: [u8; 8] = *b"mbarrier";

/// By address.
pub type Mbarriers = BTreeMap<u32, Mbarrier>;

pub struct Mbarrier {
    parity: u32,
    expected_arrivals: u32,
    pending_arrivals: u32,
    pending_bytes: i64,
}

impl Mbarrier {
    /// A copy that completes takes its `bytes` off again.
    pub fn update(&mut self, bytes: i64, arrivals: u32) -> Result<()> {
        ensure!(arrivals <= self.pending_arrivals, "an mbarrier's phase has too many arrivals");
        self.pending_bytes += bytes;
        ensure!(self.pending_bytes.abs() <= MAX_COUNT.into(), "an mbarrier has too many bytes");
        self.pending_arrivals -= arrivals;
        if self.pending_arrivals == 0 && self.pending_bytes == 0 {
            self.pending_arrivals = self.expected_arrivals;
            self.parity ^= 1;
        }
        Ok(())
    }
}

impl WorkGroup<'_> {
    pub fn init_mbarrier(&mut self, address: u64, count: u32) -> Result<()> {
        ensure!((1..=MAX_COUNT).contains(&count), "an mbarrier cannot count {count} arrivals");
        self.memory.shared(address, 8, 8)?.copy_from_slice(&MARK);
        let barrier = Mbarrier {
            parity: 0,
            expected_arrivals: count,
            pending_arrivals: count,
            pending_bytes: 0,
        };
        self.mbarriers.insert(address as u32, barrier);
        Ok(())
    }

    pub fn mbarrier(&mut self, address: u64) -> Result<&mut Mbarrier> {
        let is_intact = *self.memory.shared(address, 8, 8)? == MARK;
        let barrier = self.mbarriers.get_mut(&(address as u32)).filter(|_| is_intact);
        barrier.ok_or_else(|| format!("the mbarrier at {address} is uninitialized or overwritten"))
    }
}

impl Warp {
    /// It may give up once. After that it blocks, so that a deadlock is not an endless loop.
    pub fn try_wait(
        &mut self,
        done: Register,
        barrier: Address,
        parity: Register,
        active: u32,
        group: &mut WorkGroup,
    ) -> Result<bool> {
        let (mut is_complete, mut last) = (true, None);
        for lane in lanes_of(active) {
            let awaited @ (address, parity) =
                (self.address(barrier, lane), self.word(parity, lane));
            if last.replace(awaited) != Some(awaited) {
                ensure!(parity <= 1, "{parity} is no parity");
                is_complete &= group.mbarrier(address)?.parity != parity;
            }
        }
        if !is_complete && self.has_timed_out {
            return Ok(false);
        }
        self.has_timed_out = !is_complete;
        self.set(done, active, [is_complete.into(); 32]);
        Ok(true)
    }
}
