//! The 16 named barriers of `bar.sync`, `bar.arrive` and `bar.red`, which count whole warps.

use super::warp::Warp;
use super::work_group::WorkGroup;
use crate::ptx::instruction::{Barrier, Vote};
use crate::{Result, ensure};

#[derive(Clone, Copy, Default)]
struct Round {
    /// A bit for each warp.
    arrived: u32,
    waiting: u32,
    /// All that have not exited, if none is given.
    expected_warps: Option<u32>,
    has_true: bool,
    has_false: bool,
}

pub struct NamedBarriers {
    rounds: [Round; 16],
    live_warps: u32,
    /// For each warp, the round that it waited for, once that is complete.
    released: [Option<Round>; 32],
}

impl NamedBarriers {
    pub fn new(live_warps: u32) -> Self {
        Self { rounds: Default::default(), live_warps, released: [None; 32] }
    }

    pub fn leave(&mut self) {
        self.live_warps -= 1;
        (0..self.rounds.len()).for_each(|id| self.release_if_complete(id));
    }

    fn arrive(&mut self, id: usize, arrival: Round) -> Result<()> {
        let round = self.rounds.get_mut(id).ok_or_else(|| format!("there is no barrier {id}"))?;
        ensure!(round.arrived & arrival.arrived == 0, "it arrives twice at barrier {id}");
        let agree = round.arrived == 0 || round.expected_warps == arrival.expected_warps;
        ensure!(agree, "warps disagree on the count of barrier {id}");
        *round = Round {
            arrived: round.arrived | arrival.arrived,
            waiting: round.waiting | arrival.waiting,
            expected_warps: arrival.expected_warps,
            has_true: round.has_true | arrival.has_true,
            has_false: round.has_false | arrival.has_false,
        };
        self.release_if_complete(id);
        Ok(())
    }

    fn release_if_complete(&mut self, id: usize) {
        let round = self.rounds[id];
        if round.arrived.count_ones() >= round.expected_warps.unwrap_or(self.live_warps) {
            super::lanes_of(round.waiting).for_each(|warp| self.released[warp] = Some(round));
            self.rounds[id] = Round::default();
        }
    }
}

impl Warp {
    pub fn barrier(
        &mut self,
        barrier: &Barrier,
        active: u32,
        group: &mut WorkGroup,
    ) -> Result<bool> {
        if !self.has_arrived {
            let threads = barrier.threads.map(|count| self.uniform(count, active)).transpose()?;
            let threads = threads.map(|count| count as u32);
            let is_whole = threads.is_none_or(|count| count > 0 && count % 32 == 0);
            ensure!(is_whole, "its count of threads is not of whole warps");
            let votes = barrier.reduction.map_or(0, |(.., from)| self.mask(from));
            let arrival = Round {
                arrived: 1 << self.number,
                waiting: u32::from(barrier.waits) << self.number,
                expected_warps: threads.map(|count| count / 32),
                has_true: votes & active != 0,
                has_false: !votes & active != 0,
            };
            group.barriers.arrive(self.uniform(barrier.id, active)? as u32 as usize, arrival)?;
            self.has_arrived = barrier.waits;
        }
        if let Some(round) = group.barriers.released[self.number].take() {
            self.has_arrived = false;
            if let Some((to, mode, _)) = barrier.reduction {
                let outcome =
                    if matches!(mode, Vote::Any) { round.has_true } else { !round.has_false };
                self.set(to, active, [outcome.into(); 32]);
            }
        }
        Ok(!self.has_arrived)
    }
}
